package main

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/internal/admin"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

const (
	password = "s3cr3t-Pw"
	// shopSchema has 5 orders: two in shard 1, and one in each of the others.
	shopSchema = `CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id INT, note VARCHAR(20));
CREATE TABLE regions (code CHAR(2) PRIMARY KEY);
INSERT INTO orders VALUES (1, 0, 'tea'), (2, 1, '緑茶'), (3, 2, NULL), (4, 3, 'a\nb\t'), (5, 5, '007');
INSERT INTO regions VALUES ('eu')`
)

// A shop has its even shards in home and the odd ones in b, on a second server.
type shop struct {
	*testing.T
	home, b string // plain DSNs
	dsn     string
}

func newShop(t *testing.T) shop {
	s := shop{T: t, home: mysqltest.Shared(t, 0).NewDatabase(t), b: mysqltest.Shared(t, 1).NewDatabase(t)}.configure(4)
	if out, err := s.run(shopSchema, "sql"); err != nil {
		t.Fatal(out, err)
	}
	return s
}

func (s shop) configure(shards int) shop {
	return s.withTables(fmt.Sprintf("orders: {key: user_id, by: mod, shards: %d, databases: [home, b]}, regions: {broadcast: true}", shards))
}

func (s shop) withTables(rules string) shop {
	file := filepath.Join(s.TempDir(), "shards.yaml")
	config := fmt.Sprintf("databases: {b: %q}\ntables: {%s}\n", s.b, rules)
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		s.Fatal(err)
	}
	s.dsn = s.home + "?shardConfig=" + url.QueryEscape(file)
	return s
}

// run runs the command in this process.
func (s shop) run(input string, args ...string) (string, error) {
	var out, progress strings.Builder
	root := newRootCommand()
	root.SetArgs(append([]string{"--dsn", s.dsn}, args...))
	root.SetIn(strings.NewReader(input))
	root.SetOut(&out)
	root.SetErr(&progress)
	err := root.ExecuteContext(s.Context())
	if progress.Len() > 0 || strings.Contains(fmt.Sprint(&out, err), password) {
		s.Errorf("%q printed a password or a progress bar: %s%s%v", args, &out, &progress, err)
	}
	return out.String(), err
}

// expect looks for the wanted texts, in order, in the output and the error. Only
// one that starts with "Error" allows an error.
func (s shop) expect(input string, args []string, want ...string) {
	s.Helper()
	out, err := s.run(input, args...)
	if err != nil {
		out += "Error: " + err.Error()
	}
	rest, ok := out, err == nil || strings.Contains(strings.Join(want, ""), "Error")
	for _, text := range want {
		var found bool
		_, rest, found = strings.Cut(rest, text)
		ok = ok && found
	}
	if !ok {
		s.Errorf("%q printed\n%s\nwant %q", args, out, want)
	}
}

func (s shop) plant(dsn string, statements ...string) {
	s.Helper()
	db := mysqltest.Open(s, "mysql", dsn)
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			s.Fatal(err)
		}
	}
}

func words(args ...string) []string { return args }

