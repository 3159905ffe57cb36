package shardmysql_test

import (
	"database/sql"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

func ddlSpec(layout mysqltest.Layout) mysqltest.Spec {
	return mysqltest.Spec{
		Layout: layout,
		Rules: `
users:   {key: id, by: mod}
orders:  {key: user_id, by: mod}
regions: {broadcast: true}
s:       {key: user_id, by: mod}
s2:      {key: user_id, by: mod}
loose:   {key: user_id, by: mod, foreignKeys: unenforced}
hashed:  {key: code}
wide:    {broadcast: true}`,
		Setup: []string{
			"CREATE TABLE plain (id INT PRIMARY KEY)",
			"CREATE TABLE regions (id INT PRIMARY KEY, name VARCHAR(20))",
			"CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR(20))",
			"CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, user_id BIGINT, qty INT DEFAULT 1, note VARCHAR(20), CHECK (qty > 0))",
			"INSERT INTO plain VALUES (1), (2)",
			"INSERT INTO regions VALUES (1, 'north'), (2, 'south')",
			"INSERT INTO users VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')",
			"INSERT INTO orders VALUES (1, 1, 1, 'one'), (2, 2, 2, 'two'), (3, 3, 9, 'three'), (4, 3, 4, NULL), (5, 4, 5, 'fiv')",
		},
	}
}

// together runs subtests all at once. DDL spends its time waiting out leases,
// and t.Parallel would run only as many as there are processors.
type together struct {
	t *testing.T
	sync.WaitGroup
}

func (g *together) run(name string, f func(*testing.T)) { g.Go(func() { g.t.Run(name, f) }) }

func TestDDLCases(t *testing.T) {
	files, err := filepath.Glob("testdata/ddl/*.cases")
	if err != nil || len(files) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	all := together{t: t}
	defer all.Wait()
	for _, file := range files {
		for _, layout := range []mysqltest.Layout{mysqltest.Tables, mysqltest.Servers} {
			all.run(strings.TrimSuffix(filepath.Base(file), ".cases")+"-"+string(layout), func(t *testing.T) {
				cases, err := os.ReadFile(file)
				dir := t.TempDir()
				if err == nil {
					err = os.WriteFile(filepath.Join(dir, filepath.Base(file)), cases, 0o600)
				}
				if err != nil {
					t.Fatal(err)
				}
				mysqltest.RunSuite(t, dir, ddlSpec(layout))
			})
		}
	}
}

func ddlMust(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}

func ddlFails(t *testing.T, db *sql.DB, statement string, texts ...string) {
	t.Helper()
	_, err := db.Exec(statement)
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%s: want an error with %q, got %v", statement, text, err)
		}
	}
}

// ddlText is a result as text, with a line for each row.
func ddlText(t *testing.T, db *sql.DB, query string) string {
	t.Helper()
	_, rows, _ := strings.Cut(ddlTable(t, db, query, math.MaxInt), "\n")
	return rows
}

// ddlTable is a line with all the columns' names, then the first columns of each row.
func ddlTable(t *testing.T, db *sql.DB, query string, first int) string {
	t.Helper()
	rows, err := db.Query(query)
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	defer rows.Close()
	columns, _ := rows.Columns()
	lines := []string{strings.Join(columns, " ")}
	for rows.Next() {
		values, targets := make([]string, len(columns)), make([]any, len(columns))
		for i := range targets {
			targets[i] = new(sql.NullString)
		}
		if err := rows.Scan(targets...); err != nil {
			t.Fatal(err)
		}
		for i, target := range targets {
			values[i] = target.(*sql.NullString).String
		}
		lines = append(lines, strings.Join(values[:min(first, len(values))], " "))
	}
	if err := rows.Err(); err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return strings.Join(lines, "\n")
}

