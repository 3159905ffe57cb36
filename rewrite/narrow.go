package rewrite

import (
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// bounds is what conditions say of columns' values.
type bounds map[end]*plan.Keys

// narrow bounds each sharded table's keys by the conditions that are known to
// be safe, its own and those of the columns that are linked to its key.
func (u *unit) narrow() {
	known := map[end][]*plan.Keys{}
	for _, b := range u.blocks {
		for _, c := range b.conjuncts {
			if c.expr == nil {
				continue
			}
			for e, keys := range u.bounds(c, c.tree) {
				known[e] = append(known[e], keys)
			}
			if e, open := u.inList(c); open > 0 && e.isKey() {
				u.splitList(open, &plan.List{Ref: e.table.ref, Values: u.values(open)})
			}
		}
	}
	for _, t := range u.tables {
		if !t.sharded() {
			continue
		}
		var all []*plan.Keys
		sources := []end{{t, t.def.Key}}
		for i := 0; i < len(sources); i++ {
			all = append(all, known[sources[i]]...)
			for _, l := range u.links {
				if l.to == sources[i] && !slices.Contains(sources, l.from) {
					sources = append(sources, l.from)
				}
			}
		}
		if len(all) == 1 {
			u.refs[t.ref].Keys = all[0]
		} else if len(all) > 1 {
			u.refs[t.ref].Keys = &plan.Keys{AllOf: all}
		}
	}
}

func (u *unit) splitList(open int, list *plan.List) {
	u.common.replace(u.Inside(open), plan.Template{{Hole: plan.InList, List: list}})
}

func (u *unit) bounds(c *conjunct, node sqlparser.Expr) bounds {
	switch n := node.(type) {
	case *sqlparser.AndExpr:
		both := u.bounds(c, n.Left)
		for e, keys := range u.bounds(c, n.Right) {
			if both[e] != nil {
				keys = &plan.Keys{AllOf: []*plan.Keys{both[e], keys}}
			}
			both[e] = keys
		}
		return both
	case *sqlparser.OrExpr:
		either, right := u.bounds(c, n.Left), u.bounds(c, n.Right)
		for e, keys := range either {
			switch {
			case right[e] == nil:
				delete(either, e)
			case keys.AnyOf != nil: // kept flat, for long chains of OR
				keys.AnyOf = append(keys.AnyOf, right[e])
			default:
				either[e] = &plan.Keys{AnyOf: []*plan.Keys{keys, right[e]}}
			}
		}
		return either
	case *sqlparser.IsExpr:
		if e := c.bounded(n.Left, true); e.table != nil && n.Right == sqlparser.IsNullOp && !nullMatchesOthers(e.column) {
			return bounds{e: {OneOf: []plan.Value{null()}}}
		}
	case *sqlparser.ComparisonExpr:
		if e, values := u.compared(c, n); values != nil {
			return bounds{e: {OneOf: values}}
		}
		switch n.Operator {
		case sqlparser.LessThanOp, sqlparser.LessEqualOp:
			return u.ordered(c, n.Left, n.Right, n.Operator == sqlparser.LessThanOp)
		case sqlparser.GreaterThanOp, sqlparser.GreaterEqualOp:
			return u.ordered(c, n.Right, n.Left, n.Operator == sqlparser.GreaterThanOp)
		default:
		}
	case *sqlparser.BetweenExpr:
		low, okLow := u.valueAt(n.From)
		high, okHigh := u.valueAt(n.To)
		if e := c.bounded(n.Left, false); e.table != nil && n.IsBetween && okLow && okHigh {
			return bounds{e: {Range: &plan.Range{Low: &low, High: &high}}}
		}
	}
	return bounds{}
}

// ordered reads lesser <= greater, where one is a column and the other a value.
func (u *unit) ordered(c *conjunct, lesser, greater sqlparser.Expr, strictly bool) bounds {
	if v, ok := u.valueAt(greater); ok {
		if e := c.bounded(lesser, false); e.table != nil {
			return bounds{e: {Range: &plan.Range{High: &v, Below: strictly}}}
		}
	} else if v, ok := u.valueAt(lesser); ok {
		if e := c.bounded(greater, false); e.table != nil {
			return bounds{e: {Range: &plan.Range{Low: &v}}}
		}
	}
	return bounds{}
}

// nullMatchesOthers reports whether IS NULL is also true of the zero date, or
// under sql_auto_is_null of the last generated ID.
func nullMatchesOthers(c *schema.Column) bool {
	return !c.Nullable && (c.Class() == schema.Date || c.AutoIncrement)
}

// compared reads a comparison as: this column has one of these values.
func (u *unit) compared(c *conjunct, n *sqlparser.ComparisonExpr) (end, []plan.Value) {
	switch n.Operator {
	case sqlparser.EqualOp, sqlparser.NullSafeEqualOp:
		for _, sides := range [][2]sqlparser.Expr{{n.Left, n.Right}, {n.Right, n.Left}} {
			if e := c.bounded(sides[0], n.Operator == sqlparser.NullSafeEqualOp); e.table != nil {
				if v, ok := u.valueAt(sides[1]); ok {
					return e, []plan.Value{v}
				}
			}
		}
	case sqlparser.InOp:
		if e, open := c.bounded(n.Left, false), listAt(n.Right); e.table != nil && open > 0 {
			return e, u.values(open)
		}
	default:
	}
	return end{}, nil
}

// bounded is the base column that a node is, if the conjunct can drop that
// table's rows. A test that NULL can pass cannot where an outer join would put
// NULLs in their place.
func (c *conjunct) bounded(node sqlparser.Expr, passesNull bool) end {
	column := c.columnAt(node)
	if column == nil || column.table == nil {
		return end{}
	}
	in, nullable := c.over.supplies(column.table)
	e, passable := trace(column.table, column.name)
	if !in || !passable || passesNull && (nullable || e.table != column.table) {
		return end{}
	}
	return e
}

// inList reads a whole conjunct as column IN (values) on a base table of its
// own block, and returns the list's parenthesis, or 0.
func (u *unit) inList(c *conjunct) (end, int) {
	if n, ok := c.tree.(*sqlparser.ComparisonExpr); ok && n.Operator == sqlparser.InOp {
		if e := c.bounded(n.Left, false); e.table != nil && e.table.block == c.scope.block {
			return e, listAt(n.Right)
		}
	}
	return end{}, 0
}

// equated finds the conjunct that holds a column to plain values, and those.
func (u *unit) equated(e end) (*conjunct, []plan.Value) {
	for _, c := range e.table.block.conjuncts {
		if c.expr == nil {
			continue
		}
		if n, ok := c.tree.(*sqlparser.ComparisonExpr); ok && n.Operator != sqlparser.NullSafeEqualOp {
			if found, values := u.compared(c, n); found == e {
				return c, values
			}
		}
	}
	return nil, nil
}

// lookup finds a condition that names the table's rows by primary key. Only a
// write takes a list of them, which is split by the shards that hold them.
func (u *unit) lookup(t *table, writes bool) *plan.Lookup {
	identity := t.def.Identity()
	if len(identity) != 1 || identity[0] == t.def.Key {
		return nil
	}
	c, values := u.equated(end{t, identity[0]})
	if values == nil || len(values) > 1 && !writes {
		return nil
	}
	if len(values) > 1 {
		_, open := u.inList(c)
		u.splitList(open, &plan.List{Ref: t.ref, Values: values, OfIDs: true})
	}
	return &plan.Lookup{Ref: t.ref, Column: identity[0], Values: values}
}
