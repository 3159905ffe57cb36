package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/cutover"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/txn"
	"github.com/shardmysql/shardmysql/router"
)

const (
	stateTimeout = 2 * time.Second
	// holdPoll is how often a call that is held looks whether it may go on.
	holdPoll = 10 * time.Millisecond
)

// A course follows the reshards of home. An Engine has one layout for life, so
// the course makes a new one for each that it meets.
type course struct {
	configured *Engine
	born       time.Time // leases count from here, on the monotonic clock
	held       atomic.Pointer[standing]
	renewing   chan struct{}

	// Under renewing.
	followed *layout.Layout // the latest epoch's, with proper names
	staged   []string       // the databases where the latest engine has staged names

	mu     sync.Mutex
	later  []*Engine
	closed bool
}

// A standing is one reading of home's state.
type standing struct {
	*cutover.State
	engine *Engine
	until  time.Duration
}

func newCourse(e *Engine) *course {
	k := &course{configured: e, born: time.Now(), renewing: make(chan struct{}, 1), followed: e.layout}
	k.held.Store(&standing{State: &cutover.State{}, engine: e})
	return k
}

// current returns a standing such that no switch has been made since it was read.
func (k *course) current(ctx context.Context) (*standing, error) {
	now := time.Since(k.born)
	if s := k.held.Load(); now < s.until {
		return s, nil
	}
	return k.renew(ctx, func(s *standing) bool { return now < s.until })
}

// reread returns a standing that was read after the call.
func (k *course) reread(ctx context.Context) (*standing, error) {
	return k.renew(ctx, func(*standing) bool { return false })
}

// outlastHold waits until s, or a later standing, has no hold.
func (k *course) outlastHold(ctx context.Context, s *standing) (_ *standing, err error) {
	for err == nil && s.Held {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(holdPoll):
		}
		since := time.Since(k.born) - holdPoll
		s, err = k.renew(ctx, func(s *standing) bool { return since+holdPoll < s.until || s.Held && since < s.until })
	}
	return s, err
}

func (k *course) renew(ctx context.Context, good func(*standing) bool) (*standing, error) {
	select {
	case k.renewing <- struct{}{}:
		defer func() { <-k.renewing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	old := k.held.Load()
	if good(old) {
		return old, nil
	}
	start := time.Since(k.born)
	state, err := k.read(ctx)
	if err != nil && ctx.Err() == nil {
		// It may have been only that connection, or this process that stood still.
		start = time.Since(k.born)
		state, err = k.read(ctx)
	}
	next := &standing{State: state, engine: old.engine, until: start + cutover.Lease}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil: // going on with the old layout could miss a whole reshard
		return nil, backend.Blame(router.Home, err)
	default:
		if state.Held {
			next.until = start
		}
		if next.engine, err = k.engineFor(ctx, old, state); err != nil {
			return nil, err
		}
	}
	k.held.Store(next)
	return next, nil
}

func (k *course) read(ctx context.Context) (*cutover.State, error) {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	return cutover.Read(ctx, k.configured.cluster.DB(0))
}

func (k *course) engineFor(ctx context.Context, old *standing, state *cutover.State) (*Engine, error) {
	cluster, was := old.engine.cluster, k.staged
	if state.Epoch != old.Epoch {
		l, err := state.Follow(k.configured.layout)
		if err != nil {
			return nil, err
		}
		k.followed, cluster = l, cluster.Next(l)
		if state.Run != nil {
			k.staged = slices.Sorted(maps.Keys(state.Run.New))
		}
	}
	l := k.followed
	if k.staged = k.stillStaged(ctx, state, cluster); len(k.staged) > 0 {
		l = state.Run.Staging(l, k.staged)
	}
	if state.Epoch == old.Epoch && slices.Equal(k.staged, was) {
		return old.engine, nil
	}
	e := *k.configured
	e.layout, e.cluster, e.plans, e.replicas = l, cluster, newPlanCache(), replicaCluster(l, state)
	e.catalog = catalog.New(l, cluster, e.ids)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed {
		return nil, errors.Join(errors.New("shardmysql: the connector is closed"), e.release())
	}
	k.later = append(k.later, &e)
	return &e, nil
}

// stillStaged finds the databases that the switch has not reached, as when the
// command was killed in it. Home's tables are renamed by the switch itself.
func (k *course) stillStaged(ctx context.Context, state *cutover.State, cluster *txn.Cluster) []string {
	if state.Run == nil || !state.Run.Switched {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	return slices.DeleteFunc(slices.Clone(k.staged), func(alias string) bool {
		d, known := k.followed.Databases[alias]
		if !known || alias == router.Home {
			return true
		}
		_, err := cluster.DB(d.Server).ExecContext(ctx, "SELECT 1 FROM "+tabledef.Qualified(d.Name, cutover.Staged(state.Run.New[alias][0]))+" LIMIT 0")
		return catalog.Missing(err)
	})
}

func (k *course) close() (err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.closed = true
	for _, e := range k.later {
		err = errors.Join(err, e.release())
	}
	return err
}

// Following returns the engine of the layout that home has on record now, or e
// if home cannot tell. It is closed with e.
func (e *Engine) Following(ctx context.Context) (*Engine, error) {
	if s, err := e.course.current(ctx); err == nil {
		return s.engine, nil
	}
	return e, ctx.Err()
}
