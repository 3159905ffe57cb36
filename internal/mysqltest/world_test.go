package mysqltest

import (
	"database/sql"
	"database/sql/driver"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
)

// unsharded stands in for the driver under test: it is home and nothing else.
type unsharded struct{}

func (unsharded) Open(dsn string) (driver.Conn, error) {
	cfg, err := mysql.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	delete(cfg.Params, "shardConfig")
	return mysql.MySQLDriver{}.Open(cfg.FormatDSN())
}

func init() { sql.Register("shardmysql", unsharded{}) }

func execAll(t *testing.T, db *sql.DB, statements string) {
	t.Helper()
	for statement := range strings.SplitSeq(statements, "; ") {
		_, err := db.Exec(statement)
		must(t, err)
	}
}

func TestPlainAgainstPlainIsSame(t *testing.T) {
	const shop = "../../testdata/shop"
	spec := ReadSpec(t, shop)
	spec.Rules, spec.ExactTypes = "", true
	RunSuite(t, shop, spec)
}

func TestPlantedDifferencesAreSeen(t *testing.T) {
	w := NewWorld(t, Spec{Setup: []string{
		"CREATE TABLE t (id BIGINT PRIMARY KEY, n INT)",
		"INSERT INTO t VALUES (1, 10), (2, 20)",
	}})
	for _, c := range []struct {
		plant, steps string
		want         Verdict
	}{
		{"UPDATE t SET n = 11 WHERE id = 1", "SELECT * FROM t", Wrong},
		{"UPDATE t SET n = 30 - n", "SELECT n FROM t", Same},
		{"UPDATE t SET n = 30 - n", "SELECT n FROM t ORDER BY id", Wrong},
		{"UPDATE t SET n = 0", "UPDATE t SET n = 0", Wrong},
		{"DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (1, 10)", Wrong},
		{"INSERT INTO t VALUES (3, 30)", "INSERT INTO t VALUES (3, 30)", Refused},
		{"INSERT INTO t VALUES (3, 30)", "DELETE FROM t WHERE id = 1", Wrong},
		{"DO 0", "DELETE FROM t !! refused", Wrong},
		{"DO 0", "SELECT nope FROM t !! Unknown column", Same},
		{"DO 0", "SELECT nope FROM t !! another reason", Wrong},
		{"DO 0", "CREATE TABLE u (n INT) ;; @begin ;; DELETE FROM t", Same},
		{"ALTER TABLE t RENAME COLUMN n TO m", "SELECT * FROM t ;; ALTER TABLE t COMMENT 'x'", Labels},
		{"ALTER TABLE t MODIFY n DOUBLE", "SELECT * FROM t ;; ALTER TABLE t COMMENT 'x'", Labels},
		{"ALTER TABLE t DROP n", "INSERT INTO t (id, n) VALUES (1, 1) ;; DROP TABLE t", Wrong},
		{"CREATE TABLE left_over (n INT)", "TRUNCATE t", Wrong},
	} {
		execAll(t, w.Sharded, c.plant)
		if got := w.Compare(Steps(c.steps)...); got.Verdict != c.want {
			t.Errorf("after %s: want %s, got %v", c.plant, c.want, got)
		}
		w.Reset()
		w.Check(t, Steps("SELECT * FROM t ;; UPDATE t SET n = 10 WHERE id = 1")...)
		if len(w.changed) > 0 {
			t.Fatalf("after %s: Reset left changes in %v", c.steps, w.changed)
		}
	}
}

