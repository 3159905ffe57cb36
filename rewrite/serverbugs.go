package rewrite

import (
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/token"
)

// noLimit has a derived table stored instead of merged.
const noLimit = " LIMIT 18446744073709551615"

// finish names the final query's items, and makes edits that change no meaning.
// They keep it from plans in which a server gives wrong rows.
func (g *gatherer) finish(q *query) {
	g.dropIdleWindows()
	g.forbidNestedSemijoins()
	g.separateCTEReaders()
	// Inner blocks first, since an edit takes in those that are made by then.
	for _, b := range slices.Backward(g.blocks) {
		if g.sent[b.From] {
			continue
		}
		g.hideNullSafeKeys(b)
		g.steadyLaterals(b)
		g.sortRepeatedGroups(b)
		g.finishDistinctAggregates(b)
		g.keepNamesOf(b, g.final)
		if g.filtersAfterDistinct(b) {
			g.extend(one(g.Find(b.Span, "DISTINCT", "DISTINCTROW")), "", " SQL_BIG_RESULT")
		}
		g.storeSortedOperand(b, b == q.first)
	}
}

// storeSortedOperand makes a derived table of an operand that sorts and cuts its groups.
// On their way into a set operation, MySQL mixes up expressions over their aggregates.
func (g *gatherer) storeSortedOperand(b *block, first bool) {
	computed := func(it *item) bool { return len(it.expr.aggregates) > 0 && it.expr.aggregates[0] != it.expr.Span }
	if g.Mode.MariaDB || len(b.group) == 0 || len(b.order) == 0 || b.limit == nil || b.tangled || !g.isOperand(b) ||
		slices.ContainsFunc(b.items, (*item).isStar) || !slices.ContainsFunc(b.items, computed) {
		return
	}
	list, columns := "*", ""
	if slices.ContainsFunc(b.items, func(it *item) bool { return b.itemNamed(it.name) != it || !b.nested && len(it.name) > 64 }) {
		if b.rollup { // MySQL cannot rename its columns
			return
		}
		var names, items []string
		for i, it := range b.items {
			name := plan.Helper("column", i)
			if names = append(names, name); !b.nested || len(it.name) <= 64 {
				name += it.asName()
			}
			items = append(items, name)
		}
		list, columns = strings.Join(items, ", "), " ("+strings.Join(names, ", ")+")"
	}
	head := plan.SQL("SELECT")
	if first {
		head = plan.Concat(head, plan.Gap(plan.Hint, 0))
	}
	rows := g.render(b.Span, g.final).Wrap(" "+list+" FROM (", ") AS operand"+columns)
	g.final.replace(b.Span, plan.Concat(head, rows))
}

// extend puts text around a span of the final query.
func (g *gatherer) extend(span token.Span, before, after string) {
	g.final.replace(span, g.render(span, g.final).Wrap(before, after))
}

// dropIdleWindows takes out a subquery's ORDER BY that has a window function and,
// without LIMIT, no effect. Over gathered rows it can crash MariaDB.
func (g *gatherer) dropIdleWindows() {
	for _, b := range g.blocks {
		if g.Mode.MariaDB && b.nested && b.clauses[limitClause].Len() == 0 &&
			slices.ContainsFunc(b.order, func(key sortKey) bool { return len(key.windows) > 0 }) {
			g.final.replace(b.clauses[orderClause], nil)
		}
	}
}

// forbidNestedSemijoins keeps the subqueries inside an outer join as they are. As
// semijoins over derived tables, MySQL can leave their duplicates in, or crash.
func (g *gatherer) forbidNestedSemijoins() {
	var joins []token.Span
	for _, t := range g.tables {
		if _, nullable := t.block.from.supplies(t); nullable && !g.Mode.MariaDB {
			if joins = append(joins, t.block.clauses[fromClause]); t.cte != nil {
				joins = append(joins, t.cte.Span)
			}
		}
	}
	for _, b := range g.blocks {
		if b.subquery && slices.ContainsFunc(joins, func(span token.Span) bool { return span.Contains(b.From) }) {
			g.final.replace(one(b.From), plan.SQL("SELECT /*+ NO_SEMIJOIN() */"))
		}
	}
}

// separateCTEReaders gives each reader of a stored CTE its own copy of the rows.
// MySQL mixes up the indexes that it makes for them, and then leaves out a sort.
func (g *gatherer) separateCTEReaders() {
	readers := map[*cte][]*table{}
	for _, t := range g.tables {
		if t.cte != nil && t.cte.stored && !t.cte.Contains(t.From) && !g.sent[t.From] && !g.Mode.MariaDB {
			readers[t.cte] = append(readers[t.cte], t)
		}
	}
	for _, tables := range readers {
		for _, t := range tables {
			if len(tables) > 1 {
				g.final.replace(t.Span, g.derived(g.render(t.name, nil).Wrap("SELECT * FROM ", noLimit), t, token.QuoteName(t.alias)))
			}
		}
	}
}

// filtersAfterDistinct reports whether MySQL may apply the block's DISTINCT before
// its HAVING, as it does when it groups in a temporary table.
func (u *unit) filtersAfterDistinct(b *block) bool {
	return !u.Mode.MariaDB && b.distinct && len(b.group) > 0 && b.clauses[havingClause].Len() > 0 &&
		u.Find(b.Span, "SQL_SMALL_RESULT") == b.To
}

