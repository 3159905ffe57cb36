package shardmysql_test

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// TestPlacement compares each kind of rule with one MySQL.
func TestPlacement(t *testing.T) {
	for _, suite := range []string{"range", "time", "spelling"} {
		for layout, params := range map[mysqltest.Layout]string{mysqltest.Tables: "parseTime=true", mysqltest.Servers: "interpolateParams=true"} {
			t.Run(suite+"/"+string(layout), func(t *testing.T) {
				t.Parallel()
				dir := "testdata/placement/" + suite
				spec := mysqltest.ReadSpec(t, dir)
				spec.Layout, spec.Params = layout, params
				mysqltest.RunSuite(t, dir, spec)
			})
		}
	}
}

// A placed is a database of a test in this file, whose every failure is fatal.
type placed struct {
	t *testing.T
	*sql.DB
}

func (p placed) run(statements ...string) {
	p.t.Helper()
	for _, statement := range statements {
		if _, err := p.Exec(statement); err != nil {
			p.t.Fatalf("%s: %v", statement, err)
		}
	}
}

func (p placed) expect(query, want string) {
	p.t.Helper()
	var got sql.NullString
	if err := p.QueryRow(query).Scan(&got); err != nil || got.String != want {
		p.t.Fatalf("%s: got %q, %v, want %q", query, got.String, err, want)
	}
}

func (p placed) refuses(statement, cause string) {
	p.t.Helper()
	if _, err := p.Exec(statement); err == nil || !strings.Contains(err.Error(), cause) {
		p.t.Fatalf("%s: got %v, want an error with %q", statement, err, cause)
	}
}

// process opens the database as another process would: it shares nothing with the others.
func process(t *testing.T, config shardmysql.Config) placed {
	t.Helper()
	connector, err := shardmysql.NewConnector(config)
	if err != nil {
		t.Fatal(err)
	}
	db := sql.OpenDB(connector)
	t.Cleanup(func() { db.Close() })
	return placed{t, db}
}

func oneTable(t *testing.T, table shardmysql.Table) (shardmysql.Config, placed) {
	t.Helper()
	dsn := mysqltest.Shared(t, 0).NewDatabase(t)
	return shardmysql.Config{DSN: dsn, Tables: map[string]shardmysql.Table{"t": table}}, placed{t, mysqltest.Open(t, "mysql", dsn)}
}

func TestRangesPrune(t *testing.T) {
	t.Parallel()
	network := mysqltest.NewNetwork()
	w := mysqltest.NewWorld(t, mysqltest.Spec{Network: network, Rules: `
n: {key: k, by: range, bounds: [10, 20, 30]}
d: {key: k, by: time, period: month, placed: "DATE_FORMAT(k, 'd_%Y%m')"}`, Setup: []string{
		"CREATE TABLE n (k INT)", "CREATE TABLE d (k DATETIME)", "INSERT INTO d VALUES ('2024-01-05'), ('2024-02-05'), ('2024-03-05')",
	}})
	for query, want := range map[string]string{
		"SELECT * FROM n WHERE k >= 10 AND k < 30":                         "n_1 n_2",
		"DELETE FROM n WHERE k < 10 OR k > 35":                             "n_0 n_3",
		"SELECT * FROM d WHERE k >= '2024-02-01' AND k < '2024-03-01'":     "d_202402",
		"SELECT COUNT(*) FROM d WHERE k BETWEEN '2023-1-1' AND '2024-2-1'": "d_202401 d_202402",
	} {
		placed{t, w.Sharded}.run(query) // the first run also asks a shard for the columns
		log := network.Record(func() { placed{t, w.Sharded}.run(query) })
		asked := regexp.MustCompile(`\b[nd]_\d+`).FindAllString(strings.Join(log.SQL(), " "), -1)
		if got := strings.Join(slices.Compact(slices.Sorted(slices.Values(asked))), " "); got != want {
			t.Errorf("%s asks %s, want %s", query, got, want)
		}
	}
}

