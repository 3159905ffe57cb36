package router

import (
	"bytes"
	"sync"
	"unicode/utf8"

	"vitess.io/vitess/go/mysql/collations/charset"
)

// text is a CHAR, VARCHAR or TEXT key.
type text struct {
	*collation
	// The column holds up to chars characters in up to size bytes.
	chars, size int64
	trimmed     bool // CHAR drops trailing spaces
}

// scratch holds the buffers for one key, which escape through Vitess's interfaces.
type scratch struct{ value, weights []byte }

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func newText(c Column) (*text, error) {
	coll, err := newCollation(c.Collation)
	if err != nil {
		return nil, err
	}
	t := &text{collation: coll, chars: c.Length, size: c.Length * int64(coll.charset.MaxWidth()), trimmed: c.DataType == "char"}
	if size, ok := map[string]int64{"tinytext": 1<<8 - 1, "text": 1<<16 - 1, "mediumtext": 1<<24 - 1, "longtext": 1<<32 - 1}[c.DataType]; ok {
		t.chars, t.size = size, size
	}
	return t, nil
}

func (t *text) family() string { return "text " + t.name }

func (t *text) fitsIn(wider domain) bool {
	w := wider.(*text)
	return t.chars <= w.chars && t.size <= w.size && (t.trimmed || !w.trimmed)
}

// find gives up on numbers: 7 equals '7', '07' and '7up'.
func (t *text) find(v any) (position, bool) { return t.locate(v, false) }

func (t *text) store(v any) (position, bool) {
	if s, ok := numberText(v, t.chars); ok {
		return t.locate(s, true)
	}
	return t.locate(v, true)
}

func (t *text) locate(v any, storing bool) (position, bool) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	value, ok := t.value(s, v, storing)
	if !ok {
		return position{}, false
	}
	s.weights, ok = t.normalForm(s.weights[:0], value)
	return bytesPosition(s.weights), ok
}

// value is v in the column's character set, written to s.
func (t *text) value(s *scratch, v any, storing bool) (value []byte, ok bool) {
	switch x := v.(type) {
	case string:
		s.value, ok = t.encode(s.value[:0], x, storing)
	case []byte:
		// Bound bytes are converted like a string, and interpolated ones are not.
		s.value, ok = t.encode(s.value[:0], string(x), storing)
		ok = ok && bytes.Equal(s.value, x)
	case Hex:
		s.value = append(s.value[:0], x...)
		ok = charset.Validate(t.charset, s.value)
	}
	if ok && storing {
		return t.cut(s.value), true
	}
	return s.value, ok
}

// encode appends s in the column's character set. Storing turns a character that
// the set lacks into '?'. The servers disagree on what becomes of invalid UTF-8.
func (t *text) encode(dst []byte, s string, storing bool) ([]byte, bool) {
	if !utf8.ValidString(s) {
		return dst, false
	}
	if _, same := t.charset.(charset.Charset_utf8mb4); same {
		return append(dst, s...), true
	}
	for _, c := range s {
		end := len(dst)
		dst = append(dst, 0, 0, 0, 0)
		width := -1
		if c <= 0xFFFF || t.charset.SupportsSupplementaryChars() {
			width = t.charset.EncodeRune(dst[end:], c)
		}
		if width < 0 {
			if !storing {
				return dst, false
			}
			width = t.charset.EncodeRune(dst[end:], '?')
		}
		dst = dst[:end+width]
	}
	return dst, true
}

// cut returns the whole characters of value that fit the column.
func (t *text) cut(value []byte) []byte {
	if int64(len(value)) <= t.chars {
		return value
	}
	end := 0
	for chars := int64(0); chars < t.chars && end < len(value); chars++ {
		_, width, _ := t.charset.DecodeRune(value[end:])
		if int64(end+width) > t.size {
			break
		}
		end += width
	}
	return value[:end]
}
