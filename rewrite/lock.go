package rewrite

import (
	"slices"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/token"
)

// lock is the block's locking clause, or its part for a table that is read alone.
func (u *unit) lock(b *block, alone *table) string {
	span := b.clauses[lockClause]
	if span.Len() == 0 {
		return ""
	}
	if alone == nil || u.Find(span, "OF") == span.To {
		return " " + u.Slice(span)
	}
	for from := span.From; from < span.To; {
		part := between(from, u.Find(between(from+1, span.To), "FOR"))
		names := between(from+3, u.Find(part, "NOWAIT", "SKIP"))
		if slices.ContainsFunc(u.List(names), func(name token.Span) bool { return u.env.sameName(u.Value(name.To-1), alone.alias) }) {
			return " " + u.Slice(between(from, from+2)) + " OF " + token.QuoteName(alone.alias) + " " + u.Slice(between(names.To, part.To))
		}
		from = part.To
	}
	return ""
}

// keepOtherLocks takes the sharded tables out of FOR UPDATE OF in the final
// query, since their sources lock them.
func (g *gatherer) keepOtherLocks(b *block) {
	span, others := b.clauses[lockClause], ""
	if g.Find(span, "OF") == span.To {
		return
	}
	for _, t := range b.tables {
		if !t.sharded() {
			others += g.lock(b, t)
		}
	}
	g.final.replace(span, plan.SQL(others))
}
