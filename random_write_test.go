package shardmysql_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

var (
	writeSeeds = flag.Uint64("writes.seeds", 4, "how many schemas TestRandomWrites tries")
	writeSeed  = flag.Uint64("writes.seed", 0, "the first of them")
	writeRuns  = flag.Int("writes.runs", 25, "how many sequences of writes it tries on each")
)

// TestRandomWrites compares random sequences of writes with one MySQL. A long run:
//
//	go test -run TestRandomWrites -writes.seeds 200 -writes.runs 100
func TestRandomWrites(t *testing.T) {
	for seed := *writeSeed; seed < *writeSeed+*writeSeeds; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			t.Parallel()
			g := &writeMaker{Rand: rand.New(rand.NewPCG(seed, 0))} //nolint:gosec // a seeded test
			spec := g.spec(mysqltest.Layouts()[seed%4])
			w, succeeded := mysqltest.NewWorld(t, spec), 0
			for range *writeRuns {
				before := column[string](t, w.Plain, "SELECT CONCAT_WS(',', id, QUOTE(k), QUOTE(u), QUOTE(v), n) FROM t ORDER BY id")
				steps := g.sequence()
				outcome := w.Compare(steps...)
				if outcome.Verdict != mysqltest.Same {
					t.Fatalf("%s: %s\n%s\n%s %s %s\n%s\nrows: %v\nsteps: %v", outcome.Verdict, outcome.Step.SQL, outcome.Detail, spec.Layout, spec.Params, spec.Rules, spec.Setup[0], before, steps)
				}
				if outcome.Err == nil {
					succeeded++
				}
				// Generated IDs differ between the sides, so no later step may meet one.
				w.Exec("DELETE FROM t WHERE id > 1000")
			}
			if succeeded == 0 {
				t.Error("every sequence had an error")
			}
		})
	}
}

// A writeMaker makes writes to a table whose few values collide often.
type writeMaker struct {
	*rand.Rand
	args []any
}

func (g *writeMaker) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *writeMaker) spec(layout mysqltest.Layout) mysqltest.Spec {
	key := g.oneOf("k, by: mod", "k, by: mod", "id, by: mod", "u")
	keys := g.oneOf("", ", UNIQUE (u)", ", UNIQUE (u), UNIQUE (k, v)", ", UNIQUE (v, u)", ", UNIQUE (k, v), UNIQUE (u(1))", ", UNIQUE (v), UNIQUE (u)")
	text := ""
	if key == "u" { // the oracle's check of placement misses NULLs in a unique key
		text = " NOT NULL"
	}
	lenient := g.IntN(4) == 0
	params := g.oneOf("interpolateParams=true", "interpolateParams=false") + g.oneOf("", "", "&clientFoundRows=true")
	if lenient {
		params += "&sql_mode=%27%27"
	}
	return mysqltest.Spec{
		Layout: layout, Shards: []int{3, 4, 9}[g.IntN(3)], Params: params, Rules: "t: {key: " + key + "}",
		Setup: []string{"CREATE TABLE t (id BIGINT PRIMARY KEY AUTO_INCREMENT, k INT" + g.oneOf("", " NOT NULL DEFAULT 3") +
			", u VARCHAR(2)" + text + ", v INT, n INT NOT NULL DEFAULT 0" + keys + ")"},
	}
}

func (g *writeMaker) sequence() (steps []mysqltest.Step) {
	inTransaction := g.IntN(2) == 0
	if inTransaction {
		steps = append(steps, mysqltest.SQL("@begin"), mysqltest.SQL("SAVEPOINT s"))
	}
	for range 1 + g.IntN(4) {
		g.args = nil
		text := []func() string{g.insert, g.insert, g.insert, g.update, g.update, g.delete}[g.IntN(6)]()
		// After a statement that fails half-way, LAST_INSERT_ID() is not defined.
		ask := "SELECT LAST_INSERT_ID()"
		if strings.Contains(text, "), (") || strings.Contains(text, "SELECT") || strings.Contains(text, "LAST_INSERT_ID") {
			ask = "SELECT LAST_INSERT_ID(1)"
		}
		steps = append(steps, mysqltest.SQL(text, g.args...), mysqltest.SQL(ask))
		if inTransaction && g.IntN(4) == 0 {
			steps = append(steps, mysqltest.SQL(g.oneOf("SAVEPOINT s", "ROLLBACK TO s")))
		}
	}
	if inTransaction {
		steps = append(steps, mysqltest.SQL(g.oneOf("@commit", "@commit", "@commit", "@rollback")))
	}
	return steps
}

