package rewrite

import (
	"github.com/shardmysql/shardmysql/internal/token"
)

// A query is a query expression: one block, or a set operation over several.
type query struct {
	token.Span
	block   *block // if it is one block and nothing else
	first   *block // the one that names its columns
	with    bool
	limit   token.Span
	trailer int // where a LIMIT for the whole would go
}

// A scope is the names that an expression can see.
type scope struct {
	outer   *scope
	block   *block
	visible token.Span // of the block's tables
	aliases bool       // its select list too
	cte     *cte
}

type cte struct {
	token.Span
	name    string
	outputs outputs
	stored  bool // the server cannot merge it into its readers
}

// isQuery reports whether the parenthesis at i holds a query expression.
func (u *unit) isQuery(i int) bool {
	if u.At(i) != "(" {
		return false
	}
	if after := u.Next(i + 1); u.At(i+1) == "(" {
		return (after == u.Next(i)-1 || u.Is(after, "UNION", "INTERSECT", "EXCEPT") || u.clauseAt(after) >= orderClause && u.clauseAt(after) != noClause) &&
			u.isQuery(i+1)
	}
	return u.Is(i+1, "SELECT", "WITH") || u.Follows(i+1, "VALUES", "ROW")
}

// with outlines the WITH clause at i, if there is one.
func (u *unit) with(i int, outer *scope) (int, *scope) {
	if !u.Is(i, "WITH") {
		return i, outer
	}
	recursive := u.Is(i+1, "RECURSIVE")
	if recursive {
		i++
	}
	for more := true; more; more = u.Is(i, ",") {
		c := &cte{name: u.Value(i + 1), outputs: outputs{open: true}}
		names, next := u.columnList(i + 2)
		if !u.Follows(next, "AS", "(") {
			u.unexpected(next)
			break
		}
		inner, sees := &scope{outer: outer, cte: c}, outer
		if recursive {
			sees = inner
		}
		c.Span = u.Inside(next + 1)
		q := u.query(c.Span, sees)
		c.outputs = u.outputsOf(q, names).shared()
		c.stored = q.block == nil || !q.block.rowwise() || q.limit.Len() > 0 ||
			q.block.any(func(e *expr) bool { return len(e.subqueries) > 0 })
		outer, i = inner, u.Next(next+1)
	}
	return i, outer
}

// columnList reads the parenthesised names at i, if there are any.
func (u *unit) columnList(i int) (names []string, next int) {
	if u.At(i) != "(" {
		return nil, i
	}
	for _, span := range u.List(u.Inside(i)) {
		names = append(names, u.Value(span.From))
	}
	return names, u.Next(i)
}

func (u *unit) query(span token.Span, outer *scope) *query {
	q := &query{Span: span, with: u.Is(span.From, "WITH"), trailer: span.To}
	i, outer := u.with(span.From, outer)
	for n := 0; u.err == nil; n++ {
		operand := between(i, u.Find(between(i, span.To), "UNION", "INTERSECT", "EXCEPT"))
		last := operand.To >= span.To
		if last && n == 0 && u.Is(i, "SELECT") {
			q.block = u.selectBlock(operand, outer)
			q.first, q.limit, q.trailer = q.block, q.block.clauses[limitClause], u.trailer(&q.block.clauses, span)
			break
		}
		var tail clauses
		if last {
			tail = u.findClauses(operand)
			q.limit, q.trailer = tail[limitClause], u.trailer(&tail, span)
			for _, c := range []clause{orderClause, limitClause} {
				if tail[c].Len() > 0 {
					operand.To = min(operand.To, tail[c].From)
				}
			}
		}
		b := u.operand(operand, outer)
		if n == 0 {
			q.first = b
		}
		if last {
			u.trailingClauses(&tail, b, n == 0, outer)
			break
		}
		if !u.Is(operand.To, "UNION") {
			u.differences = append(u.differences, span)
		}
		if i = operand.To + 1; u.Is(i, "ALL", "DISTINCT") {
			i++
		}
	}
	return q
}

func (u *unit) trailer(c *clauses, span token.Span) int {
	end := span.To
	if c[lockClause].Len() > 0 {
		end = c[lockClause].From
	}
	if into := c[intoClause]; into.Len() > 0 && into.To == end {
		end = into.From
	}
	return end
}

// operand outlines one of a set operation, and returns its first block.
func (u *unit) operand(span token.Span, outer *scope) *block {
	switch {
	case u.Is(span.From, "SELECT"):
		b := u.selectBlock(span, outer)
		b.inSet = true
		return b
	case u.At(span.From) == "(":
		return u.query(u.Inside(span.From), outer).first
	case u.Is(span.From, "VALUES"):
		u.scan(between(span.From+1, span.To), outer)
	default:
		u.unexpected(span.From)
	}
	return nil
}

// trailingClauses outlines what follows the last operand. If that is the only
// one, the server reads them as clauses of the block in the parentheses.
func (u *unit) trailingClauses(tail *clauses, b *block, only bool, outer *scope) {
	if b != nil && tail[lockClause].Len() > 0 {
		b.clauses[lockClause] = tail[lockClause]
	}
	if b != nil && only {
		b.tangled = b.tangled || tail[orderClause].Len() > 0 || tail[limitClause].Len() > 0
		outer = b.scope.withAliases()
	} else if b != nil {
		outer = &scope{outer: outer, block: &block{items: b.items}, aliases: true}
	}
	u.sortKeys(tail.body(orderClause), outer)
}
