// Package txn makes several servers behave as one connection: one transaction,
// one stack of savepoints, one set of session variables.
//
// A server is connected, brought up to date and joined to the transaction just
// before its first statement, so the servers that a statement does not need
// cost nothing.
package txn

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/xa"
)

const (
	home = 0

	poolSize     = 4
	poolIdleTime = time.Minute
	peekers      = 8
)

var errClosed = errors.New("shardmysql: the connector is closed")

// A Cluster is what the connections of one connector share. It is safe for concurrent use.
type Cluster struct {
	servers     []server
	coordinator *xa.Coordinator
	peeking     chan struct{} // holds a token for each borrowed connection
	watcher     sync.WaitGroup
	reading     bool // its servers are replicas, where recovery must not act

	commits, crossServerCommits, failedCommits atomic.Uint64

	mu        sync.Mutex
	idle      []*Conn // for Peek
	stopWatch context.CancelFunc
	closed    bool
}

type server struct {
	*backend.Server
	alias string
	db    *sql.DB
}

// NewCluster does no I/O. It never closes the layout's connectors.
func NewCluster(l *layout.Layout) *Cluster { return newCluster(l, nil) }

// newCluster takes over those of the open servers that the layout has.
func newCluster(l *layout.Layout, open []server) *Cluster {
	cl := &Cluster{peeking: make(chan struct{}, peekers)}
	sites := make([]xa.Server, len(l.Servers))
	for i, s := range l.Servers {
		if same := slices.IndexFunc(open, func(o server) bool { return o.alias == s.Alias }); same >= 0 {
			cl.servers = append(cl.servers, open[same])
		} else {
			db := sql.OpenDB(poolConnector{s.Connector})
			db.SetMaxOpenConns(poolSize)
			db.SetMaxIdleConns(poolSize)
			db.SetConnMaxIdleTime(poolIdleTime)
			cl.servers = append(cl.servers, server{backend.NewServer(s.Connector), s.Alias, db})
		}
		sites[i] = xa.Server{Alias: s.Alias, DB: cl.servers[i].db, Databases: []string{l.Databases[s.Alias].Name}}
	}
	for _, alias := range slices.Sorted(maps.Keys(l.Databases)) {
		d := l.Databases[alias]
		if s := &sites[d.Server]; !slices.Contains(s.Databases, d.Name) {
			s.Databases = append(s.Databases, d.Name)
		}
	}
	cl.coordinator = xa.NewCoordinator(sites)
	return cl
}

// NewReadingCluster is NewCluster for servers that are only read.
func NewReadingCluster(l *layout.Layout) *Cluster {
	cl := NewCluster(l)
	cl.reading = true
	return cl
}

// Counts is what a Cluster has done since it was made.
type Counts struct {
	StatementHits, StatementMisses             uint64
	Commits, CrossServerCommits, FailedCommits uint64
}

// Counts reads the counters.
func (cl *Cluster) Counts() Counts {
	counts := Counts{Commits: cl.commits.Load(), CrossServerCommits: cl.crossServerCommits.Load(), FailedCommits: cl.failedCommits.Load()}
	for _, s := range cl.servers {
		counts.StatementHits += s.Hits.Load()
		counts.StatementMisses += s.Misses.Load()
	}
	return counts
}

func (cl *Cluster) countCommit(parts []xa.Part, err error) {
	writers := 0
	for _, p := range parts {
		if p.Wrote {
			writers++
		}
	}
	if cl.commits.Add(1); writers > 1 {
		cl.crossServerCommits.Add(1)
	}
	if err != nil {
		cl.failedCommits.Add(1)
	}
}

// poolConnector undoes the settings of a DSN or server that would break
// bookkeeping, and hides the connector's Close from database/sql.
type poolConnector struct{ driver.Connector }

func (p poolConnector) Connect(ctx context.Context) (driver.Conn, error) {
	return backend.ConnectWith(ctx, p.Connector,
		"SET autocommit = 1, completion_type = 0, sql_select_limit = 18446744073709551615",
		// Recovery must see committed decisions only, and without waiting.
		"SET SESSION TRANSACTION ISOLATION LEVEL "+repeatableRead)
}