// TestAdoption lays tables out as each tool would, with its function written in SQL.
func TestAdoption(t *testing.T) {
	numbers := []string{"0", "1", "2", "3", "6", "7", "42", "1023", "4294967297", "1234567890123456789"}
	signed := append([]string{"-1", "-6"}, numbers...)
	words := []string{"'007'", "'+7'", "'12'", "'alice'", "'Alice'", "'bob'", "'zoé'", "'kit '"}
	const long = "(k ^ (k >> 32)) & 0xFFFFFFFF"
	for name, c := range map[string]struct {
		rule, column string
		keys         []string
		tables       string
		placed       string // the table of the key k
	}{
		"gorm": {
			"by: gorm, shards: 10, databases: [a]", "BIGINT", numbers,
			"a.t_00 a.t_01 a.t_02 a.t_03 a.t_04 a.t_05 a.t_06 a.t_07 a.t_08 a.t_09", "CONCAT('a.t_0', k % 10)",
		},
		"gorm with strings": {
			"by: gorm, shards: 4, databases: [a]", "VARCHAR(20)", words,
			"a.t_0 a.t_1 a.t_2 a.t_3", "CONCAT('a.t_', IF(k REGEXP '^[+]?[0-9]+$', CAST(k AS SIGNED), CRC32(k)) % 4)",
		},
		"ShardingSphere MOD": {
			"by: shardingsphere-mod, shards: 4", "BIGINT", signed,
			"a.t_0 b.t_1 a.t_2 b.t_3", "ELT(1 + (k & 3), 'a.t_0', 'b.t_1', 'a.t_2', 'b.t_3')",
		},
		"ShardingSphere HASH_MOD": {
			"by: shardingsphere-hash-mod, javaType: Long, shards: 3", "BIGINT", signed,
			"a.t_0 b.t_1 a.t_2", "ELT(1 + LEAST(" + long + ", 4294967296 - (" + long + ")) % 3, 'a.t_0', 'b.t_1', 'a.t_2')",
		},
		"ShardingSphere INLINE": {
			"by: mod, places: [a.t_0, b.t_1, a.t_2, b.t_0, a.t_1, b.t_2]", "BIGINT", numbers,
			"a.t_0 a.t_1 a.t_2 b.t_0 b.t_1 b.t_2", "CONCAT(IF(k % 2, 'b', 'a'), '.t_', k % 3)",
		},
		"ShardingSphere INTERVAL": {
			"by: time, period: month", "DATETIME",
			[]string{"'2024-01-31 23:59:59'", "'2024-02-01 00:00:00'", "'2024-04-01 00:00:00'"},
			"b.t_202401 b.t_202402 a.t_202404", "CONCAT(IF(MONTH(k) < 3, 'b', 'a'), DATE_FORMAT(k, '.t_%Y%m'))",
		},
		"kingshard hash": {
			"by: kingshard-hash, locations: [2, 1]", "BIGINT", signed,
			"a.t_0000 a.t_0001 b.t_0002", "ELT(1 + (k | 0) % 3, 'a.t_0000', 'a.t_0001', 'b.t_0002')",
		},
		"Gaea hash with strings": {
			"by: gaea-hash, locations: [1, 2]", "VARCHAR(20)", words,
			"a.t_0000 b.t_0001 b.t_0002", "ELT(1 + IF(k REGEXP '^[0-9]+$', CAST(k AS SIGNED), CRC32(k)) % 3, 'a.t_0000', 'b.t_0001', 'b.t_0002')",
		},
		"Gaea mod": {
			"by: gaea-mod, locations: [2, 2]", "BIGINT", signed,
			"a.t_0000 a.t_0001 b.t_0002 b.t_0003", "CONCAT(IF(ABS(k) % 4 < 2, 'a', 'b'), '.t_000', ABS(k) % 4)",
		},
		"Octillery modulo":  {"by: octillery-modulo, shards: 2", "BIGINT", numbers, "a.t b.t", "IF(k % 2, 'b.t', 'a.t')"},
		"Octillery hashmap": {"by: octillery-hashmap, shards: 2", "BIGINT", signed, "a.t b.t", "IF(CRC32(k) % 1023 DIV 512, 'b.t', 'a.t')"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := mysqltest.NewWorld(t, mysqltest.Spec{Layout: mysqltest.Servers, Rules: fmt.Sprintf("t: {key: k, %s, placed: %q}", c.rule, c.placed)})
			columns := " (id BIGINT PRIMARY KEY, k " + c.column + " NOT NULL, n INT, KEY (k))"
			var rows []string
			for i, key := range c.keys {
				rows = append(rows, fmt.Sprintf("(%d, %s, 0)", i+1, key))
			}
			fill := func(db *sql.DB, table string) {
				placed{t, db}.run("CREATE TABLE "+table+columns, "INSERT INTO "+table+" VALUES "+strings.Join(rows, ", "))
			}
			fill(w.Plain, "t")
			for place := range strings.FieldsSeq(c.tables) {
				alias, table, _ := strings.Cut(place, ".")
				fill(w.Physical(alias), table)
				placed{t, w.Physical(alias)}.run(fmt.Sprintf("DELETE FROM %s WHERE %s <> '%s'", table, c.placed, place))
			}
			var steps []mysqltest.Step
			for _, key := range c.keys {
				steps = append(steps, mysqltest.SQL("SELECT * FROM t WHERE k = "+key))
			}
			steps = append(steps, mysqltest.Steps("INSERT INTO t SELECT id + 100, k, 1 FROM t ;; UPDATE t SET k = "+c.keys[1]+
				" WHERE id < 4 ;; ALTER TABLE t ADD m INT ;; SELECT * FROM t ORDER BY id ;; "+
				"SELECT table_name AS t FROM information_schema.tables WHERE table_schema = DATABASE()")...)
			if outcome := w.Compare(steps...); outcome.Verdict != mysqltest.Same || outcome.Err != nil {
				t.Error(outcome, outcome.Err)
			}
		})
	}
}

