package router

import "bytes"

// binaryKey is a BINARY, VARBINARY or BLOB key. Its normal form drops trailing
// zero bytes, with which BINARY pads.
type binaryKey struct {
	length int64
	padded bool
}

func newBinary(c Column) binaryKey { return binaryKey{c.Length, c.DataType == "binary"} }

func (binaryKey) family() string { return "binary" }

func (b binaryKey) fitsIn(wider domain) bool {
	w := wider.(binaryKey)
	return b == w || !w.padded && b.length <= w.length
}

// find gives up on numbers: 7 equals '7', '07' and '7up'.
func (b binaryKey) find(v any) (position, bool) {
	value, ok := b.value(v)
	return bytesPosition(bytes.TrimRight(value, "\x00")), ok
}

func (b binaryKey) value(v any) (value []byte, ok bool) {
	switch x := v.(type) {
	case string:
		value = []byte(x)
	case []byte:
		value = x
	case Hex:
		value = x
	default:
		return nil, false
	}
	// A value that is too long equals no row, so it may be cut for finding too.
	return value[:min(int64(len(value)), b.length)], true
}

func (b binaryKey) store(v any) (position, bool) {
	if s, ok := numberText(v, b.length); ok {
		return b.find(s)
	}
	return b.find(v)
}
