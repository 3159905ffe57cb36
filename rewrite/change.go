package rewrite

import (
	"slices"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A change is the outline of UPDATE or DELETE.
type change struct {
	*unit
	block       *block
	deletes     bool
	ignore      bool
	from        token.Span
	named       []token.Span // the targets of a DELETE of several tables
	assignments []assignment
	targets     []*table
}

func (u *unit) outlineChange() *change {
	verb, outer := u.with(0, nil)
	b := u.newBlock(between(verb, u.All().To), outer)
	c := &change{unit: u, block: b, deletes: u.Is(verb, "DELETE"), from: between(verb+1, b.clauses[noClause].To)}
	for ; u.Is(c.from.From, "LOW_PRIORITY", "QUICK", "IGNORE"); c.from.From++ {
		c.ignore = c.ignore || u.Is(c.from.From, "IGNORE")
	}
	if c.deletes {
		c.named, c.from = u.List(c.from), b.clauses.body(fromClause)
		if using := u.Find(c.from, "USING"); c.named == nil && using < u.Find(c.from, joinWords...) {
			c.named, c.from.From = u.List(between(c.from.From, using)), using+1
		}
	}
	if c.from.Len() <= 0 {
		u.unexpected(c.from.From)
	}
	u.fromAndWhere(b, c.from)
	c.assignments = u.assignments(b.clauses.body(setClause), b.scope)
	u.orderAndLimit(b)
	for _, span := range u.List(b.clauses.body(returningClause)) {
		u.scan(span, b.scope)
	}
	return c
}

// findTargets runs once names are resolved.
func (c *change) findTargets() {
	add := func(t *table) {
		if !slices.Contains(c.targets, t) {
			c.targets = append(c.targets, t)
		}
	}
	if len(c.block.tables) == 1 && c.named == nil {
		t := c.block.tables[0]
		t.unaliasable = c.deletes && !t.aliased // on MariaDB
		add(t)
	}
	for _, a := range c.assignments {
		for _, t := range c.block.tables {
			if slices.Contains(t.uses, a.target) || a.target.doubt && t.plain {
				add(t)
			}
		}
	}
	for _, span := range c.named {
		path, next := c.Path(span.From)
		for _, t := range c.block.tables {
			if len(path) > 0 && c.env.sameName(t.alias, path[len(path)-1]) {
				if add(t); t.ref >= 0 {
					c.common.replace(between(span.From, next), plan.SQL(token.QuoteName(t.alias)))
				}
			}
		}
	}
	if c.targets == nil {
		c.unexpected(c.from.From)
	}
}

func (u *unit) change() (plan.Plan, error) {
	c := u.outlineChange()
	if err := u.analyse(); err != nil {
		return nil, err
	}
	if c.findTargets(); u.err != nil {
		return nil, u.err
	}
	var first plan.Plan
	if u.anySharded() {
		var err error
		if first, err = c.plan(); err != nil {
			return nil, err
		}
	} else {
		first = u.home()
	}
	if slices.ContainsFunc(c.targets, isCopied) {
		return c.broadcast(first), nil
	}
	return first, nil
}

func isCopied(t *table) bool { return t.def != nil && t.def.Broadcast() }

func (c *change) plan() (*plan.Change, error) {
	b := c.block
	p := &plan.Change{Target: -1, Limited: b.clauses[limitClause].Len() > 0, Returning: b.clauses[returningClause].Len() > 0}
	p.Refs, p.Home = c.refs, c.needsHome() || slices.ContainsFunc(c.targets, isCopied)
	if !slices.ContainsFunc(c.targets, func(t *table) bool { return !t.sharded() }) {
		t := c.targets[0]
		p.Target = t.ref
		if p.PerShard = c.tiedTo(t, c.All()) != nil && !c.marked(c.All(), pinned); p.PerShard {
			p.ByID = c.lookup(t, true)
		}
	}
	renamed := c.renamed()
	whole, watched := c.whole(renamed), false
	for _, t := range c.targets {
		outcome, _, err := c.outcome(t, c.assignments, nil)
		if err != nil {
			return nil, err
		}
		if outcome.Width() > 0 {
			watched, p.Guard = true, c.guard(t, outcome, renamed)
		}
	}
	if !watched {
		p.Direct = plan.NewDirect(whole, c.refs, c.params)
	}
	p.Limited = p.Limited || p.Returning && len(b.order) > 0
	if p.Rows, p.Refusal = c.byRows(whole); p.PerShard && !watched && len(b.tables) == 1 {
		c.planPerShard(p, renamed)
	}
	return p, nil
}

// planPerShard adds the forms that spare a statement on one table some shards.
func (c *change) planPerShard(p *plan.Change, renamed splice) {
	b, t := c.block, c.targets[0]
	where := b.clauses[whereClause]
	if where.Len() > 0 && len(c.tables) == 1 && !c.marked(where, volatile|fullText) && !c.uses.SetsID {
		p.Matches = plan.Concat(plan.SQL(" FROM "), c.render(c.from, renamed), c.render(where, renamed).Wrap(" ", " LIMIT 1 FOR UPDATE"))
	}
	limit := b.clauses.body(limitClause)
	if v, ok := c.value(limit); ok && c.deletes && len(b.order) == 0 && t.def.Identity() == nil {
		edits := renamed.clone()
		edits.replace(limit, plan.Gap(plan.Reach, 0))
		p.Counted, p.Limit = c.whole(edits), &v
	}
}

// guard plans the usual form in which ORMs assign keys: all columns of one row,
// most of them to the values that they have.
func (c *change) guard(t *table, outcome plan.Outcome, edits splice) *plan.Guard {
	where := c.block.clauses.body(whereClause)
	if len(c.block.tables) > 1 || where.Len() == 0 || c.tiedTo(t, c.All()) == nil {
		return nil
	}
	g, changes := &plan.Guard{Exact: len(outcome.Uniques) == 0}, c.changes(t, c.assignments)
	plainValue := func(column *schema.Column) (v plan.Value, ok bool) {
		if a := changes[column]; a.value != nil {
			return c.value(a.value.Span)
		}
		return v, false
	}
	if outcome.Key != nil {
		v, ok := plainValue(t.def.Key)
		if g.Key = &v; !ok {
			return nil
		}
	}
	condition := c.render(where, edits).Wrap("(", ")")
	for _, unique := range outcome.Uniques {
		for _, part := range unique.Index.Parts {
			if part.Column == nil || part.Column.Generated != "" {
				return nil
			}
			if a, assigned := changes[part.Column]; assigned {
				v, ok := plainValue(part.Column)
				if !ok {
					return nil
				}
				g.Columns, g.Values = append(g.Columns, part.Column), append(g.Values, v)
				condition = plan.Concat(condition, columnTerm(end{t, part.Column}).sql.Wrap(" AND ", " <=> "), c.render(a.value.Span, nil))
			}
		}
	}
	// Of several rows, a guard could let some pass and hold others back.
	for _, column := range t.def.Identity() {
		_, values := c.equated(end{t, column})
		if !g.Exact && len(values) != 1 {
			return nil
		} else if !g.Exact {
			g.Columns, g.Values = append(g.Columns, column), append(g.Values, values[0])
		}
	}
	if !g.Exact && (t.def.Identity() == nil || t.def.Triggers.Update) {
		return nil
	}
	edits = edits.clone()
	if !g.Exact {
		edits.replace(where, condition)
	}
	g.Direct = plan.NewDirect(c.whole(edits), c.refs, c.params)
	return g
}
