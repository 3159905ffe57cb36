package rewrite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// unrounded is the value of span with all the digits that a column would get of it.
// MySQL stores 10/3 from 3.333333333, and shows it to the client as 3.3333.
func (u *unit) unrounded(span token.Span, to *schema.Column, value plan.Template) plan.Template {
	const mostDigits, mostDecimals = 65, 30
	switch {
	case to == nil || !u.divides(span):
	case to.Class() == schema.Decimal:
		return value.Wrap("CAST(", fmt.Sprintf(" AS DECIMAL(%d,%d))", mostDigits, min(mostDecimals, mostDigits-to.Precision+to.Scale)))
	case to.Class() == schema.Float:
		return value.Wrap("CAST(", " AS DOUBLE)")
	case to.Class() == schema.Integer && u.Find(span, "/") < span.To && u.Find(span, "CASE", "||") == span.To:
		// It is a number. A CAST would change how a DOUBLE rounds.
		return value.Wrap("((", ") + 0.000000000000000000)")
	}
	return value
}

func (u *unit) divides(span token.Span) bool {
	for i := span.From; i < span.To; i++ {
		if u.At(i) == "/" || u.Follows(i, "AVG", "(") {
			return true
		}
	}
	return false
}

// column is the one that the i-th value of a row goes into, if that is known.
func (n *insertion) column(i int) *schema.Column {
	def := n.target.def
	switch {
	case def == nil:
	case i < len(n.names):
		return def.Column(n.names[i])
	case len(n.names) == 0 && i < len(def.Visible()):
		return def.Visible()[i]
	}
	return nil
}

// unroundedSource applies unrounded to the items of INSERT ... SELECT. It leaves
// those that MySQL rounds too, in a temporary table: for a set operation, DISTINCT,
// or a query that reads the target.
func (n *insertion) unroundedSource(source plan.Template) plan.Template {
	if !n.divides(n.source) {
		return source
	}
	d := n.derive(source)
	q := d.query(d.All(), nil)
	if d.err != nil || q.block == nil || q.block.distinct || slices.ContainsFunc(d.tables, func(t *table) bool { return t.def == n.target.def }) {
		return source
	}
	edits := splice{}
	for i, it := range q.block.items {
		if it.expr == nil {
			break // the positions after a star are not known
		}
		// HAVING and ORDER BY see an alias rounded.
		if !it.aliased || !slices.ContainsFunc(d.columnsIn(between(it.To, d.All().To)), func(c *column) bool {
			return c.qualifier == "" && strings.EqualFold(c.name, it.name)
		}) {
			edits.replace(it.expr.Span, d.unrounded(it.expr.Span, n.column(i), d.render(it.expr.Span, nil)))
		}
	}
	return d.whole(edits)
}
