package rewrite

import (
	"slices"

	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
)

// isMatch reports whether the span is one MATCH (...) AGAINST (...).
func (u *unit) isMatch(span token.Span) bool {
	return u.marks[span.From]&fullText != 0 && u.Next(u.Next(span.From+1)+1) == span.To
}

// checkFullText allows MATCH on a sharded table only as a plain filter. Its
// value depends on word counts over the whole table, which no shard has.
func (u *unit) checkFullText() {
	for i, m := range u.marks {
		if m&fullText == 0 {
			continue
		}
		against := u.Next(i + 1)
		call := between(i, u.Next(against+1))
		options := u.Inside(against + 1)
		for _, c := range u.columnsIn(u.Inside(i + 1)) {
			if c.table == nil || !c.table.sharded() {
				continue
			}
			b := c.table.block
			filter := slices.ContainsFunc(b.conjuncts, func(whole *conjunct) bool { return whole.expr != nil && whole.Span == call })
			// Outside boolean mode, rows come by relevance unless told otherwise.
			ranked := u.Find(options, "BOOLEAN") == options.To && len(b.order) == 0 && !b.grouped()
			if !filter || ranked || u.Find(options, "EXPANSION") < options.To {
				u.fail(refusal.New(c.table.def.Name, "full-text relevance differs from shard to shard",
					"use MATCH ... AGAINST only as a condition joined by AND, IN BOOLEAN MODE or with an ORDER BY of other columns"))
			}
		}
	}
}
