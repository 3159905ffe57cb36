package engine

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// Conn is one logical connection. It serves one goroutine at a time.
type Conn struct {
	*txn.Conn
	engine *Engine

	standing   *standing // by which the statement at hand was admitted
	straddling bool      // the open transaction began under an earlier layout

	seen      *txn.Session
	binding   *plan.Session // made from seen
	running   execution     // reused, so that a statement allocates none
	inserting insertion     // likewise
	reading   bool          // rows are open that have the connection between their reads

	replica    *Conn     // for the reads that ask for one
	recorder   *recorder // of the statement at hand, if it is traced
	explaining bool

	dynamic map[string]string // the texts of PREPARE, by name
	custom  bool              // a SET has changed how statements are read or evaluated

	previous trail
	rowCount int64
	// lastID is LAST_INSERT_ID() while idIsOurs. Otherwise home has it.
	lastID   uint64
	idIsOurs bool
}

// A trail is where a statement ran, for those that ask about the one before.
type trail struct {
	server int
	split  bool // it was more than one physical statement
	// foundAway is set if home's FOUND_ROWS() is not that of the last SELECT.
	foundAway bool
}

// Request is a statement as the user gave it.
type Request struct {
	SQL      string
	Args     []driver.NamedValue
	Prepared bool
}

func (c *Conn) session() *plan.Session {
	if s := c.Session(); s != c.seen {
		l := c.engine.layout
		c.seen, c.binding = s, &plan.Session{
			Mode: token.NewMode(s.SQLMode, s.MariaDB, s.VersionNumber), SQLMode: s.SQLMode,
			Charset: s.ClientCharset, UTF8: strings.HasPrefix(s.ClientCharset, "utf8"),
			Database: s.Database, Location: l.Options.Loc, Truncate: l.TimeTruncate, Custom: c.custom,
		}
	}
	return c.binding
}

// Exec runs a statement and discards any rows.
func (c *Conn) Exec(ctx context.Context, r Request) (driver.Result, error) {
	out, err := c.start(ctx, r, false)
	if err != nil {
		return nil, err
	}
	return out.result()
}

// Query runs a statement and returns its rows, which a write has none of.
func (c *Conn) Query(ctx context.Context, r Request) (driver.Rows, error) {
	out, err := c.start(ctx, r, true)
	if err != nil {
		return nil, err
	}
	return out.asRows(), nil
}

// Prepare reports the errors that preparing the statement on one MySQL would, as
// far as that is known without its arguments, and returns how many it takes.
func (c *Conn) Prepare(ctx context.Context, sql string) (params int, err error) {
	if c.reading {
		return 0, backend.ErrRowsOpen
	}
	c.Statement()
	for again := true; again; {
		if err = c.admit(ctx, sql); err != nil {
			break
		}
		params, err = c.prepare(ctx, sql)
		again, err = c.review(ctx, nil, sql, false, &outcome{}, err)
	}
	return params, err
}

func (c *Conn) prepare(ctx context.Context, sql string) (params int, err error) {
	p, err := c.plan(ctx, sql)
	if err != nil {
		return 0, err
	}
	x := c.newExecution(ctx, p, Request{SQL: sql, Args: make([]driver.NamedValue, p.Params), Prepared: true})
	switch s := p.Plan.(type) {
	case *plan.Home, *plan.Script, *plan.Dynamic:
		err = c.Check(ctx, 0, sql)
	case *plan.Select:
		if s.Probe != nil {
			err = x.check(s.Probe, s.Refs, s.Home)
		}
	case *plan.Change:
		if s.Rows != nil {
			err = x.check(s.Rows.Check, s.Refs, s.Home)
		}
	}
	return p.Params, c.engine.catalog.Logical(err)
}

// BeginTx opens a transaction.
func (c *Conn) BeginTx(ctx context.Context, options driver.TxOptions) error {
	if c.reading {
		return backend.ErrRowsOpen
	}
	c.Statement()
	return c.Begin(ctx, options)
}

func (c *Conn) start(ctx context.Context, r Request, wantRows bool) (outcome, error) {
	if c.reading {
		return outcome{}, backend.ErrRowsOpen
	}
	c.Statement()
	if c.engine.tracer.Hook != nil {
		return c.traced(ctx, r, func() (outcome, error) { return c.run(ctx, r, wantRows) })
	}
	return c.run(ctx, r, wantRows)
}

