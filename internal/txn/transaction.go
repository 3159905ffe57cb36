package txn

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/xa"
)

// An origin says who opened a transaction.
type origin uint8

const (
	byBegin origin = iota
	byAutocommitOff
	byAtomic
	bySnapshot
)

type transaction struct {
	open     bool
	origin   origin
	mode     mode
	snapshot bool // WITH CONSISTENT SNAPSHOT
	marks    []mark

	// Under Conn.joining.
	first   *link // runs a plain transaction, and would hold the decision
	id      xa.ID // zero until there is a branch
	unready error // why later servers run plain transactions too

	// failure, under Conn.mu, is why the transaction was rolled back. On one
	// MySQL the statements after a deadlock would each commit alone and COMMIT
	// would succeed; here they all fail, until the transaction is ended.
	failure error
}

func (c *Conn) open(o origin) {
	c.tx = transaction{open: true, origin: o, mode: c.next.over(c.mode), marks: c.tx.marks[:0]}
	c.next = nextMode{}
}

func (c *Conn) openIfManual() {
	if !c.tx.open && !c.autocommit {
		c.open(byAutocommitOff)
	}
}

// fail dooms the open transaction, if there is one.
func (c *Conn) fail(cause error) {
	if !c.tx.open || c.tx.failure != nil {
		return
	}
	if errors.Is(cause, driver.ErrBadConn) {
		cause = mysql.ErrInvalidConn
	}
	if refusal.Number(cause) == 0 {
		cause = fmt.Errorf("shardmysql: the transaction was rolled back: %w", cause)
	}
	c.tx.failure = cause
}

// Begin opens a transaction, which each server joins when it is first used.
// Like BEGIN, it commits an open one first.
func (c *Conn) Begin(ctx context.Context, opts driver.TxOptions) error {
	level, err := isolationName(opts.Isolation)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.tx.failure != nil { // already reported, and this is the retry
		_ = c.Rollback(ctx)
		c.effects++
	}
	if c.broken {
		return c.refusal()
	}
	if c.tx.open {
		if err := c.Commit(ctx); err != nil {
			return err
		}
	}
	c.open(byBegin)
	if level != "" {
		c.tx.mode.isolation = level
	}
	c.tx.mode.readOnly = c.tx.mode.readOnly || opts.ReadOnly
	if c.tablesLocked { // BEGIN releases them, so it cannot wait
		c.tablesLocked = false
		return c.joinNow(ctx, c.links[:1])
	}
	return nil
}

// BeginSnapshot is Begin WITH CONSISTENT SNAPSHOT: every server takes its snapshot now.
func (c *Conn) BeginSnapshot(ctx context.Context, opts driver.TxOptions) error {
	locked := c.tablesLocked
	c.tablesLocked = false // home joins below in any case
	if err := c.Begin(ctx, opts); err != nil {
		c.tablesLocked = locked
		return err
	}
	c.tx.snapshot = true
	return c.joinNow(ctx, c.links)
}

func (c *Conn) joinNow(ctx context.Context, links []link) error {
	for i := range links {
		if err := links[i].do(ctx, Read, func() error { return nil }); err != nil {
			_ = c.Rollback(ctx)
			return err
		}
	}
	return nil
}

// Commit commits on all servers or on none, whatever becomes of ctx meanwhile.
// Any error but an [xa.UnknownError] means on none.
func (c *Conn) Commit(ctx context.Context) error {
	if c.broken {
		c.fail(backend.Blame(c.cluster.servers[home].alias, driver.ErrBadConn))
	}
	if err := c.tx.failure; err != nil {
		_ = c.Rollback(ctx)
		c.effects++
		return err
	}
	var err error
	if parts := c.parts(); len(parts) > 0 {
		c.effects++
		ctx, cancel := detach(ctx)
		defer cancel()
		err = c.cluster.coordinator.Commit(ctx, c.tx.id, parts)
		c.cluster.countCommit(parts, err)
		c.release()
	}
	c.close(ctx, true)
	return err
}

// CommitBefore is a statement's implicit commit, which one with a syntax error never gets to.
func (c *Conn) CommitBefore(ctx context.Context, sql string) error {
	if c.InTransaction() {
		if err := c.SyntaxError(ctx, sql); err != nil {
			return err
		}
	}
	return c.Commit(ctx)
}

// Rollback undoes the transaction on all servers. It has no error to report,
// since a server that cannot be reached rolls back by itself.
func (c *Conn) Rollback(ctx context.Context) error {
	c.rollBackParts(ctx)
	c.close(ctx, false)
	return nil
}

func (c *Conn) rollBackParts(ctx context.Context) {
	if parts := c.parts(); len(parts) > 0 {
		ctx, cancel := detach(ctx)
		defer cancel()
		xa.Rollback(ctx, c.tx.id, parts)
		c.release()
	}
}

// parts lists the servers that have joined, beginning with the first.
func (c *Conn) parts() []xa.Part {
	if c.tx.first == nil {
		return nil
	}
	parts := []xa.Part{c.tx.first.part()}
	for i := range c.links {
		if l := &c.links[i]; l.joined && l != c.tx.first {
			parts = append(parts, l.part())
		}
	}
	return parts
}

// release lets go of the servers once their parts have ended.
func (c *Conn) release() {
	c.tx.first = nil
	for i := range c.links {
		l := &c.links[i]
		l.membership = membership{savepoints: l.savepoints[:0]}
	}
	c.broken = c.broken || c.links[home].Lost()
}

func (c *Conn) close(ctx context.Context, commit bool) {
	if l := &c.links[home]; l.stray {
		ctx, cancel := detach(ctx)
		defer cancel()
		if l.End(ctx, commit) != nil {
			l.Drop()
			c.broken = true
		}
	}
	c.tx = transaction{marks: c.tx.marks[:0]}
}

// detach returns a context for work that must not stop half-way.
func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), xa.Timeout)
}

// InTransaction reports whether statements last until Commit: after Begin, or
// with autocommit off. The transactions of Atomic and Snapshot do not count.
func (c *Conn) InTransaction() bool { return !c.autocommit || c.tx.open && c.tx.origin == byBegin }

// Snapshot makes the reads until end share one REPEATABLE READ snapshot on
// each server. Inside a transaction it does nothing. Rows must be closed before end.
func (c *Conn) Snapshot(ctx context.Context) (end func() error, err error) {
	if c.broken {
		return nil, c.refusal()
	}
	if c.tx.open || !c.autocommit {
		return func() error { return nil }, nil
	}
	c.open(bySnapshot)
	c.tx.mode.isolation = repeatableRead
	ended := false
	return func() error {
		if ended || c.tx.origin != bySnapshot {
			return nil
		}
		ended = true
		return c.Commit(ctx)
	}, nil
}
