package reshard

import (
	"context"
	"database/sql/driver"
	"math/bits"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/cutover"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
)

const (
	batchBytes     = 8 << 20 // two batches are in memory at a time
	valueOverhead  = 64      // what a value costs beside its bytes
	statementBytes = 1 << 20
	statementRows  = 256
	maxArguments   = 65535
)

// A codec is how a table's rows travel. A row as it is read has the stored
// columns, then the primary key, then the shard key if there is one.
type codec struct {
	stored, primary []*schema.Column
	read            string
	insert, tuple   string
}

func newCodec(t *schema.Table, def *tabledef.Table) *codec {
	c := &codec{}
	var read, holes []string
	for _, column := range t.Columns {
		if column.Generated == "" {
			c.stored = append(c.stored, carried(column))
			holes = append(holes, placeholder(carried(column)))
		}
	}
	for _, part := range def.Index("PRIMARY").Parts {
		c.primary = append(c.primary, carried(t.Column(part.Column)))
	}
	for _, column := range slices.Concat(c.stored, c.primary) {
		read = append(read, readColumn(column))
	}
	if t.Key != nil {
		read = append(read, strings.Join(carry.ReadKey(t.Key), t.Key.Quoted()))
	}
	c.read, c.insert, c.tuple = strings.Join(read, ", "), " ("+schema.ColumnList(c.stored)+") VALUES ", "("+strings.Join(holes, ",")+")"
	return c
}

// carried takes an ENUM or SET as its number, which unlike its text has one
// meaning, and is what the column sorts by.
func carried(c *schema.Column) *schema.Column {
	if c.Class() != schema.Enum {
		return c
	}
	number := *c
	number.DataType = "bit"
	return &number
}

func readColumn(c *schema.Column) string { return strings.Join(carry.Read(c), c.Quoted()) }

func placeholder(c *schema.Column) string {
	switch c.Class() {
	case schema.Bit, schema.Year:
		return "CAST(? AS UNSIGNED)"
	case schema.JSON, schema.Other:
		return "CONVERT(? USING utf8mb4)"
	default:
		return "?"
	}
}

// A key is a primary key's values, as literals.
type key []string

func (c *codec) key(values []driver.Value) key {
	k := make(key, len(c.primary))
	for i, column := range c.primary {
		k[i] = carry.Literal(column, values[i])
	}
	return k
}

// after is the condition for the rows beyond a key. MariaDB finds no range in a comparison of tuples.
func (c *codec) after(k key) string {
	var cases []string
	equal := ""
	for i, literal := range k {
		cases = append(cases, equal+c.primary[i].Quoted()+" > "+literal)
		equal += c.primary[i].Quoted() + " = " + literal + " AND "
	}
	return strings.Join(cases, " OR ")
}

// among is the condition for the rows with these keys.
func (c *codec) among(keys []key) string {
	if len(c.primary) == 1 {
		return c.primary[0].Quoted() + " IN (" + strings.Join(slices.Concat(keys...), ",") + ")"
	}
	cases := make([]string, len(keys))
	for n, k := range keys {
		parts := make([]string, len(k))
		for i, literal := range k {
			parts[i] = c.primary[i].Quoted() + " = " + literal
		}
		cases[n] = strings.Join(parts, " AND ")
	}
	return strings.Join(cases, " OR ")
}

// A sink sorts rows into the new tables. It writes one batch while the next is read.
//
// A row whose unique key is taken is skipped, and never replaces the other: one
// of the two has changed since it was read, and so is in the log.
type sink struct {
	fleet   *fleet
	move    *move
	batch   [][]driver.NamedValue // the arguments of each target, or of all for a broadcast table
	spare   [][]driver.NamedValue // the batch before, whose memory the next one takes over
	arena   []byte
	size    int
	writing errgroup.Group
	skipped atomic.Int64
}

// pour adds the rows of a source that a clause picks, and calls seen with each one's primary key.
func (s *sink) pour(ctx context.Context, from *database, table, clause string, seen func([]driver.Value)) error {
	c := s.move.codec
	call := backend.Call{SQL: "SELECT " + c.read + " FROM " + from.sql(table) + " FORCE INDEX (PRIMARY) " + clause, Prepared: true}
	return from.reader.each(ctx, call, func(row []driver.Value) error {
		if err := s.add(row); err != nil {
			return err
		}
		if seen != nil {
			seen(row[len(c.stored):])
		}
		if s.size < batchBytes {
			return nil
		}
		return s.flush(ctx, nil)
	})
}

