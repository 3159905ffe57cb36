package catalog

import (
	"context"
	"sync"
	"sync/atomic"
)

// A gate is a mutex whose waiters can give up.
type gate chan struct{}

func (g gate) enter(ctx context.Context) error {
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g gate) leave() { <-g }

// A memo computes each value once. It keeps no error, and one caller's
// cancellation fails no other.
type memo[K comparable, V any] struct{ cells sync.Map }

type cell[V any] struct {
	gate
	value atomic.Pointer[V]
}

func (m *memo[K, V]) get(ctx context.Context, key K, compute func() (V, error)) (V, error) {
	value, ok := m.peek(key)
	if ok {
		return value, nil
	}
	found, _ := m.cells.LoadOrStore(key, &cell[V]{gate: make(gate, 1)})
	c, _ := found.(*cell[V])
	if err := c.enter(ctx); err != nil {
		return value, err
	}
	defer c.leave()
	if known := c.value.Load(); known != nil {
		return *known, nil
	}
	value, err := compute()
	if err != nil {
		m.cells.CompareAndDelete(key, c)
		return value, err
	}
	c.value.Store(new(value))
	m.cells.LoadOrStore(key, c) // in case an earlier failure took it out
	return value, nil
}

func (m *memo[K, V]) peek(key K) (value V, ok bool) {
	found, _ := m.cells.Load(key)
	if c, ok := found.(*cell[V]); ok && c.value.Load() != nil {
		return *c.value.Load(), true
	}
	return value, false
}

func (m *memo[K, V]) values() (values []V) {
	for _, found := range m.cells.Range {
		if c, _ := found.(*cell[V]); c.value.Load() != nil {
			values = append(values, *c.value.Load())
		}
	}
	return values
}
