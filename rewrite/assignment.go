package rewrite

import (
	"slices"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// An assignment is one of SET or of ON DUPLICATE KEY UPDATE.
type assignment struct {
	token.Span
	target *column
	value  *expr // nil for DEFAULT
}

func (u *unit) assignments(span token.Span, sc *scope) (list []assignment) {
	for _, span := range u.List(span) {
		sign := u.Find(span, "=", ":=")
		target := u.scan(between(span.From, sign), sc)
		if len(target.columns) != 1 || sign >= span.To-1 {
			u.unexpected(sign)
			return nil
		}
		a := assignment{Span: span, target: target.columns[0]}
		if a.target.sure = true; span.To != sign+2 || !u.Is(sign+1, "DEFAULT") {
			a.value = u.expression(between(sign+1, span.To), sc)
		}
		list = append(list, a)
	}
	return list
}

// keeps reports whether the assignment leaves its column as it is.
func (u *unit) keeps(a assignment) bool {
	if a.value == nil || len(a.value.columns) != 1 {
		return false
	}
	c := a.value.columns[0]
	wrapped := u.Follows(a.value.From, "LAST_INSERT_ID", "(") && u.Inside(a.value.From+1) == c.Span && c.To+1 == a.value.To
	return c.table == a.target.table && c.def() == a.target.def() && (c.Span == a.value.Span || wrapped)
}

// changes is the assignments that can change a column of t, by that column.
func (u *unit) changes(t *table, list []assignment) map[*schema.Column]assignment {
	changes := map[*schema.Column]assignment{}
	for _, a := range list {
		if a.target.table == t && a.target.def() != nil && !u.keeps(a) {
			changes[a.target.def()] = a
		}
	}
	return changes
}

// predictable refuses a value that is computed apart from the statement but
// reads a column that the statement has assigned by then.
func (u *unit) predictable(a assignment, list []assignment, edits splice) error {
	if a.value == nil {
		return nil
	}
	for _, c := range u.columnsIn(a.value.Span) {
		// A column inside an edit is the new row's, as in VALUES(column).
		if edits[c.From] == nil && edits[c.From-2] == nil || !u.Is(0, "INSERT") {
			if slices.ContainsFunc(list, func(earlier assignment) bool {
				return earlier.From < a.From && c.table == a.target.table && c.def() != nil && earlier.target.def() == c.def() && !u.keeps(earlier)
			}) {
				return refusal.New(a.target.table.def.Name, "the value for "+a.target.name+" reads "+c.name+", which the same statement assigns before it",
					"assign "+a.target.name+" first, or repeat the expression")
			}
		}
	}
	return nil
}

// outcome plans how to tell what the assignments do to t's key and to the unique
// keys that span shards. It returns the items that Outcome describes.
func (u *unit) outcome(t *table, list []assignment, edits splice) (plan.Outcome, []plan.Template, error) {
	if !t.sharded() {
		return plan.Outcome{}, nil, nil
	}
	changes := u.changes(t, list)
	changed := func(parts ...schema.Part) bool {
		return len(changes) > 0 && slices.ContainsFunc(inputs(t.def, parts...), func(c *schema.Column) bool {
			_, assigned := changes[c]
			return assigned || c.OnUpdateNow
		})
	}
	w := watcher{table: t.def, mode: u.Mode}
	for _, index := range t.def.Spanning() {
		if changed(index.Parts...) {
			w.watchUnique(index)
		}
	}
	inUniques := len(w.Columns)
	if len(t.def.Places) > 1 && changed(schema.Part{Column: t.def.Key}) {
		w.watchKey()
	}
	var items, same []plan.Template
	for i, c := range w.Columns {
		old := columnTerm(end{t, c}).sql
		a, assigned := changes[c]
		value := old
		switch {
		case !assigned && c.OnUpdateNow, assigned && a.value == nil && c.DefaultSQL != "":
			return plan.Outcome{}, nil, refusal.New(t.def.Name, "column "+c.Name+" decides a row's shard or uniqueness and would be changed by its own definition", "assign it a value")
		case assigned && a.value == nil && c.Default == nil:
			value = plan.SQL("NULL")
		case assigned && a.value == nil:
			value = plan.SQL(u.Mode.QuoteString(*c.Default))
		case assigned:
			if err := u.predictable(a, list, edits); err != nil {
				return plan.Outcome{}, nil, err
			}
			value = u.render(a.value.Span, edits).Wrap("(", ")")
		}
		items = append(items, value)
		switch {
		case i >= inUniques || !assigned:
		case a.value != nil && u.marked(a.value.Span, volatile|pinned):
			same = append(same, plan.SQL("FALSE"))
		default:
			// By bytes, since = would take 'a' for 0 and so miss a change.
			same = append(same, plan.Concat(old.Wrap("CAST(", " AS BINARY) <=> "), value.Wrap("CAST(", " AS BINARY)")))
		}
	}
	if items != nil {
		items = append(items, plan.Join(append(same, plan.SQL("TRUE")), " AND ").Wrap("IF(", ", 0, 1)"))
	}
	return plan.Outcome{Watch: w.Watch}, items, nil
}
