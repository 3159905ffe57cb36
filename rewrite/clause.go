package rewrite

import "github.com/shardmysql/shardmysql/internal/token"

type clause int

const (
	fromClause clause = iota
	setClause
	whereClause
	groupClause
	havingClause
	windowClause
	orderClause
	limitClause
	lockClause
	intoClause
	returningClause
	noClause
)

// clauses has the span of each clause, with its keywords. The entry of noClause
// is what precedes them all.
type clauses [noClause + 1]token.Span

// body is a clause without its keywords.
func (c *clauses) body(which clause) token.Span {
	span, keywords := c[which], 1
	if which == groupClause || which == orderClause {
		keywords = 2
	}
	return between(min(span.From+keywords, span.To), span.To)
}

func (u *unit) clauseAt(i int) clause {
	if u.Kind(i) != token.Word {
		return noClause
	}
	switch {
	case u.Is(i, "FROM") && (!u.Is(i+1, "FIRST", "LAST") || !u.Is(i+2, "OVER", "RESPECT", "IGNORE")):
		return fromClause
	case u.Is(i, "SET"):
		return setClause
	case u.Is(i, "WHERE"):
		return whereClause
	case u.Follows(i, "GROUP", "BY") && !u.Is(i-1, "FOR"):
		return groupClause
	case u.Is(i, "HAVING"):
		return havingClause
	case u.Is(i, "WINDOW") && u.Follows(i+2, "AS", "("):
		return windowClause
	case u.Follows(i, "ORDER", "BY") && !u.Is(i-1, "FOR"):
		return orderClause
	case u.Is(i, "LIMIT"), u.Mode.MariaDB && u.Is(i, "OFFSET", "FETCH"):
		return limitClause
	case u.Is(i, "FOR") && u.Is(i+1, "UPDATE", "SHARE"), u.Follows(i, "LOCK", "IN"):
		return lockClause
	case u.Is(i, "INTO"):
		return intoClause
	case u.Mode.MariaDB && u.Is(i, "RETURNING"):
		return returningClause
	}
	return noClause
}

func (u *unit) findClauses(span token.Span) (c clauses) {
	current := noClause
	c[current] = span
	for i := span.From; i < span.To; i = u.Next(i) {
		next := u.clauseAt(i)
		if next == noClause || next == current || next == setClause && current == intoClause {
			continue
		}
		if c[next].Len() > 0 {
			u.unexpected(i)
		}
		c[current].To, c[next], current = i, between(i, span.To), next
	}
	return c
}
