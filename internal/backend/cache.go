package backend

import (
	"context"
	"database/sql/driver"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/shardmysql/shardmysql/internal/refusal"
)

// The bounds of one connection's cache. The server's memory for a statement
// grows with its text.
const (
	maxStatements     = 512
	maxCacheBytes     = 1 << 20
	maxStatementBytes = maxCacheBytes / 8
)

type statement struct {
	driver.Stmt
	needed bool   // the driver's direct method declined this text
	kinds  []kind // of the arguments that it has run with
}

// A kind is the type under which an argument reaches the server.
type kind uint8

const (
	null kind = iota
	tiny
	signed
	unsigned
	float
	text
)

func kindOf(v driver.Value) kind {
	switch v.(type) {
	case nil:
		return null
	case bool:
		return tiny
	case int64:
		return signed
	case uint64:
		return unsigned
	case float64:
		return float
	}
	return text
}

// adopt reports whether the statement treats args as a new one would. MySQL
// keeps the parameter types of earlier executions, and converts to them.
func (s *statement) adopt(args []driver.NamedValue) bool {
	if len(s.kinds) != len(args) {
		s.kinds = make([]kind, len(args))
	}
	for i := range args {
		if k := kindOf(args[i].Value); s.kinds[i] == null {
			s.kinds[i] = k
		} else if k != null && k != s.kinds[i] {
			return false
		}
	}
	return true
}

func (s *statement) checkCount(args []driver.NamedValue) error {
	if want := s.NumInput(); want >= 0 && want != len(args) {
		return fmt.Errorf("sql: expected %d arguments, got %d", want, len(args))
	}
	return nil
}

// A cache does no I/O: what leaves it waits in retired until the connection is free.
type cache struct {
	statements *simplelru.LRU[string, *statement]
	bytes      int
	retired    []driver.Stmt
}

func (c *cache) init(s *Server) {
	c.statements, _ = simplelru.NewLRU(maxStatements, func(sql string, old *statement) { // fails only for a size below 1
		c.bytes -= len(sql)
		c.retired = append(c.retired, old.Stmt)
		s.held.Add(-1)
	})
}

func (c *cache) find(call Call) *statement {
	s, ok := c.statements.Get(call.SQL)
	if ok && !s.adopt(call.Args) {
		c.statements.Remove(call.SQL)
		return nil
	}
	return s
}

func (c *Conn) prepare(ctx context.Context, call Call) (*statement, error) {
	c.tidy()
	stmt, err := c.raw.prepare(ctx, call.SQL)
	for attempt := 0; refusal.Number(err) == errTooManyStatements && attempt < 4; attempt++ {
		if attempt == 0 {
			c.server.shrink()
		}
		// Siblings that are busy now shed theirs as they finish.
		time.Sleep(time.Duration(attempt) * 5 * time.Millisecond)
		c.shed(0)
		c.server.reclaim(ctx, c, 0)
		stmt, err = c.raw.prepare(ctx, call.SQL)
	}
	if err != nil {
		return nil, err
	}
	s := &statement{Stmt: stmt}
	// MySQL fixes the type of a user variable when it prepares a statement.
	keep := !call.Once && len(call.SQL) <= maxStatementBytes && (call.Prepared || !strings.Contains(call.SQL, "@"))
	if keep && c.server.admit(ctx, c) {
		s.adopt(call.Args)
		c.cache.bytes += len(call.SQL)
		c.cache.statements.Add(call.SQL, s)
	} else {
		c.cache.retired = append(c.cache.retired, stmt)
	}
	return s, nil
}

// tidy brings the cache within its bounds, if the connection is free.
func (c *Conn) tidy() { c.shed(int(c.server.share.Load())) }

func (c *Conn) shed(keep int) {
	if c.reading {
		return
	}
	for c.cache.statements.Len() > keep || c.cache.bytes > maxCacheBytes {
		c.cache.statements.RemoveOldest()
	}
	for _, stmt := range c.cache.retired {
		_ = stmt.Close() // a broken connection shows at its next use
	}
	c.cache.retired = nil
}
