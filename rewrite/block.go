package rewrite

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A block is one SELECT, or the tables and clauses of an UPDATE or DELETE.
type block struct {
	token.Span
	scope    *scope
	clauses  clauses
	nested   bool // in parentheses, and not the one that names the result's columns
	inSet    bool // an operand of a set operation, without parentheses of its own
	subquery bool // it is in an expression, alone or as an operand
	exists   bool // the operand of EXISTS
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
	b.nested = u.Is(span.From-1, "(")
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
	return slices.ContainsFunc(b.outer(), has)
}

func (b *block) grouped() bool {
	return len(b.group) > 0 || b.any(func(e *expr) bool { return len(e.aggregates) > 0 })
}

func (b *block) windowed() bool { return b.any(func(e *expr) bool { return len(e.windows) > 0 }) }

// mergeable reports whether, under IN, MySQL may read the block's table in the
// block's stead. There it drops a GROUP BY that no aggregate or HAVING needs.
func (b *block) mergeable() bool {
	groups := len(b.group) > 0 && b.clauses[havingClause].Len() > 0 || b.any(func(e *expr) bool { return len(e.aggregates) > 0 })
	return !groups && b.limit == nil && !b.windowed()
}

// rowwise reports whether each row of FROM and WHERE gives its own result row,
// LIMIT aside.
func (b *block) rowwise() bool { return !b.tangled && !b.distinct && !b.grouped() && !b.windowed() }
