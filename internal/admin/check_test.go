package admin_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/admin"
	"github.com/shardmysql/shardmysql/internal/engine"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

func TestMain(m *testing.M) { mysqltest.Main(m) }

// shop has the even shards in database a, on home's server, and the odd ones in b, on another.
func shop(t *testing.T, network *mysqltest.Network) *mysqltest.World {
	return mysqltest.NewWorld(t, mysqltest.Spec{
		Layout: mysqltest.Servers, Network: network,
		Rules: `users: {key: org, by: mod, id: none, unique: trusted}
notes: {key: org, by: mod, id: none}
regions: {broadcast: true}
tags: {broadcast: true}`,
		Setup: []string{
			"CREATE TABLE regions (code CHAR(2) PRIMARY KEY, name VARCHAR(20), rate FLOAT, extra JSON)",
			"CREATE TABLE tags (name VARCHAR(9))",
			"CREATE TABLE users (id INT PRIMARY KEY, org INT NOT NULL, email VARCHAR(40) COLLATE utf8mb4_unicode_ci, region CHAR(2), UNIQUE KEY email (email), " +
				"UNIQUE KEY own (org, id), CONSTRAINT sane CHECK (id > 0), CONSTRAINT lives FOREIGN KEY (region) REFERENCES regions (code))",
			"CREATE TABLE notes (org INT, body TEXT, at DATETIME(3), size INT, UNIQUE KEY start (body(4), at))",
			"CREATE TRIGGER tidy BEFORE INSERT ON notes FOR EACH ROW SET NEW.size = 1",
			"INSERT INTO regions VALUES ('eu', 'Europe', 0.1, '{\"a\": 1}'), ('us', NULL, NULL, NULL)",
			"INSERT INTO tags VALUES ('new'), ('new'), (NULL)",
			"INSERT INTO users VALUES (1, 0, 'zoë@x', 'eu'), (2, 1, 'bo@x', NULL), (3, 2, NULL, NULL), (4, 3, NULL, NULL)",
			"INSERT INTO notes (org, body, at) VALUES (0, 'milk and eggs', '2024-01-01'), (1, 'milk', '2024-01-01 00:00:00.001'), (NULL, NULL, NULL)",
		},
	})
}