func TestDDL(t *testing.T) {
	all := together{t: t}
	defer all.Wait()
	all.run("errors name the logical table", ddlErrorTexts)
	all.run("cut short", ddlCutShort)
	all.run("create and drop cut short", ddlCreateAndDropCutShort)
	all.run("other processes", ddlOtherProcesses)
	all.run("unique key under writes", ddlUniqueUnderWrites)
	all.run("recorded layout", ddlRecordedLayout)
	all.run("shards made by others", ddlAdoptedShards)
	all.run("one time for all rows", ddlOneTime)
}

func ddlErrorTexts(t *testing.T) {
	w := mysqltest.NewWorld(t, ddlSpec(mysqltest.Servers))
	w.Exec("CREATE TABLE s (user_id BIGINT, n INT, t VARCHAR(12), UNIQUE one (user_id, t), CONSTRAINT positive CHECK (n > 0), "+
		"CONSTRAINT a_name_of_sixty_four_characters_which_is_the_most_that_MySQL_has FOREIGN KEY (user_id) REFERENCES users (id))",
		"INSERT INTO s VALUES (1, 1, 'orders_1'), (2, 1, 'x')")
	database := regexp.MustCompile(ddlText(t, w.Plain, "SELECT DATABASE()"))
	home := ddlText(t, w.Sharded, "SELECT DATABASE()")
	for _, statement := range []string{
		"INSERT INTO s VALUES (1, 1, 'orders_1')",
		"INSERT INTO s VALUES (1, 0, '')",
		"INSERT INTO s VALUES (1, 'orders_1', '')",
		"INSERT INTO orders VALUES (9, 1, 0, '')",
		"DELETE FROM users WHERE id = 1",
		"CREATE UNIQUE INDEX one_n ON s (n)",
		"ALTER TABLE orders ADD CONSTRAINT small CHECK (qty < 8)",
		"ALTER TABLE s MODIFY nothing INT",
		"CREATE TABLE s (user_id INT)",
		"DROP TABLE s2, hashed",
		"SELECT * FROM s2",
	} {
		_, want := w.Plain.Exec(statement)
		_, got := w.Sharded.Exec(statement)
		if want == nil || fmt.Sprint(got) != database.ReplaceAllString(want.Error(), home) {
			t.Errorf("%s:\nwant %v\n got %v", statement, want, got)
		}
	}
}

func ddlCutShort(t *testing.T) {
	spec := ddlSpec(mysqltest.Servers)
	spec.Network = mysqltest.NewNetwork()
	w := mysqltest.NewWorld(t, spec)
	for name, action := range map[string]mysqltest.Action{"before": mysqltest.DropBefore, "after": mysqltest.DropAfter} {
		// A second run of this on one shard would add a second index, and no error.
		statement := "ALTER TABLE orders ADD INDEX (qty, note)"
		spec.Network.Inject(mysqltest.Fault{Action: action, Match: "`orders_3` ADD INDEX"})
		ddlFails(t, w.Sharded, statement, "table orders", "done on shards 1-2", "stopped at shard 3", "run it again")
		ddlFails(t, w.Sharded, "ALTER TABLE orders ADD x INT", statement)
		w.Check(t, mysqltest.Steps("SELECT * FROM orders ;; SHOW COLUMNS FROM orders")...)

		ddlMust(t, w.Plain, statement)
		ddlMust(t, mysqltest.Open(t, "shardmysql", w.DSN), "/* "+name+" */ "+statement)
		const indexes = "SELECT DISTINCT index_name FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = '%s' ORDER BY 1"
		want := ddlText(t, w.Plain, fmt.Sprintf(indexes, "orders"))
		for shard, alias := range []string{"a", "b", "a", "b"} {
			if got := ddlText(t, w.Physical(alias), fmt.Sprintf(indexes, fmt.Sprint("orders_", shard))); got != want {
				t.Errorf("lost %s the ALTER: shard %d has the indexes %q, want %q", name, shard, got, want)
			}
		}
	}

	// Shard 3 has a row that fails this, which shows only in the second run.
	const failing = "ALTER TABLE orders ADD y INT, ADD CONSTRAINT small CHECK (qty < 8)"
	spec.Network.Inject(mysqltest.Fault{Action: mysqltest.DropAfter, Match: "`orders_2` ADD y"})
	ddlFails(t, w.Sharded, failing, "run it again")
	spec.Network.Inject(mysqltest.Fault{Action: mysqltest.DropBefore, Match: "`orders_1` DROP COLUMN"})
	ddlFails(t, w.Sharded, failing, "undoing it on shards 1-2 stopped")
	w.Check(t, mysqltest.Steps("ALTER TABLE orders ADD z INT ;; INSERT INTO orders (id, user_id, qty) VALUES (31, 1, 9), (32, 2, 9)")...)
}

