package shardmysql_test

import (
	"database/sql"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

var (
	streamRows = flag.Int("stream", 200_000, "how many rows TestResultsStream reads")
	manyShards = flag.Int("shards", 64, "how many shards TestManyShards has")
)

func TestLongOrderedReads(t *testing.T) {
	t.Parallel()
	for _, layout := range []mysqltest.Layout{mysqltest.Tables, mysqltest.Servers} {
		w := mysqltest.NewWorld(t, ordersSpec(layout, 3000))
		for _, order := range []string{"id", "id DESC", "qty, id", "qty DESC, id DESC", "note, id", "note DESC, id DESC", "qty, id DESC", "user_id, id"} {
			w.Check(t,
				mysqltest.SQL("SELECT * FROM orders ORDER BY "+order),
				mysqltest.SQL("SELECT id FROM orders WHERE id % ? = 1 ORDER BY "+order, 2),
				mysqltest.SQL("SELECT id FROM orders WHERE id % 100 = 1 ORDER BY "+order),
				mysqltest.SQL("SELECT id + 1 FROM orders ORDER BY "+order+" LIMIT ? OFFSET ?", 30, 2000))
		}
	}
}

// It is not parallel, so that the memory that it sees is its own.
func TestResultsStream(t *testing.T) {
	db := mysqltest.Open(t, "shardmysql", configured(t, mysqltest.Shared(t, 0).NewDatabase(t), fmt.Sprintf(
		"databases: {b: %q}\ntables: {wide: {key: id, by: mod, shards: 4, databases: [home, b], id: none}}", mysqltest.Shared(t, 1).NewDatabase(t))))
	run(t, db, "CREATE TABLE wide (id INT PRIMARY KEY, n INT)")
	for from := 0; from < *streamRows; from += 50_000 {
		values := make([]string, min(50_000, *streamRows-from))
		for i := range values {
			values[i] = fmt.Sprintf("(%d,%d)", from+i, -from-i)
		}
		run(t, db, "INSERT INTO wide VALUES "+strings.Join(values, ","))
	}
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	for _, order := range []string{"", " ORDER BY id", " ORDER BY n DESC"} {
		before, most, count := heap(), 0, 0
		rows, err := db.Query("SELECT id, REPEAT('x', 400) FROM wide" + order) // 80 MB by default
		must(t, err)
		for ; rows.Next(); count++ {
			var id int
			var text sql.RawBytes
			if must(t, rows.Scan(&id, &text)); order != "" && id != count {
				t.Fatalf("%s: row %d has ID %d", order, count, id)
			}
			if count%(*streamRows/5) == 0 {
				most = max(most, heap()-before)
			}
		}
		must(t, rows.Err())
		rows.Close()
		equal(t, "rows"+order, count, *streamRows)
		if t.Logf("%q: %d MB", order, most>>20); most > 32<<20 {
			t.Errorf("reading%s held %d MB", order, most>>20)
		}
	}
}

func TestManyShards(t *testing.T) {
	t.Parallel()
	spec := ordersSpec(mysqltest.Servers, 3000)
	spec.Shards = *manyShards
	w := mysqltest.NewWorld(t, spec)
	// Sent to each shard of a server, these are more placeholders than a statement can have.
	many := slices.Repeat([]any{7}, 140_000 / *manyShards)
	w.Check(t,
		mysqltest.SQL("SELECT * FROM orders ORDER BY qty DESC, id LIMIT ?", 20),
		mysqltest.SQL("SELECT * FROM orders ORDER BY id"),
		mysqltest.SQL("SELECT id FROM orders WHERE qty IN (?"+strings.Repeat(",?", len(many)-1)+")", many...),
		mysqltest.SQL("SELECT qty, COUNT(*), AVG(id) FROM orders GROUP BY qty"),
		mysqltest.SQL("SELECT a.id, b.id FROM orders a JOIN orders b ON b.id = a.qty WHERE a.user_id = ?", 9),
		mysqltest.SQL("UPDATE orders SET note = 'z' WHERE qty = ?", 14),
		mysqltest.SQL("DELETE FROM orders ORDER BY id DESC LIMIT 100"))
}

func TestOneConnectionServesManyGoroutines(t *testing.T) {
	t.Parallel()
	db := mysqltest.NewWorld(t, ordersSpec(mysqltest.Servers, 1000)).Sharded
	db.SetMaxOpenConns(1)
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			for query, want := range map[string]int{
				"SELECT id FROM orders ORDER BY id":                                    1000,
				"SELECT COUNT(*) FROM orders GROUP BY qty":                             50,
				"SELECT b.id FROM orders a JOIN orders b ON b.id = a.qty AND a.id = 1": 1,
			} {
				if got, err := columnIn[int](t.Context(), db, query); err != nil || len(got) != want {
					t.Errorf("%s: %d rows and error %v, want %d rows", query, len(got), err, want)
				}
			}
		})
	}
	callers.Wait()
}

func TestQueueHandsOutEachRowOnce(t *testing.T) {
	t.Parallel()
	db := mysqltest.NewWorld(t, ordersSpec(mysqltest.Servers, 2000)).Sharded // a tiny shard would be scanned, and locked whole
	// No worker ends its transaction, so each must get the next rows and lock no others.
	for worker := range 8 {
		tx, err := db.Begin()
		must(t, err)
		defer tx.Rollback()
		var want []int
		for id := 3*worker + 1; id <= min(3*worker+3, 20); id++ {
			want = append(want, id)
		}
		equal(t, "the worker's rows", column[int](t, tx, "SELECT id FROM orders WHERE id <= ? ORDER BY id LIMIT 3 FOR UPDATE SKIP LOCKED", 20), want)
	}
}

func TestLockingReadsLock(t *testing.T) {
	t.Parallel()
	db := mysqltest.NewWorld(t, ordersSpec(mysqltest.Servers, 40)).Sharded
	for _, query := range []string{"SELECT id FROM orders WHERE id = 6", "SELECT id FROM orders WHERE qty = 42", "SELECT MAX(id) FROM orders WHERE qty = 42"} {
		tx, err := db.Begin()
		must(t, err)
		equal(t, query, column[int](t, tx, query+" FOR UPDATE"), []int{6})
		if _, err := db.Exec("SELECT id FROM orders WHERE user_id = 1 FOR UPDATE NOWAIT"); serverErrorNumber(err) != 3572 && serverErrorNumber(err) != 1205 {
			t.Errorf("%s: got %v, want the row to be locked", query, err)
		}
		must(t, tx.Rollback())
	}
}
