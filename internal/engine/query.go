package engine

import (
	"math"

	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// query runs a read in the cheapest form that its arguments allow.
func (x *execution) query(s *plan.Select) (merge.Typed, error) {
	if x.planned.Uses.SetsID && !x.inner {
		if err := x.handOverLastID(); err != nil {
			return nil, err
		}
	}
	if at, ok := x.place(&s.Route); ok {
		return x.queryAt(s, at)
	}
	if s.ByID != nil {
		if rows, err := x.queryByID(s); rows != nil || err != nil {
			return rows, err
		}
	}
	if s.Scatter == nil && s.Gather == nil {
		return nil, s.Refusal
	}
	if x.conn.Session().SelectLimit != math.MaxUint64 {
		return nil, refusal.New(s.Refs[0].Table.Name, "sql_select_limit would cut the rows that each shard gives", "use LIMIT")
	}
	r := &read{execution: x, plan: s}
	rows, err := r.run()
	if err != nil {
		_ = cleanUp(r.cleanups) // the first error is the cause
		return nil, err
	}
	return x.conn.hold(rows, r.cleanups), nil
}

func (x *execution) queryAt(s *plan.Select, at spot) (merge.Typed, error) {
	x.note(at.server)
	return x.open(at.server, txn.Read, x.direct(s.Direct, s.Refs, at))
}

// fetch runs a query for a write and reads its rows. It takes the binary
// protocol, in which no value loses digits.
func (x *execution) fetch(s *plan.Select, table string) (*buffered, error) {
	defer func(binary bool) { x.Binary, x.inner = binary, false }(x.Binary)
	x.Binary, x.inner = true, true
	rows, err := x.query(s)
	if err != nil {
		return nil, err
	}
	return x.buffer(rows, table)
}

// A read is a query that takes more than one shard.
type read struct {
	*execution
	plan      *plan.Select
	described *merge.Description // what one MySQL would report; nil if nobody asks
	cleanups  []func() error     // for when the rows are closed
	frozen    bool
	shared    bool
}

func (r *read) run() (*merge.Rows, error) {
	if !r.inner || r.plan.Grouped {
		var err error
		if r.described, err = r.describe(r.plan.Probe, false); err != nil {
			return nil, err
		}
	}
	if r.plan.Scatter != nil {
		if rows, err := r.scatter(); rows != nil || err != nil {
			r.conn.engine.counters.scatters.Add(1)
			return rows, err
		}
	}
	if r.plan.Gather == nil {
		return nil, r.plan.Refusal
	}
	r.conn.engine.counters.gathers.Add(1)
	return r.gather()
}

// learn asks once for what does not vary between executions. The key is the
// first part of the template that is asked about.
func learn[T any](s *plan.Select, key *plan.Part, ask func() (T, error)) (T, error) {
	if known, ok := s.Learned.Load(key); ok {
		return known.(T), nil // one key has one type
	}
	value, err := ask()
	if err == nil && !s.Varies {
		s.Learned.Store(key, value)
	}
	return value, err
}

// describe runs a template that yields no row on specimens of the tables.
func (r *read) describe(t plan.Template, relax bool) (*merge.Description, error) {
	return learn(r.plan, &t[0], func() (*merge.Description, error) {
		rows, err := r.probe(t, relax)
		if err != nil {
			return nil, err
		}
		return merge.Describe(rows, 0), rows.Close()
	})
}

func (r *read) probe(t plan.Template, relax bool) (merge.Typed, error) {
	scope, err := r.specimens(r.plan.Refs, r.plan.Home)
	if err != nil {
		return nil, err
	}
	call := r.call(func(w *plan.Writer) {
		if w.Template(t, scope); relax {
			w.RelaxGrouping()
		}
	})
	call.Once = call.Once || !r.plan.Varies
	return r.open(scope.Server, txn.Aside, call)
}

// present gives the rows of the physical statements the description of one MySQL.
func (r *read) present(first merge.Typed, source merge.Iterator, helpers int) *merge.Rows {
	width := len(first.Columns())
	if r.described == nil || r.described.Width() != width-helpers {
		r.described = merge.Describe(first, helpers)
	}
	return merge.NewRows(r.described.AgreeingWith(first), source, width)
}

// several prepares for more than one physical statement, which must agree on NOW().
func (r *read) several() error {
	if !r.planned.Uses.Clock || r.frozen {
		return nil
	}
	thaw, err := r.conn.FreezeClock(r.ctx)
	if err == nil {
		r.frozen, r.cleanups = true, append(r.cleanups, func() error { thaw(); return nil })
	}
	return err
}

// shareSnapshot makes the next statements on one server see the same rows.
func (r *read) shareSnapshot() error {
	if err := r.several(); err != nil || r.shared {
		return err
	}
	end, err := r.conn.Snapshot(r.ctx)
	if err == nil {
		r.shared, r.cleanups = true, append(r.cleanups, end)
	}
	return err
}

// canShareSnapshot is false in a transaction that takes one for each statement.
func (r *read) canShareSnapshot() bool { return !r.holdsLocks() || r.conn.RepeatableRead() }

// A window is the rows that LIMIT leaves.
type window struct{ offset, count uint64 }

func unlimited() window { return window{count: math.MaxUint64} }

func (w window) reach() uint64 {
	if w.count == 0 {
		return 0
	}
	return w.offset + min(w.count, math.MaxUint64-w.offset)
}

func (x *execution) window(l *plan.Limit) (window, error) {
	w, ok := unlimited(), true
	if l != nil {
		if w.count, ok = plan.Whole(x.Value(*l.Count)); ok && l.Offset != nil {
			w.offset, ok = plan.Whole(x.Value(*l.Offset))
		}
	}
	switch {
	case ok:
		return w, nil
	case x.Binary && l.Count.Hole == plan.Arg:
		return w, refusal.AsServer(1210, "HY000", "Incorrect arguments to mysqld_stmt_execute")
	}
	return w, refusal.AsServer(1064, "42000", "You have an error in your SQL syntax; LIMIT takes whole numbers from 0 up")
}
