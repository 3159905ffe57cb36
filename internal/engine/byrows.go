package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// A foundRow is a locked row that a statement is about to change.
type foundRow struct {
	identity           string
	shard, destination int
	values             []any // those of the Outcome, and what else was computed for it
	cells              []any // the watched values that it will have
	changes            bool  // a unique key that spans shards may change
}

func (x *execution) predict(o *plan.Outcome, shard int, values []any) foundRow {
	row := foundRow{shard: shard, destination: shard, values: values}
	for i, c := range o.Columns {
		row.cells = append(row.cells, x.asStored(c, x.cell(values[i])))
	}
	row.changes = o.Width() > 0 && values[len(o.Columns)] != any(int64(0))
	return row
}

// destinations finds the shards that the rows' new keys call for.
func (x *execution) destinations(t *schema.Table, o *plan.Outcome, rows []foundRow) error {
	for _, row := range rows {
		if err := foreseeable(t, &o.Watch, row.cells); err != nil {
			return err
		}
	}
	if o.Key == nil {
		return nil
	}
	cells, shards := make([][]any, len(rows)), make([]int, len(rows))
	for i, row := range rows {
		cells[i] = row.cells
	}
	err := x.route(t, &o.Watch, cells, shards)
	for i := range rows {
		rows[i].destination = shards[i]
	}
	return err
}

// byRows finds and locks the rows of an UPDATE or DELETE with a query, and then
// writes them by identity. Their shard is given if it is known.
func (c *change) byRows(shard int) (out outcome, err error) {
	x, p := c.execution, c.Change
	if p.Rows == nil {
		return out, p.Refusal
	}
	if !p.Rows.Checked.Load() {
		if err := x.check(p.Rows.Check, p.Refs, p.Home); err != nil {
			return out, err
		}
		p.Rows.Checked.Store(true)
	}
	err = x.atomically(p.Refs, func() error {
		found, err := c.findRows(shard)
		if err != nil {
			return err
		}
		column := 0
		for _, target := range p.Rows.Targets {
			w := &rowWriter{uniqueness: uniqueness{execution: x, table: target.Table}, Target: target, identity: target.Table.Identity(), ignore: p.Rows.Ignore}
			var rows []foundRow
			if rows, column, err = w.rows(found, column); err == nil {
				err = w.writeAll(rows)
			}
			if out.add(w.done); err != nil {
				return err
			}
		}
		return nil
	})
	return out, err
}

func (c *change) findRows(shard int) (*buffered, error) {
	s, name := c.Rows.Select, c.Rows.Targets[0].Table.Name
	if shard == plan.NoShard || s.Direct == nil {
		return c.source(s, name, c.Rows.Lenient)
	}
	server := c.table.Places[shard].Server
	return c.all(server, txn.Read, c.callIn(true, func(w *plan.Writer) {
		w.Template(s.Direct.SQL, &plan.Scope{Refs: s.Refs, Server: server, Shard: shard})
	}), name)
}

// A rowWriter writes the found rows of one table.
type rowWriter struct {
	uniqueness
	*plan.Target
	identity []*schema.Column
	ignore   bool
	done     outcome
}

// rows reads the table's items from a column of the query on, and returns the
// column after them. Of a row that a join yields twice the first counts.
func (w *rowWriter) rows(found *buffered, from int) (rows []foundRow, to int, err error) {
	values := from + len(w.identity)
	if w.table.Sharded() {
		values++
	}
	to = values + w.Width() + len(w.Cells)
	if len(found.Rows) > 0 {
		if err := cmp.Or(convertible(found, values, w.table.Name, w.Columns), convertible(found, values+w.Width(), w.table.Name, w.Cells)); err != nil {
			return nil, 0, err
		}
	}
	seen := map[string]bool{}
	for i, row := range found.Rows {
		if row[from] == nil {
			continue // an outer join's
		}
		identity, shard := rowLiteral(w.identity, row[from:]), 0
		if w.table.Sharded() {
			if shard, err = shardOfStored(w.table, row[values-1]); err != nil {
				return nil, 0, err
			}
		}
		if key := fmt.Sprint(shard, identity); !seen[key] {
			seen[key], rows = true, append(rows, w.predict(&w.Outcome, shard, w.storable(found, i, values, to)))
			rows[len(rows)-1].identity = identity
		}
	}
	return rows, to, w.destinations(w.table, &w.Outcome, rows)
}

// writeAll writes together the rows that go the same way with the same values, and
// in their order those that can collide.
func (w *rowWriter) writeAll(rows []foundRow) error {
	type way struct {
		shard, destination int
		values             string
	}
	if len(rows) == 0 && w.Suffix != nil { // for the names and types of its columns
		place := w.table.Places[0]
		var err error
		w.done, err = w.write(place.Server, w.call(func(to *plan.Writer) {
			to.SQL("SELECT ")
			to.Template(w.Suffix, &plan.Scope{Refs: []plan.Ref{{Table: w.table}}, Server: place.Server})
			to.SQL(" FROM ", place.Name, " LIMIT 0")
		}), true)
		return err
	}
	var ways []way
	batches := map[way][]*foundRow{}
	for i := range rows {
		row := &rows[i]
		if row.changes || w.InOrder || w.ignore && row.shard != row.destination {
			if err := w.writeRows([]*foundRow{row}); err != nil {
				return err
			}
			continue
		}
		key := way{shard: row.shard, destination: row.destination}
		for _, part := range w.Prefix {
			if part.Hole == plan.Cell {
				key.values += fmt.Sprintf("%#v,", row.values[part.N])
			}
		}
		if batches[key] == nil {
			ways = append(ways, key)
		}
		batches[key] = append(batches[key], row)
	}
	for _, key := range ways {
		for batch := range slices.Chunk(batches[key], 1000) {
			if err := w.writeRows(batch); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *rowWriter) writeRows(rows []*foundRow) error {
	identities := make([]string, len(rows))
	for i, row := range rows {
		identities[i] = row.identity
	}
	where := func(to *plan.Writer) { writeIdentities(to, w.identity, identities) }
	out, _, err := w.changeRow(&w.Outcome, rows[0], w.ignore, where, func(shard int) (outcome, error) {
		return w.apply(shard, rows[0].values, where)
	})
	w.leaveQueue()
	w.done.add(out)
	return err
}

func (w *rowWriter) apply(shard int, values []any, where func(*plan.Writer)) (outcome, error) {
	scope := &plan.Scope{Refs: []plan.Ref{{Table: w.table}}, Server: w.table.Places[shard].Server, Shard: shard, Cells: values}
	call := w.call(func(to *plan.Writer) {
		to.Template(w.Prefix, scope)
		if where(to); w.Suffix != nil {
			to.SQL(" RETURNING ")
			to.Template(w.Suffix, scope)
		}
	})
	call.Once, call.Prepared = true, call.Prepared && (len(call.Args) > 0 || w.Suffix != nil)
	return w.write(scope.Server, call, w.Suffix != nil)
}