func TestSQL(t *testing.T) {
	s := newShop(t)
	s.expect("", words("sql", "SELECT id, note FROM orders WHERE id > ? ORDER BY id LIMIT ?", "1", "3"), `┌────┬──────┐
│ id │ note │
├────┼──────┤
│  2 │ 緑茶 │
│  3 │ NULL │
│  4 │ a    │
│    │ b\t  │
└────┴──────┘
3 rows
`)
	s.expect("", words("sql", "--json", "--", "SELECT ?, ?, ?, ?, ?", "-7", "007", "'7'", "NULL", "18446744073709551615"), `[[-7,"007","7",null,18446744073709551615]]}`)
	s.expect("", words("sql", "INSERT INTO orders (user_id) VALUES (?)", "8"), "OK, 1 row affected, insert ID ")
	s.expect("BEGIN; DELETE FROM orders; ROLLBACK; SELECT COUNT(*) n FROM orders", words("sql", "--json"), `{"rowsAffected":6,`, `{"columns":["n"],"rows":[[6]]}`)
	s.expect("BEGIN; DELETE FROM orders", words("sql"), "Error: the statements ended inside a transaction")
	s.expect("SELECT 1;\n-- next\n\nSELECT\n  nothing FROM orders;\nDELETE FROM orders", words("sql"), "1 row\nError: line 4: Error 1054")
	s.expect("", words("sql", "DELETE FROM orders WHERE id = ?; SELECT 1", "1"), "Error: arguments need exactly one statement")
	s.expect("DELIMITER //\nDO 1//", words("sql", "-f", "-"), "Error: line 1: DELIMITER is not needed")
	s.expect(`SET sql_mode = 'NO_BACKSLASH_ESCAPES'; SELECT '\' a; SELECT COUNT(*) FROM orders`, words("sql", "--json"), `[["\\"]]`, "[[6]]")
	s.expect("", words("sql", "-f", "absent.sql"), "Error: open absent.sql")

	file := filepath.Join(t.TempDir(), "program.sql")
	if err := os.WriteFile(file, []byte("CREATE PROCEDURE p() BEGIN SELECT 1 a; SELECT 2 b; END;\nCALL p();\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s.expect("", words("sql", "--file", file), "OK\n", "│ a │", "│ b │")

	s.plant(s.home, "CREATE TABLE kinds (d DATE, t DATETIME(3), n DECIMAL(30,2), b VARBINARY(2), f FLOAT, o BOOL)",
		"INSERT INTO kinds VALUES ('2024-02-29', '2024-02-29 01:02:03.4', 12345678901234567890.1, X'00ff', 0.1, 1)")
	for _, s.dsn = range []string{s.dsn, s.dsn + "&parseTime=true"} {
		s.expect("", words("sql", "--json", "SELECT * FROM kinds"), `[["2024-02-29","2024-02-29 01:02:03.400",12345678901234567890.10,"0x00FF",0.1,1]]`)
	}
}

func TestExplain(t *testing.T) {
	s := newShop(t)
	s.expect("", words("explain", "SELECT note FROM orders WHERE user_id = ?", "7"), "orders  1 shard in b  orders_3", "SQL for b", "orders_3", "arguments: 7", "How it runs")
	s.expect("", words("explain", "DELETE FROM orders", "--json"), `"name": "orders_3"`, `"database": "b"`, `"sql": "DELETE`, `"steps"`)
	s.expect("", words("sql", "--json", "SELECT COUNT(*) FROM orders"), "[[5]]")
	s.expect("", words("explain", "SELECT * FROM orders WHERE user_id = ?"), "Error", "takes 1 argument")
}

func TestExplainUsesUpNoIDAndMakesNoPeriod(t *testing.T) {
	s := shop{T: t, home: mysqltest.Shared(t, 0).NewDatabase(t), b: mysqltest.Shared(t, 1).NewDatabase(t)}
	s = s.withTables("bills: {key: id, shards: 2, id: serial}, events: {key: day, by: time, period: year}}\nids: {serial: {type: pattern, pattern: 'B-{n:3}'}")
	s.expect("CREATE TABLE bills (id CHAR(5) PRIMARY KEY); CREATE TABLE events (id BIGINT PRIMARY KEY, day DATE)", words("sql"))
	s.expect("", words("explain", "INSERT INTO bills VALUES (NULL)"), "INSERT INTO `bills_", "stand-ins")
	s.expect("", words("explain", "INSERT INTO events (day) VALUES (NULL)"), "INSERT INTO `events_0000`")
	s.expect("", words("explain", "INSERT INTO events (day) VALUES ('2020-05-05')"), "new period is made: events_2020 in home")
	s.expect("", words("status", "events"), "events: 2 shards", "Worker leases: none")
	s.expect("INSERT INTO bills VALUES (NULL); SELECT * FROM bills", words("sql"), "B-001")
}

func TestStatus(t *testing.T) {
	s := newShop(t)
	s.plant(s.home, "CREATE TABLE _shardmysql_workers (layout VARBINARY(64), worker BIGINT, reserved_until BIGINT)",
		"INSERT INTO _shardmysql_workers VALUES ('0/10/12', 1, 1), ('0/10/12', 2, 4102444800000), ('0/10/12', 3, 4102444800000)")
	s.expect("", words("status"), "orders: 4 shards by mod of user_id, 5 rows", "orders_0  home  ████████████              1  ", "orders_1  b     ████████████████████████  2  ",
		"KiB\n\nregions: 2 copies, 1 row,", "layout\n     2-3  2100-01-01 00:00:00 UTC", "Unresolved transactions: none")

	for id := range 60 {
		s.plant(s.b, fmt.Sprintf("INSERT INTO orders_3 VALUES (%d, 3, '')", 100+id))
	}
	s.expect("", words("status", "orders"), "Skew: orders_3 has 3.8 times")
	s.plant(s.b, "DROP TABLE orders_1")
	out, err := s.run("", "status", "--json")
	var status admin.Status
	if err := errors.Join(err, json.Unmarshal([]byte(out), &status)); err != nil {
		t.Fatal(err)
	}
	if orders := status.Tables[0]; orders.Rows != 63 || !orders.Skewed || orders.Shards[1].State != admin.Absent || orders.Shards[3].Bytes == 0 {
		t.Error(out)
	}
}

func TestStatusOfManyShardsFitsAScreen(t *testing.T) {
	table := &admin.TableStatus{Name: "orders", Key: "id", By: "hash"}
	for i := range 1024 {
		at := admin.Location{Shard: i, Database: "home", Table: fmt.Sprint("orders_", i)}
		table.Shards = append(table.Shards, admin.ShardStatus{Location: at, State: admin.Present, Size: admin.Size{Rows: int64(i) * 1e5}})
	}
	var out strings.Builder
	printTable(&out, table, false)
	for line := range strings.Lines(out.String()) {
		if len([]rune(line)) > 90 || strings.Count(out.String(), "\n") > 30 || !strings.Contains(out.String(), "orders_1023") {
			t.Fatal(out.String())
		}
	}
}

// A login that the server refuses stands for a server that is down.
func TestReportsGoOnWithoutAServer(t *testing.T) {
	up := newShop(t)
	down := func(dsn string) string { return strings.Replace(dsn, "root@", "root:"+password+"@", 1) }
	up.plant(up.home, "INSERT INTO orders_0 VALUES (9, 1, '')")
	s := shop{T: t, home: up.home, b: down(up.b)}.configure(4)
	const failure = "Error: the report is incomplete:\n  database \"b\": "
	s.expect("", words("status"), "orders_1  b     unreachable", "orders_2  home  █", failure)
	s.expect("", words("check"), "orders: 1 finding, incomplete", "misplaced", failure)
	s.expect("", words("recover"), failure)

	s = shop{T: t, home: down(up.home), b: up.b}.configure(4)
	s.expect("", words("status"), "orders_0  home  unreachable", "orders_1  b     █", `Error: the report is incomplete:`, `database "home": `)
	for _, command := range []string{"status", "check", "recover"} {
		s.expect("", words(command, s.dsn), "Error")
	}
}

func TestCheckExitCodes(t *testing.T) {
	s := newShop(t)
	exit := func(want int, args ...string) {
		t.Helper()
		cmd := process(t, s.dsn, args...)
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != want {
			t.Errorf("%v: %s", cmd.ProcessState, out)
		}
	}
	exit(0, "check")
	s.expect("", words("check"), "orders: ok (read 5 rows in 4 shards)\nregions: ok (read 1 row in 2 copies)\nNo findings.")
	s.configure(2).expect("", words("check"), "config", "its rows are laid out by", "Error: "+errFindings.Error())
	s.plant(s.b, "DELETE FROM regions")
	exit(1, "check")
	exit(2, "check", "users")
	s.expect("", words("check", "--json"), `"kind": "copies"`, `"b lacks it, and home has it"`, "Error: "+errFindings.Error())
}

func TestReportsFollowPeriodsAndRanges(t *testing.T) {
	s := shop{T: t, home: mysqltest.Shared(t, 0).NewDatabase(t), b: mysqltest.Shared(t, 1).NewDatabase(t)}.
		withTables("events: {key: at, by: time, period: year, name: events_%Y, databases: [b]}, scores: {key: n, by: range, bounds: [10]}")
	s.expect("CREATE TABLE events (at TIMESTAMP NULL); CREATE TABLE scores (n INT);\n"+
		"INSERT INTO events VALUES ('2020-05-01'), ('2021-05-01'), (NULL); INSERT INTO scores VALUES (9), (10)", words("sql"), "3 rows", "2 rows")
	s.expect("", words("status"), "by time of at, 3 rows", "events_2020  b  █", "events_2021  b  █", "scores: 2 shards by range of n, 2 rows")
	s.expect("", words("check"), "events: ok (read 3 rows", "scores: ok (read 2 rows")
	s.plant(s.b, "INSERT INTO events_2020 VALUES ('2021-01-01'), ('2019-01-01')")
	s.plant(s.home, "INSERT INTO scores_0 VALUES (10)")
	s.expect("", words("check"), "belongs to events_2021 in b", "at = '2019-01-01 00:00:00' has no shard", "n = 10 belongs to scores_1", "Error: "+errFindings.Error())
}

func TestCheckNeedsOnlySelect(t *testing.T) {
	s := newShop(t)
	s.plant(s.b, "DELETE FROM regions", "INSERT INTO orders_1 VALUES (1, 1, '')")
	for _, dsn := range []*string{&s.home, &s.b} {
		database := (*dsn)[strings.LastIndex(*dsn, "/")+1:]
		s.plant(*dsn, "CREATE USER IF NOT EXISTS reader@'127.0.0.1' IDENTIFIED BY '"+password+"'", "GRANT SELECT ON "+database+".* TO reader@'127.0.0.1'")
		*dsn = strings.Replace(*dsn, "root@", "reader:"+password+"@", 1)
	}
	s.configure(4).expect("", words("check"), "duplicate", "copies", "2 findings in all.\nError: "+errFindings.Error())
}

func TestRecover(t *testing.T) {
	s := newShop(t)
	s.expect("", words("recover"), "No unresolved transactions.")

	network := mysqltest.NewNetwork()
	client, err := sql.Open("shardmysql", shop{T: t, home: network.DSN(s.home), b: network.DSN(s.b)}.configure(4).dsn)
	if err != nil {
		t.Fatal(err)
	}
	// The client dies between the decision and the commit of its branch.
	decided := network.Inject(mysqltest.Fault{Action: mysqltest.StallAfter, Match: "COMMIT", Server: mysqltest.Shared(t, 0)})
	network.Inject(mysqltest.Fault{Action: mysqltest.DropBefore, Match: "XA COMMIT"})
	go func() {
		<-decided.Struck()
		network.RefuseDials(true)
		decided.Release()
	}()
	for range 8 { // and so do the connections that it has for retrying
		network.Inject(mysqltest.Fault{Action: mysqltest.DropBefore, Match: "XA COMMIT"})
	}
	_, _ = client.Exec("INSERT INTO regions VALUES ('us')")
	client.Close()

	s.expect("", words("status"), "Unresolved transactions (", "  b            home        '")
	s.expect("", words("recover"), "Resolved\n", "  committed  b            home        '")
	s.expect("", words("check", "regions"), "ok (read 2 rows in 2 copies)")
}
