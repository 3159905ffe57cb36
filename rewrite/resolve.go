package rewrite

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A column is a name in an expression that may be that of a column.
type column struct {
	token.Span
	expr            *expr
	qualifier, name string
	sure            bool // it is not a keyword such as DAY

	table *table // set only if it can be of no other
	item  *item  // the select item of that name, where aliases count
	doubt bool   // it may be of several tables, or of one whose columns are unknown
}

// def is the column of a base table that c is, or nil.
func (c *column) def() *schema.Column {
	if c == nil || c.table == nil || c.table.def == nil {
		return nil
	}
	return c.table.def.Column(c.name)
}

// outputs is the columns of a derived table or a CTE.
type outputs struct {
	columns []output
	open    bool   // there may be more
	block   *block // nil if conditions on the columns say nothing of its tables
}

// An output passes on a column of the block, one of a starred table, or neither.
type output struct {
	name   string
	column *column
	table  *table
	inner  string
}

// shared is for a CTE: one reader's conditions do not hold for the others.
func (o outputs) shared() outputs {
	o.block = nil
	return o
}

func (u *unit) outputsOf(q *query, names []string) outputs {
	const most = 4096 // stars over CTEs can double their columns at each level
	o := outputs{open: q.first == nil, block: q.block}
	if q.first != nil {
		for _, it := range q.first.items {
			if it.expr != nil {
				o.columns = append(o.columns, output{name: it.name, column: it.expr.column()})
				continue
			}
			for _, t := range u.starred(q.first, it) {
				names, open := t.columnNames()
				o.open = o.open || open || len(o.columns) > most
				for _, name := range names[:min(len(names), most)] {
					o.columns = append(o.columns, output{name: name, table: t, inner: name})
				}
			}
		}
	}
	traceable := q.block != nil && (!q.block.merges() || !slices.ContainsFunc(q.block.items, (*item).isStar))
	if names != nil && (o.open || len(names) != len(o.columns)) {
		o, traceable = outputs{columns: make([]output, len(names))}, false
	}
	for i := range o.columns {
		if names != nil {
			o.columns[i].name = names[i]
		}
		if !traceable {
			o.columns[i] = output{name: o.columns[i].name}
		}
	}
	return o
}

func (it *item) isStar() bool { return it.expr == nil }

// starred is the tables that a star item stands for.
func (u *unit) starred(b *block, it *item) []*table {
	return slices.DeleteFunc(slices.Clone(b.tables), func(t *table) bool { return it.star != "" && !u.env.sameName(t.alias, it.star) })
}

// columnNames is what t.* yields, as far as it is known.
func (t *table) columnNames() (names []string, open bool) {
	if t.def != nil {
		for _, c := range t.def.Visible() {
			names = append(names, c.Name)
		}
		return names, false
	}
	for _, c := range t.outputs.columns {
		names = append(names, c.name)
	}
	return names, t.outputs.open
}

func (t *table) output(name string) *output {
	i := slices.IndexFunc(t.outputs.columns, func(o output) bool { return strings.EqualFold(o.name, name) })
	if i < 0 {
		return nil
	}
	return &t.outputs.columns[i]
}

func (t *table) has(name string) bool {
	if t.def != nil {
		return t.def.Column(name) != nil
	}
	return t.output(name) != nil
}

// analyse runs the passes that follow the outline.
func (u *unit) analyse() error {
	if u.err != nil {
		return u.err
	}
	for _, c := range u.columns {
		u.resolve(c)
		// The alias that stands in for a renamed table is in no database.
		if c.Len() == 5 && c.table != nil && c.table.ref >= 0 && u.env.sameName(u.Value(c.From), u.env.Home) {
			u.common.replace(between(c.From, c.From+3), plan.SQL(u.At(c.From+2)))
		}
	}
	for _, b := range u.blocks {
		u.findOuterAggregates(b)
		u.link(b)
	}
	u.narrow()
	u.checkFullText()
	return u.err
}

