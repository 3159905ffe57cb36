package txn

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"

	"github.com/shardmysql/shardmysql/internal/refusal"
)

const (
	readUncommitted = "READ UNCOMMITTED"
	readCommitted   = "READ COMMITTED"
	repeatableRead  = "REPEATABLE READ"
	serializable    = "SERIALIZABLE"
)

// A mode is a transaction's characteristics.
type mode struct {
	isolation string
	readOnly  bool
}

func (m mode) sql() string {
	if m.readOnly {
		return "ISOLATION LEVEL " + m.isolation + ", READ ONLY"
	}
	return "ISOLATION LEVEL " + m.isolation + ", READ WRITE"
}

// A nextMode is what SET TRANSACTION asked of the next transaction alone.
type nextMode struct {
	isolation string
	readOnly  *bool
	used      bool // by the current statement, in autocommit; under Conn.mu
}

func (n *nextMode) over(m mode) mode {
	m.isolation = cmp.Or(n.isolation, m.isolation)
	if n.readOnly != nil {
		m.readOnly = *n.readOnly
	}
	return m
}

// isolationName returns "" for the default level.
func isolationName(level driver.IsolationLevel) (string, error) {
	switch sql.IsolationLevel(level) {
	case sql.LevelDefault:
		return "", nil
	case sql.LevelReadUncommitted:
		return readUncommitted, nil
	case sql.LevelReadCommitted:
		return readCommitted, nil
	case sql.LevelRepeatableRead:
		return repeatableRead, nil
	case sql.LevelSerializable:
		return serializable, nil
	}
	return "", fmt.Errorf("shardmysql: MySQL does not have the isolation level %v", sql.IsolationLevel(level))
}

// SetNext is SET TRANSACTION without SESSION. The default level and a nil
// readOnly change nothing.
func (c *Conn) SetNext(isolation driver.IsolationLevel, readOnly *bool) error {
	level, err := isolationName(isolation)
	if err != nil {
		return err
	}
	if c.tx.open {
		return refusal.AsServer(errInTransaction, "25001", "Transaction characteristics can't be changed while a transaction is in progress")
	}
	c.next.isolation = cmp.Or(level, c.next.isolation)
	if readOnly != nil {
		c.next.readOnly = new(*readOnly)
	}
	return nil
}

// applyNext gives a pending SET TRANSACTION to a statement in autocommit,
// which is a transaction of its own.
func (l *link) applyNext(ctx context.Context) error {
	c := l.owner
	if c.next.isolation == "" && c.next.readOnly == nil {
		return nil
	}
	c.mu.Lock()
	c.next.used = true
	c.mu.Unlock()
	l.mode = mode{} // a statement that reads no table would leave it pending there
	return l.Run(ctx, "SET TRANSACTION "+c.next.over(c.mode).sql())
}

func (c *Conn) currentMode() mode {
	if c.tx.open {
		return c.tx.mode
	}
	return c.next.over(c.mode)
}

// ReadOnly reports whether this transaction, or else the next, is READ ONLY.
func (c *Conn) ReadOnly() bool { return c.currentMode().readOnly }

// RepeatableRead reports whether the reads on one server in this transaction,
// or else the next, see one state: by a snapshot or, if SERIALIZABLE, by locks.
func (c *Conn) RepeatableRead() bool {
	level := c.currentMode().isolation
	return level == repeatableRead || level == serializable
}
