package rewrite

import (
	"slices"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// reduce spreads the effect of conditions along the links: a table that is
// joined to few rows is read only for their values. It starts from the tables
// that are surely few, and then from those that are filtered at all.
func (g *gatherer) reduce() {
	if len(g.links) == 0 {
		return
	}
	var few, filtered []*table
	for _, t := range g.tables {
		switch {
		case t.def == nil:
		case g.lookedUp(t):
			few = append(few, t)
		case len(g.filters(t)) > 0:
			filtered = append(filtered, t)
		}
	}
	reductions, origins := map[*table]*plan.Reduction{}, map[*table]*table{}
	var queue []*table
	next := 0
	for _, starts := range [][]*table{few, filtered} {
		for _, t := range starts {
			if !slices.Contains(queue, t) {
				queue = append(queue, t)
			}
		}
		for ; next < len(queue); next++ {
			for _, l := range g.links {
				if l.from.table != queue[next] || slices.Contains(queue, l.to.table) {
					continue
				}
				origin := g.tableSource(l.from.table)
				origin.Fields, origin.Reduce = []plan.Field{field(l.from)}, reductions[l.from.table]
				reductions[l.to.table] = &plan.Reduction{Origin: origin, Target: field(l.to)}
				queue = append(queue, l.to.table)
				origins[l.to.table] = l.from.table
			}
		}
	}
	for i, s := range g.sources {
		// Within one source the server does the same by itself.
		if t := g.owners[i]; reductions[t] != nil && !g.spans[i].Contains(origins[t].From) {
			s.Reduce = reductions[t]
		}
	}
}

// lookedUp reports whether a condition holds the key or the start of an index to
// plain values.
func (g *gatherer) lookedUp(t *table) bool {
	isEquated := func(c *schema.Column) bool {
		_, values := g.equated(end{t, c})
		return c != nil && values != nil
	}
	return isEquated(t.def.Key) || slices.ContainsFunc(t.def.Indexes, func(index *schema.Index) bool { return isEquated(index.Parts[0].Column) })
}
