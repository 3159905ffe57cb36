package shardmysql_test

import (
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// These answers hold the database's name, which is not the same on both sides.
func TestShowListsLogicalTables(t *testing.T) {
	t.Parallel()
	for _, layout := range []mysqltest.Layout{mysqltest.Tables, mysqltest.Remote} {
		w := mysqltest.NewWorld(t, ddlSpec(layout))
		w.Exec("CREATE VIEW Zed AS SELECT 1", "CREATE TRIGGER t BEFORE UPDATE ON orders FOR EACH ROW SET NEW.qty = 1", "ANALYZE TABLE orders")
		plain, home := ddlText(t, w.Plain, "SELECT DATABASE()"), ddlText(t, w.Sharded, "SELECT DATABASE()")
		// Only the first columns of some: the others are times and estimates.
		for statement, columns := range map[string]int{
			"SHOW TABLES":                        1,
			"SHOW FULL TABLES FROM HOME":         2,
			"SHOW TABLES LIKE 'ord%'":            1,
			"SHOW TABLES LIKE 'ORD%'":            1,
			"SHOW TABLES LIKE 'orders_1'":        1,
			"SHOW TABLE STATUS LIKE 'orders'":    4,
			"SHOW TABLE STATUS WHERE Name > 'r'": 2,
			"SHOW TRIGGERS LIKE 'orders'":        5,
			"SHOW INDEX FROM orders FROM HOME":   6,
			"SHOW CREATE TABLE HOME.users":       2,
			"SHOW FULL TABLES WHERE Table_type = 'BASE TABLE' AND Tables_in_HOME <> 'plain'":                                   2,
			"SELECT * FROM information_schema.tables WHERE table_schema = 'HOME' AND table_name LIKE 'o%' ORDER BY table_name": 6,
		} {
			var answers [2]string
			for side, name := range []string{plain, home} {
				db, query := w.Plain, strings.ReplaceAll(statement, "HOME", name)
				if side == 1 {
					db = w.Sharded
				}
				answers[side] = strings.ReplaceAll(ddlTable(t, db, query, columns), name, "HOME")
			}
			if answers[0] != answers[1] {
				t.Errorf("%s in layout %s:\nwant %q\n got %q", statement, layout, answers[0], answers[1])
			}
		}
		const rows = "SELECT table_rows FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'orders'"
		if got := ddlText(t, w.Sharded, rows); got != "5" {
			t.Errorf("layout %s: orders is said to have %s rows, want the shards' 5", layout, got)
		}
		if got := ddlText(t, w.Sharded, "SHOW CREATE TRIGGER t"); !strings.Contains(got, " ON `orders` ") {
			t.Errorf("layout %s: the trigger is shown as %s", layout, got)
		}
	}
}

func BenchmarkInformationSchemaAt1024Shards(b *testing.B) {
	db := mysqltest.Open(b, "shardmysql", mysqltest.Shared(b, 0).NewDatabase(b)+"?shard=orders:user_id:1024")
	if _, err := db.Exec("CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, n INT, KEY (user_id), CHECK (n > 0))"); err != nil {
		b.Fatal(err)
	}
	for name, query := range map[string]string{
		"show":        "SHOW TABLES",
		"tables":      "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'orders'",
		"columns":     "SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'orders'",
		"statistics":  "SELECT index_name FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = 'orders'",
		"constraints": "SELECT constraint_name FROM information_schema.table_constraints WHERE constraint_schema = DATABASE() AND table_name = 'orders'",
		"checks":      "SELECT check_clause FROM information_schema.check_constraints WHERE constraint_schema = DATABASE()",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := db.QueryRow(query).Scan(new(string)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