// value is a literal or a placeholder for a column.
func (g *writeMaker) value(column string) string {
	var value any = int64(1 + g.IntN(16))
	switch {
	case column != "id" && g.IntN(14) == 0:
		value = nil
	case column == "u":
		value = g.oneOf("a", "A", "b", "c", "d", "e", "f", "g", "ab", "Ab", "bc", "h", "i", "j")
	case g.IntN(12) == 0:
		return fmt.Sprintf(g.oneOf("%d + 0", "'%d'", "%d.4"), value)
	}
	if g.IntN(2) == 0 {
		g.args = append(g.args, value)
		return "?"
	}
	switch v := value.(type) {
	case nil:
		return "NULL"
	case string:
		return "'" + v + "'"
	}
	return fmt.Sprint(value)
}

func (g *writeMaker) insert() string {
	columns := []string{"id", "k", "u", "v", "n"}
	if g.IntN(5) == 0 {
		columns = columns[1:]
	}
	verb := g.oneOf("INSERT", "INSERT", "INSERT", "INSERT IGNORE", "REPLACE")
	text := verb + " INTO t (" + strings.Join(columns, ", ") + ") "
	if verb != "INSERT" && g.IntN(6) == 0 {
		return text + "SELECT " + strings.Replace(strings.Join(columns, ", "), "k, u", "k + 1, CONCAT('z', LEFT(u, 1))", 1) + " FROM t WHERE id < 6 ORDER BY id"
	}
	rows := make([]string, []int{1, 1, 2, 3, 5, 20}[g.IntN(6)])
	for i := range rows {
		values := make([]string, len(columns))
		for c, column := range columns {
			values[c] = g.value(column)
		}
		rows[i] = "(" + strings.Join(values, ", ") + ")"
	}
	if text += "VALUES " + strings.Join(rows, ", "); verb == "REPLACE" || g.IntN(3) == 0 {
		return text
	}
	if (columns[0] == "id" || len(rows) == 1) && g.IntN(8) == 0 { // or else MySQL may raise 1869
		return text + " ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id), n = 1"
	}
	return text + " ON DUPLICATE KEY UPDATE " + g.oneOf("n = n + 1", "n = n", "n = VALUES(n)", "k = VALUES(k)", "u = VALUES(u), n = n + 1",
		"k = VALUES(k), u = VALUES(u), v = VALUES(v), n = VALUES(n)", "k = k + 1", "v = v + 1, k = IFNULL(v, 0)", "v = VALUES(v)")
}

func (g *writeMaker) update() string {
	list := make([]string, 1+g.IntN(3))
	for i := range list {
		if column := g.oneOf("k", "k", "u", "v", "n"); g.IntN(2) == 0 {
			list[i] = column + " = " + g.value(column)
		} else {
			list[i] = g.oneOf("k = k + 1", "v = v + 1", "n = n + 1", "k = v", "v = k", "u = UPPER(u)", "id = id % 16 + 1", "k = DEFAULT")
		}
	}
	return "UPDATE " + g.oneOf("", "", "IGNORE ") + "t SET " + strings.Join(list, ", ") + g.rows()
}

func (g *writeMaker) delete() string { return "DELETE FROM t" + g.rows() }

// rows picks rows with given IDs, in an order that leaves the server no choice.
func (g *writeMaker) rows() string {
	order := " ORDER BY " + g.oneOf("id", "id DESC", "n, id") + g.oneOf("", "", " LIMIT 2")
	switch g.IntN(6) {
	case 0:
		return " WHERE id IN (" + g.value("id") + ", " + g.value("id") + ", " + g.value("id") + ")" + order
	case 1:
		column := g.oneOf("k", "u", "v")
		return " WHERE id < 1000 AND " + column + " = " + g.value(column) + order
	case 2:
		return " WHERE id < " + g.value("id") + order
	}
	return " WHERE id = " + g.value("id")
}
