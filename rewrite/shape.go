package rewrite

import (
	"iter"
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/token"
)

// Shape lifts the literals out of a statement. Statements of one shape share a
// plan, which is how SQL with inlined values finds one in the cache.
func Shape(s *token.Stream) (shape string, literals []plan.Literal) {
	var text strings.Builder
	from := int32(0)
	for i := range liftable(s) {
		if literals == nil {
			text.Grow(min(len(s.Text), 4*len(s.Tokens)+256))
			literals = make([]plan.Literal, 0, len(s.Tokens)/3+1)
		}
		t := s.Tokens[i]
		text.WriteString(s.Text[from:t.Start])
		// What is left of the literal is one of its kind, so a shape is
		// tokenised like its statements and no two shapes can be confused.
		text.WriteString([...]string{token.String: "''", token.Number: "0", token.Hex: "0x0"}[t.Kind])
		literals = append(literals, plan.Literal{Kind: t.Kind, Text: s.Text[t.Start:t.End]})
		from = t.End
	}
	if literals == nil {
		return s.Text, nil
	}
	text.WriteString(s.Text[from:])
	return text.String(), literals
}

// A zone is a part of a statement as far as its literals are concerned.
type zone uint8

const (
	neutral zone = iota
	lifting
	keeping // literals here name result columns or positions, or must match each other
	sealed  // parentheses inside such a zone
)

// liftable yields the literals whose values no plan depends on.
func liftable(s *token.Stream) iter.Seq[int] {
	return func(yield func(int) bool) {
		var outer []zone
		here := neutral
		for i, t := range s.Tokens {
			switch c := s.Text[t.Start]; {
			case isLiteral(t.Kind):
				if here == lifting && !yield(i) {
					return
				}
			case c == '(':
				if outer = append(outer, here); here == keeping || s.Is(i-1, "JSON_TABLE") {
					here = sealed
				}
			case c == ')' && len(outer) > 0:
				here, outer = outer[len(outer)-1], outer[:len(outer)-1]
			case t.Kind != token.Word || here == sealed:
			case s.Is(i, "SELECT", "GROUP", "ORDER", "HAVING", "RETURNING"), s.Follows(i, "VALUES", "ROW") && !s.Is(0, "INSERT", "REPLACE"):
				here = keeping
			case s.Is(i, "WHERE", "ON", "LIMIT"), here == neutral && s.Is(i, "SET", "VALUES", "VALUE"):
				here = lifting
			case here == keeping && s.Is(i, "FROM"):
				here = neutral
			}
		}
	}
}
