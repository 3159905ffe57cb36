package mysqltest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
)

const insertOne = "INSERT INTO t VALUES (?)"

// faultyTable returns a connection through a new network to a database with a
// table t, and a function that counts t's rows without that network.
func faultyTable(t *testing.T, params string) (*Network, *sql.Conn, func() int) {
	dsn, network := Shared(t, 0).NewDatabase(t), NewNetwork()
	direct := Open(t, "mysql", dsn)
	_, err := direct.Exec("CREATE TABLE t (n INT)")
	must(t, err)
	conn, err := Open(t, "mysql", network.DSN(dsn)+"?"+params).Conn(t.Context())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return network, conn, func() (n int) {
		must(t, direct.QueryRow("SELECT COUNT(*) FROM t").Scan(&n))
		return n
	}
}

func TestDrops(t *testing.T) {
	for _, params := range []string{"interpolateParams=false", "interpolateParams=true"} {
		for action, want := range map[Action]struct {
			rows int
			err  error
		}{DropBefore: {1, mysql.ErrInvalidConn}, DropAfter: {2, mysql.ErrInvalidConn}, FailSend: {1, driver.ErrBadConn}} {
			network, conn, count := faultyTable(t, params)
			trap := network.Inject(Fault{Action: action, Match: "INSERT", Nth: 2})
			elsewhere := network.Inject(Fault{Server: &Server{addr: "another"}})
			_, err := conn.ExecContext(t.Context(), insertOne, 1)
			must(t, err)
			_, err = conn.ExecContext(t.Context(), insertOne, 2)
			if !errors.Is(err, want.err) || count() != want.rows || !trap.Release() || elsewhere.Release() {
				t.Errorf("action %d with %s: %d rows and %v, want %v", action, params, count(), err, want)
			}
		}
	}
}

func TestStalls(t *testing.T) {
	for action, whileStalled := range map[Action]int{StallBefore: 0, StallAfter: 1} {
		network, conn, count := faultyTable(t, "")
		trap := network.Inject(Fault{Action: action, Match: "INSERT"})
		done := make(chan error)
		go func() {
			_, err := conn.ExecContext(t.Context(), insertOne, 1)
			done <- err
		}()
		<-trap.Struck()
		during := count()
		trap.Release()
		must(t, <-done)
		if during != whileStalled || count() != 1 {
			t.Errorf("action %d: %d rows during the stall, %d after", action, during, count())
		}
	}
}

func TestStallEndsWithContextOrDeadline(t *testing.T) {
	for params, timeout := range map[string]time.Duration{"": 20 * time.Millisecond, "readTimeout=500ms": time.Hour} {
		network, conn, count := faultyTable(t, params)
		network.Inject(Fault{Action: StallBefore})
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		if _, err := conn.ExecContext(ctx, "INSERT INTO t VALUES (1)"); err == nil || count() != 0 {
			t.Errorf("with %q: %d rows and %v", params, count(), err)
		}
		cancel()
	}
}

func TestRecordAndLatency(t *testing.T) {
	const latency = 10 * time.Millisecond
	network, conn, _ := faultyTable(t, "")
	network.SetLatency(latency)
	start := time.Now()
	log := network.Record(func() {
		_, err := conn.ExecContext(t.Context(), insertOne, 1)
		must(t, err)
		_, err = conn.ExecContext(t.Context(), "DO 1")
		must(t, err)
	})
	if !slices.Equal(log.SQL(), []string{insertOne, "DO 1"}) || log.RoundTrips() != 3 || time.Since(start) < 3*latency {
		t.Errorf("recorded %v in %v", log, time.Since(start))
	}
}

func TestRefuseDials(t *testing.T) {
	network := NewNetwork()
	db := Open(t, "mysql", network.DSN(Shared(t, 0).DSN()))
	network.RefuseDials(true)
	if db.Ping() == nil {
		t.Error("a refused dial connected")
	}
	network.RefuseDials(false)
	must(t, db.Ping())
}
