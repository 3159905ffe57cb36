package mysqltest

import (
	"database/sql"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
)

// shared holds the servers that all tests of one binary use.
var shared struct {
	sync.Mutex
	servers map[int]*Server
}

// Main is the body of a TestMain: it runs the tests, stops the shared servers and exits.
func Main(m *testing.M) {
	code := m.Run()
	for _, s := range shared.servers {
		if err := s.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// Shared returns the i-th server of this test binary, started on first use.
// Tests must not kill it or leave its global settings changed.
func Shared(t testing.TB, i int) *Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.servers == nil {
		shared.servers = map[int]*Server{}
	}
	if shared.servers[i] == nil {
		s, err := Launch()
		must(t, err)
		shared.servers[i] = s
	}
	return shared.servers[i]
}

// Start returns a server for this test alone. The flags are those of [Launch].
func Start(t testing.TB, flags ...string) *Server {
	t.Helper()
	s, err := Launch(flags...)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// NewDatabase makes an empty utf8mb4 database that is dropped when the test
// ends, and returns its DSN, which has no parameters.
func (s *Server) NewDatabase(t testing.TB) (dsn string) {
	t.Helper()
	dsn, err := s.CreateDatabase()
	must(t, err)
	t.Cleanup(func() {
		select {
		case <-s.exited:
			return
		default:
		}
		// Without the timeouts, a transaction that the test left open would hang the run.
		db := Open(t, "mysql", s.DSN()+"?lock_wait_timeout=5&innodb_lock_wait_timeout=5")
		if _, err := db.Exec("DROP DATABASE IF EXISTS " + strings.TrimPrefix(dsn, s.DSN())); err != nil {
			t.Errorf("dropping the test's database (is a transaction still open or prepared?): %v", err)
		}
	})
	return dsn
}

// Open is sql.Open for a handle that is closed when the test ends.
func Open(t testing.TB, driver, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open(driver, dsn)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
