package idgen

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
)

const (
	// ticketTimeout is how long a server may take while another could answer.
	ticketTimeout = 2 * time.Second
	// ticketRest is how long a server that failed is asked only after the others.
	ticketRest = 10 * time.Second
)

// ticket takes numbers from servers in turn. Of n servers, the i-th gives only
// the numbers that equal i mod n, so none needs to know the others.
type ticket struct {
	servers []*ticketServer
	opened  []*sql.DB
	turn    atomic.Uint64
	floor   atomic.Int64 // all IDs must be greater
}

type ticketServer struct {
	table
	offset, increment int64
	highest           atomic.Int64 // the greatest ticket seen from it
	failed            atomic.Pointer[time.Time]
}

func checkTicket(s Spec) error {
	for i, dsn := range s.Servers {
		// The parser's error may quote a part of the password.
		if cfg, err := mysql.ParseDSN(dsn); err != nil || cfg.DBName == "" {
			return fmt.Errorf("server %d is not a DSN with a database: write user:password@tcp(host:port)/database", i+1)
		}
	}
	return nil
}

func openTicket(db *sql.DB, s Spec) (Generator, error) {
	g := &ticket{}
	g.floor.Store(max(0, s.Start-1))
	for _, dsn := range s.Servers {
		cfg, err := mysql.ParseDSN(dsn)
		if err != nil {
			return nil, errors.Join(err, g.Close())
		}
		// A ticket must be committed before it is used.
		delete(cfg.Params, "autocommit")
		connector, err := mysql.NewConnector(cfg)
		if err != nil {
			return nil, errors.Join(err, g.Close())
		}
		pool := sql.OpenDB(connector)
		// All requests queue for one row: more connections would only wait there.
		pool.SetMaxOpenConns(4)
		pool.SetMaxIdleConns(4)
		g.opened = append(g.opened, pool)
	}
	pools := g.opened
	if pools == nil {
		pools = []*sql.DB{db}
	}
	for i, pool := range pools {
		t := table{pool, "`_shardmysql_tickets`", "stub CHAR(1) NOT NULL PRIMARY KEY, id BIGINT NOT NULL"}
		g.servers = append(g.servers, &ticketServer{table: t, offset: int64(i + 1), increment: int64(len(pools))})
	}
	return g, nil
}

func (*ticket) Shape() Shape { return Shape{} }

func (g *ticket) SkipPast(id int64) { raise(&g.floor, id) }

func raise(n *atomic.Int64, to int64) {
	for old := n.Load(); old < to && !n.CompareAndSwap(old, to); {
		old = n.Load()
	}
}

func (g *ticket) Close() error {
	var errs []error
	for _, pool := range g.opened {
		errs = append(errs, pool.Close())
	}
	return errors.Join(errs...)
}

func (g *ticket) Fill(ctx context.Context, dst []ID) error {
	if len(dst) == 0 {
		return nil
	}
	var errs []error
	servers := g.inTurn()
	for i, server := range servers {
		attempt, cancel := ctx, func() {}
		if i < len(servers)-1 {
			attempt, cancel = context.WithTimeout(ctx, ticketTimeout)
		}
		first, err := server.take(attempt, int64(len(dst)), g.floor.Load())
		cancel()
		if err == nil {
			server.failed.Store(nil)
			fillSteps(dst, first, server.increment)
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		server.failed.Store(new(time.Now()))
		errs = append(errs, fmt.Errorf("server %d: %w", server.offset, err))
	}
	return fmt.Errorf("idgen: no ticket server answered: %w", errors.Join(errs...))
}

// inTurn returns the servers in the order to ask them.
func (g *ticket) inTurn() []*ticketServer {
	var well, resting []*ticketServer
	first := int((g.turn.Add(1) - 1) % uint64(len(g.servers)))
	for _, server := range slices.Concat(g.servers[first:], g.servers[:first]) {
		if failed := server.failed.Load(); failed != nil && time.Since(*failed) < ticketRest {
			resting = append(resting, server)
		} else {
			well = append(well, server)
		}
	}
	return append(well, resting...)
}

// take returns the first of n tickets above floor. The row holds the last ticket
// given. The statement steps it, where Flickr lets AUTO_INCREMENT do so: that
// would need settings on each server, and a row written for every ticket of a batch.
func (s *ticketServer) take(ctx context.Context, n, floor int64) (int64, error) {
	// A server that comes back with older data must not repeat what it gave us.
	given := fmt.Sprintf("GREATEST(id, %d)", max(floor, s.highest.Load()))
	last, err := s.advance(ctx, "('a', 0)", fmt.Sprintf(
		"REPLACE INTO %s (stub, id) SELECT stub, LAST_INSERT_ID(%s - (%[2]s + %d) %% %d + %d) FROM %[1]s FOR UPDATE",
		s.name, given, s.increment-s.offset, s.increment, n*s.increment))
	if err != nil {
		return 0, err
	}
	raise(&s.highest, last)
	return last - (n-1)*s.increment, nil
}

func decodeTicket(s Spec, text string) ([]Field, error) {
	id, err := parseInt(text, 63)
	if err != nil {
		return nil, err
	}
	if id == 0 {
		return nil, errors.New("tickets start at 1")
	}
	servers := int64(max(1, len(s.Servers)))
	return []Field{intField("value", id), intField("server", (id-1)%servers+1)}, nil
}
