package shardmysql_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

func batchOf(head, row string, count int, args func(i int) []any) mysqltest.Step {
	step := mysqltest.SQL(head + strings.Repeat(row+",", count-1) + row)
	for i := range count {
		step.Args = append(step.Args, args(i)...)
	}
	return step
}

// TestLongBatchesStoreWhatArgumentsWould holds the literals that long batches are
// sent as against arguments, for every pair of a column type and a value.
func TestLongBatchesStoreWhatArgumentsWould(t *testing.T) {
	types := []string{
		"TINYINT", "BIGINT UNSIGNED", "DECIMAL(30,12)", "FLOAT", "DOUBLE", "VARCHAR(30)", "VARCHAR(30) CHARACTER SET latin1", "VARBINARY(30)",
		"DATE", "DATETIME(3)", "TIMESTAMP(2) NULL", "TIME", "YEAR", "ENUM('1','0','é')", "BIT(8)",
	}
	values := []any{
		nil, true, -1, 2, uint64(math.MaxUint64), 2.5, 0.1, 1e-7, 123456789.123456789, 1e30, "", "0", "1.5", "12.3456789012345", "é😀", "é", `'\"` + "\x00\n?", "\xff",
		[]byte("é"),
		[]byte{0xff},
		[]byte(nil), "2026-01-02 03:04:05.6789", "20260102",
		time.Time{},
		time.Date(2026, 1, 2, 23, 59, 59, 999999999, time.UTC),
	}
	var columns []string
	for i, kind := range types {
		columns = append(columns, fmt.Sprintf("c%d %s", i, kind))
	}
	w := mysqltest.NewWorld(t, mysqltest.Spec{Rules: "t: {key: k, by: mod}", Setup: []string{"CREATE TABLE t (k INT, n INT, " + strings.Join(columns, ", ") + ")"}})
	for _, mode := range []string{"DEFAULT", "'NO_BACKSLASH_ESCAPES'"} {
		steps := mysqltest.Steps("DELETE FROM t ;; SET sql_mode = " + mode)
		for c := range types {
			steps = append(steps, batchOf(fmt.Sprintf("INSERT IGNORE INTO t (k, n, c%d) VALUES ", c), "(1, ?, ?)", len(values), func(i int) []any { return []any{i, values[i]} }))
		}
		w.Check(t, steps...)
	}
}

func TestLargeBatches(t *testing.T) {
	network := mysqltest.NewNetwork()
	w := mysqltest.NewWorld(t, mysqltest.Spec{Layout: mysqltest.Servers, Network: network, Rules: "t: {key: k, by: mod}", Setup: []string{
		"CREATE TABLE t (id BIGINT PRIMARY KEY AUTO_INCREMENT, k INT, u INT, n INT NOT NULL DEFAULT 0, UNIQUE (u))",
		"INSERT INTO t (id, k, u) VALUES (1, 1, 700), (2, 1, 1500)",
	}})
	distinct := func(i int) []any { return []any{i, i} }
	w.Check(t, batchOf("INSERT INTO t (k, u) VALUES ", "(?, ?)", 2000, distinct))
	upsert := batchOf("INSERT INTO t (k, u) VALUES ", "(?, ?)", 2000, distinct)
	upsert.SQL += " ON DUPLICATE KEY UPDATE n = n + 1"
	if trips := network.Record(func() { w.Check(t, upsert) }).RoundTrips(); trips > 1000 {
		t.Errorf("two rows that meet others cost a batch %d round trips", trips)
	}

	// The IDs take this statement past the limit on placeholders.
	const most = 65535
	full := batchOf("INSERT INTO t (k) VALUES ", "(?)", most, func(i int) []any { return []any{i / (most - 1)} })
	result, err := w.Sharded.Exec(full.SQL, full.Args...)
	must(t, err)
	first, err := result.LastInsertId()
	must(t, err)
	equal(t, "IDs", column[string](t, w.Sharded, "SELECT CONCAT_WS(' ', COUNT(*), MIN(id), MAX(id * k)) FROM t WHERE u IS NULL"), []string{fmt.Sprint(most, first, first+most-1)})
}

