package mysqltest

import (
	"strings"
	"testing"
)

func TestMain(m *testing.M) { Main(m) }

func TestRestartKeepsCommittedRows(t *testing.T) {
	s := Start(t)
	db := Open(t, "mysql", s.NewDatabase(t))
	_, err := db.Exec("CREATE TABLE t AS SELECT 7 AS n")
	must(t, err)
	s.Kill()
	if db.Ping() == nil {
		t.Fatal("a killed server answers")
	}
	s.Restart()
	var n int
	var version string
	must(t, db.QueryRow("SELECT n, VERSION() FROM t").Scan(&n, &version))
	if n != 7 || s.MariaDB() != strings.Contains(version, "MariaDB") {
		t.Errorf("n = %d, MariaDB() = %v on %s", n, s.MariaDB(), version)
	}
}

func TestMissingBinaryNamesTheWayOut(t *testing.T) {
	t.Setenv("MYSQLD", t.TempDir()+"/mysqld")
	if _, err := Launch(); err == nil || !strings.Contains(err.Error(), "set it to a mysqld") {
		t.Errorf("got %v", err)
	}
}
