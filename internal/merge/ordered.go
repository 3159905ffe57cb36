package merge

import (
	"container/heap"
	"database/sql/driver"
	"errors"
	"io"
)

// Ordered merges sources that are each sorted by the keys.
func Ordered(sources []Iterator, keys []Key, width int) Iterator {
	if len(sources) == 1 {
		return sources[0]
	}
	return &ordered{sources: sources, keys: keys, width: width}
}

// ordered is a heap of each source's current row. A source moves on only when
// the next row is asked for, so no row is copied.
type ordered struct {
	sources []Iterator
	keys    []Key
	width   int
	heads   []*head
	started bool
}

type head struct {
	source Iterator
	row    []driver.Value
}

func (m *ordered) Next(row []driver.Value) error {
	if err := m.advance(); err != nil {
		return err
	}
	if len(m.heads) == 0 {
		return io.EOF
	}
	copy(row, m.heads[0].row)
	return nil
}

func (m *ordered) advance() error {
	if m.started && len(m.heads) > 0 {
		switch err := m.heads[0].source.Next(m.heads[0].row); {
		case err == nil:
			heap.Fix(m, 0)
		case errors.Is(err, io.EOF):
			heap.Pop(m)
		default:
			return err
		}
	}
	if !m.started {
		m.started = true
		for _, source := range m.sources {
			h := &head{source, make([]driver.Value, m.width)}
			if err := source.Next(h.row); err == nil {
				heap.Push(m, h)
			} else if !errors.Is(err, io.EOF) {
				return err
			}
		}
	}
	return nil
}

func (m *ordered) Close() error { return CloseAll(m.sources) }

func (m *ordered) Len() int           { return len(m.heads) }
func (m *ordered) Less(i, j int) bool { return compareRows(m.keys, m.heads[i].row, m.heads[j].row) < 0 }
func (m *ordered) Swap(i, j int)      { m.heads[i], m.heads[j] = m.heads[j], m.heads[i] }
func (m *ordered) Push(h any)         { m.heads = append(m.heads, h.(*head)) } //nolint:errcheck // only heads are pushed

func (m *ordered) Pop() any {
	m.heads = m.heads[:len(m.heads)-1]
	return nil
}