func ddlCreateAndDropCutShort(t *testing.T) {
	spec := ddlSpec(mysqltest.Servers)
	spec.Network = mysqltest.NewNetwork()
	w := mysqltest.NewWorld(t, spec)
	const create = "CREATE TABLE s (user_id INT)"
	spec.Network.Inject(mysqltest.Fault{Action: mysqltest.DropAfter, Match: "`s_3` (user_id"})
	ddlFails(t, w.Sharded, create, "table s", "run again")
	w.Check(t, mysqltest.Steps("SELECT * FROM s ;; DESCRIBE s ;; "+create+" ;; INSERT INTO s VALUES (1), (2)")...)

	spec.Network.Inject(mysqltest.Fault{Action: mysqltest.DropBefore, Match: "`s_1` TO "})
	ddlFails(t, w.Sharded, "RENAME TABLE s TO s2", "table s", "run it again")
	spec.Network.Inject(mysqltest.Fault{Action: mysqltest.DropBefore, Match: "`s_0` TO "})
	ddlFails(t, w.Sharded, "RENAME TABLE s TO s2", "table s", "run it again")
	w.Check(t, mysqltest.SQL("RENAME TABLE s TO s2"))

	spec.Network.Inject(mysqltest.Fault{Action: mysqltest.DropBefore, Match: "`s2_1`, "})
	ddlFails(t, w.Sharded, "DROP TABLE s2", "table s2", "run it again")
	w.Check(t, mysqltest.Steps("DROP TABLE s2 ;; SELECT * FROM s2")...)
}

func ddlOtherProcesses(t *testing.T) {
	w := mysqltest.NewWorld(t, ddlSpec(mysqltest.Servers))
	other := mysqltest.Open(t, "shardmysql", w.DSN)
	// The same text now has the key in another place.
	const insert = "INSERT INTO s VALUES (1, 2)"
	w.Exec("CREATE TABLE s (user_id INT, n INT)")
	for _, db := range []*sql.DB{w.Plain, other} {
		ddlMust(t, db, insert)
	}
	w.Exec("ALTER TABLE s MODIFY n INT FIRST")
	for _, db := range []*sql.DB{other, w.Plain} {
		ddlMust(t, db, insert)
	}

	var migrators sync.WaitGroup
	for i := range 3 {
		db := mysqltest.Open(t, "shardmysql", w.DSN)
		migrators.Go(func() {
			for _, statement := range []string{"CREATE TABLE IF NOT EXISTS s2 (user_id INT)", fmt.Sprintf("ALTER TABLE s2 ADD c%d INT", i)} {
				if _, err := db.Exec(statement); err != nil {
					t.Errorf("%s: %v", statement, err)
				}
			}
		})
	}
	migrators.Wait()
	const columns = "SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = '%s' ORDER BY ordinal_position"
	want := ddlText(t, w.Sharded, fmt.Sprintf(columns, "s2"))
	for shard, alias := range []string{"a", "b", "a", "b"} {
		if got := ddlText(t, w.Physical(alias), fmt.Sprintf(columns, fmt.Sprint("s2_", shard))); got != want || strings.Count(got, "c") != 3 {
			t.Errorf("shard %d has the columns %q, and the table %q", shard, got, want)
		}
	}
	ddlMust(t, w.Sharded, "DROP TABLE s2")
	w.Check(t, mysqltest.SQL("UPDATE s SET n = n"))
}

