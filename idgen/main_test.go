package idgen

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

func TestMain(m *testing.M) { mysqltest.Main(m) }

func newDSN(t testing.TB) string { return mysqltest.Shared(t, 0).NewDatabase(t) }

func newDB(t testing.TB) *sql.DB { return connect(t, newDSN(t)) }

// connect returns a pool of one session, whose clock setServerClock can set.
func connect(t testing.TB, dsn string) *sql.DB {
	db := mysqltest.Open(t, "mysql", dsn)
	db.SetMaxOpenConns(1)
	return db
}

// setServerClock stops the session's clock at a time; the zero time restores it.
func setServerClock(t testing.TB, db *sql.DB, at time.Time) {
	t.Helper()
	value := "DEFAULT"
	if !at.IsZero() {
		value = fmt.Sprintf("%d.%03d", at.Unix(), at.Nanosecond()/1e6)
	}
	execute(t, db, "SET timestamp = "+value)
}

func execute(t testing.TB, db *sql.DB, statement string) {
	t.Helper()
	if _, err := db.Exec(statement); err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, db *sql.DB, spec Spec) Generator {
	t.Helper()
	g, err := New(db, spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { g.Close() })
	return g
}

func fill(t testing.TB, g Generator, n int) []ID {
	t.Helper()
	ids := make([]ID, n)
	if err := g.Fill(t.Context(), ids); err != nil {
		t.Fatal(err)
	}
	return ids
}

func one(t testing.TB, g Generator) int64 {
	t.Helper()
	return fill(t, g, 1)[0].Int
}

func fillError(t testing.TB, g Generator) error { return g.Fill(t.Context(), make([]ID, 1)) }

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

// A ledger fails the test when an ID is entered twice.
type ledger struct {
	mu   sync.Mutex
	seen map[ID]bool
}

func (l *ledger) enter(t testing.TB, ids ...ID) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen == nil {
		l.seen = map[ID]bool{}
	}
	for _, id := range ids {
		if l.seen[id] || id == (ID{}) || id.Int < 0 {
			t.Errorf("ID %s is repeated or not positive", id)
			return
		}
		l.seen[id] = true
	}
}

func wantSteps(t testing.TB, ids []ID, step int64) {
	t.Helper()
	for i, id := range ids {
		if id.Int != ids[0].Int+int64(i)*step {
			t.Fatalf("ID %d of %d is %d, but the first is %d and the step %d", i, len(ids), id.Int, ids[0].Int, step)
		}
	}
}

func field(t testing.TB, spec Spec, id ID, name string) string {
	t.Helper()
	fields, err := spec.Decode(id.String())
	i := slices.IndexFunc(fields, func(f Field) bool { return f.Name == name })
	if i < 0 {
		t.Fatalf("%s has no field %s: %v, %v", id, name, fields, err)
	}
	return fields[i].Value
}

// wantNow checks that an ID carries the present time.
func wantNow(t testing.TB, spec Spec, id ID) {
	t.Helper()
	at, err := time.Parse(time.RFC3339, field(t, spec, id, "time"))
	if err != nil || time.Since(at).Abs() > time.Minute {
		t.Fatalf("%s carries the time %v (%v), want the present", id, at, err)
	}
}

// eventually waits for work in the background.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// wantCounters pins the stored form of the counters.
func wantCounters(t testing.TB, db *sql.DB, want string) {
	t.Helper()
	var got string
	err := db.QueryRow("SELECT GROUP_CONCAT(name, '=', next_value ORDER BY name) FROM _shardmysql_counters").Scan(&got)
	if err != nil || got != want {
		t.Errorf("counters are %q, %v; want %q", got, err, want)
	}
}
