package merge

import (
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
// the next row is asked for, since that ends the life of its row. The heap is
// spelled out because it runs for every row of the longest results.
type ordered struct {
	sources []Iterator
	keys    []Key
	width   int
	heads   []*head
	started bool
}

type head struct {
	// rank is the first key if that is an integer, so that most comparisons need not
	// look at the row.
	rank   int64
	ranked bool
	row    []driver.Value
	source Iterator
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
	if !m.started {
		return m.start()
	}
	if len(m.heads) == 0 {
		return nil
	}
	if err := m.read(m.heads[0]); errors.Is(err, io.EOF) {
		last := len(m.heads) - 1
		m.heads[0], m.heads = m.heads[last], m.heads[:last]
	} else if err != nil {
		return err
	}
	m.sink(0)
	return nil
}

func (m *ordered) start() error {
	m.started = true
	for _, source := range m.sources {
		h := &head{source: source, row: make([]driver.Value, m.width)}
		if err := m.read(h); err == nil {
			m.heads = append(m.heads, h)
		} else if !errors.Is(err, io.EOF) {
			return err
		}
	}
	for i := len(m.heads) / 2; i >= 0; i-- {
		m.sink(i)
	}
	return nil
}

func (m *ordered) read(h *head) error {
	err := h.source.Next(h.row)
	if err == nil && len(m.keys) > 0 {
		if h.rank, h.ranked = h.row[m.keys[0].Column].(int64); m.keys[0].Descending {
			h.rank = ^h.rank
		}
	}
	return err
}

func (m *ordered) before(a, b *head) bool {
	if a.ranked && b.ranked && a.rank != b.rank {
		return a.rank < b.rank
	}
	return compareRows(m.keys, a.row, b.row) < 0
}

func (m *ordered) sink(i int) {
	for child := 2*i + 1; child < len(m.heads); i, child = child, 2*child+1 {
		if child+1 < len(m.heads) && m.before(m.heads[child+1], m.heads[child]) {
			child++
		}
		if !m.before(m.heads[child], m.heads[i]) {
			return
		}
		m.heads[i], m.heads[child] = m.heads[child], m.heads[i]
	}
}

func (m *ordered) Close() error { return CloseAll(m.sources) }