func TestWrongRuleIsRefused(t *testing.T) {
	t.Parallel()
	config, plain := oneTable(t, shardmysql.Table{Key: "k", Shards: 2})
	plain.run("CREATE TABLE t_0 (k INT PRIMARY KEY)", "CREATE TABLE t_1 LIKE t_0", "INSERT INTO t_0 VALUES (2), (4), (6), (8)", "INSERT INTO t_1 VALUES (1), (3), (5), (7)")
	const cause = "do not follow the config's rule"
	for _, statement := range []string{"SELECT * FROM t WHERE k = 1", "INSERT INTO t VALUES (9)", "ALTER TABLE t ADD n INT"} {
		process(t, config).refuses(statement, cause)
	}

	// A user who may only read can record nothing, and is refused all the same.
	name := config.DSN[strings.LastIndex(config.DSN, "/")+1:]
	plain.run("CREATE USER "+name, "GRANT SELECT ON "+name+".* TO "+name)
	defer plain.run("DROP USER " + name)
	reader := config
	reader.DSN = strings.Replace(config.DSN, "root", name, 1)
	process(t, reader).refuses("SELECT * FROM t", cause)

	config.Tables["t"] = shardmysql.Table{Key: "k", By: "mod", Shards: 2}
	process(t, reader).expect("SELECT k FROM t WHERE k = 3", "3")
	process(t, config).expect("SELECT k FROM t WHERE k = 3", "3")

	config, plain = oneTable(t, shardmysql.Table{Key: "k", By: "time", Period: "day", Zone: "Asia/Tokyo"})
	plain.run("CREATE TABLE t_20240101 (k DATETIME)", "INSERT INTO t_20240101 VALUES ('2024-01-01 20:00')")
	process(t, config).refuses("SELECT * FROM t", "belongs in t_20240102")
	plain.expect("SELECT COUNT(*) FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE()", "1")
}

func TestRuleFromGo(t *testing.T) {
	t.Parallel()
	config, plain := oneTable(t, shardmysql.Table{Key: "k", By: "hundreds", Shards: 3})
	config.Rules = map[string]shardmysql.RuleFunc{"hundreds": func(key any, _ int) int { return int(key.(int64) / 100) }}
	db := process(t, config)
	db.run("CREATE TABLE t (k INT PRIMARY KEY)", "INSERT INTO t VALUES (1), ('150'), (199.5)", "UPDATE t SET k = 101 WHERE k = 1")
	plain.expect("SELECT GROUP_CONCAT(k ORDER BY k) FROM t_1", "101,150")
	db.expect("SELECT k FROM t WHERE k = 200", "200")
	db.expect("SELECT COUNT(*) FROM t WHERE k IN (150, 900)", "1")
	db.refuses("INSERT INTO t VALUES (2), (900)", "has a shard")
	db.expect("SELECT COUNT(*) FROM t", "3")

	config.Rules = map[string]shardmysql.RuleFunc{"hundreds": func(key any, shards int) int { return int(key.(int64)) % shards }}
	process(t, config).refuses("SELECT * FROM t", "do not follow the config's rule")
}

func monthly(t *testing.T) (config shardmysql.Config, db, plain placed) {
	t.Helper()
	config, plain = oneTable(t, shardmysql.Table{Key: "k", By: "time", Period: "month"})
	db = process(t, config)
	db.run("CREATE TABLE t (id BIGINT PRIMARY KEY, k DATE, CONSTRAINT positive CHECK (id > 0))")
	return config, db, plain
}

func TestPeriodsAcrossProcesses(t *testing.T) {
	t.Parallel()
	config, reader, _ := monthly(t)
	var writers sync.WaitGroup
	for w := range 4 {
		db := process(t, config)
		writers.Go(func() {
			for month := 1; month <= 8; month++ {
				id, day := w*100+month, fmt.Sprintf("2020-%02d-01", month)
				var found int
				_, err := db.Exec("INSERT INTO t VALUES (?, ?)", id, day)
				if err == nil {
					err = reader.QueryRow("SELECT COUNT(*) FROM t WHERE id + 0 = ?", id).Scan(&found)
				}
				if err != nil || found != 1 {
					t.Errorf("another process finds %d rows right after the insert into %s: %v", found, day, err)
				}
			}
		})
	}
	writers.Wait()
	reader.expect("SELECT COUNT(*) FROM t", "32")
}

