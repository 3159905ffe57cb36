// Package token splits SQL into tokens as the server does under a given
// sql_mode, and keeps their offsets so that the user's text can be spliced
// instead of reprinted.
package token

import (
	"strconv"
	"strings"
)

// Mode is what changes how a server reads SQL text.
type Mode struct {
	ANSIQuotes         bool
	NoBackslashEscapes bool
	PipesAsConcat      bool
	MariaDB            bool
	Version            int // as in /*!80402 ... */
}

// NewMode reads the flags from the value of @@sql_mode.
func NewMode(sqlMode string, mariaDB bool, version int) Mode {
	return Mode{
		ANSIQuotes:         strings.Contains(sqlMode, "ANSI_QUOTES"),
		NoBackslashEscapes: strings.Contains(sqlMode, "NO_BACKSLASH_ESCAPES"),
		PipesAsConcat:      strings.Contains(sqlMode, "PIPES_AS_CONCAT"),
		MariaDB:            mariaDB,
		Version:            version,
	}
}

// Kind is the lexical class of a token.
type Kind uint8

// The kinds. End is what lies past the last token.
const (
	End      Kind = iota
	Word          // a keyword or a bare name
	Quoted        // a quoted name
	String        // 'text'
	Number        // 1, 1.5, 1e3
	Hex           // X'1f', 0x1f
	Bits          // B'01', 0b01
	Param         // ?
	Variable      // @name
	System        // @@name, @@session.name
	Symbol        // an operator or punctuation
)

// Token is a run of the text.
type Token struct {
	Kind       Kind
	Start, End int32
	pair       int32 // of a parenthesis: the index of its partner
}

// Lex never fails: text that no server would accept is marked Malformed.
// Comments are skipped, except the versioned ones that the server would run.
func Lex(sql string, mode Mode) *Stream {
	l := lexer{Stream: Stream{Text: sql, Mode: mode, Tokens: make([]Token, 0, min(len(sql)/3+4, 1<<16))}}
	for l.pos < len(sql) {
		start := l.pos
		if kind := l.scan(); kind != End {
			l.emit(kind, start)
		}
	}
	l.Malformed = l.Malformed || len(l.open) > 0 || l.versioned
	if l.blanked != nil {
		l.Text = string(l.blanked)
	}
	return &l.Stream
}

type lexer struct {
	Stream
	pos       int
	open      []int32
	versioned bool   // inside /*! ... */
	blanked   []byte // the text without those markers, if it has any
}

func (l *lexer) emit(kind Kind, start int) {
	t, index := Token{Kind: kind, Start: int32(start), End: int32(l.pos)}, int32(len(l.Tokens))
	switch c := l.Text[start]; {
	case c == '(':
		t.pair = index
		l.open = append(l.open, index)
		l.Depth = max(l.Depth, len(l.open))
	case c == ')' && len(l.open) == 0:
		l.Malformed = true
	case c == ')':
		t.pair, l.open = l.open[len(l.open)-1], l.open[:len(l.open)-1]
		l.Tokens[t.pair].pair = index
	}
	l.Tokens = append(l.Tokens, t)
}

func (l *lexer) peek(n int) byte {
	if l.pos+n < len(l.Text) {
		return l.Text[l.pos+n]
	}
	return 0
}

// scan passes one token, or returns End after blanks and comments.
func (l *lexer) scan() Kind {
	switch c := l.Text[l.pos]; {
	case c == ',' || c == '(' || c == ')':
		l.pos++
		return Symbol
	case c == '?':
		l.pos++
		return Param
	case c == ' ' || '\t' <= c && c <= '\r':
		l.pos++
		return End
	case c == '`' || c == '"' && l.Mode.ANSIQuotes:
		l.quoted(false)
		return Quoted
	case c == '\'' || c == '"':
		l.quoted(!l.Mode.NoBackslashEscapes)
		return String
	case l.peek(1) == '\'' && (c|0x20 == 'x' || c|0x20 == 'b'):
		l.pos++
		l.quoted(false)
		if c|0x20 == 'x' {
			return Hex
		}
		return Bits
	case isDigit(c) && !l.follows(Symbol, '.'), c == '.' && isDigit(l.peek(1)) && !l.followsName():
		return l.number()
	case isNameByte(c):
		l.skip(isNameByte)
		return Word
	case c == '@':
		return l.variable()
	case l.comment():
		return End
	}
	for _, op := range [...]string{"<=>", "->>", "<=", ">=", "<>", "!=", "<<", ">>", "&&", "||", ":=", "->"} {
		if strings.HasPrefix(l.Text[l.pos:], op) {
			l.pos += len(op)
			return Symbol
		}
	}
	l.pos++
	return Symbol
}

