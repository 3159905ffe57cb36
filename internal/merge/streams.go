package merge

import (
	"database/sql/driver"
	"errors"
	"io"
	"slices"
)

// Interleave takes rows from each source in turn. Reading one to its end first
// would leave the others' servers blocked until they time out.
func Interleave(sources []Iterator) Iterator {
	if len(sources) == 1 {
		return sources[0]
	}
	return &interleaved{all: sources, open: slices.Clone(sources)}
}

type interleaved struct {
	all, open []Iterator
	turn      int
}

func (m *interleaved) Next(row []driver.Value) error {
	for len(m.open) > 0 {
		m.turn = (m.turn + 1) % len(m.open)
		if err := m.open[m.turn].Next(row); !errors.Is(err, io.EOF) {
			return err
		}
		m.open = slices.Delete(m.open, m.turn, m.turn+1)
	}
	return io.EOF
}

func (m *interleaved) Close() error { return CloseAll(m.all) }

// Limit skips offset rows and ends after count more.
func Limit(source Iterator, offset, count uint64) Iterator {
	return &limited{source, offset, count}
}

type limited struct {
	Iterator
	offset, count uint64
}

func (l *limited) Next(row []driver.Value) error {
	if l.count == 0 {
		return io.EOF
	}
	for ; l.offset > 0; l.offset-- {
		if err := l.Iterator.Next(row); err != nil {
			return err
		}
	}
	l.count--
	return l.Iterator.Next(row)
}

// Peeked is rows whose first has been read ahead.
type Peeked struct {
	Typed
	first []driver.Value
	Empty bool
}

// Peek finds out whether there is a row. On an error it closes the rows.
func Peek(rows Typed) (*Peeked, error) {
	p := &Peeked{Typed: rows, first: make([]driver.Value, len(rows.Columns()))}
	err := rows.Next(p.first)
	if p.Empty = errors.Is(err, io.EOF); err != nil && !p.Empty {
		_ = rows.Close() // the first error is the cause
		return nil, err
	}
	return p, nil
}

// Next implements driver.Rows.
func (p *Peeked) Next(row []driver.Value) error {
	switch {
	case p.Empty:
		return io.EOF
	case p.first == nil:
		return p.Typed.Next(row)
	}
	copy(row, p.first)
	p.first = nil
	return nil
}