func TestWritesTakeFewRoundTrips(t *testing.T) {
	network := mysqltest.NewNetwork()
	w := mysqltest.NewWorld(t, mysqltest.Spec{Network: network, Shards: 16, Rules: "t: {key: k, by: mod}", Setup: []string{
		"CREATE TABLE t (id BIGINT PRIMARY KEY AUTO_INCREMENT, k INT, n INT, note VARCHAR(9), KEY (n))",
		"INSERT INTO t VALUES (1, 1, 1, 'a'), (2, 2, 2, 'b')",
	}})
	w.Check(t, mysqltest.Steps("UPDATE t SET n = 3 WHERE note = 'b' ;; DELETE FROM t WHERE n = 9 ;; UPDATE t SET nope = 1 WHERE n = 9 ;; UPDATE t SET n = 4 WHERE note = 5")...)
	for _, c := range []struct {
		step mysqltest.Step
		most int
	}{
		{mysqltest.SQL("UPDATE t SET note = ? WHERE n = ?", "x", 1), 5},
		{mysqltest.SQL("UPDATE t SET k = ?, note = ? WHERE id = ?", 2, "y", 2), 8},
		{batchOf("INSERT INTO t (k, note) VALUES ", "(?, ?)", 1000, func(i int) []any { return []any{i, "z"} }), 16 + 2 + 4}, // the last for a lease of IDs
	} {
		exec := func() {
			_, err := w.Sharded.Exec(c.step.SQL, c.step.Args...)
			must(t, err)
		}
		exec()
		if log := network.Record(exec); log.RoundTrips() > c.most {
			t.Errorf("%.60s: %d round trips, want at most %d: %.60q", c.step.SQL, log.RoundTrips(), c.most, log.SQL())
		}
	}
}

func TestWritesUnderForeignKeysAndTriggers(t *testing.T) {
	for _, layout := range []mysqltest.Layout{mysqltest.Tables, mysqltest.Remote} {
		w := mysqltest.NewWorld(t, mysqltest.Spec{
			Layout: layout,
			Rules:  "users: {key: id, by: mod}\norders: {key: user_id, by: mod}\nnotes: {key: user_id, by: mod}\nstamps: {key: user_id, by: mod}",
			Setup: []string{
				"CREATE TABLE users (id INT PRIMARY KEY)",
				"CREATE TABLE orders (id INT PRIMARY KEY, user_id INT, n INT, FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE)",
				"CREATE TABLE notes (id INT PRIMARY KEY, user_id INT, edits INT DEFAULT 0, FOREIGN KEY (user_id) REFERENCES users (id))",
				"CREATE TABLE stamps (id INT PRIMARY KEY, user_id INT, n INT)",
				"CREATE TRIGGER counts BEFORE UPDATE ON notes FOR EACH ROW SET NEW.edits = OLD.edits + 1",
				"CREATE TRIGGER doubles BEFORE INSERT ON stamps FOR EACH ROW SET NEW.n = NEW.n * 2",
				"INSERT INTO users VALUES (1), (2), (3), (4), (8)",
				"INSERT INTO orders VALUES (1, 1, 0), (2, 2, 0), (3, 3, 0)",
				"INSERT INTO notes (id, user_id) VALUES (1, 4)",
				"INSERT INTO stamps VALUES (1, 1, 1), (2, 2, 2)",
			},
		})
		deleteIgnore := "DELETE IGNORE FROM users ORDER BY id LIMIT 3"
		if w.Server("home").MariaDB() {
			deleteIgnore += " !! LIMIT"
		}
		for _, line := range []string{
			"UPDATE orders SET user_id = 2 WHERE id = 1 ;; UPDATE orders SET user_id = 9 WHERE id = 1 ;; UPDATE orders SET user_id = NULL WHERE id = 3",
			"INSERT INTO orders VALUES (1, 3, 0) ON DUPLICATE KEY UPDATE user_id = VALUES(user_id) ;; UPDATE IGNORE orders SET user_id = 9",
			"INSERT INTO orders VALUES (2, 1, 0) ON DUPLICATE KEY UPDATE n = 1 ;; INSERT INTO orders VALUES (2, 9, 0) ON DUPLICATE KEY UPDATE n = 2 ;; INSERT INTO orders VALUES (2, 9, 0)",
			"UPDATE users SET id = 5 WHERE id = 4 ;; UPDATE users SET id = 7 WHERE id = 2 ;; UPDATE users SET id = 9 WHERE id = 8",
			"UPDATE notes SET user_id = 1 WHERE id = 1 ;; UPDATE notes SET user_id = 1 WHERE id = 1 ;; UPDATE notes SET edits = 0 WHERE id = 1",
			"UPDATE stamps SET user_id = 2 WHERE id = 1 !! triggers ;; INSERT INTO stamps VALUES (1, 2, 5), (3, 3, 3) ON DUPLICATE KEY UPDATE n = VALUES(n)",
			"DELETE FROM users ORDER BY id DESC ;; " + deleteIgnore,
		} {
			w.Check(t, mysqltest.Steps(line)...)
		}
	}
}
