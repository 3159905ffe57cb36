package idgen

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"time"
)

const (
	// largestBatch is just above the most rows that a statement can bind.
	largestBatch = 1 << 16
	// busyTicks full milliseconds in a row make a generator ask for more workers.
	busyTicks = 3
)

// A Snowflake makes increasing integers from the time, a worker number and a
// sequence. It leases worker numbers from the database, starting with its
// first ID, and takes the time from there too.
type Snowflake struct {
	layout  snowflakeLayout
	clock   *clock
	workers workers
	term    time.Duration

	leasing    turn          // held while a lease is sought or renewed
	busy       chan struct{} // tells the keeper that one worker is not enough
	stopKeeper context.CancelFunc
	keeper     sync.WaitGroup

	mu        sync.Mutex
	single    lease // kept for as long as IDs are asked for
	run       lease // adjacent workers, taken briefly for large batches and bursts
	tick      int64 // the last Unix millisecond used; ahead of a clock that went back
	seen      int64 // the clock's reading when the tick began
	next, end int64 // the tick's unused IDs
	ranOut    bool  // a caller had to wait for the next tick
	fullTicks int   // how many ticks in a row ran out
	closed    bool
}

// NewSnowflake returns a generator for a Spec of type snowflake (the zero Spec)
// or snowflake53. It does no I/O. db may be nil if spec.Worker is set; IDs are
// then unique only if no other process has that number and the host's clock
// does not go back between runs.
func NewSnowflake(db *sql.DB, spec Spec) (*Snowflake, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	if !strings.HasPrefix(spec.scheme(), "snowflake") {
		return nil, fmt.Errorf("idgen: %s is not a snowflake: use New", spec.scheme())
	}
	if db == nil && spec.Worker == nil {
		return nil, errors.New("idgen: snowflake needs a database to lease worker numbers from, or a fixed worker")
	}
	layout := spec.snowflakeLayout()
	g := &Snowflake{
		layout: layout, clock: newClock(), term: cmp.Or(spec.Lease, defaultTerm),
		leasing: make(turn, 1), busy: make(chan struct{}, 1),
	}
	g.workers = newWorkers(db, spec, layout, g.clock)
	if db == nil {
		g.single = lease{machine: g.workers.low, width: 1, until: math.MaxInt64}
		// The number's last holder may have used this millisecond.
		g.tick = g.clock.millis()
		g.seen = g.tick
	}
	return g, nil
}

// Shape implements [Generator].
func (g *Snowflake) Shape() Shape { return Shape{Bits: g.layout.bits()} }

// Next returns one ID.
func (g *Snowflake) Next(ctx context.Context) (int64, error) { return g.reserve(ctx, 1, 0, 0) }

// MaxBlock is the most consecutive IDs that the layout can give: 65,536 by default.
func (g *Snowflake) MaxBlock() int { return int(g.workers.runWidth << g.layout.sequenceBits) }

// Block reserves the n IDs first, first+1, ..., for n up to [Snowflake.MaxBlock].
func (g *Snowflake) Block(ctx context.Context, n int) (first int64, err error) {
	if n < 1 || n > g.MaxBlock() {
		return 0, fmt.Errorf("idgen: a snowflake block holds 1 to %d IDs, not %d", g.MaxBlock(), n)
	}
	return g.reserve(ctx, int64(n), 0, 0)
}

// Fill implements [Generator]. Up to [Snowflake.MaxBlock] IDs are consecutive.
func (g *Snowflake) Fill(ctx context.Context, dst []ID) error {
	for len(dst) > 0 {
		n := min(len(dst), g.MaxBlock())
		first, err := g.Block(ctx, n)
		if err != nil {
			return err
		}
		fillSteps(dst[:n], first, 1)
		dst = dst[n:]
	}
	return nil
}

// NextHinting returns one ID for which [Snowflake.Hint] gives shard, or any ID
// when the millisecond has too few left to be choosy.
func (g *Snowflake) NextHinting(ctx context.Context, shard, shards int) (int64, error) {
	if shard < 0 || shard >= shards {
		return 0, fmt.Errorf("idgen: there is no shard %d among %d", shard, shards)
	}
	return g.reserve(ctx, 1, shard, shards)
}

// Hint guesses the shard that was given to [Snowflake.NextHinting]. It depends
// only on its arguments and the layout. shards must be positive.
func (g *Snowflake) Hint(id int64, shards int) int { return g.layout.hint(id, shards) }

// reserve takes n consecutive IDs. If shards > 0, the first hints at shard.
func (g *Snowflake) reserve(ctx context.Context, n int64, shard, shards int) (int64, error) {
	for misses := 0; ; {
		g.mu.Lock()
		first, leased, err := g.take(n, shard, shards)
		g.mu.Unlock()
		switch {
		case first != 0 || err != nil:
			return first, err
		case leased:
			// The next millisecond comes sooner than a sleeping thread wakes.
			runtime.Gosched()
			err = ctx.Err()
		default:
			err = g.acquire(ctx, n, misses)
			misses++
		}
		if err != nil {
			return 0, err
		}
	}
}

// take returns 0 if the caller must wait for the next tick or, when leased is
// false, get a lease.
func (g *Snowflake) take(n int64, shard, shards int) (first int64, leased bool, err error) {
	if g.closed {
		return 0, false, ErrClosed
	}
	now := g.clock.millis()
	spare := int64(0)
	if now != g.seen || n > g.end-g.next {
		tick := max(now, g.tick+1)
		l := g.leaseFor(tick, n)
		if l.width == 0 {
			return 0, false, nil
		}
		if now == g.seen {
			g.ranOut = true
			return 0, true, nil
		}
		if err := g.begin(l, now, max(tick, l.from), max(n, int64(shards))); err != nil {
			return 0, true, err
		}
	} else {
		// Hints burn IDs: leave enough that no later caller waits because of them.
		spare = 1 << g.layout.sequenceBits / 16
	}
	first = g.next
	if shards > 0 {
		hinted := first + int64((shard-g.layout.hint(first, shards)+shards)%shards)
		if hinted < g.end-spare {
			first = hinted
		}
	}
	g.next = first + n
	return first, true, nil
}

// leaseFor returns a lease with room for n IDs in the tick, or the zero lease.
func (g *Snowflake) leaseFor(tick, n int64) lease {
	switch {
	case g.run.covers(tick):
		return g.run
	case g.single.covers(tick) && n <= 1<<g.layout.sequenceBits:
		return g.single
	}
	return lease{}
}

// begin moves to a later tick, leaving room for at least need IDs if it has as many.
func (g *Snowflake) begin(l lease, now, tick, need int64) error {
	if err := checkTime(tick, g.layout.epoch, g.layout.timeBits); err != nil {
		return err
	}
	if !g.ranOut {
		g.fullTicks = 0
	} else if g.fullTicks++; g.fullTicks >= busyTicks && l.width < g.workers.runWidth {
		select {
		case g.busy <- struct{}{}:
		default:
		}
	}
	size := int64(1) << g.layout.sequenceBits
	g.next = g.layout.first(tick, l.machine)
	g.end = g.next + min(l.width*size, math.MaxInt64-g.next)
	if room := g.end - g.next - need; room > 0 && !g.ranOut {
		// Starting each millisecond at 0 would crowd slow traffic onto id mod n = 0.
		g.next += rand.Int64N(min(size/2, room+1))
	}
	g.tick, g.seen, g.ranOut = tick, now, false
	return nil
}
