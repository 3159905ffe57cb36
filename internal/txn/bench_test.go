package txn_test

import (
	"context"
	"database/sql/driver"
	"testing"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// instant is a real connection whose prepared statements do nothing.
type instant struct{ driver.Connector }

type realConn interface {
	driver.Conn
	driver.ExecerContext
	driver.QueryerContext
}

type instantConn struct{ realConn }

type instantStmt struct{ driver.Stmt }

type noRows struct{}

func (i instant) Connect(ctx context.Context) (driver.Conn, error) {
	c, err := i.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return instantConn{c.(realConn)}, nil
}

func (c instantConn) Prepare(sql string) (driver.Stmt, error) {
	s, err := c.realConn.Prepare(sql)
	return instantStmt{s}, err
}

func (instantStmt) QueryContext(context.Context, []driver.NamedValue) (driver.Rows, error) {
	return noRows{}, nil
}

func (noRows) Columns() []string         { return nil }
func (noRows) Close() error              { return nil }
func (noRows) Next([]driver.Value) error { return nil }

// cachedQuery returns a keyed query that costs only this package's work and backend's.
func cachedQuery(t testing.TB) func() {
	l, err := layoutOf(mysqltest.Shared(t, 0).DSN())
	if err != nil {
		t.Fatal(err)
	}
	l.Servers[0].Connector = instant{l.Servers[0].Connector}
	cluster := txn.NewCluster(l)
	t.Cleanup(func() { cluster.Close() })
	ctx := t.Context()
	c, err := cluster.Connect(ctx)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	call := backend.Call{SQL: "SELECT 'about as long as a query for one row by its key', ?", Args: []driver.NamedValue{{Ordinal: 1, Value: int64(1)}}}
	return func() {
		c.Statement()
		rows, err := c.Query(ctx, 0, txn.Read, call)
		if err != nil || rows.Next(nil) != nil || rows.Close() != nil {
			t.Fatal("the query failed: ", err)
		}
	}
}

func TestCachedQueryDoesNotAllocate(t *testing.T) {
	if n := testing.AllocsPerRun(1000, cachedQuery(t)); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkCachedQuery(b *testing.B) {
	query := cachedQuery(b)
	b.ReportAllocs()
	for b.Loop() {
		query()
	}
}

// BenchmarkCommit reports transactions of two updates, as a ratio to the plain driver's.
func BenchmarkCommit(b *testing.B) {
	ctx := b.Context()
	check := func(_ any, err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	var dsns []string
	for i := range 2 {
		dsns = append(dsns, mysqltest.Shared(b, i).NewDatabase(b))
		check(mysqltest.Open(b, "mysql", dsns[i]).Exec("CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 AS id, 0 AS v"))
	}
	plain := mysqltest.Open(b, "mysql", dsns[0])
	c, err := openCluster(b, dsns...).Connect(ctx)
	check(c, err)
	defer c.Close()
	update := backend.Call{SQL: "UPDATE t SET v = v + 1 WHERE id = ?", Args: []driver.NamedValue{{Ordinal: 1, Value: int64(1)}}}
	var spent [3]time.Duration
	for b.Loop() {
		start := time.Now()
		tx, err := plain.Begin()
		check(tx, err)
		check(tx.Exec(update.SQL, 1))
		check(tx.Exec(update.SQL, 1))
		check(nil, tx.Commit())
		spent[0] += time.Since(start)
		for second := range 2 {
			start = time.Now()
			check(nil, c.Begin(ctx, driver.TxOptions{}))
			check(c.Exec(ctx, 0, txn.Write, update))
			check(c.Exec(ctx, second, txn.Write, update))
			check(nil, c.Commit(ctx))
			spent[1+second] += time.Since(start)
		}
	}
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "one-server/plain")
	b.ReportMetric(float64(spent[2])/float64(spent[0]), "two-servers/plain")
}
