package rewrite

import (
	"slices"
	"strconv"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A term is a select item or a key of ORDER BY or GROUP BY, as SQL over the
// block's tables alone: without stars, positions and aliases.
type term struct {
	sql      plan.Template
	end      end     // if it is a column of a base table
	exprs    []*expr // what went into sql
	position int     // in the select list, or -1
}

func (t *term) any(has func(*expr) bool) bool { return slices.ContainsFunc(t.exprs, has) }

// constant reports whether it is the same for all rows.
func (t *term) constant() bool {
	return t.end.table == nil && !t.any(func(e *expr) bool {
		return slices.ContainsFunc(e.columns, func(c *column) bool { return c.table != nil })
	})
}

func (u *unit) termOf(e *expr, edits splice) term {
	t := term{sql: u.render(e.Span, edits), exprs: []*expr{e}, position: -1}
	if c := e.column(); c.def() != nil {
		t.end = end{c.table, c.def()}
	}
	return t
}

func columnTerm(e end) term {
	return term{sql: plan.SQL(token.QuoteName(e.table.alias) + "." + e.column.Quoted()), end: e, position: -1}
}

// expand is the columns that a star item stands for, if they are known for sure.
func (u *unit) expand(b *block, it *item) (columns []end, ok bool) {
	tables := u.starred(b, it)
	for _, t := range tables {
		if t.ref < 0 {
			return nil, false
		}
		for _, c := range t.def.Visible() {
			columns = append(columns, end{t, c})
		}
	}
	return columns, len(tables) > 0 && (it.star != "" || !b.merges())
}

// selected is the select list, up to the first star that cannot be expanded.
func (u *unit) selected(b *block, edits splice) (terms []term, complete bool) {
	for _, it := range b.items {
		if !it.isStar() {
			terms = append(terms, u.termOf(it.expr, u.withoutName(it, edits)))
		} else if columns, ok := u.expand(b, it); ok {
			for _, e := range columns {
				terms = append(terms, columnTerm(e))
			}
		} else {
			break
		}
		complete = it == b.items[len(b.items)-1]
	}
	for i := range terms {
		terms[i].position = i
	}
	return terms, complete
}

// withoutName is the edits without the alias that keepNames gave the item.
func (u *unit) withoutName(it *item, edits splice) splice {
	if it.aliased || !edits.touches(it.Span) {
		return edits
	}
	unnamed := splice{}
	for i := it.From; i < it.To; i++ {
		unnamed[i] = slices.DeleteFunc(slices.Clone(edits[i]), func(e edit) bool { return e.names })
	}
	return unnamed
}

// keyTerm resolves a key. A bare name is looked for in the select list first in
// ORDER BY, and in the tables first in GROUP BY and inside expressions.
func (u *unit) keyTerm(b *block, key sortKey, selected []term, ordering bool, edits splice) (term, bool) {
	if _, isParam := key.tree.(*sqlparser.Argument); isParam || key.tree == nil && key.Len() == 1 {
		return term{}, false // a position or a constant, depending on protocol and server
	}
	if literal, ok := key.tree.(*sqlparser.Literal); ok && literal.Type == sqlparser.IntVal {
		index, _ := strconv.Atoi(literal.Val)
		position, err := strconv.Atoi(u.At(index))
		if err != nil || position < 1 || position > len(selected) {
			return term{}, false
		}
		return selected[position-1], true
	}
	itemTerm := func(it *item) term {
		if i := slices.IndexFunc(selected, func(t term) bool { return slices.Contains(t.exprs, it.expr) }); i >= 0 {
			return selected[i]
		}
		return u.termOf(it.expr, u.withoutName(it, edits))
	}
	if c := key.column(); c != nil && c.item != nil && (ordering || c.table == nil && !c.doubt) {
		return itemTerm(c.item), true
	}
	exprs, substituted := []*expr{key.expr}, edits
	for _, c := range u.columnsIn(key.Span) {
		if c.doubt || c.item != nil && c.table == nil && !c.sure && key.tree == nil {
			return term{}, false
		}
		if c.item != nil && c.table == nil && c.sure && b.Contains(c.item.From) && !key.Contains(c.item.From) {
			if len(exprs) == 1 {
				substituted = edits.clone()
			}
			substituted.replace(c.Span, itemTerm(c.item).sql.Wrap("(", ")"))
			exprs = append(exprs, c.item.expr)
		}
	}
	t := u.termOf(key.expr, substituted)
	t.exprs = exprs
	if i := slices.IndexFunc(selected, func(s term) bool { return s.end.table != nil && s.end == t.end }); i >= 0 {
		t.position = i
	}
	return t, true
}

// keyTerms resolves all keys of a clause, or returns false.
func (u *unit) keyTerms(b *block, keys []sortKey, ordering bool, edits splice) ([]term, bool) {
	selected, _ := u.selected(b, edits)
	terms := make([]term, len(keys))
	for i, key := range keys {
		var ok bool
		if terms[i], ok = u.keyTerm(b, key, selected, ordering, edits); !ok {
			return nil, false
		}
	}
	return terms, true
}

func direction(descending bool) string {
	if descending {
		return " DESC"
	}
	return ""
}
