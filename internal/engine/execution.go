package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/ddl"
	"github.com/shardmysql/shardmysql/internal/introspect"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// An execution is one run of a plan.
type execution struct {
	plan.Binding
	ctx      context.Context // lives as long as the statement
	conn     *Conn
	planned  *planned
	request  Request
	wantRows bool
	inner    bool // a query is running for a write, not for the user
	atomic   bool // locks are held until the whole statement ends
	sent     int  // physical statements of the user's, not counting probes
	server   int  // of the last of those
	gathered int64
}

func (c *Conn) newExecution(ctx context.Context, p *planned, r Request) *execution {
	c.running = execution{ctx: ctx, conn: c, planned: p, request: r, Binding: plan.Binding{
		Session: c.session(), Args: r.Args, Literals: p.literals, RowCount: c.rowCount,
		Binary: r.Prepared || len(r.Args) > 0 && !c.engine.layout.Options.InterpolateParams,
	}}
	return &c.running
}

func (x *execution) dispatch(p plan.Plan) (out outcome, err error) {
	switch p := p.(type) {
	case *plan.Select:
		out.rows, err = x.query(p)
		x.conn.previous.foundAway = x.server != 0 || x.sent != 1 && !p.Home
		return x.counted(out, err)
	case *plan.Home:
		return x.home(p)
	case *plan.Insert:
		return withoutSelectLimit(x, p, (*execution).insert)
	case *plan.Change:
		return withoutSelectLimit(x, p, (*execution).change)
	case *plan.Broadcast:
		return withoutSelectLimit(x, p, (*execution).broadcast)
	case *plan.Control:
		return out, x.control(p)
	case *plan.Set:
		return x.set(p)
	case *plan.Script:
		return x.script(p)
	case *plan.Dynamic:
		return x.dynamic(p)
	case *plan.Unread:
		return x.unread(p)
	case *plan.Definition:
		result, rows, err := ddl.Run(x.ctx, x.conn.Conn, x.conn.engine.catalog, p.Stream)
		return outcomeOf(result, rows), err
	case *plan.Inspection:
		rows, err := introspect.Run(x.ctx, x.conn.Conn, x.conn.engine.catalog, p.Stream, x.asGiven())
		return x.counted(outcomeOf(nil, rows), err)
	}
	return out, fmt.Errorf("shardmysql: no way to run a %T", p)
}

func (x *execution) asGiven() backend.Call {
	return backend.Call{SQL: x.request.SQL, Args: x.Args, Prepared: x.request.Prepared}
}

// call builds a physical statement in the protocol of the logical one.
func (x *execution) call(write func(*plan.Writer)) backend.Call {
	const longest = 256 << 10
	sql, args := x.Build(write)
	return backend.Call{SQL: sql, Args: args, Prepared: x.Binary, Once: len(sql) > longest}
}

// callIn is call in a given protocol, for statements without the user's arguments.
func (x *execution) callIn(binary bool, write func(*plan.Writer)) backend.Call {
	defer func(was bool) { x.Binary = was }(x.Binary)
	x.Binary = binary
	return x.call(write)
}

func (x *execution) fill(t plan.Template, scope *plan.Scope) backend.Call {
	return x.call(func(w *plan.Writer) { w.Template(t, scope) })
}

// atomically runs the physical statements of one write so that they take effect
// together, and see one time of day if the statement or a table asks for it.
func (x *execution) atomically(refs []plan.Ref, f func() error) error {
	if !x.atomic && (x.planned.Uses.Clock || slices.ContainsFunc(refs, func(r plan.Ref) bool { return readsClock(r.Table) })) {
		thaw, err := x.conn.FreezeClock(x.ctx)
		if err != nil {
			return err
		}
		defer thaw()
	}
	defer func(was bool) { x.atomic = was }(x.atomic)
	x.atomic = true
	x.sent++ // its end clears the warnings
	return x.conn.Atomic(x.ctx, f)
}

func readsClock(t *schema.Table) bool {
	return t.Triggers != schema.Events{} || slices.ContainsFunc(t.Columns, func(c *schema.Column) bool { return c.OnUpdateNow || c.DefaultSQL != "" })
}

// holdsLocks reports whether a lock taken now outlasts the physical statement.
func (x *execution) holdsLocks() bool { return x.atomic || x.conn.InTransaction() }