// hideNullSafeKeys keeps a <=> b from being the key of a lookup if a = b may hold
// too. The server would take the lookup for both conditions, and let NULLs match.
func (g *gatherer) hideNullSafeKeys(b *block) {
	for _, c := range b.conjuncts {
		if c.expr == nil || g.sent[c.From] {
			continue
		}
		compare, ok := c.tree.(*sqlparser.ComparisonExpr)
		if !ok || compare.Operator != sqlparser.NullSafeEqualOp {
			continue
		}
		left, right := c.columnAt(compare.Left), c.columnAt(compare.Right)
		if left != nil && right != nil && (g.mayBeProbed(c.From) || g.joinsAgain(left) || g.joinsAgain(right)) {
			g.extend(c.Span, "COALESCE(", ")")
		}
	}
}

// joinsAgain reports whether another condition may be about the column.
func (u *unit) joinsAgain(c *column) bool {
	return c.table == nil || c.table.block.merges() || slices.ContainsFunc(c.table.uses, func(use *column) bool {
		return use != c && strings.EqualFold(use.name, c.name) && !slices.Contains(c.table.block.outer(), use.expr)
	})
}

// steadyLaterals mends the block's LATERAL tables.
func (g *gatherer) steadyLaterals(b *block) {
	if len(b.order) > 0 && b.limit != nil && slices.ContainsFunc(b.tables, func(t *table) bool { return g.Is(t.From, "LATERAL") && !g.sent[t.From] }) {
		// MySQL would sort the first table and cut it before the join, unless a key is of no table.
		g.extend(b.clauses[orderClause], "", ", RAND() * 0")
	}
	for _, t := range b.tables {
		inner := t.outputs.block
		if !g.Is(t.From, "LATERAL") || inner == nil || g.sent[t.From] {
			continue
		}
		// Merged into an outer join, it would show outer columns in the rows that should be NULL.
		if _, nullable := b.from.supplies(t); nullable && inner.clauses[limitClause].Len()+inner.clauses[lockClause].Len() == 0 &&
			slices.ContainsFunc(inner.items, func(it *item) bool { return !g.selfContained(it.Span, inner.Span) }) {
			g.extend(inner.Span, "", noLimit)
		}
	}
}

// sortRepeatedGroups has a block that runs for each outer row group by sorting, as a
// DISTINCT aggregate requires. In a temporary table, MySQL groups by an expression rightly only once.
func (g *gatherer) sortRepeatedGroups(b *block) {
	if g.Mode.MariaDB || b.rollup || !slices.ContainsFunc(b.group, func(key sortKey) bool { return key.column().def() == nil }) ||
		!g.Is(b.From-2, "LATERAL") && !g.correlated(b) {
		return
	}
	const always = "COUNT(DISTINCT 1) >= 0"
	if having := b.clauses.body(havingClause); having.Len() > 0 {
		g.extend(having, always+" AND (", ")")
	} else {
		g.extend(b.clauses[groupClause], "", " HAVING "+always)
	}
}

// correlated reports whether the block surely reads a column from outside.
func (u *unit) correlated(b *block) bool {
	return slices.ContainsFunc(u.columnsIn(b.Span), func(c *column) bool { return c.table != nil && !b.Contains(c.table.From) })
}

// finishDistinctAggregates has HAVING evaluate the likes of COUNT(DISTINCT a) in a
// correlated subquery. If the row is rejected before that, the server keeps the
// values, and counts them the next time that the subquery finds no rows.
func (g *gatherer) finishDistinctAggregates(b *block) {
	having := b.clauses.body(havingClause)
	if !b.subquery || len(b.group) > 0 || having.Len() <= 0 && !g.mayBeProbed(b.From) || g.selfContained(b.Span, b.Span) {
		return
	}
	var checks []string
	for n, it := range b.items {
		if it.isStar() || !slices.ContainsFunc(it.expr.aggregates, func(call token.Span) bool { return g.Is(call.From+2, "DISTINCT") }) {
			continue
		}
		name := token.QuoteName(it.name)
		if !it.aliased {
			name, it.aliased = plan.Helper("distinct", n), true
			g.extend(it.Span, "", " AS "+name)
		}
		checks = append(checks, "COALESCE(LENGTH("+name+"), 0) >= 0")
	}
	switch check := strings.Join(checks, " AND "); {
	case checks == nil:
	case having.Len() > 0:
		g.extend(having, check+" AND (", ")")
	default:
		if from := b.clauses[fromClause]; from.Len() > 0 {
			g.extend(between(from.From, max(from.To, b.clauses[whereClause].To)), "", " HAVING "+check)
		}
	}
}

// settings is the variables that the final query runs with on MySQL.
func (g *gatherer) settings() (assignments []string) {
	if g.Mode.MariaDB {
		return nil
	}
	var denied []string
	// When an EXCEPT or INTERSECT runs again, its hash table still has the rows of the run before.
	if slices.ContainsFunc(g.differences, func(span token.Span) bool { return !g.selfContained(span, span) }) {
		denied = append(denied, "hash_set_operations=off")
	}
	if slices.ContainsFunc(g.blocks, g.sortsDistinctBits) {
		denied = append(denied, "derived_condition_pushdown=off")
	}
	if denied != nil {
		assignments = append(assignments, "optimizer_switch='"+strings.Join(denied, ",")+"'")
	}
	// The search for a join order can take minutes over tables that fit anywhere in it.
	if g.besides > 1 {
		assignments = append(assignments, "optimizer_search_depth=4")
	}
	return assignments
}
