package engine

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// Trace is one statement of the application.
type Trace struct {
	SQL      string
	Args     []any
	Start    time.Time
	Duration time.Duration // of a query, until its rows were closed
	Err      error
	Shards   []Shard // those that it read or wrote
	Calls    []Call
}

// Shard is one physical table.
type Shard struct {
	Table    string `json:"table"` // the logical name
	Index    int    `json:"index"`
	Database string `json:"database"` // the alias
	Name     string `json:"name"`
}

// Call is one statement that was sent to a server.
type Call struct {
	Server   string // the alias of the first database on it
	SQL      string
	Args     []any
	Start    time.Time
	Duration time.Duration // until the server began to answer
	Err      error
}

// Tracer is the hook that gets traces.
type Tracer struct {
	Hook      func(context.Context, Trace)
	Arguments bool // keep arguments and literals
}

// A recorder collects a statement's calls, which may run at the same time.
type recorder struct {
	mu     sync.Mutex
	trace  Trace
	tables map[string]Shard // of the statement, by their names in SQL and their server
	mode   token.Mode
	values bool
	// essentials leaves out the calls that only ask for types or take named locks.
	essentials bool
}

func (c *Conn) newRecorder(r Request, values bool) *recorder {
	rec := &recorder{mode: c.session().Mode, values: values, tables: map[string]Shard{}}
	rec.trace = Trace{Start: time.Now()}
	rec.trace.SQL, rec.trace.Args = rec.shown(token.Lex(r.SQL, rec.mode), r.Args)
	return rec
}

// watch makes the recorder recognise the shards of a plan's tables.
func (r *recorder) watch(e *Engine, p plan.Plan) {
	for _, t := range shardedTables(p) {
		for i, place := range t.Places {
			s := token.Lex(place.Name, token.Mode{})
			r.tables[e.layout.Servers[place.Server].Alias+"/"+place.Name] = Shard{t.Name, i, place.Database, s.Value(len(s.Tokens) - 1)}
		}
	}
}

func shardedTables(p plan.Plan) (tables []*schema.Table) {
	for _, ref := range plan.Refs(p) {
		if ref.Table.Sharded() && !slices.Contains(tables, ref.Table) {
			tables = append(tables, ref.Table)
		}
	}
	return tables
}

// shown is a statement as a trace may show it. Literals are values as much as
// arguments are: some ORMs inline them, and the driver puts rows in SQL.
func (r *recorder) shown(s *token.Stream, args []driver.NamedValue) (string, []any) {
	if r.values {
		var values []any
		for _, arg := range args {
			values = append(values, arg.Value)
		}
		return s.Text, values
	}
	var text strings.Builder
	from := int32(0)
	for _, t := range s.Tokens {
		if t.Kind == token.String || t.Kind == token.Number || t.Kind == token.Hex || t.Kind == token.Bits {
			text.WriteString(s.Text[from:t.Start])
			text.WriteByte('?')
			from = t.End
		}
	}
	return text.String() + s.Text[from:], nil
}

func (r *recorder) add(server string, access txn.Access, call backend.Call, start time.Time, err error) {
	c := Call{Server: server, Start: start, Duration: time.Since(start), Err: err}
	s := token.Lex(call.SQL, r.mode)
	c.SQL, c.Args = r.shown(s, call.Args)
	r.mu.Lock()
	defer r.mu.Unlock()
	if access != txn.Aside || !r.essentials {
		r.trace.Calls = append(r.trace.Calls, c)
	}
	for i := 0; i < len(s.Tokens) && access != txn.Aside; i++ { // what runs aside only asks for types
		if s.Kind(i) == token.Quoted {
			_, next := s.Path(i)
			if shard, ok := r.tables[server+"/"+s.Slice(token.Span{From: i, To: next})]; ok {
				r.trace.Shards = append(r.trace.Shards, shard)
			}
			i = next - 1
		}
	}
}

func (r *recorder) finish(err error) Trace {
	t := r.trace
	t.Duration, t.Err = time.Since(t.Start), err
	slices.SortFunc(t.Shards, func(a, b Shard) int { return cmp.Or(strings.Compare(a.Table, b.Table), a.Index-b.Index) })
	t.Shards = slices.Compact(t.Shards)
	return t
}

// traced runs f as one statement of the trace.
func (c *Conn) traced(ctx context.Context, r Request, f func() (outcome, error)) (outcome, error) {
	tracer := c.engine.tracer
	rec := c.newRecorder(r, tracer.Arguments)
	c.recorder = rec
	report := func(err error) {
		if c.recorder == rec {
			c.recorder = nil
		}
		tracer.Hook(ctx, rec.finish(err))
	}
	out, err := f()
	if rows, ok := out.rows.(merge.Typed); ok && err == nil {
		out.rows = &tracedRows{Typed: rows, report: report}
	} else {
		report(err)
	}
	return out, err
}

// tracedRows reports a query when its rows are closed.
type tracedRows struct {
	merge.Typed
	err    error
	report func(error)
}

func (t *tracedRows) note(err error) error {
	if t.err == nil && !errors.Is(err, io.EOF) {
		t.err = err
	}
	return err
}

func (t *tracedRows) Next(row []driver.Value) error { return t.note(t.Typed.Next(row)) }

func (t *tracedRows) HasNextResultSet() bool {
	sets, ok := t.Typed.(driver.RowsNextResultSet)
	return ok && sets.HasNextResultSet()
}

func (t *tracedRows) NextResultSet() error {
	if sets, ok := t.Typed.(driver.RowsNextResultSet); ok {
		return t.note(sets.NextResultSet())
	}
	return io.EOF
}

func (t *tracedRows) Close() error {
	err := t.note(t.Typed.Close())
	if report := t.report; report != nil {
		t.report = nil
		report(t.err)
	}
	return err
}
