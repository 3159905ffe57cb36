// Package idgen makes unique IDs in the well-known schemes, and decodes them.
// It serves the shardmysql driver and works as well without it.
//
// A [Spec] names a scheme and its settings; [New] turns it into a [Generator].
// Schemes that coordinate through MySQL keep their state in tables named
// _shardmysql_*, made on first need. Every *sql.DB given to this package must
// be a go-sql-driver/mysql pool in autocommit mode.
package idgen

import (
	"context"
	"errors"
	"strconv"
)

// A Generator makes IDs, none of them twice. It is safe for concurrent use.
type Generator interface {
	// Fill sets each element of dst to a new ID. After an error, none may be used.
	Fill(ctx context.Context, dst []ID) error
	// Shape tells what a column needs to hold the IDs. It does no I/O.
	Shape() Shape
	// Close gives back what was reserved and stops any background work.
	Close() error
}

// A Counter is a Generator of integers that start small, and so must be told
// of the IDs that a table already holds.
type Counter interface {
	Generator
	// SkipPast makes all later IDs greater than id. It does no I/O.
	SkipPast(id int64)
}

// An ID is a positive integer or a text, as its generator's [Shape] says.
type ID struct {
	Int  int64
	Text string
}

// String returns the text, or the integer in decimal.
func (id ID) String() string {
	if id.Text != "" {
		return id.Text
	}
	return strconv.FormatInt(id.Int, 10)
}

// A Shape describes a generator's IDs. The zero Shape is that of a counter,
// whose integers start small and fit any integer column until they outgrow it.
type Shape struct {
	// Bits is the width of integer IDs that are large from the start.
	Bits int
	// Chars is the length of the longest text ID, and 0 for integers.
	Chars int
	// Bytes is set when the text is hex digits, dashes aside, that can also be
	// stored as this many bytes.
	Bytes int
}

var (
	// ErrExhausted means that a scheme's time bits or counter have run out.
	ErrExhausted = errors.New("idgen: no IDs left")
	// ErrClosed is the error of a closed generator that would need to reserve IDs.
	ErrClosed = errors.New("idgen: generator is closed")
)

func fillSteps(dst []ID, first, step int64) {
	for i := range dst {
		dst[i] = ID{Int: first + int64(i)*step}
	}
}
