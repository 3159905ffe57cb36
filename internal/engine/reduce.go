package engine

import (
	"database/sql/driver"
	"maps"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// mostJoinValues is how many values a table is read by. Past it, the table is
// read whole, which by then is hardly slower.
const mostJoinValues = 10_000

// A joinValue is a value of a column that another table is joined on.
type joinValue struct {
	literal string
	key     any // as a router takes it
}

// reduce limits sources to the rows that can join those that are filtered.
func (r *read) reduce(sources []*source) error {
	if !slices.ContainsFunc(sources, func(s *source) bool { return s.Reduce != nil }) {
		return nil
	}
	// Reading the values first is exact only if the final query sees the same rows.
	// Across servers there is no such promise to keep.
	if !r.canShareSnapshot() && len(r.conn.engine.layout.Servers) == 1 {
		return nil
	}
	known := map[*plan.Reduction][]joinValue{}
	for _, s := range sources {
		if err := r.applyReduction(s, known); err != nil {
			return err
		}
	}
	return nil
}

func (r *read) applyReduction(s *source, known map[*plan.Reduction][]joinValue) error {
	reduction := s.Reduce
	if reduction == nil {
		return nil
	}
	values, done := known[reduction]
	if !done {
		var err error
		if values, err = r.joinValues(reduction, known); err != nil {
			return err
		}
		known[reduction] = values
	}
	if values == nil {
		return nil
	}
	byShard, all := map[int][]string{}, make([]string, len(values))
	onKey := s.table.Sharded() && reduction.Target.Column == s.table.Key
	for i, v := range values {
		if all[i] = v.literal; onKey {
			var shard int
			shard, onKey = s.table.Router.Find(v.key)
			byShard[shard] = append(byShard[shard], v.literal)
		}
	}
	if onKey || len(values) == 0 {
		first := s.shards[0]
		if s.shards = plan.Intersect(s.shards, sortedKeys(byShard)); len(s.shards) == 0 {
			s.shards = []int{first}
		}
	}
	s.filter = func(w *plan.Writer, shard int) {
		w.Template(reduction.Target.SQL, nil)
		if onKey {
			writeIn(w, byShard[shard])
		} else {
			writeIn(w, all)
		}
	}
	return nil
}

// joinValues reads the distinct values of a reduction's origin, or returns nil if
// there are too many.
func (r *read) joinValues(reduction *plan.Reduction, known map[*plan.Reduction][]joinValue) ([]joinValue, error) {
	if err := r.shareSnapshot(); err != nil {
		return nil, err
	}
	planned := *reduction.Origin
	field := planned.Fields[0]
	planned.Fields = []plan.Field{
		{SQL: plan.Around(field.SQL, carry.Read(field.Column)), Table: field.Table},
		{SQL: plan.Around(field.SQL, carry.ReadKey(field.Column))},
	}
	planned.Tail = plan.Gap(plan.Reach, 0).Wrap(" LIMIT ", "")
	origin, err := r.bind(&planned)
	if err == nil {
		err = r.applyReduction(origin, known)
	}
	// An origin that was to be reduced and could not be is not few.
	if err != nil || origin.Reduce != nil && known[origin.Reduce] == nil && len(origin.shards) > 1 {
		return nil, err
	}
	origin.reach = mostJoinValues + 1
	values, seen, rows := []joinValue{}, map[string]bool{}, 0
	for _, g := range byServer(origin.table, origin.shards) {
		call := r.call(func(w *plan.Writer) {
			r.writeBranches(w, origin, g.shards, func(_ int, f plan.Field) plan.Template { return f.SQL })
			if len(g.shards) > 1 {
				writeLimit(w, window{count: origin.reach})
			}
		})
		call.Once = call.Once || origin.filter != nil
		r.sent++
		if err := r.each(g.server, call, func(row []driver.Value) error {
			rows++
			if literal := carry.Literal(field.Column, row[0]); row[0] != nil && !seen[literal] {
				seen[literal], values = true, append(values, joinValue{literal, carry.Key(field.Column, row[1])})
			}
			return nil
		}); err != nil || rows > mostJoinValues {
			return nil, err
		}
	}
	return values, nil
}

func writeIn(w *plan.Writer, literals []string) {
	w.SQL(" IN (")
	for i, literal := range literals {
		w.Comma(i)
		w.SQL(literal)
	}
	if len(literals) == 0 {
		w.SQL("NULL")
	}
	w.SQL(")")
}

// rowLiteral is the values of columns as SQL, in parentheses if there are several.
func rowLiteral(columns []*schema.Column, values []driver.Value) string {
	return parenthesised(len(columns), func(i int) string { return carry.Literal(columns[i], values[i]) })
}

// writeIdentities writes the condition for the rows with these rowLiterals.
func writeIdentities(w *plan.Writer, identity []*schema.Column, rows []string) {
	w.SQL(parenthesised(len(identity), func(i int) string { return identity[i].Quoted() }))
	if len(rows) == 1 { // MariaDB would scan the table for a list of one row
		w.SQL(" = ", rows[0])
	} else {
		writeIn(w, rows)
	}
}

func parenthesised(n int, element func(int) string) string {
	if n == 1 {
		return element(0)
	}
	elements := make([]string, n)
	for i := range elements {
		elements[i] = element(i)
	}
	return "(" + strings.Join(elements, ",") + ")"
}

func sortedKeys[T any](m map[int]T) []int { return slices.Sorted(maps.Keys(m)) }