func (s *sink) add(row []driver.Value) error {
	t, shard := s.move.table, 0
	if t.Sharded() {
		var ok bool
		if shard, ok = t.Router.Store(carry.Key(t.Key, row[len(row)-1])); !ok {
			return refusal.New(t.Name, "a row has a value of "+t.Key.Name+" for which the new rule has no shard", "change that row, or choose another key or rule")
		}
	}
	if s.batch == nil {
		s.batch = make([][]driver.NamedValue, len(s.move.targets))
	}
	for i, column := range s.move.codec.stored {
		value := row[i]
		if text, ok := value.([]byte); ok {
			if err := carry.Check(t.Name, column, value); err != nil {
				return err
			}
			if s.arena == nil || len(text) > cap(s.arena)-len(s.arena) {
				s.arena = make([]byte, 0, max(len(text), 64<<10))
			}
			s.arena = append(s.arena, text...)
			value, s.size = s.arena[len(s.arena)-len(text):], s.size+len(text)
		}
		s.batch[shard], s.size = append(s.batch[shard], driver.NamedValue{Value: value}), s.size+valueOverhead
	}
	return nil
}

// flush starts to write the batch once the one before is in. then, if not nil, runs when it is.
func (s *sink) flush(ctx context.Context, then func() error) error {
	if err := s.writing.Wait(); err != nil {
		return err
	}
	batch, m := s.batch, s.move
	s.batch, s.spare, s.size = s.spare, batch, 0
	for i := range s.batch {
		clear(s.batch[i])
		// Or each shard would keep room for a whole batch, once it has had one.
		if s.batch[i] = s.batch[i][:0]; cap(s.batch[i]) > 2*batchBytes/valueOverhead/len(s.batch) {
			s.batch[i] = nil
		}
	}
	s.writing.Go(func() error {
		var targets errgroup.Group
		for i := range batch {
			args := batch[i]
			if m.table.Broadcast() {
				args = slices.Clone(batch[0])
			}
			if d := s.fleet.of(m.targets[i]); len(args) > 0 {
				targets.Go(func() error {
					return d.write(func(w *session) error { return s.insert(ctx, w, d.sql(cutover.Staged(m.targets[i].Table)), args) })
				})
			}
		}
		if err := targets.Wait(); err != nil || then == nil {
			return err
		}
		return then()
	})
	return nil
}

// finish writes what is left, unless reading has failed.
func (s *sink) finish(ctx context.Context, err error) error {
	if err == nil {
		err = s.flush(ctx, nil)
	}
	if written := s.writing.Wait(); err == nil {
		err = written
	}
	return err
}

func (s *sink) insert(ctx context.Context, w *session, table string, args []driver.NamedValue) error {
	c := s.move.codec
	width := len(c.stored)
	if err := w.exec(ctx, "BEGIN"); err != nil {
		return err
	}
	for len(args) > 0 {
		rows := 0
		for size := 0; rows < min(len(args)/width, statementRows, maxArguments/width); rows++ {
			for _, arg := range args[rows*width : (rows+1)*width] {
				text, _ := arg.Value.([]byte)
				size += len(text)
			}
			if size > statementBytes && rows > 0 {
				break
			}
		}
		rows = 1 << (bits.Len(uint(rows)) - 1) // so that few statements have to be prepared
		some := args[:rows*width]
		for i := range some {
			some[i].Ordinal = i + 1
		}
		sql := "INSERT IGNORE INTO " + table + c.insert + strings.Repeat(c.tuple+",", rows-1) + c.tuple
		result, err := w.Exec(ctx, backend.Call{SQL: sql, Args: some, Prepared: true})
		if err != nil {
			return w.blame(err)
		}
		inserted, _ := result.RowsAffected() // the MySQL driver's results have no errors
		s.skipped.Add(int64(rows) - inserted)
		args = args[len(some):]
	}
	return w.exec(ctx, "COMMIT")
}
