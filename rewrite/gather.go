package rewrite

import (
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A gatherer plans the form of a query that is always possible: the user's
// text, with a derived table over the shards in the place of each sharded table
// or of each FROM and WHERE that the shards can run themselves.
type gatherer struct {
	*unit
	inShard splice // for what runs in the shards
	final   splice // for what runs over their rows
	sent    []bool // by token: it runs in the shards and not in the final query
	sources []*plan.Source
	owners  []*table     // the table whose shards each source asks
	spans   []token.Span // the text that each source runs
	besides int          // the tables that it has added to joins
}

func (u *unit) gather(q *query, renamed splice) (*plan.Gather, error) {
	g := &gatherer{unit: u, inShard: renamed, final: u.common.clone(), sent: make([]bool, len(u.Tokens))}
	for _, b := range u.blocks {
		if g.sent[b.From] || g.pushBlock(b) {
			continue
		}
		if err := g.gatherTables(b); err != nil {
			return nil, err
		}
	}
	for _, t := range u.tables {
		if t.ref >= 0 && !t.sharded() && !g.sent[t.From] {
			g.final.replace(t.Span, u.render(t.Span, renamed))
		}
	}
	if err := g.checkZerofill(); err != nil {
		return nil, err
	}
	g.reduce()
	g.finish(q)
	if q.first != nil {
		g.final.replace(one(q.first.From), plan.Concat(plan.SQL("SELECT"), plan.Gap(plan.Hint, 0)))
	}
	return &plan.Gather{Final: u.whole(g.final), Sources: g.sources, Settings: g.settings()}, nil
}

// send notes that the shards run a span, and what the final query has instead.
func (g *gatherer) send(span token.Span, instead plan.Template) {
	g.final.replace(span, instead)
	for i := span.From; i < span.To; i++ {
		g.sent[i] = true
	}
}

// add adds a source, and returns the derived table that stands for it.
func (g *gatherer) add(s *plan.Source, owner *table, span token.Span, alias string) plan.Template {
	if len(s.Fields) == 0 {
		one := &schema.Column{}
		one.DataType, one.ColumnType = "int", "int"
		s.Fields = []plan.Field{{Name: plan.Helper("row", 0), SQL: plan.SQL("1"), Column: one}}
	}
	g.sources, g.owners, g.spans = append(g.sources, s), append(g.owners, owner), append(g.spans, span)
	return g.derived(plan.Gap(plan.Gathered, len(g.sources)-1), owner, alias)
}

// derived makes a derived table of a query, to stand in the place of a table.
func (g *gatherer) derived(rows plan.Template, owner *table, alias string) plan.Template {
	if !g.Mode.MariaDB && g.mayBeProbed(owner.From) && owner.block.mergeable() {
		// Where a stored derived table is the only table under IN, MySQL looks
		// values up in it and forgets the other conditions. A second table stops that.
		rows = rows.Wrap("SELECT shards.* FROM (", ") AS shards, (SELECT 1) AS beside")
		g.besides++
	}
	if g.Mode.MariaDB && len(g.tables) > 1 && slices.ContainsFunc(g.blocks, (*block).windowed) {
		// MariaDB can crash on a window over a derived table that it has merged
		// into an outer join. It merges none that has a LIMIT.
		rows = rows.Wrap("SELECT * FROM (", ") AS shards"+noLimit)
	}
	return rows.Wrap("(", ") AS "+alias)
}

// mayBeProbed reports whether token i is in a subquery of IN, ANY or ALL, or in a
// CTE that one may read.
func (u *unit) mayBeProbed(i int) bool {
	return slices.ContainsFunc(u.quantified, func(span token.Span) bool { return span.Contains(i) }) ||
		u.quantified != nil && slices.ContainsFunc(u.tables, func(t *table) bool { return t.cte != nil && t.cte.Contains(i) })
}

// gatherTables makes a source of each sharded table of the block.
func (g *gatherer) gatherTables(b *block) error {
	if !slices.ContainsFunc(b.tables, (*table).sharded) {
		return nil
	}
	var exposed []*table // their derived tables show an invisible column
	for _, t := range b.tables {
		if t.sharded() && slices.ContainsFunc(g.gatherTable(t).Fields, func(f plan.Field) bool { return f.Column.Invisible }) {
			exposed = append(exposed, t)
		}
	}
	g.keepOtherLocks(b)
	if exposed == nil {
		return nil
	}
	if slices.ContainsFunc(b.conjuncts, func(c *conjunct) bool { return c.expr == nil && c.using == nil }) ||
		b.merges() && slices.ContainsFunc(b.items, func(it *item) bool { return it.isStar() && it.star == "" }) {
		return refusal.New(exposed[0].def.Name, "across shards, an invisible column cannot be used beside a NATURAL join, or beside USING and *", "join with ON")
	}
	for _, it := range b.items {
		if it.isStar() && !b.exists {
			g.spellStar(b, it, exposed)
		}
	}
	return nil
}

// spellStar lists the columns that a star stands for in some of its tables.
func (g *gatherer) spellStar(b *block, it *item, spelled []*table) {
	var list []string
	for _, t := range g.starred(b, it) {
		if !slices.Contains(spelled, t) {
			list = append(list, token.QuoteName(t.alias)+".*")
			continue
		}
		for _, c := range t.def.Visible() {
			list = append(list, token.QuoteName(t.alias)+"."+c.Quoted())
		}
	}
	g.final.replace(it.Span, plan.SQL(strings.Join(list, ", ")))
}

func (g *gatherer) gatherTable(t *table) *plan.Source {
	s := g.tableSource(t)
	for _, c := range g.filters(t) {
		switch _, nullable := c.over.supplies(t); {
		case !nullable && !g.sortsDistinctBits(t.block):
			g.send(c.Span, plan.SQL("TRUE"))
		case g.isMatch(c.Span):
			// A derived table has no full-text index. Its rows have all matched.
			g.final.replace(c.Span, g.render(g.Inside(c.From+1), g.common).Wrap("COALESCE(", ") IS NOT NULL"))
		}
	}
	starred := !t.block.exists && slices.ContainsFunc(t.block.items, func(it *item) bool {
		return it.isStar() && slices.Contains(g.starred(t.block, it), t)
	})
	for _, c := range t.def.Columns {
		if g.used(t, c) || starred && !c.Invisible {
			s.Fields = append(s.Fields, field(end{t, c}))
		}
	}
	g.final.replace(t.Span, g.add(s, t, t.Span, token.QuoteName(t.alias)))
	return s
}

// used reports whether the final query may name the column.
func (g *gatherer) used(t *table, c *schema.Column) bool {
	return slices.Contains(t.joined, c) && !g.sent[t.From] ||
		slices.ContainsFunc(t.uses, func(use *column) bool { return !g.sent[use.From] && strings.EqualFold(use.name, c.Name) })
}

func field(e end) plan.Field {
	return plan.Field{Name: e.column.Quoted(), SQL: columnTerm(e).sql, Column: e.column, Table: e.table.def}
}

// tableSource reads one table with the conditions that concern it alone.
func (g *gatherer) tableSource(t *table) *plan.Source {
	conditions := []plan.Template{plan.SQL("TRUE")}
	for _, c := range g.filters(t) {
		conditions = append(conditions, g.render(c.Span, g.inShard).Wrap("(", ")"))
	}
	from := plan.Concat(g.render(t.Span, g.inShard).Wrap(" FROM ", " WHERE "), plan.Join(conditions, " AND "), plan.Gap(plan.Filter, 0))
	return &plan.Source{Ref: t.ref, From: from, Lock: g.lock(t.block, t)}
}

// filters is the conjuncts that can be applied to a table before it is joined.
func (g *gatherer) filters(t *table) (filters []*conjunct) {
	for _, c := range t.block.conjuncts {
		if c.expr == nil || len(c.subqueries) > 0 || len(c.aggregates) > 0 || g.marked(c.Span, pinned|volatile) {
			continue
		}
		own, foreign := false, false
		for _, column := range c.columns {
			own = own || column.table == t
			foreign = foreign || column.table != t && (column.table != nil || column.sure || column.doubt)
		}
		if in, nullable := c.over.supplies(t); in && own && !foreign && (!nullable || rejectsNull(c) || g.isMatch(c.Span)) {
			filters = append(filters, c)
		}
	}
	return filters
}

// rejectsNull reports whether the conjunct drops a row of NULLs.
func rejectsNull(c *conjunct) bool {
	switch n := c.tree.(type) {
	case *sqlparser.ComparisonExpr:
		return n.Operator != sqlparser.NullSafeEqualOp && (c.columnAt(n.Left) != nil || c.columnAt(n.Right) != nil)
	case *sqlparser.BetweenExpr:
		return c.columnAt(n.Left) != nil
	case *sqlparser.IsExpr:
		return n.Right == sqlparser.IsNotNullOp && c.columnAt(n.Left) != nil
	}
	return false
}
