package randomsql

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Query is a SELECT and its arguments.
type Query struct {
	SQL  string
	Args []any

	seed uint64
	dice *dice
}

// Query makes the query of a seed.
func (s *Schema) Query(seed uint64) Query { return s.query(seed, map[uint64]bool{}, false) }

// Restate words a query so that it means the same, but the server has to take it in
// simple steps: it groups by sorting, stores operands and each reading of a CTE, and
// keeps DISTINCT aggregates from empty groups. The names of its columns may differ.
func (s *Schema) Restate(q Query) Query {
	q = s.query(q.seed, q.dice.overruled, true)
	q.SQL = strings.ReplaceAll(q.SQL, "SELECT ", "SELECT SQL_BIG_RESULT ")
	return q
}

// Shrink simplifies a query for as long as it still fails.
func (s *Schema) Shrink(q Query, fails func(Query) bool) Query {
	tried := map[uint64]bool{}
	for {
		i := slices.IndexFunc(q.dice.thrown, func(throw uint64) bool { return !tried[throw] })
		if i < 0 {
			return q
		}
		overruled := maps.Clone(q.dice.overruled)
		tried[q.dice.thrown[i]], overruled[q.dice.thrown[i]] = true, true
		if simpler := s.query(q.seed, overruled, false); len(simpler.SQL) < len(q.SQL) && fails(simpler) {
			q = simpler
		}
	}
}

// A writer writes one query.
type writer struct {
	*dice
	tables   []table // with the CTEs in sight
	mariaDB  bool
	restated bool
	names    int
	depth    int // of queries
}

// Literals that may become arguments are written between braces.
var braced = regexp.MustCompile(`\{[^}]*\}`)

func withoutBraces(sql string) string { return strings.NewReplacer("{", "", "}", "").Replace(sql) }

func (s *Schema) query(seed uint64, overruled map[uint64]bool, restated bool) Query {
	w := &writer{dice: &dice{source: rand.NewPCG(seed, 1), overruled: overruled}, tables: s.tables, mariaDB: s.mariaDB, restated: restated}
	q, withArgs := Query{seed: seed, dice: w.dice}, w.oneIn(2)
	with := w.with()
	sql, _ := w.query(nil, wanted{})
	q.SQL = braced.ReplaceAllStringFunc(with+sql, func(literal string) string {
		literal = withoutBraces(literal)
		if n, err := strconv.ParseInt(literal, 10, 64); err == nil && withArgs {
			q.Args = append(q.Args, n)
		} else if literal[0] == '\'' && withArgs {
			q.Args = append(q.Args, strings.ReplaceAll(literal[1:len(literal)-1], "''", "'"))
		} else {
			return literal
		}
		return "?"
	})
	return q
}

func (w *writer) name(prefix string) string {
	w.names++
	return prefix + strconv.Itoa(w.names)
}

func (w *writer) with() string {
	defer w.apart()()
	if !w.oneIn(8) {
		return ""
	}
	w.depth++
	defer func() { w.depth-- }()
	var sql string
	cte := table{name: "cte"}
	if w.oneIn(3) {
		cte.columns = []value{{sql: "k"}, {sql: "n"}}
		sql = "SELECT k, 0 AS n FROM " + pick(w.dice, w.tables...).name + " WHERE id < {4} UNION " + pick(w.dice, "", "ALL ") +
			"SELECT r.k, cte.n + 1 FROM cte JOIN " + pick(w.dice, "t0", "t1") + " r ON r." + pick(w.dice, "id", "k") + " = cte.k WHERE cte.n < {2}"
	} else {
		sql, cte.columns = w.query(nil, wanted{named: true})
	}
	w.tables = slices.Concat(w.tables, []table{cte, cte, cte})
	return "WITH RECURSIVE cte AS (" + sql + ") "
}

// wanted is what the place of a query asks of it.
type wanted struct {
	kinds      []kind // of its columns; nil for any
	named      bool
	strict     bool // no column is loose
	oneRow     bool
	quantified bool // under IN, ANY or ALL, which take no LIMIT
}

// query returns a block or a set operation, and its columns by name.
func (w *writer) query(outer *scope, want wanted) (string, []value) {
	defer w.apart()()
	w.depth++
	defer func() { w.depth-- }()
	if want.oneRow || !w.oneIn(8*w.depth) {
		return w.block(outer, want)
	}
	want.strict = true
	// A set operation mixes types, and only these keep their values apart then.
	if want.kinds == nil {
		for range 1 + w.below(2) {
			want.kinds = append(want.kinds, pick(w.dice, integer, text, decimal))
		}
	}
	sql, columns := w.block(outer, want)
	if !want.named {
		sql = w.stored(sql, len(want.kinds))
	}
	sql = "(" + sql + ")"
	operators := []string{" UNION ALL ", " UNION ", " EXCEPT ", " INTERSECT "}
	if want.quantified { // MySQL itself gets IN wrong over the other two
		operators = operators[:2]
	}
	for range 1 + w.below(2) {
		operand, _ := w.query(outer, want)
		sql += pick(w.dice, operators...) + "(" + w.stored(operand, len(want.kinds)) + ")"
	}
	if !want.quantified && w.oneIn(2) {
		sql += " ORDER BY " + strings.Join(w.tieBreakers(columns), ", ") + w.limit()
	}
	return sql, columns
}

// stored is the query, and in a restatement for MySQL a derived table of it.
func (w *writer) stored(sql string, columns int) string {
	if !w.restated || w.mariaDB {
		return sql
	}
	return "SELECT * FROM (" + sql + ") rows_of (" + strings.Join([]string{"c1", "c2"}[:columns], ", ") + ")"
}

// tieBreakers orders rows by all that they show.
func (w *writer) tieBreakers(items []value) (keys []string) {
	for i, item := range items {
		if keys = append(keys, strconv.Itoa(i+1)+w.direction()); item.loose {
			keys = append(keys, "HEX("+item.sql+")")
		}
	}
	return keys
}

func (w *writer) direction() string { return pick(w.dice, "", " DESC") }

func (w *writer) limit() string {
	return pick(w.dice, "", " LIMIT {3}", " LIMIT {1}", " LIMIT {2}, {4}", " LIMIT {5} OFFSET {1}", " LIMIT {300}")
}
