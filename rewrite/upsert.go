package rewrite

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// planUpsert plans the prediction of what ON DUPLICATE KEY UPDATE assigns.
func (n *insertion) planUpsert(p *plan.Insert, w *watcher) error {
	// A first pass shows which assignments matter, so that only the columns of the
	// new row that those read are watched.
	outcome, _, err := n.outcome(n.target, n.updates, n.newRowEdits(p, func(*schema.Column) int { return 0 }, nil))
	if err != nil || outcome.Width() == 0 {
		return err
	}
	changes := n.changes(n.target, n.updates)
	up := &plan.Upsert{Alias: token.QuoteName(n.target.alias), Tame: true}
	var matter []*expr
	for _, c := range outcome.Columns {
		a := changes[c]
		if a.value != nil && (len(a.value.subqueries) > 0 || n.marked(a.value.Span, volatile|pinned)) {
			return refusal.New(n.target.alias, "the new value of "+c.Name+" in ON DUPLICATE KEY UPDATE cannot be known beforehand",
				"put it in the VALUES and assign VALUES("+c.Name+")")
		}
		// Its value may rest on any assignment before it.
		for _, earlier := range n.updates[:slices.Index(n.updates, a)+1] {
			if earlier.value != nil && (earlier == a || n.readsRow(a)) {
				matter = append(matter, earlier.value)
			}
		}
		taken := a.value != nil && len(a.value.columns) == 1
		if taken {
			from, span := n.newRowColumn(p, a.value.columns[0])
			taken = from == c && span == a.value.Span
		}
		up.Tame = up.Tame && taken
	}
	var items []plan.Template
	up.Outcome, items, err = n.outcome(n.target, n.updates, n.newRowEdits(p, w.add, matter))
	up.Items, p.Upsert = plan.Join(items, ", "), up
	return err
}

// readsRow reports whether an assignment reads the row that is updated.
func (n *insertion) readsRow(a assignment) bool {
	return a.value != nil && slices.ContainsFunc(a.value.columns, func(c *column) bool {
		return c.table == n.target && !n.Is(c.From-2, "VALUES", "VALUE")
	})
}

// newRowEdits makes holes of the new row's columns, in the given values or in all.
func (n *insertion) newRowEdits(p *plan.Insert, cell func(*schema.Column) int, values []*expr) splice {
	edits := n.common.clone()
	for _, c := range n.columnsIn(n.tail) {
		if def, span := n.newRowColumn(p, c); def != nil && (values == nil || slices.Contains(values, c.expr)) {
			if def.Generated == "" {
				edits.replace(span, plan.Gap(plan.Cell, cell(def)))
			}
		}
	}
	return edits
}

// newRowColumn is the column of the new row that c stands for, and the span that
// says so: VALUES(c), or a name by the row's alias.
func (n *insertion) newRowColumn(p *plan.Insert, c *column) (*schema.Column, token.Span) {
	def := n.target.def
	if n.Is(c.From-2, "VALUES", "VALUE") && n.At(c.From-1) == "(" {
		return def.Column(c.name), between(c.From-2, c.To+1)
	}
	if n.alias == "" || c.table != nil || c.qualifier != "" && c.qualifier != n.alias {
		return nil, token.Span{}
	}
	for i, span := range n.List(n.aliases) {
		if i < p.Given && strings.EqualFold(n.Value(span.From), c.name) {
			return p.Columns[i], c.Span
		}
	}
	return def.Column(c.name), c.Span
}