func TestStoredRowsAreChecked(t *testing.T) {
	w := NewWorld(t, Spec{Layout: Databases, Shards: 2, Rules: "m: {key: k, by: mod}\nh: {key: k}\nr: {broadcast: true}"})
	execAll(t, w.Plain, "CREATE TABLE m AS SELECT -1 k; CREATE TABLE h AS SELECT 5 k; CREATE TABLE r AS SELECT 1 k")
	execAll(t, w.Physical("a"), "CREATE TABLE m_0 (k INT); CREATE TABLE h_0 AS SELECT 5 k; CREATE TABLE r AS SELECT 1 k")
	execAll(t, w.Physical("b"), "CREATE TABLE m_1 AS SELECT -1 k; CREATE TABLE h_1 (k INT); CREATE TABLE r AS SELECT 1 k")
	execAll(t, w.Physical(home), "CREATE VIEW h AS SELECT 5 k; CREATE TABLE r AS SELECT 1 k")
	must(t, w.checkStored())
	for _, c := range []struct{ database, plant, undo, want string }{
		{"a", "INSERT INTO m_0 VALUES (-1)", "DELETE FROM m_0", "a.m_0 holds 1 rows of other shards"},
		{"b", "DELETE FROM m_1", "INSERT INTO m_1 VALUES (-1)", "missing: -1"},
		{"b", "UPDATE r SET k = 2", "UPDATE r SET k = 1", "stored in b.r"},
		{home, "ALTER VIEW h AS SELECT 6 k", "ALTER VIEW h AS SELECT 5 k", "the driver finds 0"},
		{home, "CREATE TABLE m (k INT)", "DROP TABLE m", "home.m should not exist"},
	} {
		execAll(t, w.Physical(c.database), c.plant)
		if err := w.checkStored(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("after %s: want %q, got %v", c.plant, c.want, err)
		}
		execAll(t, w.Physical(c.database), c.undo)
	}
}

func TestOnlyGeneratedIDsCompareEqual(t *testing.T) {
	w := NewWorld(t, Spec{Rules: "t: {key: id}"})
	r := w.play(w.Plain, Steps("CREATE TABLE t (id SERIAL) ;; TRUNCATE t ;; INSERT INTO t VALUES () ;; SELECT id, 1 << 50 FROM t"))
	snowflake := (time.Now().UnixMilli() - snowflakeEpoch) << snowflakeShift
	if want := []string{render(snowflake) + ", 1125899906842624"}; !reflect.DeepEqual(r[3].rows, want) {
		t.Errorf("want %v, got %v", want, r)
	}
}

func TestStepsAreClassified(t *testing.T) {
	for text, want := range map[string][2]bool{ // only reads, ordered
		"/* update */ SELECT 1 ORDER BY 1":                        {true, true},
		`SELECT 'a\' order by', RANK() OVER (ORDER BY (n))`:       {true, false},
		"((SELECT (n) FROM t ORDER BY n))":                        {true, true},
		"(SELECT 1 ORDER BY 1) UNION (SELECT 2 ORDER BY 1)":       {true, false},
		"WITH c AS (SELECT 1) SELECT * FROM c FOR UPDATE":         {true, false},
		"WITH c AS (SELECT 1) DELETE FROM t WHERE n IN (TABLE c)": {false, false},
	} {
		if s := SQL(text); [2]bool{s.onlyReads(), s.ordered()} != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}

func TestArgumentsKeepTheirTypes(t *testing.T) {
	got := Steps(`DO 0 <- [7, 7.0, "7", null, "$bytes:7", "$uint:7", "$id", "$time:2026-01-01T00:00:00Z"] !! no`)
	args := []any{int64(7), 7.0, "7", nil, []byte("7"), uint64(7), LastID{}, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	if want := []Step{{SQL: "DO 0", Args: args, Refusal: "no"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("want %v, got %v", want, got)
	}
}

func TestOnlyPicksServersAndLayouts(t *testing.T) {
	w := NewWorld(t, Spec{})
	mariaDB := w.Server(home).MariaDB()
	for tags, want := range map[string]bool{
		"mysql": !mariaDB, "mariadb": mariaDB, "mariadb tables": mariaDB, "servers tables": true, "servers remote": false,
	} {
		if got, err := w.matches(strings.Fields(tags)); got != want || err != nil {
			t.Errorf("@only %s: got %v, %v", tags, got, err)
		}
	}
	if _, err := w.matches([]string{"mysq"}); err == nil {
		t.Error("a misspelt tag is accepted")
	}
}
