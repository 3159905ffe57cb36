package engine

import (
	"database/sql/driver"
	"slices"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
)

// An insertion is an INSERT or REPLACE in one execution. Its slices are by row.
type insertion struct {
	uniqueness
	*plan.Insert
	inputs   [][]plan.Input // nil for INSERT ... SELECT
	computed []map[int]any  // the inputs that were evaluated, by column
	selected [][]any
	// selectWidth is the number of columns of INSERT ... SELECT, also if it has no row.
	selectWidth int
	cells       [][]any // the watched values
	shards      []int
	ids         []driver.Value // nil where none was generated
	// consecutive is set if LastInsertId can stand for all generated IDs.
	consecutive bool
	// Where the last row went, and the ID that its statement reported.
	lastRowShard int
	lastRowID    int64
	assignedID   int64 // the last value of LAST_INSERT_ID(expr)

	// few backs the slices of the commonest statement, which inserts one row.
	few struct {
		shards, hinted, all, missing [1]int
		rows                         [1][]any
		cells                        [4]any
		ids                          [1]driver.Value
		statement                    [1]statement
	}
}

// room is a slice of n zero values, in spare if they fit.
func room[T any](spare []T, n int) []T {
	if n <= len(spare) {
		return spare[:n]
	}
	return make([]T, n)
}

func (x *execution) insert(p *plan.Insert) (out outcome, err error) {
	n := &x.conn.inserting
	defer n.forget()
	*n = insertion{uniqueness: uniqueness{execution: x, table: p.Refs[0].Table, exclusive: p.Conflict == plan.Replace || p.Conflict == plan.Update}, Insert: p, inputs: p.Rows}
	if !n.table.Sharded() || x.planned.Uses.SetsID && (p.Select != nil || p.Evaluate != nil) {
		if err := x.handOverLastID(); err != nil {
			return out, err
		}
	}
	if x.conn.ReadOnly() && n.table.Config != nil {
		return out, errReadOnly()
	}
	defer n.leaveQueue()
	run := func() (err error) {
		if err = n.prepare(); err == nil && len(n.shards) > 0 {
			out, err = n.store()
		}
		return err
	}
	if p.Select == nil && p.Evaluate == nil {
		err = run()
	} else {
		err = x.atomically(p.Refs, run)
	}
	if err != nil {
		return outcome{}, n.asDuplicate(err)
	}
	if n.assignedID != 0 {
		x.conn.setLastID(n.assignedID)
	}
	return out, nil
}

// forget lets go of a batch, which the connection would keep until its next insert.
func (n *insertion) forget() {
	if len(n.shards) > 1 {
		*n = insertion{}
	}
}

func errReadOnly() error {
	return refusal.AsServer(1792, "25006", "Cannot execute statement in a READ ONLY transaction.")
}

// prepare settles each row's values, ID and shard.
func (n *insertion) prepare() error {
	if err := n.evaluate(); err != nil {
		return err
	}
	count, width := max(len(n.inputs), len(n.selected)), len(n.Watched)
	n.shards, n.cells = room(n.few.shards[:], count), room(n.few.rows[:], count)
	cells := room(n.few.cells[:], count*width)
	missing := n.few.missing[:0]
	for row := range count {
		n.cells[row] = cells[row*width : (row+1)*width]
		for i, c := range n.Watch.Columns {
			value, isDefault := n.value(row, n.Watched[i])
			if (c == n.table.ID || c.AutoIncrement) && (isDefault || n.asksForID(c, value)) {
				if c != n.table.ID {
					return refusal.New(n.table.Name, "column "+c.Name+" needs a value, and each shard's AUTO_INCREMENT would give the same ones", "give it one, or choose a generator with id:")
				}
				missing = append(missing, row)
			} else if isDefault {
				value = c.Omitted()
			} else if id, whole := plan.Whole(value); whole && c == n.table.ID {
				n.idSource().Observe(int64(id))
			}
			n.cells[row][i] = n.asStored(c, value)
		}
		if err := foreseeable(n.table, &n.Watch, n.cells[row]); err != nil {
			return err
		}
	}
	if n.Watch.Key == nil {
		return n.generate(missing, true)
	}
	// An ID that the key does not depend on hints at the shard, so that comes first.
	id := slices.Index(n.Watch.Columns, n.table.ID)
	if slices.ContainsFunc(n.Watch.Key.SQL, func(p plan.Part) bool { return p.Hole == plan.Cell && int(p.N) == id }) {
		if err := n.generate(missing, n.table.ID != n.table.Key); err != nil {
			return err
		}
		missing = nil
	}
	if err := n.route(n.table, &n.Watch, n.cells, n.shards); err != nil {
		return err
	}
	return n.generate(missing, true)
}

// evaluate runs the queries that the rows' values come from.
func (n *insertion) evaluate() error {
	if err := n.leadWithHome(n.table); err != nil {
		return err
	}
	if n.Select != nil {
		b, err := n.source(n.Select, n.table.Name, n.Ignore)
		if err != nil {
			return err
		}
		if n.selectWidth = b.Width() - n.Extra; n.Given >= 0 && n.selectWidth != n.Given {
			return refusal.AsServer(1136, "21S01", "Column count doesn't match value count at row 1")
		}
		if err := convertible(b, 0, n.table.Name, n.Columns[:max(n.Given, 0)]); err != nil {
			return err
		}
		for row := range b.Rows {
			n.selected, b.Rows[row] = append(n.selected, n.storable(b, row, 0, b.Width())), nil
		}
	}
	for _, e := range n.Evaluate {
		b, err := n.source(e.Select, n.table.Name, n.Ignore)
		if err != nil {
			return err
		}
		if n.computed == nil {
			n.computed = make([]map[int]any, len(n.inputs))
		}
		values := n.storable(b, 0, 0, len(e.Inputs))
		for i, input := range e.Inputs {
			if input[1] < len(n.Columns) {
				if err := convertible(b, i, n.table.Name, n.Columns[input[1]:][:1]); err != nil {
					return err
				}
			}
			if n.computed[input[0]] == nil {
				n.computed[input[0]] = map[int]any{}
			}
			n.computed[input[0]][input[1]] = values[i]
		}
	}
	return nil
}

// known is a value of a row that a query has supplied.
func (n *insertion) known(row, column int) (any, bool) {
	if n.selected != nil && column < n.selectWidth {
		return n.selected[row][column], true
	}
	if n.computed == nil {
		return nil, false
	}
	value, ok := n.computed[row][column]
	return value, ok
}

// value is a watched input of a row.
func (n *insertion) value(row, column int) (value any, isDefault bool) {
	if value, ok := n.known(row, column); ok {
		return n.cell(value), false
	}
	if n.inputs == nil || n.inputs[row][column].Value == nil {
		return nil, true
	}
	return n.Value(*n.inputs[row][column].Value), false
}
