package shardmysql_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// costSpec has 2,000 people who have each written one post and liked one.
func costSpec(layout mysqltest.Layout) mysqltest.Spec {
	rows := make([]string, 2000)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d,%d,'%s')", i, (i*7+1)%len(rows), []string{"new", "old"}[i%3%2])
	}
	spec := mysqltest.Spec{
		Layout:  layout,
		Rules:   "people: {key: id, by: mod}\nposts: {key: other, by: mod}\nlikes: {key: id}",
		Params:  "interpolateParams=true",
		Network: mysqltest.NewNetwork(),
	}
	for _, table := range []string{"people", "posts", "likes"} {
		spec.Setup = append(spec.Setup,
			"CREATE TABLE "+table+" (id INT PRIMARY KEY, other INT, state ENUM('old','new'), KEY (other))",
			"INSERT INTO "+table+" VALUES "+strings.Join(rows, ","))
	}
	return spec
}

func TestReadsCostWhatTheyNeed(t *testing.T) {
	for _, layout := range []mysqltest.Layout{mysqltest.Tables, mysqltest.Servers} {
		t.Run(string(layout), func(t *testing.T) {
			spec := costSpec(layout)
			w := mysqltest.NewWorld(t, spec)
			t.Run("joins", func(t *testing.T) { joinsReadFewRows(t, w, layout) })
			t.Run("lists", func(t *testing.T) { listsAreSplit(t, w, spec.Network) })
			t.Run("locks", func(t *testing.T) { gatheredRowsAreLocked(t, w) })
			if layout == mysqltest.Servers {
				t.Run("limit", func(t *testing.T) { gatheringIsLimited(t, w) })
			}
		})
	}
}

// rowsRead counts the rows that the world's servers have read so far.
func rowsRead(t *testing.T, w *mysqltest.World, layout mysqltest.Layout) (total int) {
	aliases := []string{"home"}
	if layout == mysqltest.Servers {
		aliases = append(aliases, "b")
	}
	for _, alias := range aliases {
		for _, counter := range []string{"Handler_read_key", "Handler_read_next", "Handler_read_rnd_next"} {
			var name string
			var n int
			must(t, w.Physical(alias).QueryRow("SHOW GLOBAL STATUS LIKE '"+counter+"'").Scan(&name, &n))
			total += n
		}
	}
	return total
}

func joinsReadFewRows(t *testing.T, w *mysqltest.World, layout mysqltest.Layout) {
	cost := func(query string) int {
		w.Check(t, mysqltest.SQL(query, 5))
		start := rowsRead(t, w, layout)
		before := rowsRead(t, w, layout)
		column[int](t, w.Sharded, query, 5)
		return rowsRead(t, w, layout) - before - (before - start) // asking reads rows too
	}
	for _, query := range []string{
		"SELECT l.id FROM people u JOIN posts p ON p.other = u.id JOIN likes l ON l.other = p.id WHERE u.id = ?",
		"SELECT COUNT(*) FROM likes l LEFT JOIN posts p ON p.id = l.other LEFT JOIN people u ON u.id = p.other WHERE l.id = ?",
		"SELECT id FROM posts WHERE id IN (SELECT other FROM likes WHERE id = ?)",
		"SELECT (SELECT COUNT(*) FROM likes l WHERE l.other = p.id) FROM posts p WHERE p.other = ?",
		"SELECT l.id FROM (SELECT id FROM posts WHERE other = ?) p JOIN likes l ON l.other = p.id",
	} {
		if read := cost(query); read > 200 {
			t.Errorf("%s read %d rows", query, read)
		}
	}
	if read := cost("SELECT COUNT(*) FROM posts p JOIN likes l ON l.other + ? = p.id"); read < 2000 {
		t.Errorf("a join of whole tables counts as %d rows", read)
	}
}

func listsAreSplit(t *testing.T, w *mysqltest.World, network *mysqltest.Network) {
	branch := regexp.MustCompile(`people_(\d).*? IN \(([\d,]*)\)`)
	for _, query := range []string{
		"SELECT other FROM people WHERE id IN (?, 2, 5, ?, 9)",
		"SELECT SUM(other) FROM people WHERE id IN (?, 2, 5, ?, 9)",
	} {
		w.Check(t, mysqltest.SQL(query, 1, 6))
		var lists []string
		for _, sql := range network.Record(func() { column[int](t, w.Sharded, query, 1, 6) }).SQL() {
			for _, match := range branch.FindAllStringSubmatch(sql, -1) {
				lists = append(lists, match[1]+":"+match[2])
			}
		}
		slices.Sort(lists)
		equal(t, query, lists, []string{"1:1,5,9", "2:2,6"})
	}
}

func gatheredRowsAreLocked(t *testing.T, w *mysqltest.World) {
	const join = "SELECT p.id FROM likes l JOIN posts p ON p.id = l.other WHERE l.id IN (1, 2, 3, 4) ORDER BY p.state, l.state "
	locks := map[string][]bool{"FOR UPDATE": {true, true}, "": {false, false}}
	if !w.Server("home").MariaDB() {
		locks["FOR UPDATE OF p"] = []bool{false, true}
	}
	for lock, want := range locks {
		tx, err := w.Sharded.Begin()
		must(t, err)
		for i, post := range column[int](t, tx, join+lock) {
			_, errLike := columnIn[int](t.Context(), w.Sharded, "SELECT id FROM likes WHERE id = ? FOR UPDATE NOWAIT", i+1)
			_, errPost := columnIn[int](t.Context(), w.Sharded, "SELECT id FROM posts WHERE id = ? FOR UPDATE NOWAIT", post)
			equal(t, "a like and a post are locked by "+lock, []bool{errLike != nil, errPost != nil}, want)
		}
		must(t, tx.Rollback())
	}
}

func gatheringIsLimited(t *testing.T, w *mysqltest.World) {
	db := openChanged(t, w.DSN, func(c *shardmysql.Config) { c.GatherLimit = 1000 })
	// These fit because the shards group and cut their own rows.
	for _, query := range []string{
		"SELECT CONCAT_WS(' ', state, COUNT(*), SUM(other), AVG(other), MIN(id), BIT_OR(id)) FROM people GROUP BY state ORDER BY state",
		"SELECT COUNT(DISTINCT id) FROM people",
		"SELECT COUNT(DISTINCT other % 5) FROM people",
		"SELECT COUNT(*) FROM people u JOIN posts p ON p.other = u.id",
		"SELECT SUM(id) FROM (SELECT id FROM people ORDER BY other LIMIT 5) d",
		"SELECT DISTINCT state FROM people ORDER BY state",
	} {
		equal(t, query, column[string](t, db, query), column[string](t, w.Plain, query))
	}
	_, err := columnIn[int](t.Context(), db, "SELECT COUNT(*) FROM posts p JOIN likes l ON l.other = p.id")
	wantRefusal(t, err, "more than 1000 bytes of rows from the shards; narrow it, join on the shard key, or raise gatherLimit")
}
