package idgen

import (
	"context"
	"sync"
)

// local is a scheme of text IDs that needs no coordination. next is called with
// the lock held, so it may keep state.
type local struct {
	shape Shape
	mu    sync.Mutex
	next  func() (string, error)
}

func (g *local) Shape() Shape { return g.shape }
func (*local) Close() error   { return nil }

func (g *local) Fill(_ context.Context, dst []ID) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := range dst {
		text, err := g.next()
		if err != nil {
			return err
		}
		dst[i] = ID{Text: text}
	}
	return nil
}
