package router

import (
	"fmt"
	"strings"

	"vitess.io/vitess/go/mysql/collations/charset"
)

// spelled places a string by its bytes, in UTF-8 if it is text, as other tools do.
type spelled struct {
	text   *text // nil for a binary string
	binary binaryKey
	// exact is set if only strings of the same bytes are equal in the column.
	exact  bool
	shards int
	place  func(s string, shards int) int
}

func newSpelled(rule *Rule, c Column, place func(string, int) int) (scheme, error) {
	s := &spelled{shards: rule.Shards, place: place}
	key, err := newKeyType(c)
	switch k := key.(type) {
	case *text:
		if err != nil {
			return nil, err
		}
		// The other binary collations overlook trailing spaces, of which a CHAR has none.
		s.text, s.exact = k, k.name == "utf8mb4_0900_bin" || strings.HasSuffix(k.name, "_nopad_bin") || k.trimmed && strings.HasSuffix(k.name, "_bin")
	case binaryKey:
		s.binary, s.exact = k, true
	default:
		return nil, fmt.Errorf("by: %s needs an integer or a string, not %s; use by: hash", rule.By, c.DataType)
	}
	return s, nil
}

func (s *spelled) domain() domain { return s }

func (s *spelled) family() string {
	if s.text == nil {
		return "spelled binary"
	}
	return "spelled " + s.text.charset.Name()
}

// fitsIn allows a new collation if no more strings are equal under it.
func (s *spelled) fitsIn(wider domain) bool {
	w := wider.(*spelled)
	if s.text == nil {
		return s.binary.fitsIn(w.binary)
	}
	return s.text.fitsIn(w.text) && (w.exact || w.text.name == s.text.name)
}

func (s *spelled) shard(v any, storing bool) (int, bool) {
	if !storing && !s.exact {
		return 0, false
	}
	room, spell := s.binary.length, s.spellBytes
	if s.text != nil {
		room, spell = s.text.chars, s.spellText
	}
	if digits, ok := numberText(v, room); ok && storing {
		v = digits
	}
	spelling, ok := spell(v, storing)
	if !ok {
		return 0, false
	}
	return s.place(spelling, s.shards), true
}

func (s *spelled) spellBytes(v any, _ bool) (string, bool) {
	value, ok := s.binary.value(v)
	if s.binary.padded {
		return string(value) + strings.Repeat("\x00", int(s.binary.length)-len(value)), ok
	}
	return string(value), ok
}

func (s *spelled) spellText(v any, storing bool) (string, bool) {
	buffers := scratches.Get().(*scratch)
	defer scratches.Put(buffers)
	value, ok := s.text.value(buffers, v, storing)
	if !ok {
		return "", false
	}
	value, err := charset.Convert(nil, charset.Charset_utf8mb4{}, value, s.text.charset)
	if s.text.trimmed {
		return strings.TrimRight(string(value), " "), err == nil
	}
	return string(value), err == nil
}
