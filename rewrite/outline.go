package rewrite

import (
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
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

// A block is one SELECT, or the tables and clauses of an UPDATE or DELETE.
type block struct {
	token.Span
	scope   *scope
	clauses clauses
	nested  bool
	inSet   bool // an operand of a set operation, without parentheses of its own
	exists  bool // the operand of EXISTS
	// tangled is set if it has something that only runs as it was written.
	tangled   bool
	distinct  bool
	foundRows int // the token SQL_CALC_FOUND_ROWS, or 0
	rollup    bool

	items     []*item
	from      *join
	tables    []*table
	conjuncts []*conjunct
	group     []sortKey
	order     []sortKey
	others    []*expr // HAVING and WINDOW
	limit     *plan.Limit
}

// An item is an element of a select list.
type item struct {
	token.Span
	expr    *expr // nil for a star
	star    string
	name    string
	aliased bool
}

type sortKey struct {
	*expr
	descending bool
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
}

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
	case u.Is(i, "FROM") && !(u.Is(i+1, "FIRST", "LAST") && u.Is(i+2, "OVER", "RESPECT", "IGNORE")):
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
		c.outputs = u.outputsOf(u.query(c.Span, sees), names).shared()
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

func (u *unit) newBlock(span token.Span, outer *scope) *block {
	b := &block{Span: span, clauses: u.findClauses(span)}
	b.scope = &scope{outer: outer, block: b, visible: span}
	u.blocks = append(u.blocks, b)
	return b
}

func (s *scope) withAliases() *scope {
	wider := *s
	wider.aliases = true
	return &wider
}

func (u *unit) selectBlock(span token.Span, outer *scope) *block {
	b := u.newBlock(span, outer)
	b.nested = u.Is(span.From-1, "(") && span.From > 1 && !u.Is(span.From-2, "(")
	list := between(span.From+1, b.clauses[noClause].To)
	for ; u.Is(list.From, "ALL", "DISTINCT", "DISTINCTROW", "HIGH_PRIORITY", "STRAIGHT_JOIN") ||
		u.Is(list.From, "SQL_SMALL_RESULT", "SQL_BIG_RESULT", "SQL_BUFFER_RESULT", "SQL_NO_CACHE", "SQL_CACHE", "SQL_CALC_FOUND_ROWS"); list.From++ {
		b.distinct = b.distinct || u.Is(list.From, "DISTINCT", "DISTINCTROW")
		if u.Is(list.From, "SQL_CALC_FOUND_ROWS") {
			b.foundRows = list.From
		}
		// These are not allowed in an operand of UNION.
		b.tangled = b.tangled || u.Is(list.From, "SQL_CALC_FOUND_ROWS", "HIGH_PRIORITY", "SQL_BUFFER_RESULT", "SQL_CACHE") ||
			u.Mode.MariaDB && u.Is(list.From, "SQL_NO_CACHE")
	}
	u.fromAndWhere(b, b.clauses.body(fromClause))
	for _, span := range u.List(list) {
		b.items = append(b.items, u.item(span, b.scope))
	}
	group := b.clauses.body(groupClause)
	if b.rollup = u.Follows(group.To-2, "WITH", "ROLLUP"); b.rollup {
		group.To -= 2
	}
	b.rollup = b.rollup || group.Len() > 0 && u.Follows(group.From, "ROLLUP", "(")
	b.group = u.sortKeys(group, b.scope.withAliases())
	if having := b.clauses.body(havingClause); having.Len() > 0 {
		b.others = append(b.others, u.expression(having, b.scope.withAliases()))
	}
	if window := b.clauses.body(windowClause); window.Len() > 0 {
		b.others = append(b.others, u.scan(window, b.scope.withAliases()))
	}
	u.orderAndLimit(b)
	return b
}

func (u *unit) item(span token.Span, sc *scope) *item {
	it := &item{Span: span}
	if u.At(span.To-1) == "*" {
		if span.Len() >= 3 {
			it.star = u.Value(span.To - 3)
		}
		if span.Len() == 5 && u.env.sameName(u.Value(span.From), u.env.Home) {
			u.common.replace(span, plan.SQL(token.QuoteName(it.star)+".*"))
		}
		return it
	}
	switch last := span.To - 1; {
	case span.Len() > 2 && u.Is(last-1, "AS"):
		it.name, it.aliased, span.To = u.Value(last), true, last-1
	case u.endsInAlias(span):
		it.name, it.aliased, span.To = u.Value(last), true, last
	}
	it.expr = u.expression(span, sc)
	if c := it.expr.column(); c != nil && !it.aliased {
		it.name = c.name
	} else if !it.aliased {
		it.name = strings.TrimSpace(u.Slice(span))
	}
	return it
}

func (u *unit) sortKeys(span token.Span, sc *scope) (keys []sortKey) {
	for _, span := range u.List(span) {
		descending := u.Is(span.To-1, "DESC")
		if descending || u.Is(span.To-1, "ASC") {
			span.To--
		}
		keys = append(keys, sortKey{u.expression(span, sc), descending})
	}
	return keys
}

func (u *unit) orderAndLimit(b *block) {
	b.order = u.sortKeys(b.clauses.body(orderClause), b.scope.withAliases())
	span := b.clauses[limitClause]
	if span.Len() == 0 {
		return
	}
	first, ok1 := u.value(one(min(span.From+1, span.To-1)))
	second, ok2 := u.value(one(span.To - 1))
	switch {
	case !u.Is(span.From, "LIMIT") || !ok1 || !ok2:
		b.tangled = true
	case span.Len() == 2:
		b.limit = &plan.Limit{Count: &first}
	case span.Len() == 4 && u.Is(span.From+2, ","):
		b.limit = &plan.Limit{Offset: &first, Count: &second}
	case span.Len() == 4 && u.Is(span.From+2, "OFFSET"):
		b.limit = &plan.Limit{Offset: &second, Count: &first}
	default:
		b.tangled = true
	}
}

// outer lists the block's expressions that are evaluated after its WHERE.
func (b *block) outer() []*expr {
	exprs := append([]*expr(nil), b.others...)
	for _, it := range b.items {
		if it.expr != nil {
			exprs = append(exprs, it.expr)
		}
	}
	for _, keys := range [][]sortKey{b.group, b.order} {
		for _, key := range keys {
			exprs = append(exprs, key.expr)
		}
	}
	return exprs
}

// any reports whether one of those expressions has a property.
func (b *block) any(has func(*expr) bool) bool {
	for _, e := range b.outer() {
		if has(e) {
			return true
		}
	}
	return false
}

func (b *block) grouped() bool {
	return len(b.group) > 0 || b.any(func(e *expr) bool { return len(e.aggregates) > 0 })
}

func (b *block) windowed() bool { return b.any(func(e *expr) bool { return len(e.windows) > 0 }) }

// rowwise reports whether each row of FROM and WHERE gives its own result row,
// LIMIT aside.
func (b *block) rowwise() bool { return !b.tangled && !b.distinct && !b.grouped() && !b.windowed() }
