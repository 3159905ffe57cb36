package engine

import (
	"database/sql/driver"
	"maps"
	"slices"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// usable reports whether each value of a lookup names at most one row.
func (x *execution) usable(l *plan.Lookup) bool {
	for _, v := range l.Values {
		if !l.Column.Suits(x.Value(v)) {
			return false
		}
	}
	return len(l.Values) == 1 || l.Column.Class() == schema.Integer
}

// hint guesses the shard of a row from its ID. Where guesses have been failing,
// as they do for rows inserted in batches, it offers one only now and then.
func (x *execution) hint(l *plan.Lookup, t *schema.Table) (int, bool) {
	source := x.planned.snapshot.IDs(t)
	id, whole := plan.Whole(x.Value(l.Values[0]))
	if source == nil || l.Column != t.ID || !whole || len(l.Values) > 1 || !l.Hint.Worth() {
		return 0, false
	}
	return source.Hint(int64(id))
}

// queryByID asks the one shard that seems to hold the row. It returns nil if that
// does not settle the query.
func (x *execution) queryByID(s *plan.Select) (merge.Typed, error) {
	l, t := s.ByID, s.Refs[s.ByID.Ref].Table
	if !x.usable(l) {
		return nil, nil
	}
	// A lock on a missing row is a lock on a gap, and stalls that shard's inserts.
	locates := s.Locking && x.holdsLocks()
	var where map[int][]plan.Value
	var shard int
	var ok bool
	if locates {
		where = x.locate(l, t)
		shard, ok = onlyShard(where)
	} else {
		shard, ok = x.hint(l, t)
	}
	if !ok {
		return nil, nil
	}
	rows, err := x.queryAt(s, spotOf(t, shard))
	if err != nil {
		return nil, err
	}
	peeked, err := merge.Peek(rows)
	if err != nil {
		return nil, err
	}
	if !locates {
		l.Hint.Score(!peeked.Empty)
	}
	if !peeked.Empty || locates && x.stillAt(where, l, t) {
		return peeked, nil
	}
	return nil, peeked.Close()
}

func onlyShard(where map[int][]plan.Value) (int, bool) {
	for shard := range where {
		return shard, len(where) == 1
	}
	return 0, false
}

// stillAt reports whether rows that a statement did not find or change were not
// moved under it.
func (x *execution) stillAt(where map[int][]plan.Value, l *plan.Lookup, t *schema.Table) bool {
	return maps.EqualFunc(where, x.locate(l, t), slices.Equal)
}

// locate finds the shards of a lookup's rows without a lock and without touching
// the transaction's snapshot. It returns nil unless it finds each row once; the
// caller then asks every shard, which also reports any failure met here.
func (x *execution) locate(l *plan.Lookup, t *schema.Table) map[int][]plan.Value {
	const mostValues = 100_000 // summed over the shards
	if shard, ok := x.hint(l, t); ok {
		where := x.locateIn(l, t, []int{shard})
		if l.Hint.Score(where != nil); where != nil {
			return where
		}
	}
	if len(l.Values)*len(t.Places) > mostValues {
		return nil
	}
	return x.locateIn(l, t, plan.AllShards(t))
}

func (x *execution) locateIn(l *plan.Lookup, t *schema.Table, shards []int) map[int][]plan.Value {
	wanted := map[uint64]plan.Value{}
	for _, v := range l.Values {
		id, whole := plan.Whole(x.Value(v))
		if !whole && len(l.Values) > 1 {
			return nil
		}
		wanted[id] = v
	}
	where := map[int][]plan.Value{}
	for _, g := range byServer(t, shards) {
		call := x.callIn(len(wanted) == 1, func(w *plan.Writer) {
			for i, shard := range g.shards {
				unionAll(w, i)
				w.SQL("SELECT ")
				w.Number(uint64(shard))
				w.SQL(", ", l.Column.Quoted(), " FROM ", t.Places[shard].Name, " WHERE ", l.Column.Quoted(), " IN (")
				for n, v := range l.Values {
					w.Comma(n)
					w.Computed(x.Value(v))
				}
				w.SQL(")")
			}
		})
		rows, err := x.peek(g.server, call)
		if err != nil {
			return nil
		}
		for _, row := range rows {
			shard, _ := plan.Whole(row[0])
			id, _ := plan.Whole(row[1])
			if len(l.Values) == 1 {
				id, _ = plan.Whole(x.Value(l.Values[0]))
			}
			v, ok := wanted[id]
			if !ok {
				return nil // in two shards: it is being moved
			}
			delete(wanted, id)
			where[int(shard)] = append(where[int(shard)], v)
		}
	}
	if len(wanted) > 0 {
		return nil
	}
	return where
}

// peek runs a short query beside the transaction, on a connection that sees
// uncommitted rows and takes no gap locks.
func (x *execution) peek(server int, call backend.Call) ([][]driver.Value, error) {
	var b *merge.Buffer
	err := x.conn.engine.cluster.Peek(x.ctx, func(side *txn.Conn) error {
		b = &merge.Buffer{}
		rows, err := side.Query(x.ctx, server, txn.Read, call)
		if err != nil {
			return err
		}
		return merge.Each(rows, len(rows.Columns()), func(row []driver.Value) error {
			b.Add(row)
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return b.Rows, nil
}

// unionAll appends the operator before every branch but the first.
func unionAll(w *plan.Writer, i int) {
	if i > 0 {
		w.SQL(" UNION ALL ")
	}
}