// A duplicate that is written when every shard has the key, by a process that
// does not know it yet, and committed only after the lease, must still be found.
func ddlUniqueUnderWrites(t *testing.T) {
	spec := ddlSpec(mysqltest.Servers)
	spec.Network = mysqltest.NewNetwork()
	w := mysqltest.NewWorld(t, spec)
	altered := spec.Network.Inject(mysqltest.Fault{Action: mysqltest.StallAfter, Match: "`orders_0` (qty)"})
	draining := spec.Network.Inject(mysqltest.Fault{Action: mysqltest.StallBefore, Match: "`orders_0` COMMENT"})
	var ddl sync.WaitGroup
	ddl.Go(func() {
		if _, err := w.Sharded.Exec("CREATE UNIQUE INDEX one ON orders (qty)"); !strings.HasPrefix(fmt.Sprint(err), "Error 1062 (23000): Duplicate entry '2'") {
			t.Errorf("want the server's bare error, got %v", err)
		}
	})
	<-altered.Struck()
	tx, err := w.Physical("b").Begin()
	if err == nil {
		_, err = tx.Exec("INSERT INTO orders_1 VALUES (50, 1, 2, '')")
	}
	if err != nil {
		t.Fatal(err)
	}
	altered.Release()
	<-draining.Struck()
	draining.Release()
	const waiting = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE 'Waiting for table metadata%'"
	for ddlText(t, w.Physical("b"), waiting) == "0" && !t.Failed() {
		time.Sleep(5 * time.Millisecond)
	}
	if err := tx.Commit(); err != nil {
		t.Fatal(err)
	}
	ddl.Wait()
	ddlMust(t, w.Plain, "INSERT INTO orders VALUES (50, 1, 2, '')")
	w.Check(t, mysqltest.Steps("INSERT INTO orders VALUES (51, 1, 2, '') ;; DESCRIBE orders")...)
}

func ddlRecordedLayout(t *testing.T) {
	dsn := mysqltest.Shared(t, 0).NewDatabase(t)
	plain := mysqltest.Open(t, "mysql", dsn)
	open := func(rules string) *sql.DB { return mysqltest.Open(t, "shardmysql", dsn+"?shard="+rules) }
	ddlMust(t, open("orders:code:2"), "CREATE TABLE orders (code VARCHAR(9) COLLATE utf8mb4_bin, n INT)", "INSERT INTO orders VALUES ('a', 1)")

	record := regexp.MustCompile(`"definition":"\w+"`).ReplaceAllString(ddlText(t, plain, "SELECT * FROM _shardmysql_layouts"), "DIGEST")
	const want = `orders 1 {"rule":"key=code by=hash shards=2 databases=home name=orders_%d",` +
		`"layout":{"table":"orders","key":"code","by":"hash","shards":2,"databases":["home"],"name":"orders_%d"},"key":{"name":"code","dataType":"varchar",` +
		`"columnType":"varchar(9)","charset":"utf8mb4","collation":"utf8mb4_bin","length":9},DIGEST}`
	if record != want {
		t.Errorf("the stored record changed:\nwant %s\n got %s", want, record)
	}
	if got, want := ddlText(t, plain, "SHOW TABLES LIKE '%orders%'"), "_shardmysql_shape_orders\norders_0\norders_1"; got != want {
		t.Errorf("the stored tables are %q, want %q", got, want)
	}

	for _, statement := range []string{"SELECT * FROM orders", "INSERT INTO orders VALUES ('b', 2)", "DROP TABLE orders", "CREATE TABLE orders (code INT, n INT)"} {
		ddlFails(t, open("orders:code:4"), statement, "table orders", "shards=2", "shards=4", "restore the config")
		ddlFails(t, open("orders:n:2"), statement, "table orders", "key=code", "key=n")
	}
	ddlMust(t, open("items:id:2"), "CREATE TABLE items (id INT)")
	for _, statement := range []string{"SELECT * FROM items JOIN orders", "CREATE TABLE orders (code INT)"} {
		ddlFails(t, open("items:id:2"), statement, "table orders", "add it to the config")
	}

	ddlMust(t, plain, "CREATE TABLE users (id INT)")
	for _, statement := range []string{"SELECT * FROM users", "CREATE TABLE IF NOT EXISTS users (id INT)", "DROP TABLE users"} {
		ddlFails(t, open("users:id:2"), statement, "table users", "unsplit")
	}

	ddlMust(t, plain, "ALTER TABLE orders_0 MODIFY code VARCHAR(9) COLLATE utf8mb4_general_ci")
	ddlFails(t, open("orders:code:2"), "SELECT * FROM orders", "table orders", "utf8mb4_bin", "change the column back")
}

