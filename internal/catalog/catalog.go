// Package catalog knows the tables: their definitions, read from real shards,
// and the layout that home has on record for them.
//
// A process trusts its Snapshot for the length of a lease, then compares a
// version in home. DDL changes that version and outwaits the lease, so once it
// has returned no process starts a statement on the old definition.
package catalog

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardmysql/shardmysql/internal/ids"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/txn"
)

const (
	home = 0

	// lease is a part of the protocol between processes: it may never grow.
	lease = 200 * time.Millisecond
	// leaseMargin covers clocks of unequal speed.
	leaseMargin    = 10 * time.Millisecond
	renewalTimeout = 2 * time.Second
	recheckEvery   = 50 * time.Millisecond
)

// A Catalog serves all connections of one connector.
type Catalog struct {
	layout  *layout.Layout
	cluster *txn.Cluster
	ids     *ids.Set
	born    time.Time // leases count from here, on the monotonic clock

	held     atomic.Pointer[tenure]
	renewing gate

	rechecking gate
	rechecked  time.Time // guarded by rechecking
	editing    gate

	index      func() map[string][]Site // by physical name
	sampled    sync.Map                 // the names of the tables that sampleOnce is done with
	lastSpread sync.Map                 // from the name of a table that is spread by time to it with its periods
	longNames  sync.Map                 // from a shortened constraint name to the whole
}

type tenure struct {
	snapshot *Snapshot
	until    time.Duration
}

// New does no I/O.
func New(l *layout.Layout, cl *txn.Cluster, idset *ids.Set) *Catalog {
	c := &Catalog{
		layout: l, cluster: cl, ids: idset, born: time.Now(),
		renewing: make(gate, 1), rechecking: make(gate, 1), editing: make(gate, 1),
	}
	c.index = sync.OnceValue(c.indexSites)
	c.held.Store(&tenure{})
	return c
}

// Layout is the configuration that the catalog describes.
func (c *Catalog) Layout() *layout.Layout { return c.layout }

// Current returns the snapshot to plan and run a statement with. The pointer
// changes only when a table may have.
func (c *Catalog) Current(ctx context.Context) (*Snapshot, error) {
	if t := c.held.Load(); time.Since(c.born) < t.until {
		return t.snapshot, nil
	}
	return c.renew(ctx)
}

func (c *Catalog) renew(ctx context.Context) (*Snapshot, error) {
	asked := time.Since(c.born)
	if err := c.renewing.enter(ctx); err != nil {
		return nil, err
	}
	defer c.renewing.leave()
	old := c.held.Load()
	if asked < old.until {
		return old.snapshot, nil
	}
	start := time.Since(c.born)
	snapshot, err := c.fetch(ctx, old.snapshot)
	if err != nil && ctx.Err() == nil { // it may have been only that connection
		start = time.Since(c.born)
		snapshot, err = c.fetch(ctx, old.snapshot)
	}
	if err != nil {
		return nil, err // going on with the old one could miss what others have changed
	}
	c.held.Store(&tenure{snapshot, start + lease})
	return snapshot, nil
}

// fetch returns old if home still has its version.
func (c *Catalog) fetch(ctx context.Context, old *Snapshot) (*Snapshot, error) {
	if old != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, renewalTimeout)
		defer cancel()
	}
	db := c.cluster.DB(home)
	var version int64
	err := db.QueryRowContext(ctx, readVersion).Scan(&version)
	if err != nil && !errors.Is(err, sql.ErrNoRows) && !Unreadable(err) {
		return nil, c.blame(home, err)
	}
	if old != nil && old.version == version {
		return old, nil
	}
	records, err := readRecords(ctx, db)
	if err != nil {
		return nil, c.blame(home, err)
	}
	c.notePeriods(records)
	return &Snapshot{catalog: c, version: version, records: records}, nil
}

// discard makes the next statement of this process start from a new snapshot.
func (c *Catalog) discard() {
	c.renewing <- struct{}{} // or a renewal under way would put the old one back
	defer c.renewing.leave()
	c.held.Store(&tenure{})
}

// Changed announces DDL on a plain table, which no process need wait for.
func (c *Catalog) Changed(ctx context.Context) {
	defer c.discard()
	if len(c.layout.Tables) > 0 {
		// If this fails, the others find out by Recheck.
		_ = bumpVersion(ctx, c.cluster.DB(home))
	}
}

// Recheck reports whether the tables that seen has loaded were changed behind
// the driver's back. If so, Current returns a new snapshot.
func (c *Catalog) Recheck(ctx context.Context, seen *Snapshot) (changed bool) {
	if c.rechecking.enter(ctx) != nil {
		return false
	}
	defer c.rechecking.leave()
	if c.held.Load().snapshot != seen {
		return true
	}
	if time.Since(c.rechecked) < recheckEvery {
		return false
	}
	changed = slices.ContainsFunc(seen.tables.values(), func(l *loaded) bool { return c.outdated(ctx, l) })
	if c.rechecked = time.Now(); changed {
		c.discard()
	}
	return changed
}

// The server's errors that the catalog acts on.
const (
	errDatabaseDenied = 1044
	errNoDatabase     = 1046
	errBadDatabase    = 1049
	errTableDenied    = 1142
)

// Missing reports whether the error says that a table does not exist.
func Missing(err error) bool { return refusal.Number(err) == refusal.NoSuchTable }

// Unreadable reports whether one of our own tables is absent, or as good as.
func Unreadable(err error) bool {
	switch refusal.Number(err) {
	case refusal.NoSuchTable, errTableDenied, errDatabaseDenied, errNoDatabase, errBadDatabase:
		return true
	}
	return false
}
