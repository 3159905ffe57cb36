package backend

import (
	"context"
	"database/sql/driver"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// max_prepared_stmt_count is shared by all of a server's clients.
	defaultServerLimit = 16382
	budgetFraction     = 4
	// shortage is how long the budget stays small after the server ran out.
	shortage = 5 * time.Minute
)

// A Server opens connections, and divides a budget of server-side statements
// among them. It is safe for concurrent use.
type Server struct {
	// Hits and Misses count the uses of statements by whether a cache had them.
	Hits, Misses atomic.Uint64

	connector driver.Connector
	held      atomic.Int64 // statements in all caches
	share     atomic.Int64 // the most that one cache may hold

	mu          sync.Mutex // never held while waiting for a Conn's
	conns       []*Conn
	full        int64
	reduced     int64
	reducedTill time.Time
}

// NewServer does no I/O.
func NewServer(connector driver.Connector) *Server {
	return &Server{connector: connector, full: defaultServerLimit / budgetFraction}
}

// Connect opens a connection.
func (s *Server) Connect(ctx context.Context) (*Conn, error) {
	raw, err := s.connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	c := &Conn{server: s, raw: newRawConn(raw)}
	c.cache.init(s)
	s.change(func() { s.conns = append(s.conns, c) })
	return c, nil
}

// SetStatementLimit fits the budget to the server's max_prepared_stmt_count.
func (s *Server) SetStatementLimit(limit int) {
	s.change(func() { s.full = int64(limit / budgetFraction) })
}

func (s *Server) remove(c *Conn) {
	s.change(func() { s.conns = slices.DeleteFunc(s.conns, func(other *Conn) bool { return other == c }) })
}

// shrink halves what the caches hold, to leave room for other clients.
func (s *Server) shrink() {
	s.change(func() { s.reduced, s.reducedTill = s.held.Load()/2, time.Now().Add(shortage) })
}

// change runs f under the lock, and then divides the budget anew.
func (s *Server) change(f func()) (budget int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	budget = s.full
	if time.Now().Before(s.reducedTill) {
		budget = min(budget, s.reduced)
	}
	s.share.Store(min(budget/int64(max(len(s.conns), 1)), maxStatements))
	return budget
}

// admit reports whether c may keep one more statement, and counts it if so.
func (s *Server) admit(ctx context.Context, c *Conn) bool {
	budget := s.change(func() {})
	share := int(s.share.Load())
	if share == 0 {
		return false
	}
	if c.cache.statements.Len() >= share {
		c.cache.statements.RemoveOldest()
	} else if s.held.Load() >= budget {
		s.reclaim(ctx, c, share)
	}
	if s.held.Add(1) > budget {
		s.held.Add(-1)
		return false
	}
	return true
}

// reclaim cuts the caches of c's idle siblings down to keep statements.
func (s *Server) reclaim(ctx context.Context, c *Conn, keep int) {
	s.mu.Lock()
	siblings := slices.Clone(s.conns)
	s.mu.Unlock()
	for _, other := range siblings {
		if other == c || !other.mu.TryLock() {
			continue
		}
		if other.usable() == nil && other.cache.statements.Len() > keep {
			other.shed(keep)
			if keep == 0 {
				// Closing has no reply, and the caller needs the room now. Its
				// cancellation must not end a connection that is not its own.
				wait, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
				_ = other.raw.ping(wait)
				cancel()
			}
		}
		other.mu.Unlock()
	}
}

// ConnectWith opens a plain connection and runs the statements on it.
func ConnectWith(ctx context.Context, connector driver.Connector, statements ...string) (driver.Conn, error) {
	c, err := NewServer(connector).Connect(ctx)
	if err != nil {
		return nil, err
	}
	for _, sql := range statements {
		if _, err := c.Exec(ctx, Call{SQL: sql, Once: true}); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c.raw.Conn, nil
}
