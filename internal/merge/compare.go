package merge

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"fmt"
)

// Kind is how the values of a key compare.
type Kind uint8

// The kinds.
const (
	Number Kind = iota // of any Go type, or a DECIMAL's text
	Bytes
	// Weight is a WEIGHT_STRING. The next column has the weight of a space if the
	// collation pads with spaces, and is empty if not.
	Weight
)

// Key is a column that rows are sorted by. NULL comes first.
type Key struct {
	Column     int
	Kind       Kind
	Descending bool
}

func compareRows(keys []Key, a, b []driver.Value) int {
	for _, key := range keys {
		if c := key.compare(a, b); c != 0 && key.Descending {
			return -c
		} else if c != 0 {
			return c
		}
	}
	return 0
}

func (k Key) compare(rowA, rowB []driver.Value) int {
	a, b := rowA[k.Column], rowB[k.Column]
	switch {
	case a == nil && b == nil:
		return 0
	case a == nil:
		return -1
	case b == nil:
		return 1
	case k.Kind == Number:
		return compareNumbers(a, b)
	}
	x, _ := a.([]byte)
	y, _ := b.([]byte)
	if k.Kind == Bytes {
		return bytes.Compare(x, y)
	}
	space, _ := rowA[k.Column+1].([]byte)
	return comparePadded(x, y, space)
}

// comparePadded extends the shorter of two weights with that of a space.
func comparePadded(a, b, space []byte) int {
	n := min(len(a), len(b))
	if c := bytes.Compare(a[:n], b[:n]); c != 0 || len(space) == 0 {
		return cmp.Or(c, len(a)-len(b))
	}
	rest, sign := a[n:], 1
	if len(b) > n {
		rest, sign = b[n:], -1
	}
	for i, c := range rest {
		if c != space[i%len(space)] {
			return sign * cmp.Compare(c, space[i%len(space)])
		}
	}
	return 0
}

func compareNumbers(a, b driver.Value) int {
	switch x := a.(type) {
	case int64:
		if y, ok := b.(int64); ok {
			return cmp.Compare(x, y)
		}
	case uint64:
		if y, ok := b.(uint64); ok {
			return cmp.Compare(x, y)
		}
	case float64:
		if y, ok := b.(float64); ok {
			return cmp.Compare(x, y)
		}
	}
	// The driver gives a BIGINT UNSIGNED as int64, or above that range as text.
	return compareDecimals(decimalText(a), decimalText(b))
}

func decimalText(value driver.Value) []byte {
	if text, ok := value.([]byte); ok {
		return text
	}
	return fmt.Append(nil, value)
}

func compareDecimals(a, b []byte) int {
	signA, wholeA, fractionA := splitDecimal(a)
	signB, wholeB, fractionB := splitDecimal(b)
	if signA != signB {
		return signA - signB
	}
	return signA * cmp.Or(len(wholeA)-len(wholeB), bytes.Compare(wholeA, wholeB), bytes.Compare(fractionA, fractionB))
}

func splitDecimal(text []byte) (sign int, whole, fraction []byte) {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	whole, fraction, _ = bytes.Cut(text, []byte("."))
	whole, fraction = bytes.TrimLeft(whole, "0"), bytes.TrimRight(fraction, "0")
	switch {
	case len(whole)+len(fraction) == 0:
		return 0, nil, nil
	case negative:
		return -1, whole, fraction
	}
	return 1, whole, fraction
}