// follows reports whether the previous token touches this one, and has the
// kind and, unless it is 0, the first byte.
func (l *lexer) follows(kind Kind, first byte) bool {
	if len(l.Tokens) == 0 {
		return false
	}
	t := l.Tokens[len(l.Tokens)-1]
	return t.Kind == kind && int(t.End) == l.pos && (first == 0 || l.Text[t.Start] == first)
}

func (l *lexer) followsName() bool { return l.follows(Word, 0) || l.follows(Quoted, 0) }

func (l *lexer) skip(in func(byte) bool) {
	for l.pos < len(l.Text) && in(l.Text[l.pos]) {
		l.pos++
	}
}

func (l *lexer) quoted(escapes bool) {
	quote := l.Text[l.pos]
	for l.pos++; l.pos < len(l.Text); l.pos++ {
		switch c := l.Text[l.pos]; {
		case c == '\\' && escapes, c == quote && l.peek(1) == quote:
			l.pos++
		case c == quote:
			l.pos++
			return
		}
	}
	l.pos, l.Malformed = len(l.Text), true
}

// number also scans the names that begin with a digit.
func (l *lexer) number() Kind {
	start := l.pos
	l.skip(isDigit)
	fraction := l.peek(0) == '.'
	if fraction {
		l.pos++
		l.skip(isDigit)
	}
	if sign := l.peek(1); l.peek(0)|0x20 == 'e' && (isDigit(sign) || (sign == '+' || sign == '-') && isDigit(l.peek(2))) {
		l.pos += 2
		l.skip(isDigit)
		return Number
	}
	if fraction || !isNameByte(l.peek(0)) {
		return Number
	}
	l.skip(isNameByte)
	switch word := l.Text[start:l.pos]; {
	case len(word) > 2 && word[:2] == "0x" && strings.Trim(word[2:], "0123456789abcdefABCDEF") == "":
		return Hex
	case len(word) > 2 && word[:2] == "0b" && strings.Trim(word[2:], "01") == "":
		return Bits
	}
	return Word
}

func (l *lexer) variable() Kind {
	kind := Variable
	if l.pos++; l.peek(0) == '@' {
		kind = System
		l.pos++
	}
	start := l.pos
	l.skip(func(c byte) bool { return isNameByte(c) || c == '.' })
	if c := l.peek(0); (l.pos == start || l.Text[l.pos-1] == '.') && (c == '`' || c == '\'' || c == '"') {
		l.quoted(c != '`' && !l.Mode.NoBackslashEscapes)
	}
	return kind
}

// comment passes a comment, or the marker at either end of a versioned one.
func (l *lexer) comment() bool {
	rest := l.Text[l.pos:]
	switch {
	case rest[0] == '#', strings.HasPrefix(rest, "--") && (l.peek(2) <= ' ' || l.peek(2) == 0x7f):
		l.skip(func(c byte) bool { return c != '\n' })
	case l.versioned && strings.HasPrefix(rest, "*/"):
		l.versioned = false
		l.blank(2)
	case !strings.HasPrefix(rest, "/*"):
		return false
	default:
		if n := l.runnableMarker(rest); n > 0 {
			l.versioned = true
			l.blank(n)
		} else if n := strings.Index(rest[2:], "*/"); n >= 0 {
			l.pos += n + 4
		} else {
			l.pos, l.Malformed = len(l.Text), true
		}
	}
	return true
}

// runnableMarker is the length of the comment's opening marker if the server
// runs what the comment holds, and otherwise 0.
func (l *lexer) runnableMarker(comment string) int {
	n := 3
	if l.Mode.MariaDB && strings.HasPrefix(comment, "/*M!") {
		n = 4
	} else if !strings.HasPrefix(comment, "/*!") {
		return 0
	}
	digits := 0
	for digits < 6 && isDigit(l.peek(n+digits)) {
		digits++
	}
	if digits < 5 {
		return n
	}
	if digits == 6 && !l.Mode.MariaDB && l.peek(n+digits) > ' ' {
		digits = 5
	}
	version, _ := strconv.Atoi(comment[n : n+digits])
	// MariaDB skips what is meant for MySQL 5.7 and later.
	if version > l.Mode.Version || l.Mode.MariaDB && n == 3 && version >= 50700 && version <= 99999 {
		return 0
	}
	return n + digits
}

// blank erases a marker, so that any run of tokens can be cut out whole.
func (l *lexer) blank(n int) {
	if l.blanked == nil {
		l.blanked = []byte(l.Text)
	}
	for range n {
		l.blanked[l.pos] = ' '
		l.pos++
	}
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isNameByte(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || isDigit(c) || c == '_' || c == '$' || c >= 0x80
}