// resolve follows the server's search for a name: the tables of each scope from
// the inside out. Every table that it could be of learns of the use.
func (u *unit) resolve(c *column) {
	for s := c.expr.scope; s != nil; s = s.outer {
		if s.block == nil {
			continue
		}
		var found []*table
		for _, t := range s.block.tables {
			switch {
			case !s.visible.Contains(t.From):
			case c.qualifier != "" && u.env.sameName(t.alias, c.qualifier), c.qualifier == "" && t.has(c.name):
				found, t.uses = append(found, t), append(t.uses, c)
			case c.qualifier == "" && t.def == nil && t.outputs.open:
				c.doubt = c.doubt || c.sure && !slices.ContainsFunc(s.block.tables, func(o *table) bool { return s.visible.Contains(o.From) && o.has(c.name) }) || s.block.merges()
			}
		}
		if s.aliases && c.qualifier == "" {
			c.item = s.block.itemNamed(c.name)
			// From inside a subquery, which of the two is meant depends on the clause.
			c.doubt = c.doubt || c.item != nil && s != c.expr.scope
		}
		if len(found) > 1 && !s.block.mergesInto(found, c.name) {
			c.doubt = true
		}
		if len(found) > 0 && !c.doubt {
			c.table = found[0]
		}
		// A qualified name that the inner table lacks is looked for further out.
		if c.item != nil || len(found) > 0 && (found[0].def == nil || found[0].has(c.name)) {
			return
		}
		c.table = nil
	}
}

func (b *block) itemNamed(name string) *item {
	for _, it := range b.items {
		if it.expr != nil && strings.EqualFold(it.name, name) {
			return it
		}
	}
	return nil
}

// mergesInto reports whether USING makes the name that of the first of the tables.
func (b *block) mergesInto(tables []*table, name string) bool {
	for _, t := range tables[1:] {
		if !slices.ContainsFunc(b.conjuncts, func(c *conjunct) bool {
			return c.expr == nil && c.join.optional != c.join.left && c.join.left.Contains(tables[0].From) && c.join.right.Contains(t.From) &&
				slices.ContainsFunc(c.using, func(using string) bool { return strings.EqualFold(using, name) })
		}) {
			return false
		}
	}
	return true
}

// findOuterAggregates looks for the likes of (SELECT MAX(outer.x)), which groups
// the rows of an outer block.
func (u *unit) findOuterAggregates(b *block) {
	exprs := b.outer()
	for _, c := range b.conjuncts {
		if c.expr != nil {
			exprs = append(exprs, c.expr)
		}
	}
	for _, e := range exprs {
		for _, call := range e.aggregates {
			var inner, outer bool
			for _, c := range u.columnsIn(call) {
				inner = inner || c.table != nil && c.table.block == b
				outer = outer || c.doubt || c.table != nil && !b.Contains(c.table.From)
			}
			for s := b.scope; s != nil && outer && !inner; s = s.outer {
				if s.block != nil {
					s.block.tangled = true
				}
			}
		}
	}
}

// columnsIn is the columns in a span, those of its subqueries too.
func (u *unit) columnsIn(span token.Span) []*column {
	byPosition := func(c *column, i int) int { return c.From - i }
	if !u.sorted {
		slices.SortFunc(u.columns, func(a, b *column) int { return byPosition(a, b.From) })
		u.sorted = true
	}
	from, _ := slices.BinarySearchFunc(u.columns, span.From, byPosition)
	to, _ := slices.BinarySearchFunc(u.columns, span.To, byPosition)
	return u.columns[from:to]
}

// selfContained reports whether the span reads no column or CTE from outside
// within, as far as can be known for sure.
func (u *unit) selfContained(span, within token.Span) bool {
	for _, c := range u.columnsIn(span) {
		if c.doubt || c.table != nil && !within.Contains(c.table.From) || c.table == nil && c.item == nil && c.sure {
			return false
		}
	}
	return !slices.ContainsFunc(u.tables, func(t *table) bool {
		return span.Contains(t.From) && t.cte != nil && !span.Contains(t.cte.From)
	})
}
