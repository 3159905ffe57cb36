package idgen

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// A lease starts short and grows with each renewal, so a process that soon
	// exits without Close blocks its worker number only briefly.
	firstTerm   = time.Second
	defaultTerm = 10 * time.Second
	runTerm     = 250 * time.Millisecond
	// A generator unused for this many terms lets its lease lapse.
	idleTerms = 30
	// pollInterval is how often a caller looks for a worker when all are held.
	pollInterval = 50 * time.Millisecond
)

// acquire gets a lease for n IDs on the caller's path: for the first ID, a
// large batch, or after a pause or an outage. Each miss is a lease that lapsed
// before it could be used, so the next is longer.
func (g *Snowflake) acquire(ctx context.Context, n int64, misses int) error {
	deadline := g.clock.elapsed() + g.term + 2*firstTerm
	width, term := int64(1), firstTerm
	if n > 1<<g.layout.sequenceBits {
		width, term = g.workers.runWidth, runTerm
	}
	term = min(term<<min(misses, 8), g.term)
	for {
		if ok, err := g.tryLease(ctx, width, term); ok || err != nil {
			return err
		}
		if g.clock.elapsed() > deadline {
			return fmt.Errorf("idgen: snowflake workers %d to %d are all leased to other processes: raise workerBits, or give each process its own fixed worker",
				g.workers.low, g.workers.high-1)
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return fmt.Errorf("idgen: waiting for a free snowflake worker: %w", ctx.Err())
		}
	}
}

// tryLease reports whether the generator now holds a lease of the given width.
func (g *Snowflake) tryLease(ctx context.Context, width int64, term time.Duration) (bool, error) {
	if err := g.leasing.take(ctx); err != nil {
		return false, err
	}
	defer g.leasing.give()
	slot := &g.single
	if width > 1 {
		slot = &g.run
	}
	g.mu.Lock()
	held, after := slot.covers(max(g.clock.millis(), g.tick+1)), g.tick
	g.mu.Unlock()
	if held {
		return true, nil
	}
	l, err := g.workers.find(ctx, width, after, term, g.term)
	if err != nil || l.width == 0 {
		return false, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return false, ErrClosed
	}
	*slot = l
	if g.stopKeeper == nil {
		var keeping context.Context
		keeping, g.stopKeeper = context.WithCancel(context.Background())
		g.keeper.Go(func() { g.keep(keeping) })
	}
	return true, nil
}

// keep renews the lease and adds workers in a burst, off the callers' path. It
// drops errors: if they last, the lease lapses and a caller meets them.
func (g *Snowflake) keep(ctx context.Context) {
	ticker := time.NewTicker(firstTerm / 4)
	defer ticker.Stop()
	busy := g.busy
	for {
		var work func(context.Context)
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			busy, work = g.busy, g.renew
		case <-busy:
			work = func(ctx context.Context) {
				if ok, _ := g.tryLease(ctx, g.workers.runWidth, runTerm); !ok {
					busy = nil
				}
			}
		}
		attempt, cancel := context.WithTimeout(ctx, g.term/3)
		work(attempt)
		cancel()
	}
}

// renew extends the single lease once a third of it is spent, or replaces it
// if another process has claimed the time that follows.
func (g *Snowflake) renew(ctx context.Context) {
	if g.leasing.take(ctx) != nil {
		return
	}
	defer g.leasing.give()
	g.mu.Lock()
	l, tick, idle := g.single, g.tick, g.clock.millis()-g.seen
	g.mu.Unlock()
	now, longest := max(g.clock.millis(), tick), g.term.Milliseconds()
	term := min(longest, firstTerm.Milliseconds()+3*max(0, now-l.from))
	if !l.covers(now) || l.until-now > term*2/3 || idle > idleTerms*longest {
		return
	}
	if g.workers.setClock(ctx) != nil {
		return
	}
	more := lease{l.machine, 1, l.until, max(g.clock.millis(), tick) + term}
	if more.until <= more.from {
		return // the clock went back, and the lease has that much longer to run
	}
	won, err := g.workers.claim(ctx, more)
	if err != nil {
		return
	}
	if l.until = more.until; !won {
		if l, err = g.workers.find(ctx, 1, tick, firstTerm, g.term); err != nil || l.width == 0 {
			return
		}
	}
	g.mu.Lock()
	g.single = l
	g.mu.Unlock()
}

// Close stops renewing and frees the worker numbers for other processes.
func (g *Snowflake) Close() error {
	g.mu.Lock()
	stop := g.stopKeeper
	g.closed, g.stopKeeper = true, nil
	g.mu.Unlock()
	if stop == nil {
		return nil
	}
	stop()
	g.keeper.Wait()
	g.mu.Lock()
	single, run, used := g.single, g.run, g.tick
	g.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), giveBackTimeout)
	defer cancel()
	return errors.Join(g.workers.giveBack(ctx, single, used), g.workers.giveBack(ctx, run, used))
}