func ddlAdoptedShards(t *testing.T) {
	dsn := mysqltest.Shared(t, 0).NewDatabase(t)
	root := mysqltest.Open(t, "mysql", dsn)
	ddlMust(t, root, "CREATE TABLE kinds (id INT PRIMARY KEY)")
	for shard := range 3 {
		ddlMust(t, root, fmt.Sprintf("CREATE TABLE orders_%d (user_id INT, kind INT, KEY (kind), CONSTRAINT c%[1]d CHECK (user_id >= 0), "+
			"CONSTRAINT k%[1]d FOREIGN KEY (kind) REFERENCES kinds (id))", shard))
	}
	database := ddlText(t, root, "SELECT DATABASE()")
	ddlMust(t, root, "CREATE USER "+database, "GRANT SELECT ON "+database+".* TO "+database)
	reader := database + strings.TrimPrefix(dsn, "root")
	for _, dsn := range []string{reader, dsn} {
		ddlFails(t, mysqltest.Open(t, "shardmysql", dsn+"?shard=orders:user_id:2"), "SELECT * FROM orders", "also a table orders_2")
		ddlFails(t, mysqltest.Open(t, "shardmysql", dsn+"?shard=orders:user_id:4"), "SELECT * FROM orders", "expects a table orders_3")
		db := mysqltest.Open(t, "shardmysql", dsn+"?shard=orders:user_id:3")
		for query, want := range map[string]string{
			"SELECT COUNT(*) FROM orders": "0",
			"SHOW TABLES":                 "kinds\norders",
			"SELECT table_name, column_name FROM information_schema.statistics WHERE table_schema = DATABASE() ORDER BY 1": "kinds id\norders kind",
		} {
			if got := ddlText(t, db, query); got != want {
				t.Errorf("%s as %.4s: got %q, want %q", query, dsn, got, want)
			}
		}
	}

	db := mysqltest.Open(t, "shardmysql", dsn+"?shard=orders:user_id:3")
	ddlMust(t, db, "ALTER TABLE orders DROP CONSTRAINT c0, DROP FOREIGN KEY k0", "INSERT INTO orders VALUES (-1, 7), (-2, 7), (-3, 7), (-4, 7), (-5, 7), (-6, 7)")
	for shard := range 3 {
		ddlMust(t, root, fmt.Sprintf("ALTER TABLE orders_%d ADD late INT", shard))
	}
	ddlMust(t, db, "SELECT late FROM orders WHERE user_id = 1")
	if got := ddlText(t, db, "SHOW COLUMNS FROM orders LIKE 'late'"); !strings.HasPrefix(got, "late int") {
		t.Errorf("a column added behind the driver's back is shown as %q", got)
	}
}

func ddlOneTime(t *testing.T) {
	spec := ddlSpec(mysqltest.Servers)
	spec.Network = mysqltest.NewNetwork()
	w := mysqltest.NewWorld(t, spec)
	const add = "ALTER TABLE orders ADD seen DATETIME(6) DEFAULT CURRENT_TIMESTAMP(6)"
	spec.Network.Inject(mysqltest.Fault{Action: mysqltest.DropBefore, Match: "`orders_3` ADD seen"})
	ddlFails(t, w.Sharded, add, "run it again")
	ddlMust(t, w.Sharded, add)
	if got := ddlText(t, w.Sharded, "SELECT COUNT(DISTINCT seen), MAX(seen) < NOW(6) FROM orders"); got != "1 1" {
		t.Errorf("the number of times, and whether the clock runs again: %s", got)
	}
}