// End ends the transaction of BeginTx.
func (c *Conn) End(ctx context.Context, commit bool) error {
	end, verb := c.Rollback, "ROLLBACK"
	if commit {
		end, verb = c.Commit, "COMMIT"
	}
	if c.rowCount = 0; c.engine.tracer.Hook == nil {
		return end(ctx)
	}
	_, err := c.traced(ctx, Request{SQL: verb}, func() (outcome, error) { return outcome{}, end(ctx) })
	return err
}

// Close ends the connections to all servers.
func (c *Conn) Close() error {
	if c.replica != nil {
		c.dropReplica()
	}
	return c.Conn.Close()
}

func (c *Conn) runOnLayout(ctx context.Context, r Request, wantRows bool) (tried plan.Plan, out outcome, err error) {
	for attempt := 0; ; attempt++ {
		var p *planned
		if p, err = c.plan(ctx, r.SQL); err != nil {
			break
		}
		tried = p.Plan
		if c.engine.replicas != nil && steeringOf(ctx).Replica && c.replicable(p) {
			var served bool
			if out, served = c.fromReplica(ctx, p, r, wantRows); served {
				break
			}
		}
		if out, err = c.executeOnLayout(ctx, p, r, wantRows); err == nil {
			break
		}
		if p.snapshot == nil && catalog.Missing(err) {
			err = cmp.Or(c.forgotten(ctx, token.Lex(r.SQL, c.session().Mode)), err)
		}
		// The statement has changed nothing, so it can run again with new periods, or
		// on a table that was altered outside the driver.
		const mostOpenings = 100 // an upsert may come upon them one by one
		if need, ok := errors.AsType[*schema.UnopenedError](err); ok && attempt < mostOpenings {
			if err = c.engine.catalog.OpenPeriods(ctx, need, c.InTransaction()); err == nil {
				continue
			}
		}
		if attempt > 0 || p.snapshot == nil || !suggestsOldSchema(err) || !c.engine.catalog.Recheck(ctx, p.snapshot) {
			err = c.engine.catalog.Logical(err)
			break
		}
	}
	return tried, out, err
}

func suggestsOldSchema(err error) bool {
	const unknownColumn, columnCount = 1054, 1136
	n := refusal.Number(err)
	return n == unknownColumn || n == columnCount || n == refusal.NoSuchTable
}

func (c *Conn) execute(ctx context.Context, p *planned, r Request, wantRows bool) (out outcome, err error) {
	x := c.newExecution(ctx, p, r)
	x.wantRows = wantRows
	if _, passes := p.Plan.(*plan.Home); len(r.Args) != p.Params && (!passes || len(r.Args) > 0) {
		if len(r.Args) == 0 {
			return x.pass(0, txn.Aside, x.asGiven()) // a syntax error
		}
		return out, fmt.Errorf("sql: expected %d arguments, got %d", p.Params, len(r.Args))
	}
	if err := x.readState(); err != nil {
		return out, err
	}
	if c.recorder != nil {
		c.recorder.watch(c.engine, p.Plan)
	}
	if _, nests := p.Plan.(*plan.Dynamic); nests {
		return x.dispatch(p.Plan)
	}
	if out, err = x.steered(p.Plan); err == nil {
		x.announce(&out)
	}
	if x.sent > 0 {
		c.previous.server, c.previous.split = x.server, x.sent > 1
	}
	// Keeping the arguments would keep their memory until the next statement.
	if !c.reading {
		x.Args, x.ctx = nil, nil
	}
	return out, err
}

// hold keeps other statements off the connection until the rows are closed, and
// then runs the cleanups in reverse.
func (c *Conn) hold(rows *merge.Rows, cleanups []func() error) *merge.Rows {
	wasReading := c.reading
	c.reading = true
	rows.Done = func() error {
		c.reading = wasReading
		return cleanUp(cleanups)
	}
	return rows
}

func cleanUp(cleanups []func() error) (err error) {
	for _, cleanup := range slices.Backward(cleanups) {
		if cleanupErr := cleanup(); err == nil {
			err = cleanupErr
		}
	}
	return err
}
