package idgen

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math"
	"strconv"
	"sync"
	"time"
)

const (
	smallestBlock = 100
	largestBlock  = 1 << 24
	largestStep   = 1 << 30
	// fetchTimeout ends a reservation on a server that has stopped answering.
	fetchTimeout = 10 * time.Second
	// prefetchPause follows a failed reservation that no caller is waiting for.
	prefetchPause = 250 * time.Millisecond
)

// A block is the reserved values from next up to, not including, end.
type block struct{ next, end int64 }

// A fetch is a reservation under way. err is set before done is closed.
type fetch struct {
	done   chan struct{}
	cancel context.CancelFunc
	err    error
}

// sequence hands out start, start+step, ... from blocks that it has reserved in
// a counter. A block is committed before any of it is used, so a crash or a
// caller's rollback leaves a gap and never a repeat.
type sequence struct {
	counters    counters
	name        string
	start, step int64
	fixedSize   bool

	mu             sync.Mutex
	current, spare block
	floor          int64 // the lowest value that may be used
	size           int64 // IDs in a block
	fetch          *fetch
	fetched        time.Time // when the last fetch began
	failed         bool      // and whether it failed
	closed         bool
}

func checkSequence(s Spec) error {
	switch {
	case s.Step < 0 || s.Step > largestStep:
		return fmt.Errorf("step %d is not between 1 and %d", s.Step, largestStep)
	case s.Block < 0 || s.Block > largestBlock:
		return fmt.Errorf("block %d is not between 1 and %d", s.Block, largestBlock)
	case len(s.Name) > longestName:
		return fmt.Errorf("name is longer than %d bytes", longestName)
	}
	return nil
}

func openSequence(db *sql.DB, s Spec) (Generator, error) {
	start := cmp.Or(s.Start, 1)
	return &sequence{
		counters: newCounters(db, ""), name: "sequence/" + cmp.Or(s.Name, "default"),
		start: start, floor: start, step: cmp.Or(s.Step, 1),
		size: cmp.Or(s.Block, smallestBlock), fixedSize: s.Block != 0,
	}, nil
}

func (*sequence) Shape() Shape { return Shape{} }

// Fill takes all of dst from one block, so that the IDs are one step apart.
func (g *sequence) Fill(ctx context.Context, dst []ID) error {
	if len(dst) == 0 {
		return nil
	}
	for {
		g.mu.Lock()
		first, wait, err := g.take(int64(len(dst)))
		g.mu.Unlock()
		if err != nil {
			return err
		}
		if wait == nil {
			fillSteps(dst, first, g.step)
			return nil
		}
		select {
		case <-wait.done:
			if wait.err != nil {
				return wait.err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// take returns the first of n IDs, or the fetch to wait for.
func (g *sequence) take(n int64) (first int64, wait *fetch, err error) {
	if g.closed {
		return 0, nil, ErrClosed
	}
	if !g.holds(g.current, n) && g.holds(g.spare, 1) {
		g.current, g.spare = g.spare, block{}
	}
	if !g.holds(g.current, n) {
		return 0, g.startFetch(n), nil
	}
	first = g.current.next
	g.current.next += n * g.step
	if !g.holds(g.current, g.size/2+1) && g.fetch == nil && !g.holds(g.spare, 1) &&
		(!g.failed || time.Since(g.fetched) > prefetchPause) {
		g.startFetch(1)
	}
	return first, nil, nil
}

func (g *sequence) holds(b block, n int64) bool { return (n-1)*g.step < b.end-b.next }

// startFetch reserves at least n IDs in the background, unless a fetch is under way.
func (g *sequence) startFetch(n int64) *fetch {
	if g.fetch != nil {
		return g.fetch
	}
	// A block should last between a second and a minute: long enough to hide the
	// database, short enough that a crash wastes few IDs.
	switch lasted := time.Since(g.fetched); {
	case g.fixedSize || g.failed:
	case lasted < time.Second:
		g.size = min(g.size*4, largestBlock)
	case lasted > time.Minute:
		g.size = max(g.size/4, smallestBlock)
	}
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	f := &fetch{done: make(chan struct{}), cancel: cancel}
	g.fetch, g.fetched = f, time.Now()
	// With only n, other callers could take a few first and starve the one who asked.
	span, floor := (n-1+g.size)*g.step, g.floor
	go func() {
		defer close(f.done)
		defer cancel()
		first, ok, err := g.counters.reserve(ctx, g.name, strconv.FormatInt(floor, 10), span, math.MaxInt64-g.step)
		if err == nil && !ok {
			err = fmt.Errorf("%w: %s has reached the largest BIGINT", ErrExhausted, g.name)
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.fetch, g.failed, f.err = nil, err != nil, err; err == nil {
			g.add(block{first, first + span})
		}
	}()
	return f
}

func (g *sequence) add(b block) {
	if b.next == g.current.end {
		g.current = g.trim(block{g.current.next, b.end})
	} else {
		g.spare = g.trim(b)
	}
}

// trim moves a block's start up to a value of the sequence that is not below the floor.
func (g *sequence) trim(b block) block {
	b.next = max(b.next, g.floor)
	if b.next < b.end {
		b.next += (g.step - (b.next-g.start)%g.step) % g.step
	}
	return b
}

func (g *sequence) SkipPast(id int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.floor = max(g.floor, min(id, math.MaxInt64-1)+1)
	g.current, g.spare = g.trim(g.current), g.trim(g.spare)
}

// Close gives the unused IDs back if no other process has reserved any since.
func (g *sequence) Close() error {
	g.mu.Lock()
	f := g.fetch
	g.closed = true
	g.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), giveBackTimeout)
	defer cancel()
	if f != nil {
		defer context.AfterFunc(ctx, f.cancel)()
		<-f.done
	}
	g.mu.Lock()
	last := g.current
	if g.holds(g.spare, 1) {
		last = g.spare
	}
	g.current, g.spare = block{}, block{}
	g.mu.Unlock()
	if !g.holds(last, 1) {
		return nil
	}
	return g.counters.giveBack(ctx, g.name, last.next, last.end)
}

func decodeSequence(s Spec, text string) ([]Field, error) {
	id, err := parseInt(text, 63)
	if err != nil {
		return nil, err
	}
	start, step := cmp.Or(s.Start, 1), cmp.Or(s.Step, 1)
	if id < start || (id-start)%step != 0 {
		return nil, fmt.Errorf("it is not %d plus a multiple of %d", start, step)
	}
	return []Field{intField("value", id), intField("position", (id-start)/step+1)}, nil
}
