// Package backend runs statements on one physical connection, and keeps the
// server-side statements that make a call with arguments one round trip.
package backend

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync"

	"github.com/shardmysql/shardmysql/internal/refusal"
)

// A Call is one statement for one server.
//
// Without Prepared it travels as the plain driver would send it: as text if it
// has no arguments or the DSN interpolates them, and otherwise as a
// server-side statement.
type Call struct {
	SQL      string
	Args     []driver.NamedValue // already converted, with Ordinal set; not retained
	Prepared bool                // use the binary protocol in any case
	Once     bool                // this text will not come again: do not keep its statement
}

// A Conn is one physical connection. It serves one goroutine at a time, and
// never returns [driver.ErrSkip].
type Conn struct {
	server *Server
	raw    rawConn
	lost   bool
	spare  []rows // allocated in bulk, and never reused: a late Close must not reach another result

	// mu is held while the connection is in use, so that a sibling that is
	// short of statements can close those of an idle one.
	mu      sync.Mutex
	cache   cache
	reading bool
}

// Exec runs a statement and discards its rows.
func (c *Conn) Exec(ctx context.Context, call Call) (result driver.Result, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err = c.send(ctx, call, func(s *statement) (err error) {
		if s == nil {
			result, err = c.raw.exec(ctx, call)
		} else {
			result, err = s.exec(ctx, call.Args)
		}
		return err
	})
	c.tidy()
	return result, c.note(err)
}

// Query runs a statement. The connection takes no other until the rows are
// closed. The watcher may be nil.
func (c *Conn) Query(ctx context.Context, call Call, w Watcher) (driver.Rows, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var result driver.Rows
	err := c.send(ctx, call, func(s *statement) (err error) {
		if s == nil {
			result, err = c.raw.query(ctx, call)
		} else {
			result, err = s.query(ctx, call.Args)
		}
		return err
	})
	if err != nil {
		c.tidy()
		return nil, c.note(err)
	}
	c.reading = true
	return c.watch(result, w), nil
}

// send hands run the statement for the call, or nil for the driver's direct method.
func (c *Conn) send(ctx context.Context, call Call, run func(*statement) error) error {
	if err := c.usable(); err != nil {
		return err
	}
	var s *statement
	if call.Prepared || len(call.Args) > 0 {
		s = c.cache.find(call)
	}
	if !call.Prepared && (s == nil || !s.needed) {
		if err := run(nil); !errors.Is(err, driver.ErrSkip) {
			return err
		}
	}
	for {
		fresh := s == nil
		if !fresh {
			c.server.Hits.Add(1)
		} else {
			c.server.Misses.Add(1)
			var err error
			if s, err = c.prepare(ctx, call); err != nil {
				return err
			}
		}
		s.needed = s.needed || !call.Prepared
		err := s.checkCount(call.Args)
		if err == nil {
			err = run(s)
		}
		if err == nil || fresh || refusal.Number(err) != errNeedsReprepare {
			return err
		}
		c.cache.statements.Remove(call.SQL)
		s = nil
	}
}

// Check prepares a statement without running it, and keeps it.
func (c *Conn) Check(ctx context.Context, sql string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.usable(); err != nil {
		return err
	}
	// A statement from the cache would hide that its table has been dropped.
	c.cache.statements.Remove(sql)
	_, err := c.prepare(ctx, Call{SQL: sql, Prepared: true})
	c.tidy()
	return c.note(err)
}

// Forget drops the cached statements, after a change to the session that
// would make the server read their text differently.
func (c *Conn) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cache.statements.Purge()
	c.tidy()
}

// Ping makes a round trip.
func (c *Conn) Ping(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.usable(); err != nil {
		return err
	}
	return c.note(c.raw.ping(ctx))
}

// Alive reports, without a round trip, whether the server still holds its end open.
func (c *Conn) Alive(ctx context.Context) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.lost && !c.reading && c.raw.reset(ctx) != nil {
		c.lost = true
	}
	return !c.lost
}

// Lost reports whether the connection is known to be broken.
func (c *Conn) Lost() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lost || !c.reading && !c.raw.valid()
}

// Close ends the connection, and with it the server's statements and any
// transaction that is not prepared.
func (c *Conn) Close() error {
	c.server.remove(c)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lost = true
	c.cache.statements.Purge()
	c.cache.retired = nil
	return c.raw.Close()
}

func (c *Conn) usable() error {
	switch {
	case c.lost:
		return driver.ErrBadConn
	case c.reading:
		return ErrRowsOpen
	}
	return nil
}

// note records whether err has cost the connection.
func (c *Conn) note(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, driver.ErrSkip) {
		return errors.New("shardmysql: the connector's statement refused the call: " + err.Error())
	}
	if endsConnection(err) || !c.reading && !c.raw.survived(err) {
		c.lost = true
	}
	return err
}
