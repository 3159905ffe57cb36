package merge

import (
	"database/sql/driver"
	"io"
)

// Buffer is rows in memory. It iterates over them once.
type Buffer struct {
	Rows [][]driver.Value
	Size int // roughly, in bytes

	// Rows and their bytes are cut from blocks, which saves most allocations.
	values []driver.Value
	bytes  []byte
	next   int
}

// Add copies a row out of the driver's buffer.
func (b *Buffer) Add(row []driver.Value) {
	const valueSize, boxedSlice, blockValues, blockBytes = 24, 24, 1 << 15, 1 << 19
	if len(b.values)+len(row) > cap(b.values) {
		b.values = make([]driver.Value, 0, max(8*len(row), min(2*cap(b.values), blockValues)))
	}
	from := len(b.values)
	for _, value := range row {
		if text, ok := value.([]byte); ok {
			if b.bytes == nil || len(b.bytes)+len(text) > cap(b.bytes) {
				b.bytes = make([]byte, 0, max(len(text), 256, min(2*cap(b.bytes), blockBytes)))
			}
			start := len(b.bytes)
			b.bytes = append(b.bytes, text...)
			value = b.bytes[start:len(b.bytes):len(b.bytes)]
			b.Size += boxedSlice + len(text)
		}
		b.values = append(b.values, value)
	}
	b.Size += valueSize * (len(row) + 1)
	b.Rows = append(b.Rows, b.values[from:len(b.values):len(b.values)])
}

// Next implements Iterator.
func (b *Buffer) Next(row []driver.Value) error {
	if b.next == len(b.Rows) {
		return io.EOF
	}
	copy(row, b.Rows[b.next])
	b.next++
	return nil
}

// Close implements Iterator.
func (b *Buffer) Close() error { return nil }
