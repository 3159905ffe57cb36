package txn

import (
	"context"
	"database/sql/driver"
	"errors"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/xa"
)

const (
	errRecordChanged   = 1020 // MariaDB with innodb_snapshot_isolation
	errUnknownVariable = 1193
	errLockTableFull   = 1206
	errNoSavepoint     = 1305
	errXARolledBack    = 1402
	errInTransaction   = 1568
	errXATimeout       = 1613
	errXADeadlock      = 1614
	errForcedRollback  = 3101 // Group Replication
)

// A link is a logical connection's part on one server. It belongs to whichever
// goroutine is calling that server.
type link struct {
	owner    *Conn
	server   int
	conn     *backend.Conn // nil until needed, and after a loss
	identity xa.Owner      // of conn, from its first branch on
	checked  uint64        // the logical statement in which conn was last seen alive

	// What the server's session has been told.
	version int    // of the variables
	mode    mode   // of its next transaction; zero if unknown
	clock   string // the frozen timestamp
	mark    int64

	membership
	chain
	stray    bool // with autocommit off, an Aside may have begun a transaction that is not ours
	timedOut bool // a lock wait ended, perhaps with the whole transaction
}

// do runs one call that leaves no rows open.
func (l *link) do(ctx context.Context, a Access, send func() error) error {
	if err := l.owner.enter(a); err != nil {
		return err
	}
	defer l.leave()
	return l.attempt(ctx, a, send)
}

// attempt readies the server and calls send. A connection that was lost while
// it held nothing is replaced once.
func (l *link) attempt(ctx context.Context, a Access, send func() error) error {
	for retried := false; ; retried = true {
		if l.server != home {
			if err := l.connect(ctx); err != nil {
				return backend.Blame(l.alias(), err)
			}
		}
		err := l.ready(ctx, a)
		harmless := true
		if err == nil {
			if err = send(); err == nil {
				return nil
			}
			harmless = errors.Is(err, driver.ErrBadConn)
		}
		if retried || !harmless || l.server == home || l.joined || !l.Lost() || ctx.Err() != nil {
			return l.failed(err, a)
		}
		l.Drop()
	}
}

// connect gives a server other than home a live connection.
func (l *link) connect(ctx context.Context) (err error) {
	c := l.owner
	if l.conn != nil && !l.joined && l.checked != c.statement && !l.conn.Alive(ctx) {
		l.Drop()
	}
	l.checked = c.statement
	if l.conn != nil || l.joined {
		return nil
	}
	s := c.cluster.servers[l.server]
	if l.conn, err = s.Connect(ctx); err != nil {
		return err
	}
	row, err := l.conn.Row(ctx, "@@max_prepared_stmt_count", 1)
	if err == nil {
		limit, _ := strconv.Atoi(row[0].Text)
		s.SetStatementLimit(limit)
		// Transactions here are opened and ended by us alone.
		err = l.Run(ctx, "SET autocommit = 1, completion_type = 0")
	}
	if err != nil {
		l.Drop()
	}
	return err
}

// ready sends what must precede a statement.
func (l *link) ready(ctx context.Context, a Access) error {
	c := l.owner
	if l.conn == nil {
		return driver.ErrBadConn
	}
	if !l.joined && (!c.tx.open || !a.joins()) {
		if err := l.unchain(ctx); err != nil {
			return err
		}
	}
	if err := l.catchUp(ctx); err != nil {
		return err
	}
	if err := l.declare(ctx, a); err != nil {
		return err
	}
	switch {
	case !a.joins() && !l.joined:
		l.stray = l.stray || a == Aside && l.server == home && !c.autocommit
		return nil
	case a == inspect:
		return nil
	case !c.tx.open:
		return l.applyNext(ctx)
	}
	if !l.joined {
		if err := l.join(ctx); err != nil {
			return err
		}
	}
	if a == Write && !l.wrote {
		if err := l.admitWrite(ctx); err != nil {
			return err
		}
	}
	return l.setSavepoints(ctx, a)
}

// failed draws the consequences of err, and returns the error to report.
func (l *link) failed(err error, a Access) error {
	c := l.owner
	lost := l.Lost()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !lost {
		switch refusal.Number(err) {
		case refusal.Deadlock, errLockTableFull, errRecordChanged, errXARolledBack, errXATimeout, errXADeadlock, errForcedRollback:
			if l.joined {
				c.fail(err)
			}
		case refusal.LockTimeout:
			l.timedOut = l.joined
		}
		return err
	}

	c.losses++
	others := c.effects
	if a.changes() {
		others--
	}
	switch {
	case errors.Is(err, driver.ErrBadConn):
		if l.server == home && others == 0 && !c.tx.open {
			c.effects = 0
		} else {
			err = backend.Blame(l.alias(), err)
		}
	case l.server != home && refusal.Number(err) == 0 && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded):
		err = backend.Blame(l.alias(), err)
	}
	if l.joined || l.server == home {
		c.fail(err)
	}
	if l.server == home {
		c.broken = true
	}
	return err
}

// leave ends a call. The last one out rolls back a transaction that has failed.
func (l *link) leave() {
	c := l.owner
	var failure error
	if l.timedOut {
		l.timedOut = false
		failure = l.checkTimeout()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if failure != nil {
		c.fail(failure)
	}
	c.busy--
	if c.busy == 0 && c.tx.failure != nil {
		c.rollBackParts(context.Background())
	}
}

// checkTimeout returns an error if a lock wait timeout may have undone more than its statement.
func (l *link) checkTimeout() error {
	if l.conn == nil {
		return driver.ErrBadConn
	}
	ctx, cancel := context.WithTimeout(context.Background(), xa.Timeout)
	defer cancel()
	row, err := l.conn.Row(ctx, "@@innodb_rollback_on_timeout + 0", 1)
	if err == nil && row[0].Text != "0" {
		return refusal.AsServer(refusal.LockTimeout, "HY000", "Lock wait timeout exceeded; try restarting transaction")
	}
	return err
}

func (l *link) alias() string { return l.owner.cluster.servers[l.server].alias }

// RowsFailed implements [backend.Watcher].
func (l *link) RowsFailed(err error) error {
	if errors.Is(err, driver.ErrBadConn) { // the statement has run
		err = backend.Blame(l.alias(), err)
	}
	return l.failed(err, inspect)
}

// RowsClosed implements [backend.Watcher].
func (l *link) RowsClosed() {
	// The driver reports a cancellation that closed the connection only once.
	if l.joined && l.Lost() {
		_ = l.failed(driver.ErrBadConn, inspect)
	}
	l.leave()
}

// Run implements [xa.Session].
func (l *link) Run(ctx context.Context, sql string) error {
	if l.conn == nil {
		return driver.ErrBadConn
	}
	_, err := l.conn.Exec(ctx, backend.Call{SQL: sql, Once: true})
	return err
}

// Ping implements [xa.Session].
func (l *link) Ping(ctx context.Context) error {
	if l.conn == nil {
		return driver.ErrBadConn
	}
	return l.conn.Ping(ctx)
}

// Lost implements [xa.Session].
func (l *link) Lost() bool { return l.conn == nil || l.conn.Lost() }

// Drop implements [xa.Session].
func (l *link) Drop() {
	if l.conn != nil {
		l.conn.Close()
	}
	l.conn, l.identity, l.version, l.mode, l.clock, l.mark, l.stray = nil, xa.Owner{}, 0, mode{}, "", 0, false
	l.chain = chain{}
}
