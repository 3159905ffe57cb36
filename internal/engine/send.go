package engine

import (
	"database/sql/driver"
	"fmt"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// record returns what notes a call that begins now in the trace, if there is one.
func (x *execution) record(server int, access txn.Access, call backend.Call) func(error) {
	rec, alias, start := x.conn.recorder, x.conn.engine.layout.Servers[server].Alias, time.Now()
	return func(err error) { rec.add(alias, access, call, start, err) }
}

// queryServer sends a query. It is safe to call for different servers at once.
func (x *execution) queryServer(server int, access txn.Access, call backend.Call) (_ merge.Typed, err error) {
	if x.conn.recorder != nil {
		done := x.record(server, access, call)
		defer func() { done(err) }()
	}
	rows, err := x.conn.Conn.Query(x.ctx, server, access, call)
	if err != nil {
		return nil, err
	}
	return rows.(merge.Typed), nil
}

func (x *execution) execServer(server int, access txn.Access, call backend.Call) (_ outcome, err error) {
	if x.conn.recorder != nil {
		done := x.record(server, access, call)
		defer func() { done(err) }()
	}
	result, err := x.conn.Conn.Exec(x.ctx, server, access, call)
	return outcomeOf(result, nil), err
}

// open sends a query whose rows may be the user's.
func (x *execution) open(server int, access txn.Access, call backend.Call) (merge.Typed, error) {
	if x.conn.explaining && access != txn.Aside && !x.inner {
		x.record(server, access, call)(nil)
		return nil, errExplained
	}
	return x.queryServer(server, access, call)
}

func (x *execution) note(server int) {
	x.sent++
	x.server = server
}

// pass runs a statement that is the whole of the user's.
func (x *execution) pass(server int, access txn.Access, call backend.Call) (out outcome, err error) {
	if x.note(server); !x.wantRows {
		return x.execServer(server, access, call)
	}
	out.rows, err = x.open(server, access, call)
	return out, err
}

// write runs a part of the user's write.
func (x *execution) write(server int, call backend.Call, returning bool) (out outcome, err error) {
	if x.note(server); x.conn.explaining {
		if x.record(server, txn.Write, call)(nil); returning {
			return out, errExplained
		}
		return outcome{affected: 1}, nil
	}
	if !returning {
		return x.execServer(server, txn.Write, call)
	}
	b, err := x.all(server, txn.Write, call, "")
	if err != nil {
		return out, err
	}
	return outcome{described: b.Description, returned: b.Rows, affected: int64(len(b.Rows))}, nil
}

// each calls f with the rows of a query of the driver's own.
func (x *execution) each(server int, call backend.Call, f func([]driver.Value) error) error {
	rows, err := x.queryServer(server, txn.Read, call)
	if err != nil {
		return err
	}
	return merge.Each(rows, len(rows.Columns()), f)
}

// exists reports whether a query has a row.
func (x *execution) exists(server int, call backend.Call) (found bool, err error) {
	err = x.each(server, call, func([]driver.Value) error {
		found = true
		return nil
	})
	return found, err
}

// all reads the rows of a query of the driver's own.
func (x *execution) all(server int, access txn.Access, call backend.Call, table string) (*buffered, error) {
	rows, err := x.queryServer(server, access, call)
	if err != nil {
		return nil, err
	}
	return x.buffer(rows, table)
}

// buffered is a result in memory.
type buffered struct {
	merge.Buffer
	*merge.Description
}

// computed is the values of a row from a column on, in the form that is sent back.
func (b *buffered) computed(row, from, to int) []any {
	values := make([]any, to-from)
	for i := range values {
		values[i] = carry.Computed(b.Rows[row][from+i], b.ColumnTypeDatabaseTypeName(from+i))
	}
	return values
}

// buffer reads rows into memory, within the limit on what a statement gathers.
func (x *execution) buffer(rows merge.Typed, table string) (*buffered, error) {
	b := &buffered{Description: merge.Describe(rows, 0)}
	err := merge.Each(rows, b.Width(), func(row []driver.Value) error {
		b.Add(row)
		return x.withinLimit(int64(b.Size), table)
	})
	return b, err
}

func (x *execution) withinLimit(size int64, table string) error {
	if limit := x.conn.engine.layout.GatherLimit; size > limit {
		return refusal.New(table, fmt.Sprintf("the statement has to gather more than %d bytes of rows from the shards", limit),
			"narrow it, join on the shard key, or raise gatherLimit")
	}
	return nil
}
