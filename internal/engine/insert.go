package engine

import (
	"database/sql/driver"
	"slices"

	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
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
}

func (x *execution) insert(p *plan.Insert) (out outcome, err error) {
	n := &insertion{uniqueness: uniqueness{x, p.Refs[0].Table, p.Conflict != plan.Fail}, Insert: p, inputs: p.Rows}
	if !n.table.Sharded() || x.planned.Uses.SetsID {
		if err := x.handOverLastID(); err != nil {
			return out, err
		}
	}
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
	return out, nil
}

// prepare settles each row's values, ID and shard.
func (n *insertion) prepare() error {
	if err := n.evaluate(); err != nil {
		return err
	}
	count, width := max(len(n.inputs), len(n.selected)), len(n.Watched)
	n.shards, n.cells = make([]int, count), make([][]any, count)
	cells := make([]any, count*width)
	var missing []int
	for row := range count {
		n.cells[row] = cells[row*width : (row+1)*width]
		for i, c := range n.Watch.Columns {
			value, isDefault := n.value(row, n.Watched[i])
			if (c == n.table.ID || c.AutoIncrement) && (isDefault || n.asksForID(c, value)) {
				if c != n.table.ID {
					return refusal.New(n.table.Name, "column "+c.Name+" needs a value, and each shard's AUTO_INCREMENT would give the same ones", "give it one, or choose a generator with id:")
				}
				missing = append(missing, row)
			} else if isDefault && c.Default != nil {
				value = *c.Default
			}
			n.cells[row][i] = asStored(c, value)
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
	if n.Select != nil {
		b, err := n.fetch(n.Select, n.table.Name)
		if err != nil {
			return err
		}
		if n.selectWidth = b.Width(); n.Given >= 0 && n.selectWidth != n.Given {
			return refusal.AsServer(1136, "21S01", "Column count doesn't match value count at row 1")
		}
		for row := range b.Rows {
			n.selected, b.Rows[row] = append(n.selected, b.computed(row, 0, n.selectWidth)), nil
		}
	}
	for _, e := range n.Evaluate {
		b, err := n.fetch(e.Select, n.table.Name)
		if err != nil {
			return err
		}
		if n.computed == nil {
			n.computed = make([]map[int]any, len(n.inputs))
		}
		values := b.computed(0, 0, len(e.Inputs))
		for i, input := range e.Inputs {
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
	if n.selected != nil && column < len(n.selected[row]) {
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

// store writes the rows.
func (n *insertion) store() (out outcome, err error) {
	all := make([]int, len(n.shards))
	for i := range all {
		all[i] = i
	}
	claims, err := n.claimsOf(all, func(u *plan.Unique) bool { return u.Spanning })
	if err != nil {
		return out, err
	}
	statements := n.statements(all)
	together := func() (err error) {
		if out, err = n.send(statements); err == nil {
			err = n.report(&out)
		}
		return err
	}
	switch {
	case n.Upsert != nil && !n.Upsert.Tame, n.Returning && n.Ignore && len(statements) > 1:
		return n.oneByOne(all)
	case len(claims) > 0:
		err = n.guarded(claims, together)
	case len(statements) > 1 || n.uncertain():
		err = n.atomically(n.Refs, together)
	default:
		err = together()
	}
	// Which error comes first, and what an upsert does to a row in another shard,
	// depends on the order of the rows.
	const mostToRepeat = 1000
	if isClash(err) && n.Conflict != plan.Fail || len(statements) > 1 && len(all) <= mostToRepeat && isAboutRow(err) {
		return n.oneByOne(all)
	}
	return out, err
}

// isAboutRow reports whether an error is one that a row's values can cause.
func isAboutRow(err error) bool {
	return isClash(err) || slices.Contains([]uint16{1048, 1062, 1264, 1265, 1292, 1364, 1365, 1366, 1406, 1452, 1644, 3140, 3819, 4025}, refusal.Number(err))
}

// claimsOf leaves out the keys that have a generated ID, which no other row has.
func (n *insertion) claimsOf(rows []int, wanted func(*plan.Unique) bool) ([]claim, error) {
	from, to := rows[0], rows[len(rows)-1]+1
	return n.claims(&n.Watch, n.cells[from:to], n.shards[from:to], func(i int, u *plan.Unique) bool {
		return wanted(u) && !(n.generated(from+i) && u.Index.Has(n.table.ID))
	})
}

// A statement is rows that go to a shard together.
type statement struct {
	shard int
	rows  []int
}

// statements splits rows by shard, in the order of the servers, and then so that
// no statement has too many placeholders or bytes.
func (n *insertion) statements(rows []int) (statements []statement) {
	if len(rows) == 1 {
		return []statement{{n.shards[rows[0]], rows}}
	}
	byShard := map[int][]int{}
	for _, row := range rows {
		byShard[n.shards[row]] = append(byShard[n.shards[row]], row)
	}
	most := max(1, (plan.MaxPlaceholders-len(n.Tail))/max(1, len(n.Columns), n.selectWidth))
	for _, g := range byServer(n.table, sortedKeys(byShard)) {
		for _, shard := range g.shards {
			from, size := 0, 0
			for i, row := range byShard[shard] {
				// The user's own text has been accepted at its length; selected rows have not.
				if size += n.sizeOf(row); i+1-from == most || size > n.conn.Session().MaxPacket/8 || i+1 == len(byShard[shard]) {
					statements, from, size = append(statements, statement{shard, byShard[shard][from : i+1]}), i+1, 0
				}
			}
		}
	}
	return statements
}

func (n *insertion) sizeOf(row int) (size int) {
	if n.selected != nil {
		for _, value := range n.selected[row] {
			size += carry.Size(value)
		}
	}
	return size
}

// send runs the statements, and puts what they return in the order of the rows.
func (n *insertion) send(statements []statement) (out outcome, err error) {
	var returned [][]driver.Value
	last, lastID := -1, int64(0)
	for _, s := range statements {
		part, err := n.sendTo(s.shard, s.rows)
		if err != nil || len(statements) == 1 {
			return part, err
		}
		if out.add(part); n.Returning {
			returned = slices.Grow(returned, len(n.shards))[:len(n.shards)]
			for i, row := range s.rows {
				returned[row] = part.returned[i]
			}
		}
		// A server reports the last row's ID, or of those that it generates the first.
		if row := s.rows[len(s.rows)-1]; n.table.Sharded() && row > last || last < 0 {
			last, lastID = row, part.id
		}
	}
	if out.returned = returned; lastID != 0 {
		out.id = lastID
	} else if out.id != 0 && n.table.Sharded() && n.ID >= 0 {
		id, _ := plan.Whole(n.cells[last][slices.Index(n.Watched, n.ID)])
		out.id = int64(id)
	}
	return out, nil
}

func (n *insertion) sendTo(shard int, rows []int) (outcome, error) {
	scope := &plan.Scope{Refs: n.Refs, Server: n.table.Places[shard].Server, Shard: shard}
	call := n.call(func(w *plan.Writer) {
		w.Template(n.Head, scope)
		for i, row := range rows {
			w.Comma(i)
			n.writeRow(w, row, scope)
		}
		w.Template(n.Tail, scope)
	})
	call.Once = call.Once || len(rows) > 16
	return n.write(scope.Server, call, n.Returning)
}

func (n *insertion) writeRow(w *plan.Writer, row int, scope *plan.Scope) {
	width := max(len(n.Columns), n.selectWidth)
	if n.inputs != nil {
		width = len(n.inputs[row])
	}
	w.SQL("(")
	for column := range width {
		w.Comma(column)
		value, known := n.known(row, column)
		switch {
		case column == n.ID && n.generated(row):
			w.Computed(n.ids[row])
		case known:
			w.Computed(value)
		case n.inputs != nil && n.inputs[row][column].Value != nil:
			w.Given(*n.inputs[row][column].Value)
		case n.inputs != nil && n.inputs[row][column].SQL != nil:
			w.Template(n.inputs[row][column].SQL, scope)
		default:
			w.SQL("DEFAULT")
		}
	}
	w.SQL(")")
}

// otherUniques reports whether a row with a generated ID can conflict at all.
func otherUniques(t *schema.Table) bool {
	return slices.ContainsFunc(t.Indexes, func(index *schema.Index) bool { return index.Unique && !index.Has(t.ID) })
}
