package token

import "strings"

// Stream is a text with its tokens. Its methods accept any index: outside the
// tokens there is nothing, so looking ahead needs no bounds check.
type Stream struct {
	Text      string
	Tokens    []Token
	Mode      Mode
	Depth     int  // of the deepest parentheses
	Malformed bool // an open string or comment, or unbalanced parentheses
}

// Span is the tokens from From up to, and without, To.
type Span struct{ From, To int }

// Len is the number of tokens.
func (s Span) Len() int { return s.To - s.From }

// Contains reports whether token i is in the span.
func (s Span) Contains(i int) bool { return s.From <= i && i < s.To }

// All spans the statement without its closing semicolons.
func (s *Stream) All() Span {
	end := len(s.Tokens)
	for s.Is(end-1, ";") {
		end--
	}
	return Span{0, end}
}

// Kind is the kind of token i.
func (s *Stream) Kind(i int) Kind {
	if i < 0 || i >= len(s.Tokens) {
		return End
	}
	return s.Tokens[i].Kind
}

// At is the text of token i.
func (s *Stream) At(i int) string {
	if i < 0 || i >= len(s.Tokens) {
		return ""
	}
	return s.Text[s.Tokens[i].Start:s.Tokens[i].End]
}

// Slice is the text of a span, with the comments inside it.
func (s *Stream) Slice(span Span) string {
	if span.Len() <= 0 {
		return ""
	}
	return s.Text[s.Tokens[span.From].Start:s.Tokens[span.To-1].End]
}

// Is reports whether token i is one of the keywords or symbols, in any letter
// case. A word that is joined to a dot is a name and never a keyword.
func (s *Stream) Is(i int, words ...string) bool {
	text := s.At(i)
	for _, word := range words {
		if len(text) == len(word) && strings.EqualFold(text, word) {
			return s.Kind(i) != Word || s.At(i-1) != "." && (s.At(i+1) != "." || s.Tokens[i+1].Start != s.Tokens[i].End)
		}
	}
	return false
}

// Follows reports whether the tokens from i on are these keywords or symbols.
func (s *Stream) Follows(i int, words ...string) bool {
	for n, word := range words {
		if !s.Is(i+n, word) {
			return false
		}
	}
	return true
}

// Next is the index after token i, or after the parentheses that it opens.
func (s *Stream) Next(i int) int {
	if s.At(i) == "(" {
		return int(s.Tokens[i].pair) + 1
	}
	return i + 1
}

// Inside spans what the parenthesis at i encloses.
func (s *Stream) Inside(i int) Span { return Span{i + 1, max(i+1, s.Next(i)-1)} }

// Find is the first of the words in the span, outside parentheses, or span.To.
func (s *Stream) Find(span Span, words ...string) int {
	for i := span.From; i < span.To; i = s.Next(i) {
		if s.Is(i, words...) {
			return i
		}
	}
	return span.To
}

// List splits a span at its commas, outside parentheses.
func (s *Stream) List(span Span) []Span {
	if span.Len() <= 0 {
		return nil
	}
	var items []Span
	for from := span.From; from <= span.To; {
		to := s.Find(Span{from, span.To}, ",")
		items = append(items, Span{from, to})
		from = to + 1
	}
	return items
}

// IsName reports whether token i can be a name.
func (s *Stream) IsName(i int) bool { return s.Kind(i) == Word || s.Kind(i) == Quoted }

// Value is the name or text that token i stands for, without quotes and escapes.
func (s *Stream) Value(i int) string {
	text := s.At(i)
	switch kind := s.Kind(i); kind {
	case Variable, System:
		text = strings.TrimLeft(text, "@")
		if text == "" || isNameByte(text[0]) || text[0] == '.' {
			return text
		}
		return unquote(text, text[0] != '`' && !s.Mode.NoBackslashEscapes)
	case Quoted, String:
		return unquote(text, kind == String && !s.Mode.NoBackslashEscapes)
	default:
		return text
	}
}

// Path reads the dotted name at i, such as shop.orders.id, and the index after it.
func (s *Stream) Path(i int) (names []string, next int) {
	for s.IsName(i) {
		names = append(names, s.Value(i))
		if i++; s.At(i) != "." || !s.IsName(i+1) {
			break
		}
		i++
	}
	return names, i
}

// Statements splits the stream at the semicolons that end a statement, which
// those in the body of a stored program do not.
func (s *Stream) Statements() []Span {
	var spans []Span
	from, depth, program := 0, 0, false
	for i := 0; i <= len(s.Tokens); i++ {
		switch {
		case i == len(s.Tokens) || depth <= 0 && s.At(i) == ";":
			if i > from {
				spans = append(spans, Span{from, i})
			}
			from, depth, program = i+1, 0, false
		case s.Kind(i) != Word:
		case !program:
			program = s.Is(from, "CREATE", "ALTER") && i < from+12 && s.Is(i, "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT") &&
				s.Find(Span{from, i}, "TABLE", "INDEX", "VIEW") == i || s.Follows(i, "BEGIN", "NOT", "ATOMIC")
			if program && s.Is(i, "BEGIN") {
				depth++
			}
		case s.Is(i, "END"):
			depth--
			if s.Is(i+1, "IF", "CASE", "LOOP", "WHILE", "REPEAT") {
				i++
			}
		case s.opensBlock(i):
			depth++
		}
	}
	return spans
}

// opensBlock reports whether the word at i in a stored program is closed by END.
func (s *Stream) opensBlock(i int) bool {
	switch {
	case s.Is(i, "BEGIN", "CASE", "LOOP", "WHILE"):
		return true
	case s.Is(i, "IF", "REPEAT"):
		// Not the functions of these names, and not IF NOT EXISTS before a name.
		isCall := s.Is(i+1, "(") && len(s.List(s.Inside(i+1))) > 1 && !s.Is(i+2, "SELECT")
		return !isCall && (!s.Is(i+1, "EXISTS") || s.Is(i+2, "(")) && (!s.Follows(i+1, "NOT", "EXISTS") || s.Is(i+3, "("))
	}
	return false
}
