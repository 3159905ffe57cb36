package shardmysql_test

import (
	"database/sql"
	"fmt"
	"slices"
	"testing"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// After a run of transactions the server holds an empty one, which nothing else may slip into.
func TestWhatFollowsARunOfTransactions(t *testing.T) {
	t.Parallel()
	network := mysqltest.NewNetwork()
	w := mysqltest.NewWorld(t, mysqltest.Spec{Layout: mysqltest.Servers, Network: network, Rules: "t: {key: id, by: mod}", Setup: []string{
		"CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE p (n INT)", "INSERT INTO p VALUES (0)",
	}})
	conn, err := w.Sharded.Conn(t.Context())
	must(t, err)
	defer conn.Close()
	transact := func(options *sql.TxOptions, work func(*sql.Tx)) {
		tx, err := conn.BeginTx(t.Context(), options)
		must(t, err)
		work(tx)
		must(t, tx.Commit())
	}
	touch := func(tx *sql.Tx) { run(t, tx, "UPDATE p SET n = 0") }
	seesOthers := func(tx *sql.Tx) bool {
		before := column[int](t, tx, "SELECT n FROM p")
		run(t, w.Sharded, "UPDATE p SET n = n + 1")
		return column[int](t, tx, "SELECT n FROM p")[0] != before[0]
	}
	for name, check := range map[string]func() bool{
		"no BEGIN is sent": func() bool {
			return !slices.Contains(network.Record(func() { transact(nil, touch) }).SQL(), "START TRANSACTION")
		},
		"a lone write commits": func() bool {
			run(t, conn, "UPDATE p SET n = 7")
			return column[int](t, w.Sharded, "SELECT n FROM p")[0] == 7
		},
		"a rollback undoes": func() bool {
			run(t, conn, "BEGIN", "UPDATE p SET n = 7", "ROLLBACK", "BEGIN", "UPDATE p SET n = 8", "ROLLBACK")
			return column[int](t, conn, "SELECT n FROM p")[0] == 0
		},
		"the snapshot is fresh": func() (fresh bool) {
			run(t, w.Sharded, "UPDATE p SET n = 7")
			transact(nil, func(tx *sql.Tx) { fresh = column[int](t, tx, "SELECT n FROM p")[0] == 7 && !seesOthers(tx) })
			return fresh
		},
		"another level holds": func() (sees bool) {
			transact(&sql.TxOptions{Isolation: sql.LevelReadCommitted}, func(tx *sql.Tx) { sees = seesOthers(tx) })
			return sees
		},
		"the session's new level holds": func() (sees bool) {
			transact(nil, func(tx *sql.Tx) {
				run(t, tx, "UPDATE p SET n = 0", "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
			})
			transact(nil, func(tx *sql.Tx) { sees = seesOthers(tx) })
			run(t, conn, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
			return sees
		},
		"home can be a branch": func() bool {
			for id := range 4 {
				for range 10 {
					transact(nil, touch)
				}
				transact(nil, func(tx *sql.Tx) { run(t, tx, fmt.Sprintf("INSERT INTO t VALUES (%d)", id), "UPDATE p SET n = 7") })
			}
			return column[int](t, w.Sharded, "SELECT n FROM p, t WHERE n = 7")[3] == 7
		},
	} {
		for range 10 {
			transact(nil, touch)
		}
		equal(t, name, check(), true)
	}
}
