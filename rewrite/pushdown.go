package rewrite

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// pushBlock has the shards run a block's FROM and WHERE, and with them as much
// of its grouping or its ORDER BY and LIMIT as is exact. It reports whether the
// block allows that.
func (g *gatherer) pushBlock(b *block) bool {
	if b.from == nil || g.sortsDistinctBits(b) {
		return false
	}
	span := between(b.clauses[fromClause].From, max(b.clauses[fromClause].To, b.clauses[whereClause].To))
	anchor, _ := g.anchor(b, span)
	if anchor == nil || g.marked(span, pinned) || !g.selfContained(span, span) || slices.ContainsFunc(b.tables, func(t *table) bool {
		return t.def == nil || slices.ContainsFunc(t.uses, func(c *column) bool { return c.doubt && !isOrderAlias(b, c) })
	}) || slices.ContainsFunc(b.conjuncts, func(c *conjunct) bool { return c.expr != nil && len(c.aggregates) > 0 }) {
		return false
	}
	stars := map[*item][]end{}
	for _, it := range b.items {
		if it.isStar() {
			var ok bool
			if stars[it], ok = g.expand(b, it); !ok {
				return false
			}
		}
	}
	s := &plan.Source{Ref: anchor.ref, From: g.filterable(b, g.inShard), Lock: g.lock(b, nil)}
	alias := token.QuoteName(anchor.alias)
	if len(b.tables) > 1 {
		alias = plan.Helper("join", len(g.sources))
	}
	g.send(span, nil)
	if lock := b.clauses[lockClause]; lock.Len() > 0 {
		g.send(lock, nil)
	}
	partials, keys := g.pushGrouping(b, s, alias)
	g.pushLimit(b, s)
	g.passColumns(b, s, alias, stars)
	if s.Partial && len(keys) == 0 && len(s.Fields)+len(b.group) > 0 {
		// Or an empty shard would offer a group, with NULLs beside the aggregates.
		s.Tail = plan.SQL(" HAVING COUNT(*) > 0")
	}
	s.Fields = append(s.Fields, partials...)
	g.final.replace(span, g.add(s, anchor, span, alias).Wrap("FROM ", ""))
	return true
}

// sortsDistinctBits reports whether the block has DISTINCT, ORDER BY and a BIT column.
// Whether the server makes an integer of that depends on the block's tables and
// conditions, so the final query keeps them all.
func (u *unit) sortsDistinctBits(b *block) bool {
	if !b.distinct || len(b.order) == 0 {
		return false
	}
	selected, _ := u.selected(b, nil)
	return slices.ContainsFunc(selected, func(t term) bool { return t.end.column != nil && t.end.column.Class() == schema.Bit })
}

// isOrderAlias reports whether c is a whole key of ORDER BY that names an item,
// which goes before any column of that name.
func isOrderAlias(b *block, c *column) bool {
	return c.item != nil && slices.ContainsFunc(b.order, func(key sortKey) bool { return key.column() == c })
}

// passColumns makes fields of the columns that the rest of the block uses. They
// keep their names, except where two tables have the same.
func (g *gatherer) passColumns(b *block, s *plan.Source, alias string, stars map[*item][]end) {
	names := map[end]string{}
	pass := func(e end) string {
		if names[e] == "" {
			f := field(e)
			if slices.ContainsFunc(s.Fields, func(other plan.Field) bool { return strings.EqualFold(other.Name, f.Name) }) {
				f.Name = plan.Helper("column", len(s.Fields))
			}
			names[e], s.Fields = f.Name, append(s.Fields, f)
		}
		return alias + "." + names[e]
	}
	for _, qualified := range []bool{false, true} { // a bare name has to stay as it is
		for _, t := range b.tables {
			for _, c := range t.uses {
				if g.sent[c.From] || c.table != t || c.def() == nil || qualified != (c.qualifier != "") {
					continue
				}
				if name := pass(end{t, c.def()}); qualified && len(b.tables) > 1 {
					g.final.replace(c.Span, plan.SQL(name))
				}
			}
		}
	}
	for _, it := range b.items {
		var list []string
		for _, e := range stars[it] {
			if b.exists && !b.distinct && b.clauses[havingClause].Len() == 0 && len(b.group)+len(b.order) == 0 {
				list = []string{"1"}
				break
			}
			list = append(list, pass(e)+" AS "+e.column.Quoted())
		}
		if list != nil {
			g.final.replace(it.Span, plan.SQL(strings.Join(list, ", ")))
		}
	}
}

// portable reports whether a shard can evaluate the term beside the final query,
// and get the same.
func (g *gatherer) portable(b *block, t term) bool {
	return !t.any(func(e *expr) bool {
		return len(e.subqueries)+len(e.aggregates)+len(e.windows) > 0 || g.marked(e.Span, pinned|volatile) || !g.selfContained(e.Span, b.Span)
	})
}

// pushLimit has each shard send only the rows that LIMIT or EXISTS can reach.
func (g *gatherer) pushLimit(b *block, s *plan.Source) {
	if !b.rowwise() || b.clauses[havingClause].Len() > 0 {
		return
	}
	if b.limit == nil {
		if b.exists {
			s.Tail = plan.SQL(" LIMIT 1")
		}
		return
	}
	order, ok := g.keyTerms(b, b.order, true, g.inShard)
	if !ok || slices.ContainsFunc(order, func(t term) bool { return !g.portable(b, t) }) {
		return
	}
	var keys []plan.Template
	for i, t := range order {
		if !t.constant() {
			keys = append(keys, t.sql.Wrap("", direction(b.order[i].descending)))
		}
	}
	if keys != nil {
		s.Tail = plan.Join(keys, ", ").Wrap(" ORDER BY ", "")
	}
	s.Tail, s.Limit = plan.Concat(s.Tail, plan.SQL(" LIMIT "), plan.Gap(plan.Reach, 0)), b.limit
}
