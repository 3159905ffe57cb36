package txn

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/refusal"
)

// Access says what a statement does to the transaction.
type Access uint8

const (
	// Aside does not make its server join the transaction: GET_LOCK, SET, SHOW, DDL.
	Aside Access = iota
	// Read includes locking reads.
	Read
	// Write may change rows.
	Write
)

// A Conn is one logical connection. Query and Exec, and the rows they return,
// may be used concurrently for different servers. Nothing else may.
//
// It returns [driver.ErrBadConn] only when no transaction is open and nothing
// of the current logical statement can have taken effect.
type Conn struct {
	cluster *Cluster
	links   []link
	state
	tx        transaction
	statement uint64 // counts logical statements
	mark      int64  // see Declare

	// joining orders the servers' entry into the transaction and their first
	// writes. It is taken before mu.
	joining sync.Mutex

	mu      sync.Mutex
	busy    int  // calls under way and results open
	effects int  // calls of this logical statement that may have changed something
	losses  int  // connections lost in mid-call
	broken  bool // home is gone, and the session with it
}

// Statement marks the start of a logical statement.
func (c *Conn) Statement() {
	c.statement++
	c.effects = 0
	if c.next.used {
		c.next = nextMode{}
	}
}

// Exec runs a statement on one server.
func (c *Conn) Exec(ctx context.Context, server int, a Access, call backend.Call) (result driver.Result, err error) {
	l := &c.links[server]
	err = l.do(ctx, a, func() (err error) {
		if result, err = l.conn.Exec(ctx, call); err == nil && server == home {
			c.notice(call)
		}
		return err
	})
	if err == nil && server == home && c.movedDatabase {
		err = c.refreshSession(ctx, c.session.Changed)
	}
	return result, err
}

// Query runs a statement on one server, which takes no other until the rows are closed.
func (c *Conn) Query(ctx context.Context, server int, a Access, call backend.Call) (rows driver.Rows, err error) {
	l := &c.links[server]
	if err := c.enter(a); err != nil {
		return nil, err
	}
	err = l.attempt(ctx, a, func() (err error) {
		rows, err = l.conn.Query(ctx, call, l)
		return err
	})
	if err != nil {
		l.leave()
		return nil, err
	}
	if server == home {
		c.notice(call)
	}
	return rows, nil
}

// Check prepares a statement on one server without running it.
func (c *Conn) Check(ctx context.Context, server int, sql string) error {
	l := &c.links[server]
	return l.do(ctx, inspect, func() error { return l.conn.Check(ctx, sql) })
}

// SyntaxError is home's error for a statement that does not parse, and otherwise nil.
func (c *Conn) SyntaxError(ctx context.Context, sql string) error {
	if err := c.Check(ctx, home, sql); refusal.Number(err) == refusal.Syntax {
		return err
	}
	return nil
}

// inspect is the Access of our own calls that change nothing and read no table.
const inspect = Write + 1

func (a Access) joins() bool   { return a == Read || a == Write }
func (a Access) changes() bool { return a == Aside || a == Write }

// enter admits a call, which must end in [link.leave].
func (c *Conn) enter(a Access) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.broken || a.joins() && c.tx.failure != nil {
		return c.refusal()
	}
	if a.joins() {
		c.openIfManual()
	}
	if a.changes() {
		c.effects++
	}
	c.busy++
	return nil
}

// refusal is the error of a connection that is broken or whose transaction has failed.
func (c *Conn) refusal() error {
	switch {
	case c.tx.failure != nil:
		return c.tx.failure
	case c.effects == 0 && !c.tx.open:
		return driver.ErrBadConn
	}
	return backend.Blame(c.cluster.servers[home].alias, driver.ErrBadConn)
}

// Ping makes a round trip to home.
func (c *Conn) Ping(ctx context.Context) error {
	c.Statement()
	l := &c.links[home]
	return l.do(ctx, inspect, func() error { return l.conn.Ping(ctx) })
}

// Reset checks a connection that leaves the pool. Like the plain driver, it
// keeps the session's state. Servers other than home are checked when they are used.
func (c *Conn) Reset(ctx context.Context) error {
	c.Statement()
	if c.broken || c.busy > 0 || !c.links[home].conn.Alive(ctx) {
		return driver.ErrBadConn
	}
	return nil
}

// Valid reports whether the connection may return to the pool. One with a
// failed transaction may not, since its next user would not know to end it.
func (c *Conn) Valid() bool {
	abandoned := c.tx.open && c.tx.origin == bySnapshot // later writes would never commit
	return !c.broken && !abandoned && c.tx.failure == nil && !c.links[home].Lost()
}

// Close ends the connections to all servers, which roll back an open transaction.
func (c *Conn) Close() error {
	var errs []error
	for i := range c.links {
		if l := &c.links[i]; l.conn != nil {
			errs = append(errs, l.conn.Close())
			l.conn = nil
		}
	}
	c.broken = true
	return errors.Join(errs...)
}

// Convert converts an argument as the driver of home's connection does.
func (c *Conn) Convert(arg *driver.NamedValue) error {
	if conn := c.links[home].conn; conn != nil {
		return conn.Convert(arg)
	}
	return driver.ErrSkip
}
