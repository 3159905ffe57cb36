package engine

import (
	"database/sql/driver"
	"maps"
	"slices"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
)

// mostKept is the most rows of a prepared INSERT that is worth keeping. A longer
// one seldom comes again at its length, so its values go as literals if they can:
// that is one round trip and not two.
const mostKept = 16

// A statement is rows that go to a shard together.
type statement struct {
	shard int
	rows  []int
}

// statements splits rows by shard, in the order of the servers, and then so that
// no statement has too many placeholders or bytes.
func (n *insertion) statements(rows []int) (statements []statement) {
	if len(rows) == 1 {
		n.few.statement[0] = statement{n.shards[rows[0]], rows}
		return n.few.statement[:]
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
				if size += n.sizeOf(row); i+1-from == most || size > n.conn.Session().MaxPacket/8 || i+1 == len(byShard[shard]) {
					statements, from, size = append(statements, statement{shard, byShard[shard][from : i+1]}), i+1, 0
				}
			}
		}
	}
	return statements
}

// sizeOf is about how many bytes a row adds to the user's own text, which has
// been accepted at its length.
func (n *insertion) sizeOf(row int) (size int) {
	if n.selected != nil {
		for _, value := range n.selected[row] {
			size += carry.Size(value)
		}
		return size
	}
	for _, input := range n.inputs[row] {
		if v := input.Value; v != nil && v.Hole == plan.Arg {
			size += carry.Size(n.Args[v.N].Value)
		}
	}
	return size
}

// send runs the statements, and puts what they return in the order of the rows.
func (n *insertion) send(statements []statement) (out outcome, err error) {
	if len(statements) == 1 {
		return n.sendTo(statements[0].shard, statements[0].rows)
	}
	returned := map[int][]driver.Value{}
	for _, s := range statements {
		part, err := n.sendTo(s.shard, s.rows)
		if err != nil {
			return out, err
		}
		for i, values := range part.returned {
			returned[s.rows[i]] = values
		}
		if out.id != 0 && !n.table.Sharded() {
			part.id = 0 // of the IDs that a server generates, the first counts
		}
		out.add(part)
	}
	for i, row := range slices.Sorted(maps.Keys(returned)) {
		out.returned[i] = returned[row]
	}
	return out, nil
}

func (n *insertion) sendTo(shard int, rows []int) (outcome, error) {
	const cannotBeNull = 1048
	server := n.table.Places[shard].Server
	out, err := n.write(server, n.callFor(shard, rows, false), n.Returning)
	// Without a strict mode, only an INSERT of one row fails for a NULL.
	if refusal.Number(err) == cannotBeNull && len(rows) == 1 && (len(n.shards) > 1 || n.Select != nil) && !n.strict() {
		out, err = n.write(server, n.callFor(shard, rows, true), n.Returning)
	}
	if err != nil {
		return out, err
	}
	if rows[len(rows)-1] == len(n.shards)-1 {
		n.lastRowShard, n.lastRowID = shard, out.id
	}
	return out, n.noteAssignedID(server, rows, out)
}

func (n *insertion) callFor(shard int, rows []int, replaceNulls bool) backend.Call {
	scope := &plan.Scope{Refs: n.Refs, Server: n.table.Places[shard].Server, Shard: shard}
	if n.Extra > 0 {
		scope.Cells = n.selected[rows[0]][n.selectWidth:]
	}
	inline := n.Binary && len(rows) > mostKept && !n.Returning
	width := max(len(n.Columns), n.selectWidth)
	if n.inputs != nil {
		width = len(n.inputs[0])
	}
	call := n.call(func(w *plan.Writer) {
		w.Template(n.Head, scope)
		for i, row := range rows {
			w.Comma(i)
			w.SQL("(")
			for column := range width {
				w.Comma(column)
				if replaceNulls && column < n.Given && !n.Columns[column].Nullable && !n.isDefault(row, column) {
					w.SQL("IFNULL(")
					n.writeValue(w, row, column, scope, false)
					w.SQL(",")
					w.Literal(n.Columns[column].Implicit(n.Mode.MariaDB))
					w.SQL(")")
				} else {
					n.writeValue(w, row, column, scope, inline)
				}
			}
			w.SQL(")")
		}
		w.Template(n.Tail, scope)
	})
	call.Once = call.Once || len(rows) > mostKept
	call.Prepared = call.Prepared && (!inline || len(call.Args) > 0)
	return call
}

func (n *insertion) isDefault(row, column int) bool {
	_, known := n.known(row, column)
	return !known && (n.inputs == nil || n.inputs[row][column].Value == nil && n.inputs[row][column].SQL == nil)
}

func (n *insertion) writeValue(w *plan.Writer, row, column int, scope *plan.Scope, inline bool) {
	value, known := n.known(row, column)
	if column == n.ID && n.generated(row) {
		value, known = n.ids[row], true
	}
	var input plan.Input
	if n.inputs != nil {
		input = n.inputs[row][column]
	}
	isArg := !known && input.Value != nil && input.Value.Hole == plan.Arg
	if isArg {
		value = n.Args[input.Value.N].Value
	}
	switch {
	case inline && (known || isArg) && column < len(n.Columns) && n.Columns[column].TakesLiteral(value, n.Charset):
		w.Literal(value)
	case known:
		w.Computed(value)
	case input.Value != nil:
		w.Given(*input.Value)
	case input.SQL != nil:
		w.Template(input.SQL, scope)
	default:
		w.SQL("DEFAULT")
	}
}
