package rewrite

import (
	"maps"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A splice is a set of edits to a statement, by their first token.
type splice map[int][]edit

type edit struct {
	to    int
	with  plan.Template
	names bool // it only adds an alias to a select item
}

// replace adds an edit. Of those that begin at one token, the longest that fits
// the text being rendered wins, and of equal ones the latest.
func (s splice) replace(span token.Span, with plan.Template) {
	s[span.From] = append(slices.Clip(s[span.From]), edit{to: span.To, with: with})
}

func (s splice) clone() splice { return maps.Clone(s) }

// touches reports whether an edit begins in the span.
func (s splice) touches(span token.Span) bool {
	for i := span.From; i < span.To && len(s) > 0; i++ {
		if s[i] != nil {
			return true
		}
	}
	return false
}

// render is the text of a span, with its holes and the edits.
func (u *unit) render(span token.Span, edits splice) plan.Template {
	if span.Len() <= 0 {
		return nil
	}
	var sql plan.Template
	from := u.Tokens[span.From].Start
	for i := span.From; i < span.To; i++ {
		var best *edit
		for n, e := range edits[i] {
			if e.to <= span.To && (best == nil || e.to >= best.to) {
				best = &edits[i][n]
			}
		}
		before := u.Text[from:u.Tokens[i].Start]
		switch {
		case best != nil:
			// What is put in must not run into a word that touches it.
			sql = append(sql, plan.Part{Text: before + u.blankIfTouching(i-1, span)})
			sql = append(sql, best.with...)
			i = best.to - 1
			if blank := u.blankIfTouching(i, span); blank != "" {
				sql = append(sql, plan.Part{Text: blank})
			}
		case u.holes[i].kind != plan.None:
			sql = append(sql, plan.Part{Text: before, Hole: u.holes[i].kind, N: u.holes[i].n})
		default:
			continue
		}
		from = u.Tokens[i].End
	}
	if rest := u.Text[from:u.Tokens[span.To-1].End]; rest != "" {
		sql = append(sql, plan.Part{Text: rest})
	}
	return sql
}

// blankIfTouching is a blank if only their quotes or parentheses keep token i
// and the next apart.
func (u *unit) blankIfTouching(i int, span token.Span) string {
	if !span.Contains(i) || !span.Contains(i+1) || u.Tokens[i].End != u.Tokens[i+1].Start ||
		u.Is(i, "(", ",", ".") || u.Is(i+1, ")", ",", ".") {
		return ""
	}
	return " "
}

// whole renders the statement with the comments around it, which tracing tools
// put there for the server's logs.
func (u *unit) whole(edits splice) plan.Template {
	all := u.All()
	before, after := u.Text[:u.Tokens[0].Start], u.Text[u.Tokens[len(u.Tokens)-1].End:]
	if before == "" && after == "" {
		return u.render(all, edits)
	}
	return u.render(all, edits).Wrap(before, after)
}

// renamed is the common edits with each configured table's name made a hole.
func (u *unit) renamed() splice {
	edits := u.common.clone()
	for _, t := range u.tables {
		if t.ref < 0 {
			continue
		}
		name := plan.Gap(plan.Table, t.ref)
		if t.aliased || t.unaliasable {
			edits.replace(t.name, name)
		} else {
			// The alias goes after PARTITION (...) and before index hints.
			partition := u.render(between(t.name.To, t.aliasAt), nil)
			if partition != nil {
				partition = partition.Wrap(" ", "")
			}
			edits.replace(between(t.name.From, t.aliasAt), plan.Concat(name, partition, plan.SQL(" AS "+token.QuoteName(t.alias))))
		}
	}
	for _, c := range u.columns {
		if t := c.table; t != nil && t.unaliasable && t.ref >= 0 && c.qualifier != "" {
			edits.replace(between(c.From, c.To-2), plan.Gap(plan.Table, t.ref))
		}
	}
	u.keepNames(edits)
	return edits
}

// keepNames gives each edited select item the name that its text would have.
func (u *unit) keepNames(edits splice) {
	for _, b := range slices.Backward(u.blocks) {
		u.keepNamesOf(b, edits)
	}
}

func (u *unit) keepNamesOf(b *block, edits splice) {
	for _, it := range b.items {
		// A derived table's column names are held to 64 characters.
		if it.expr == nil || it.aliased || b.nested && len(it.name) > 64 || !edits.touches(it.Span) {
			continue
		}
		named := u.render(it.Span, edits).Wrap("", it.asName())
		edits[it.From] = append(slices.Clip(edits[it.From]), edit{to: it.To, with: named, names: true})
	}
}

func (it *item) asName() string {
	return " AS " + token.QuoteName(strings.ToValidUTF8(it.name[:min(len(it.name), 255)], ""))
}
