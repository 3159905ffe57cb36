package rewrite

import (
	"fmt"
	"maps"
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

// predicted is an assignment's value for a query that runs before the statement.
// A column that the statement has assigned by then stands for what it was given.
func (u *unit) predicted(a assignment, list []assignment, edits splice) (plan.Template, error) {
	const mostParts = 10_000
	if a.value == nil {
		return plan.SQL(u.omitted(a.target.def())), nil
	}
	t, own := a.target.table, splice{}
	maps.Copy(own, edits)
	for _, c := range u.columnsIn(a.value.Span) {
		// A column inside an edit is the new row's, as in VALUES(column).
		if c.table != t || c.def() == nil || u.Is(0, "INSERT") && (edits[c.From] != nil || edits[c.From-2] != nil) {
			continue
		}
		earlier, assigned := u.changes(t, list[:slices.Index(list, a)])[c.def()]
		if !assigned {
			continue
		}
		inner := edits
		if c.expr.scope.block != t.block {
			inner = u.withQualifiers(t, edits)
		}
		value, err := u.predicted(earlier, list, inner)
		if err != nil {
			return nil, err
		}
		castable := slices.Contains([]schema.Class{schema.Integer, schema.Decimal, schema.Text, schema.Date, schema.JSON}, c.def().Class())
		if !castable || len(t.block.tables) > 1 || len(value) > mostParts || u.marked(earlier.Span, volatile|pinned) || earlier.value == nil && c.def().DefaultSQL != "" {
			return nil, refusal.New(t.def.Name, "the value for "+a.target.name+" reads "+c.name+", which the same statement assigns before it",
				"assign "+a.target.name+" first, or repeat the expression")
		}
		own.replace(c.Span, asColumn(c.def(), value, u.Mode))
	}
	// The edit that locks a subquery would hide those just made inside it.
	locked := false
	for _, b := range u.blocks {
		if a.value.Contains(b.From) && own[b.From] != nil {
			delete(own, b.From)
			locked = true
		}
	}
	if locked {
		u.lockReads(a.value.Span, own)
	}
	return u.carried(a, u.render(a.value.Span, own)), nil
}

// withQualifiers adds edits that name t before its columns, so that no table of a
// subquery can claim them.
func (u *unit) withQualifiers(t *table, edits splice) splice {
	all := splice{}
	maps.Copy(all, edits)
	for _, c := range u.columnsIn(u.All()) {
		if c.table == t && c.def() != nil && c.qualifier == "" && edits[c.From] == nil {
			all.replace(c.Span, columnTerm(end{t, c.def()}).sql)
		}
	}
	return all
}

// carried is the assignment's value in the form that can pass through the client.
// A number column takes the number of an ENUM or a DATE, and the client gets its text.
func (u *unit) carried(a assignment, value plan.Template) plan.Template {
	if c, to := a.value.column(), a.target.def(); c != nil && c.def() != nil && to != nil && to.TakesNumber() {
		if c.def().Class() == schema.Enum || c.def().DataType == "date" {
			return value.Wrap("(", " + 0)")
		}
	}
	return u.unrounded(a.value.Span, a.target.def(), value).Wrap("(", ")")
}

// omitted is the literal for a column's constant default.
func (u *unit) omitted(c *schema.Column) string {
	switch v := c.Omitted().(type) {
	case nil:
		return "NULL"
	case string:
		return u.Mode.QuoteString(v)
	default:
		return fmt.Sprint(v)
	}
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
		case assigned:
			var err error
			if value, err = u.predicted(a, list, edits); err != nil {
				return plan.Outcome{}, nil, err
			}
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
	all := watcher{table: t.def, mode: u.Mode}
	if w.Key != nil {
		for _, index := range t.def.Spanning() {
			all.watchUnique(index)
		}
	}
	return plan.Outcome{Watch: w.Watch, Spanning: all.Uniques}, items, nil
}
