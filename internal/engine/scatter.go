package engine

import (
	"math"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// A scatter is a query that runs whole in each shard.
type scatter struct {
	*read
	*plan.Scatter
	table  *schema.Table
	groups []group
	window window
	marked bool                            // a helper column has each row's shard, as Cell 0
	filter func(w *plan.Writer, shard int) // a further condition, or nil
}

// scatter returns nil if the rows cannot be put in order without gathering them.
func (r *read) scatter() (*merge.Rows, error) {
	ref := &r.plan.Refs[r.plan.Scatter.Ref]
	s := &scatter{read: r, Scatter: r.plan.Scatter, table: ref.Table, groups: byServer(ref.Table, r.Shards(ref))}
	var err error
	if s.window, err = r.window(s.Limit); err != nil {
		return nil, err
	}
	if s.Queue != nil {
		if err := s.reserve(); err != nil {
			return nil, err
		}
	}
	if rows, err := s.paged(); rows != nil || err != nil {
		return rows, err
	}
	if rows, err := s.hoping(); rows != nil || err != nil {
		return rows, err
	}
	order, err := s.sorting(len(s.groups) > 1)
	if order == nil {
		return nil, err
	}
	first, source, err := s.unions(order, s.window, s.window.reach())
	if err != nil {
		return nil, err
	}
	return s.present(first, source, len(order.helpers)), nil
}

func (s *scatter) shards() (n int) {
	for _, g := range s.groups {
		n += len(g.shards)
	}
	return n
}

// unions sends each server one statement over its shards: one round trip, and
// one snapshot. It returns the first server's rows, for their types, and all rows.
func (s *scatter) unions(order *sorting, limit window, perShard uint64) (merge.Typed, merge.Iterator, error) {
	several, each := len(s.groups) > 1, limit
	if several {
		each = window{count: limit.reach()}
		if err := s.several(); err != nil {
			return nil, nil, err
		}
	}
	calls := make([]backend.Call, len(s.groups))
	for i, g := range s.groups {
		calls[i] = s.call(func(w *plan.Writer) { s.writeUnion(w, g, order, each, perShard) })
		s.note(g.server)
	}
	sources := make([]merge.Iterator, len(calls))
	err := forEach(len(calls), s.Lock == "" || s.conn.explaining, func(i int) (err error) {
		sources[i], err = s.open(s.groups[i].server, txn.Read, calls[i])
		return err
	})
	if err != nil {
		_ = merge.CloseAll(sources) // the first error is the cause
		return nil, nil, err
	}
	first := sources[0].(merge.Typed) // just opened
	source := merge.Interleave(sources)
	if several {
		if len(order.keys) > 0 {
			source = order.merge(sources, len(first.Columns()))
		}
		source = merge.Limit(source, limit.offset, limit.count)
	}
	return first, source, nil
}

func (s *scatter) sorting(inDriver bool) (*sorting, error) {
	types, err := s.keyTypes(s.Keys)
	if err != nil {
		return nil, err
	}
	return newSorting(s.Keys, types, inDriver), nil
}

func (s *scatter) writeUnion(w *plan.Writer, g group, order *sorting, limit window, perShard uint64) {
	for i, shard := range g.shards {
		unionAll(w, i)
		scope := s.scope(shard)
		w.SQL("(")
		s.writeSelect(w, order, scope)
		// A shard need sort only to stop early, or if there is no UNION to sort.
		if len(s.Keys) > 0 && (limit.reach() < math.MaxUint64 || len(g.shards) == 1) {
			w.SQL(" ORDER BY ")
			w.Template(s.Order, scope)
		}
		if len(g.shards) == 1 && perShard >= limit.reach() {
			writeLimit(w, limit)
		} else {
			writeLimit(w, window{count: perShard})
		}
		w.SQL(s.Lock, ")")
	}
	if len(g.shards) > 1 {
		if len(s.Keys) > 0 {
			w.SQL(" ORDER BY ", strings.Join(order.terms, ", "))
		}
		writeLimit(w, limit)
	}
	if s.plan.Grouped {
		w.RelaxGrouping()
	}
}

func (s *scatter) scope(shard int) *plan.Scope {
	scope := &plan.Scope{Refs: s.plan.Refs, Server: s.table.Places[shard].Server, Shard: shard}
	if s.marked {
		scope.Cells = []any{plan.Raw(strconv.Itoa(shard))}
	}
	if s.filter != nil {
		scope.Filter = func(w *plan.Writer) { s.filter(w, shard) }
	}
	return scope
}

func (s *scatter) writeSelect(w *plan.Writer, order *sorting, scope *plan.Scope) {
	w.SQL("SELECT")
	w.MarkHint()
	w.Template(s.Items, scope)
	for _, helper := range order.helpers {
		w.Template(helper, scope)
	}
	w.Template(s.From, scope)
}

func writeLimit(w *plan.Writer, limit window) {
	if limit == unlimited() {
		return
	}
	w.SQL(" LIMIT ")
	if limit.offset > 0 {
		w.Count(limit.offset)
		w.SQL(", ")
	}
	w.Count(limit.count)
}

// forEach runs f for 0 to n-1, at once or in turn. A failure cancels nothing,
// since cancelling a query would cost its connection.
func forEach(n int, atOnce bool, f func(i int) error) error {
	var others errgroup.Group
	for i := range n {
		if atOnce && i < n-1 {
			others.Go(func() error { return f(i) })
		} else if err := f(i); err != nil {
			_ = others.Wait() // one error is enough
			return err
		}
	}
	return others.Wait()
}