func behind(t *testing.T, db *sql.DB) *engine.Engine {
	e, err := engine.Behind(t.Context(), db)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func exec(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, s := range statements {
		if _, err := db.Exec(s); err != nil {
			t.Fatalf("%s: %v", s, err)
		}
	}
}

// check words each finding and error in a line.
func check(t *testing.T, db *sql.DB, tables ...string) (lines []string) {
	t.Helper()
	report, err := admin.Check(t.Context(), behind(t, db), tables, func(string, int64, int64) {})
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range report.Findings {
		lines = append(lines, strings.Join(append([]string{fmt.Sprintf("%s %s: %s", f.Kind, f.Table, f.Message)}, f.Details...), " | "))
	}
	return append(lines, report.Errors...)
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.EqualFunc(got, want, strings.Contains) {
		t.Errorf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func TestCheckFindsEachFault(t *testing.T) {
	w := shop(t, nil)
	expect(t, check(t, w.Sharded))
	for _, c := range []struct {
		name, table, database, plant, undo string
		want                               []string
	}{
		{
			"missing shard", "users", "b", "RENAME TABLE users_3 TO gone", "RENAME TABLE gone TO users_3",
			[]string{"missing users: no such table: users_3 in b"},
		},
		{
			"missing first shard", "users", "a", "RENAME TABLE users_0 TO gone", "RENAME TABLE gone TO users_0",
			[]string{"missing users: no such table: users_0 in a"},
		},
		{
			"missing copy", "tags", "b", "RENAME TABLE tags TO gone", "RENAME TABLE gone TO tags",
			[]string{"missing tags: no such table: tags in b"},
		},
		{
			"column added to the first shard", "users", "a", "ALTER TABLE users_0 ADD age DATE", "ALTER TABLE users_0 DROP age",
			[]string{"drift users: users_0 in a: not defined like users_1 in b | + `age` date DEFAULT NULL"},
		},
		{
			"lost key", "users", "b", "ALTER TABLE users_1 DROP KEY email", "ALTER TABLE users_1 ADD UNIQUE KEY email (email)",
			[]string{"drift users: users_1 in b: not defined like users_0 in a | - UNIQUE KEY `email` (`email`)"},
		},
		{
			"renamed column", "users", "b", "ALTER TABLE users_1 RENAME COLUMN email TO mail", "ALTER TABLE users_1 RENAME COLUMN mail TO email",
			[]string{"rows were not checked there"},
		},
		{
			"stray trigger", "notes", "b", "CREATE TRIGGER stray AFTER DELETE ON notes_1 FOR EACH ROW SET @a = 1", "DROP TRIGGER stray",
			[]string{"drift notes: notes_1 in b: not defined like notes_0 in a | + TRIGGER AFTER DELETE"},
		},
		{
			"misplaced row", "users", "b", "INSERT INTO users_1 (id, org) VALUES (9, 6)", "DELETE FROM users_1 WHERE id = 9",
			[]string{"misplaced users: users_1 in b: the key puts 1 of its 2 rows elsewhere | id = 9, org = 6 belongs to users_2 in a"},
		},
		{
			"row copied to another shard", "users", "b", "INSERT INTO users_1 (id, org) VALUES (3, 2)", "DELETE FROM users_1 WHERE id = 3",
			[]string{"misplaced users", "key PRIMARY: id = 3 is in 2 shards", "key own: org = 2, id = 3 is in 2 shards"},
		},
		{
			"duplicate on one server", "users", "a", "INSERT INTO users_2 (id, org) VALUES (1, 2)", "DELETE FROM users_2 WHERE id = 1",
			[]string{"duplicate users: key PRIMARY: id = 1 is in 2 shards | users_0 in a: id = 1 | users_2 in a: id = 1"},
		},
		{
			"duplicate by collation across servers", "users", "b", "INSERT INTO users_1 (id, org, email) VALUES (9, 1, 'ZOE@X \u00a0')", "DELETE FROM users_1 WHERE id = 9",
			[]string{"duplicate users: key email: email = 'zoë@x' is in 2 shards | users_0 in a: id = 1 | users_1 in b: id = 9"},
		},
		{
			"duplicate prefix", "notes", "b", "INSERT INTO notes_3 (org, body, at) VALUES (3, 'MILKY', '2024-01-01')", "DELETE FROM notes_3",
			[]string{"duplicate notes: key start: body(4) = 'milk', at = '2024-01-01 00:00:00.000' is in 2 shards | notes_0 in a | notes_3 in b"},
		},
		{
			"copy differs in letter case", "regions", "b", "UPDATE regions SET name = 'EUROPE' WHERE code = 'eu'", "UPDATE regions SET name = 'Europe' WHERE code = 'eu'",
			[]string{"copies regions: the copies disagree on the row with code = 'eu' | b has it otherwise than home"},
		},
		{
			"copy differs in the last bit", "regions", "a", "UPDATE regions SET rate = 0.10000001 WHERE code = 'eu'", "UPDATE regions SET rate = 0.1 WHERE code = 'eu'",
			[]string{"a has it otherwise than home"},
		},
		{
			"copy has an empty string for NULL", "regions", "a", "UPDATE regions SET name = '' WHERE code = 'us'", "UPDATE regions SET name = NULL WHERE code = 'us'",
			[]string{"code = 'us' | a has it otherwise than home"},
		},
		{
			"copy has another row", "regions", "b", "INSERT INTO regions (code) VALUES ('jp')", "DELETE FROM regions WHERE code = 'jp'",
			[]string{"code = 'jp' | b has it, and home lacks it"},
		},
		{
			"copy without a key has a row once less", "tags", "b", "DELETE FROM tags WHERE name = 'new' LIMIT 1", "INSERT INTO tags VALUES ('new')",
			[]string{"copies tags: the copies disagree on the row with name = 'new' | b has it otherwise than home"},
		},
		{
			"unsplit table", "users", "home", "CREATE TABLE users (id INT)", "DROP TABLE users",
			[]string{"home still has an unsplit table"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			exec(t, w.Physical(c.database), c.plant)
			defer exec(t, w.Physical(c.database), c.undo)
			expect(t, check(t, w.Sharded, c.table), c.want...)
		})
	}
	expect(t, check(t, w.Sharded))
}

func TestCheckListsOnlyTheFirstDuplicates(t *testing.T) {
	w := shop(t, nil)
	for id := 100; id < 130; id++ {
		exec(t, w.Physical("a"), fmt.Sprintf("INSERT INTO users_0 (id, org) VALUES (%d, 0)", id))
		exec(t, w.Physical("b"), fmt.Sprintf("INSERT INTO users_1 (id, org) VALUES (%d, 1)", id))
	}
	expect(t, check(t, w.Sharded, "users"), append(slices.Repeat([]string{"is in 2 shards"}, 20), "more duplicates than these 20")...)
}

// Each type is a shard key, whose rows must pass, and a unique key, in which the
// pair is a duplicate just if the server finds its two values equal.
func TestCheckComparesAsTheServerDoes(t *testing.T) {
	type pair struct{ typ, key, first, second string }
	pairs := []pair{
		{"BIGINT UNSIGNED", "", "18446744073709551615", "18446744073709551615"},
		{"BIGINT UNSIGNED", "", "18446744073709551615", "18446744073709551614"},
		{"DECIMAL(30,2)", "", "-1234567890123456789.50", "-1234567890123456789.5"},
		{"VARCHAR(9) CHARSET latin1", "", "'é'", "'É '"},
		{"VARCHAR(9)", "", "'a'", "'a '"},
		{"VARCHAR(9)", "", "'ß'", "'ss'"},
		{"VARCHAR(9) COLLATE utf8mb4_bin", "", "'a'", "'A'"},
		{"CHAR(9) CHARSET utf16", "", "''", "' '"},
		{"VARBINARY(9)", "", "X'ff00'", "X'ff00'"},
		{"VARBINARY(9)", "", "X'ff00'", "X'ff'"},
		{"ENUM('x','é')", "", "'é'", "'é'"},
		{"DATETIME(6)", "", "'2024-02-29 23:59:59.999999'", "'2024-02-29 23:59:59.999999'"},
		{"FLOAT", "INT", "0.1", "0.1"},
		{"TIMESTAMP NULL", "INT", "'2024-10-27 02:30:00'", "'2024-10-27 02:30:00'"},
		{"BIT(64)", "INT", "~0", "~0"},
	}
	spec := mysqltest.Spec{Layout: mysqltest.Servers, Shards: 2, Params: "parseTime=true"}
	for i := range pairs {
		spec.Rules += fmt.Sprintf("u%d: {key: k, by: mod, unique: trusted}\nk%[1]d: {key: k}\n", i)
	}
	w := mysqltest.NewWorld(t, spec)
	for i, p := range pairs {
		t.Run(p.typ+" "+p.first+" "+p.second, func(t *testing.T) {
			unique := fmt.Sprintf("(k INT, v %s, UNIQUE KEY v (v))", p.typ)
			exec(t, w.Plain, fmt.Sprintf("CREATE TABLE u%d %s", i, unique), fmt.Sprintf("INSERT INTO u%d VALUES (0, %s)", i, p.first))
			var want []string
			if _, err := w.Plain.Exec(fmt.Sprintf("INSERT INTO u%d VALUES (1, %s)", i, p.second)); err != nil {
				want = []string{"duplicate"}
			}
			exec(t, w.Physical("a"), fmt.Sprintf("CREATE TABLE u%d_0 %s SELECT 0 k, %s v", i, unique, p.first))
			exec(t, w.Physical("b"), fmt.Sprintf("CREATE TABLE u%d_1 %s SELECT 1 k, %s v", i, unique, p.second))
			expect(t, check(t, w.Sharded, fmt.Sprint("u", i)), want...)
			if p.key == "" {
				exec(t, w.Sharded, fmt.Sprintf("CREATE TABLE k%d (k %s)", i, p.typ), fmt.Sprintf("INSERT INTO k%d VALUES (%s), (%s), (NULL)", i, p.first, p.second))
				expect(t, check(t, w.Sharded, fmt.Sprint("k", i)))
			}
		})
	}
}

func TestCheckKeyOnAnExpression(t *testing.T) {
	column := "UNIQUE KEY lowered ((LOWER(v)))"
	if mysqltest.Shared(t, 0).MariaDB() {
		column = "g VARCHAR(9) COLLATE utf8mb4_bin AS (LOWER(v)), UNIQUE KEY lowered (g)"
	}
	w := mysqltest.NewWorld(t, mysqltest.Spec{Layout: mysqltest.Servers, Shards: 2, Rules: "t: {key: k, by: mod, unique: trusted}", Setup: []string{
		"CREATE TABLE t (k INT, v VARCHAR(9) COLLATE utf8mb4_bin, " + column + ")", "INSERT INTO t (k, v) VALUES (0, 'Kit'), (1, 'Kít')",
	}})
	expect(t, check(t, w.Sharded))
	exec(t, w.Sharded, "INSERT INTO t (k, v) VALUES (1, 'KIT')")
	expect(t, check(t, w.Sharded), "= 'kit' is in 2 shards")
}

// Between the commits on two servers, a row that moves is in both shards for a
// plain read, and the copies of a broadcast table differ.
func TestCheckWaitsForACommitUnderWay(t *testing.T) {
	network := mysqltest.NewNetwork()
	w := shop(t, network)
	tx, err := w.Sharded.Begin()
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range []string{"UPDATE regions SET name = 'EU' WHERE code = 'eu'", "INSERT INTO tags VALUES ('old')", "UPDATE users SET org = 0 WHERE org = 1"} {
		if _, err := tx.Exec(s); err != nil {
			t.Fatal(err)
		}
	}
	commit := network.Inject(mysqltest.Fault{Action: mysqltest.StallBefore, Match: "XA COMMIT"})
	var running sync.WaitGroup
	running.Go(func() {
		if err := tx.Commit(); err != nil {
			t.Error(err)
		}
	})
	<-commit.Struck()
	for _, table := range []string{"users", "regions", "tags"} {
		asked := network.Inject(mysqltest.Fault{Action: mysqltest.StallAfter, Match: "`" + table + map[bool]string{true: "_1"}[table == "users"] + "` WHERE", Server: w.Server("b")})
		db := mysqltest.Open(t, "shardmysql", w.DSN)
		running.Go(func() { expect(t, check(t, db, table)) })
		select {
		case <-asked.Struck():
		case <-time.After(10 * time.Second):
			t.Errorf("check had no suspicion in %s", table)
		}
		asked.Release()
	}
	commit.Release()
	running.Wait()
}

func TestCheckFindsNothingWhileRowsChange(t *testing.T) {
	w := shop(t, nil)
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	for _, statement := range []string{"UPDATE users SET org = org + 1 WHERE id = 2", "UPDATE regions SET rate = IFNULL(rate, 0) + 1 WHERE code = 'us'"} {
		writers.Go(func() {
			for ctx.Err() == nil {
				if _, err := w.Sharded.Exec(statement); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for range 15 {
		expect(t, check(t, w.Sharded, "users", "regions"))
	}
	stop()
	writers.Wait()
}