func TestPeriodsInOlderTransaction(t *testing.T) {
	t.Parallel()
	config, db, plain := monthly(t)
	db.SetMaxOpenConns(1)
	db.run("BEGIN", "INSERT INTO t VALUES (1, NULL)")
	db.expect("SELECT COUNT(*) FROM t", "1")
	process(t, config).run("INSERT INTO t VALUES (2, '2020-01-01')")
	db.run("INSERT INTO t VALUES (3, '2020-01-01'), (4, '2020-02-01')", "UPDATE t SET k = '2020-03-01' WHERE id = 4")
	db.expect("SELECT SUM(id) FROM t", "8")
	db.run("ROLLBACK")
	db.expect("SELECT SUM(id) FROM t", "2")
	plain.expect("SELECT COUNT(*) FROM t_202003", "0")
}

// A writer that has not heard of a period must not repeat a unique value that is in it.
func TestUniqueKeyMeetsNewPeriod(t *testing.T) {
	t.Parallel()
	config, db, _ := monthly(t)
	network, slow := mysqltest.NewNetwork(), config
	slow.DSN = network.DSN(config.DSN)
	trap := network.Inject(mysqltest.Fault{Action: mysqltest.StallBefore, Match: "GET_LOCK('shardmysql.unique"})
	late, result := process(t, slow), make(chan error)
	go func() {
		_, err := late.Exec("INSERT INTO t VALUES (1, NULL)")
		result <- err
	}()
	<-trap.Struck()
	db.run("INSERT INTO t VALUES (1, '2020-01-01')")
	trap.Release()
	if err := <-result; err == nil || !strings.Contains(err.Error(), "Duplicate entry") {
		t.Errorf("got %v", err)
	}
}

// Whichever step of making a period is cut off, the next writer finishes it.
func TestPeriodAfterInterruption(t *testing.T) {
	t.Parallel()
	config, db, _ := monthly(t)
	network, dying := mysqltest.NewNetwork(), config
	dying.DSN = network.DSN(config.DSN)
	faults := []mysqltest.Fault{
		{Match: "REPLACE INTO _shardmysql_layouts"},
		{Match: "RENAME TABLE"},
		{Match: "REPLACE INTO _shardmysql_layouts", Nth: 2},
		{Match: "REPLACE INTO _shardmysql_layouts", Nth: 3},
		{Match: "CREATE TABLE"},
	}
	for i, fault := range faults {
		fault.Action = mysqltest.StallAfter
		trap := network.Inject(fault)
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			<-trap.Struck()
			cancel()
		}()
		insert := fmt.Sprintf("INSERT INTO t VALUES (%d, '2020-%02[1]d-01')", i+1)
		if _, err := process(t, dying).ExecContext(ctx, insert); !trap.Release() || err == nil {
			t.Fatalf("%+v did not stop the insert: %v", fault, err)
		}
		db.run(insert)
		db.expect("SELECT COUNT(*) FROM t", fmt.Sprint(i+1))
	}
	db.run("ALTER TABLE t ADD n INT", "ANALYZE TABLE t", "DROP TABLE t")
}

func TestPeriodsChangedOutside(t *testing.T) {
	t.Parallel()
	config, plain := oneTable(t, shardmysql.Table{Key: "k", By: "time", Period: "year"})
	plain.run("CREATE TABLE t_2020 (k DATE)")
	db := process(t, config)
	db.expect("SELECT COUNT(*) FROM t", "0")
	// The record and the spares' names are a stored format.
	plain.expect(`SELECT LOCATE('"periods":[{"serial":0,"database":"home"},{"serial":1,"database":"home","start":20200101},`+
		`{"serial":2,"database":"home","state":"spare"},', record) > 0 FROM _shardmysql_layouts`, "1")
	plain.expect("SELECT COUNT(*) FROM _shardmysql_spare2_t", "0")
	plain.run("CREATE TABLE t_2021 (k DATE)", "INSERT INTO t_2021 VALUES ('2021-01-01')", "CREATE TABLE t_2022 (k DATE, other INT)")
	db.run("INSERT INTO t VALUES ('2021-02-02')")
	db.expect("SELECT COUNT(*) FROM t", "2")
	db.refuses("INSERT INTO t VALUES ('2022-02-02')", "with other columns")

	plain.run("ALTER TABLE t_0000 ADD n INT", "ALTER TABLE t_2020 ADD n INT", "ALTER TABLE t_2021 ADD n INT")
	process(t, config).run("INSERT INTO t VALUES ('2023-01-01', 7)")
	plain.expect("SELECT n FROM t_2023", "7")
}
