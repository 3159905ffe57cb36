package rewrite

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// scatterAnchor is the anchor of a query that is one block whose every row can
// be made in one shard, or nil.
func (u *unit) scatterAnchor(q *query) (*table, map[*table]bool) {
	b := q.block
	if b == nil || q.with || b.tangled || b.rollup || b.clauses[intoClause].Len() > 0 || u.marked(b.Span, pinned) || u.uses.SetsID {
		return nil, nil
	}
	return u.anchor(b, b.Span)
}

// scatter plans the block to run whole in each shard, or returns nil if its
// groups, distinct rows or windows can span shards.
func (u *unit) scatter(b *block, anchor *table, tied map[*table]bool, edits splice) *plan.Scatter {
	isKey := func(t term) bool {
		if !tied[t.end.table] || !t.end.groupsInShard() {
			return false
		}
		in, nullable := b.from.supplies(t.end.table)
		return in && !nullable
	}
	selected, _ := u.selected(b, edits)
	group, ok := u.keyTerms(b, b.group, false, edits)
	if !ok || u.sortsDistinctBits(b) || u.filtersAfterDistinct(b) || b.grouped() && !slices.ContainsFunc(group, isKey) || b.distinct && !slices.ContainsFunc(selected, isKey) ||
		b.any(func(e *expr) bool { return !u.partitionedBy(e, isKey) }) {
		return nil
	}
	keys := b.order
	order, ok := u.keyTerms(b, keys, true, edits)
	if len(keys) == 0 && u.Mode.MariaDB { // where GROUP BY sorts
		keys, order = b.group, group
	}
	if !ok {
		return nil
	}
	s := &plan.Scatter{
		Ref:      anchor.ref,
		Items:    u.items(b, edits),
		From:     u.filterable(b, edits),
		Limit:    b.limit,
		Lock:     u.lock(b, nil),
		Filtered: b.clauses[whereClause].Len() > 0,
	}
	for _, c := range []clause{groupClause, havingClause, windowClause} {
		if b.clauses[c].Len() > 0 {
			s.From = plan.Concat(s.From, plan.SQL(" "), u.render(b.clauses[c], edits))
		}
	}
	var written []plan.Template
	for i, t := range order {
		// A key is evaluated apart from the item that it repeats, and apart from its
		// weight. That is harmless only for a key of its own that is RAND().
		shuffles := keys[i].Len() == 3 && u.Is(keys[i].From, "RAND")
		if !shuffles && t.any(func(e *expr) bool { return u.marked(e.Span, volatile) }) {
			return nil
		}
		// As a further column, a key would tell rows apart that DISTINCT makes one.
		if b.distinct && t.position < 0 {
			return nil
		}
		s.Keys = append(s.Keys, plan.SortKey{SQL: t.sql, Descending: keys[i].descending, Column: t.end.column, Item: t.position})
		sql := u.render(keys[i].Span, edits)
		if shuffles {
			sql = plan.SQL(plan.Helper("key", i))
		}
		written = append(written, sql.Wrap("", direction(keys[i].descending)))
	}
	if len(b.tables) == 1 && b.rowwise() && b.clauses[havingClause].Len() == 0 {
		if s.Lock == "" && !u.marked(b.Span, volatile) {
			// Ties then come as one MySQL reads them from the index, so that pages do not overlap.
			if total := indexOrder(anchor, s.Keys, selected); total != nil {
				s.Keys, s.Indexed, written = total, true, nil
				for _, key := range total {
					written = append(written, key.SQL.Wrap("", direction(key.Descending)))
				}
			}
		} else if b.limit != nil && strings.Contains(strings.ToUpper(s.Lock), "SKIP") {
			for _, c := range anchor.def.Identity() {
				s.Queue = append(s.Queue, columnKey(end{anchor, c}, false, nil))
			}
		}
	}
	s.Order = plan.Join(written, ", ")
	return s
}

// items is what follows the block's SELECT: hints, options and the select list.
func (u *unit) items(b *block, edits splice) plan.Template {
	hints := u.Text[u.Tokens[b.From].End:u.Tokens[b.From+1].Start]
	return u.render(between(b.From+1, b.clauses[noClause].To), edits).Wrap(hints+" ", "")
}

// filterable is FROM and WHERE, with room for one more condition.
func (u *unit) filterable(b *block, edits splice) plan.Template {
	where := u.render(b.clauses.body(whereClause), edits)
	if where == nil {
		where = plan.SQL("TRUE")
	}
	return plan.Concat(u.render(b.clauses[fromClause], edits).Wrap(" ", " WHERE ("), where, plan.SQL(")"), plan.Gap(plan.Filter, 0))
}

// partitionedBy reports whether each window of e is partitioned by such a term.
func (u *unit) partitionedBy(e *expr, is func(term) bool) bool {
	for _, i := range e.windows {
		if !u.Follows(i, "(", "PARTITION", "BY") {
			return false
		}
		spec := between(i+3, u.Inside(i).To)
		spec.To = u.Find(spec, "ORDER", "ROWS", "RANGE")
		if !slices.ContainsFunc(u.List(spec), func(span token.Span) bool {
			c := u.columnsIn(span)
			return len(c) == 1 && c[0].Span == span && c[0].def() != nil && is(term{end: end{c[0].table, c[0].def()}})
		}) {
			return false
		}
	}
	return true
}

func columnKey(e end, descending bool, selected []term) plan.SortKey {
	position := slices.IndexFunc(selected, func(t term) bool { return t.end == e })
	return plan.SortKey{SQL: columnTerm(e).sql, Descending: descending, Column: e.column, Item: position}
}

// indexOrder finds an index that yields the table's rows in the order of the keys,
// and returns that order made total.
func indexOrder(t *table, keys []plan.SortKey, selected []term) []plan.SortKey {
	if len(keys) == 0 || len(t.def.Indexes) == 0 || t.def.Indexes[0].Name != "PRIMARY" {
		return nil
	}
next:
	for _, index := range t.def.Indexes {
		// InnoDB ends every index with the primary key.
		parts := slices.Concat(index.Parts, slices.DeleteFunc(slices.Clone(t.def.Indexes[0].Parts), func(p schema.Part) bool { return index.Has(p.Column) }))
		if !index.Ordered || len(parts) < len(keys) {
			continue
		}
		backward := parts[0].Descending != keys[0].Descending
		var order []plan.SortKey
		for i, part := range parts {
			if part.Column == nil || part.Prefix > 0 ||
				!slices.Contains([]schema.Class{schema.Integer, schema.Decimal, schema.Date, schema.Text, schema.Bytes}, part.Column.Class()) {
				continue next
			}
			key := columnKey(end{t, part.Column}, part.Descending != backward, selected)
			if i < len(keys) && (keys[i].Column != key.Column || keys[i].Descending != key.Descending) {
				continue next
			}
			order = append(order, key)
		}
		return order
	}
	return nil
}