// Connect opens a logical connection. It reaches home now and the other
// servers on first use. The first one starts recovery in the background.
func (cl *Cluster) Connect(ctx context.Context) (*Conn, error) {
	c := &Conn{cluster: cl, links: make([]link, len(cl.servers))}
	for i := range c.links {
		c.links[i] = link{owner: c, server: i}
	}
	var err error
	if c.links[home].conn, err = cl.servers[home].Connect(ctx); err != nil {
		return nil, err
	}
	if err = c.readSession(ctx, false); err == nil {
		err = cl.watch()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (cl *Cluster) watch() error {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	if cl.closed {
		return errClosed
	}
	if cl.stopWatch == nil && len(cl.servers) > 1 && !cl.reading {
		ctx, stop := context.WithCancel(context.Background())
		cl.stopWatch = stop
		cl.watcher.Go(func() { cl.coordinator.Watch(ctx) })
	}
	return nil
}

// DB returns a small pool of plain connections to a server, for bookkeeping.
// Its sessions are in autocommit and REPEATABLE READ. The Cluster closes it.
func (cl *Cluster) DB(server int) *sql.DB { return cl.servers[server].db }

// Peek lends f a connection in autocommit and READ UNCOMMITTED, for short
// reads that never wait. It has the DSN's session variables, not any user's.
// If a pooled connection proves stale, f runs again on a new one.
func (cl *Cluster) Peek(ctx context.Context, f func(*Conn) error) error {
	select {
	case cl.peeking <- struct{}{}:
		defer func() { <-cl.peeking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c := cl.takeIdle(); c != nil {
		if stale, err := cl.lend(c, f); !stale || ctx.Err() != nil {
			return err
		}
	}
	c, err := cl.connectPeeker(ctx)
	if err == nil {
		_, err = cl.lend(c, f)
	}
	if errors.Is(err, driver.ErrBadConn) { // it says nothing of the caller's own connection
		return backend.Blame(cl.servers[home].alias, err)
	}
	return err
}

func (cl *Cluster) connectPeeker(ctx context.Context) (*Conn, error) {
	c, err := cl.Connect(ctx)
	if err != nil {
		return nil, err
	}
	// A read can still queue behind DDL that waits for the very transaction it serves.
	const settings = "SET autocommit = 1, sql_select_limit = 18446744073709551615, lock_wait_timeout = 1"
	if _, err := c.Set(ctx, backend.Call{SQL: settings}, []string{"autocommit", "sql_select_limit", "lock_wait_timeout"}); err != nil {
		c.Close()
		return nil, err
	}
	c.mode.isolation = readUncommitted
	return c, nil
}

func (cl *Cluster) takeIdle() (c *Conn) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	if n := len(cl.idle); n > 0 {
		c, cl.idle = cl.idle[n-1], cl.idle[:n-1]
	}
	return c
}

func (cl *Cluster) lend(c *Conn, f func(*Conn) error) (stale bool, err error) {
	c.Statement()
	losses := c.losses
	err = f(c)
	stale = err != nil && c.losses != losses
	cl.mu.Lock()
	keep := !cl.closed && !stale && c.Valid() && !c.tx.open && c.busy == 0
	if keep {
		cl.idle = append(cl.idle, c)
	}
	cl.mu.Unlock()
	if !keep {
		c.Close()
	}
	return stale, err
}

// Unresolved lists the application's prepared branches on all servers.
func (cl *Cluster) Unresolved(ctx context.Context) ([]xa.Branch, error) {
	return cl.coordinator.Unresolved(ctx)
}

// Recover finishes, now, the branches that dead clients left prepared.
func (cl *Cluster) Recover(ctx context.Context) error { return cl.coordinator.Recover(ctx) }

// Resolve is Recover, and tells of each branch that it finished, by XID, whether it was committed.
func (cl *Cluster) Resolve(ctx context.Context) (committed map[string]bool, err error) {
	return cl.coordinator.Resolve(ctx)
}

// Close stops recovery and closes the Cluster's own connections.
func (cl *Cluster) Close() error {
	cl.mu.Lock()
	idle, stop := cl.idle, cl.stopWatch
	cl.idle, cl.closed = nil, true
	cl.mu.Unlock()
	if stop != nil {
		stop()
	}
	cl.watcher.Wait()
	var errs []error
	for _, c := range idle {
		errs = append(errs, c.Close())
	}
	for _, s := range cl.servers {
		errs = append(errs, s.db.Close())
	}
	return errors.Join(errs...)
}
