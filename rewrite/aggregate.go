package rewrite

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A split is an aggregate in two steps: in each shard, and over the shards' rows.
type split struct {
	call     token.Span
	partials []plan.Template
	total    string // with $1 and $2 for the partials; "" leaves the call as it is
	keys     []plan.Template
}

// pushGrouping has the shards group their rows, if every aggregate of the block
// allows it. The final query groups again by the user's own expressions, for
// which each partial group brings the columns of one of its rows.
func (g *gatherer) pushGrouping(b *block, s *plan.Source, alias string) (partials []plan.Field, keys []plan.Template) {
	terms, ok := g.keyTerms(b, b.group, false, g.inShard)
	if !b.grouped() {
		terms, ok = g.selected(b, g.inShard)
		ok = ok && b.distinct && !b.windowed() && b.clauses[havingClause].Len() == 0
	}
	if !ok || b.tangled || g.Follows(b.clauses.body(groupClause).From, "ROLLUP", "(") {
		return nil, nil
	}
	// MySQL can lose the value of an expression over aggregates, such as our
	// totals, when it sorts groups on their way into a set operation, or
	// has them pass a window and then DISTINCT.
	if len(b.group) > 0 && (len(b.order) > 0 && g.isOperand(b) || b.distinct && b.windowed()) {
		return nil, nil
	}
	for _, t := range terms {
		if !g.portable(b, t) {
			return nil, nil
		}
		if !t.constant() {
			keys = append(keys, t.sql)
		}
	}
	var splits []split
	for _, e := range b.outer() {
		for _, call := range e.aggregates {
			sp, ok := g.split(b, call, s)
			if !ok {
				return nil, nil
			}
			splits, keys = append(splits, sp), append(keys, sp.keys...)
		}
	}
	if len(keys) == 0 && !slices.ContainsFunc(splits, func(sp split) bool { return sp.total != "" }) {
		return nil, nil
	}
	for _, sp := range splits {
		if sp.total == "" {
			continue
		}
		var names []string
		for i, sql := range sp.partials {
			// An aggregate that is written twice is computed once.
			n := slices.IndexFunc(partials, func(f plan.Field) bool { return slices.Equal(f.SQL, sql) })
			if n < 0 {
				n, partials = len(partials), append(partials, plan.Field{Name: plan.Helper("part", len(partials)), SQL: sql})
			}
			names = append(names, "$"+"12"[i:i+1], alias+"."+partials[n].Name)
		}
		g.send(sp.call, plan.SQL(strings.NewReplacer(names...).Replace(sp.total)))
	}
	if s.Partial = true; len(keys) > 0 {
		s.Tail = plan.Join(keys, ", ").Wrap(" GROUP BY ", "")
	}
	return partials, keys
}

// isOperand reports whether a block in parentheses is part of a set operation.
func (u *unit) isOperand(b *block) bool {
	before, after := b.From-1, b.To
	for u.At(before) == "(" {
		before--
	}
	for u.At(after) == ")" {
		after++
	}
	return u.Is(before, "UNION", "INTERSECT", "EXCEPT", "ALL", "DISTINCT") || u.Is(after, "UNION", "INTERSECT", "EXCEPT")
}

func (g *gatherer) split(b *block, call token.Span, s *plan.Source) (split, bool) {
	name, args := strings.ToUpper(g.At(call.From)), g.Inside(call.From+1)
	sp, distinct := split{call: call}, g.Is(args.From, "DISTINCT")
	if name == "GROUPING" {
		return sp, true
	}
	if distinct || g.Is(args.From, "ALL") {
		args.From++
	}
	columns := g.columnsIn(args)
	if g.marked(args, pinned|volatile|aggregates) || !g.selfContained(args, b.Span) ||
		slices.ContainsFunc(g.blocks, func(inner *block) bool { return args.Contains(inner.From) }) ||
		slices.ContainsFunc(columns, func(c *column) bool {
			return c.item != nil && (c.table == nil || c.item.expr.column().def() != c.def())
		}) {
		return sp, false
	}
	var plain *schema.Column // the argument, if it is a column
	if len(columns) == 1 && columns[0].Span == args {
		plain = columns[0].def()
	}
	over := func(function string) plan.Template { return g.render(args, g.inShard).Wrap(function+"(", ")") }
	const count = "CAST(IFNULL(SUM($1), 0) AS SIGNED)"
	switch {
	case distinct && name == "COUNT" && plain != nil && columns[0].table.ref == s.Ref && end{columns[0].table, plain}.groupsInShard() && !b.rollup && g.onlyDistinct(b, call):
		// No key is in two shards.
		sp.partials, sp.total = []plan.Template{g.render(call, g.inShard)}, count
	case distinct && (name == "COUNT" || name == "SUM" || name == "AVG"):
		// The shards send each value once, and the final query counts them.
		for _, arg := range g.List(args) {
			if slices.ContainsFunc(g.columnsIn(arg), func(c *column) bool { return c.table != nil }) {
				sp.keys = append(sp.keys, g.render(arg, g.inShard))
			}
		}
		return sp, sp.keys != nil
	case name == "COUNT":
		sp.partials, sp.total = []plan.Template{over("COUNT")}, count
	case !g.exact(name, args, columns):
		return sp, false
	case name == "AVG":
		sp.partials, sp.total = []plan.Template{over("SUM"), over("COUNT")}, "(SUM($1) / SUM($2))"
	case name == "SUM", name == "MIN", name == "MAX", strings.HasPrefix(name, "BIT_"):
		sp.partials, sp.total = []plan.Template{over(name)}, name+"($1)"
	default:
		return sp, false
	}
	return sp, true
}

// onlyDistinct reports whether no other aggregate of the block makes the shards
// group more finely than the user did.
func (g *gatherer) onlyDistinct(b *block, call token.Span) bool {
	return !b.any(func(e *expr) bool {
		return slices.ContainsFunc(e.aggregates, func(other token.Span) bool {
			return g.Is(other.From+2, "DISTINCT") && g.Slice(other) != g.Slice(call)
		})
	})
}

// exact reports whether an aggregate of the arguments loses nothing by being
// stored as a column. A quotient has digits that are not shown, and aggregates
// of the less common types do not have the type that they report.
func (g *gatherer) exact(name string, args token.Span, columns []*column) bool {
	for i := args.From; i < args.To; i++ {
		if g.Is(i, "/", "->", "COLLATE", "PI") || g.At(i+1) == "(" && strings.HasPrefix(strings.ToUpper(g.At(i)), "JSON") {
			return false
		}
	}
	charset := ""
	return !slices.ContainsFunc(columns, func(c *column) bool {
		def := c.def()
		if def == nil {
			return false
		}
		// When MySQL groups in a temporary table, it can convert mixed text twice.
		if charset = cmp.Or(charset, def.Charset); def.Charset != "" && def.Charset != charset {
			return true
		}
		switch def.Class() {
		case schema.Integer, schema.Decimal:
			return strings.HasSuffix(def.ColumnType, "zerofill") && (name == "MIN" || name == "MAX")
		case schema.Float:
			return strings.Contains(def.ColumnType, "(")
		case schema.Bytes:
			return strings.HasPrefix(name, "BIT_")
		case schema.Other, schema.Bit, schema.Year, schema.JSON, schema.Geometry:
			return name == "MIN" || name == "MAX"
		default:
			return false
		}
	})
}
