package shardmysql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"regexp"
	"testing"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// A diverter gives a stand-in the statements on the shards of orders, and a real
// server the driver's bookkeeping.
type diverter struct {
	driver.Connector
	standIn driver.Conn
}

type divertedConn struct {
	driver.Conn
	standIn driver.Conn
}

var onShards = regexp.MustCompile("^(SELECT|INSERT|UPDATE|DELETE) .*`orders_\\d+`")

func (d diverter) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := d.Connector.Connect(ctx)
	return divertedConn{conn, d.standIn}, err
}

func (c divertedConn) Prepare(query string) (driver.Stmt, error) {
	if onShards.MatchString(query) {
		return c.standIn.Prepare(query)
	}
	return c.Conn.Prepare(query)
}

// ExecContext is for transaction statements, which cannot be prepared.
func (c divertedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if len(args) > 0 {
		return nil, driver.ErrSkip
	}
	return c.Conn.(driver.ExecerContext).ExecContext(ctx, query, nil)
}

func openDiverted(t testing.TB, standIn driver.Conn) *sql.DB {
	t.Helper()
	dsn := mysqltest.Shared(t, 0).NewDatabase(t)
	plain, err := mysql.MySQLDriver{}.OpenConnector(dsn)
	must(t, err)
	dsn = configured(t, dsn, "tables: {orders: {key: user_id, by: mod, shards: 4}}")
	run(t, mysqltest.Open(t, "shardmysql", dsn), "CREATE TABLE orders (id BIGINT PRIMARY KEY AUTO_INCREMENT, user_id BIGINT, note TEXT)")
	return openChanged(t, dsn, func(c *shardmysql.Config) { c.Connector = diverter{plain, standIn} })
}

func TestExactSQL(t *testing.T) {
	t.Parallel()
	mocked, mock, err := sqlmock.NewWithDSN(t.Name(), sqlmock.QueryMatcherOption(sqlmock.QueryMatcherEqual))
	must(t, err)
	defer mocked.Close()
	standIn, err := mocked.Driver().Open(t.Name())
	must(t, err)
	db := openDiverted(t, standIn)

	mock.ExpectPrepare("SELECT COUNT( * ), 'orders' FROM `orders_3` AS `orders` WHERE orders.user_id = ? /* kept */").
		ExpectQuery().WithArgs(7).WillReturnRows(sqlmock.NewRows(nil))
	column[int](t, db, "SELECT COUNT( * ), 'orders' FROM orders WHERE orders.user_id = ? /* kept */", 7)

	for _, sent := range []struct {
		table string
		user  int
		note  string
	}{{"orders_1", 5, "b"}, {"orders_2", 2, "a"}} {
		mock.ExpectPrepare("INSERT INTO `"+sent.table+"` (`user_id`, `note`, `id`) VALUES (?,?,?)").
			ExpectExec().WithArgs(sent.user, sent.note, sqlmock.AnyArg()).WillReturnResult(sqlmock.NewResult(1, 1))
	}
	_, err = db.Exec("INSERT INTO orders (user_id, note) VALUES (?, ?), (?, ?)", 2, "a", 5, "b")
	must(t, err)

	mock.ExpectPrepare("DELETE FROM `orders_0` WHERE user_id IN (?,?)").ExpectExec().WithArgs(4, 8).WillReturnResult(sqlmock.NewResult(0, 2))
	mock.ExpectPrepare("DELETE FROM `orders_1` WHERE user_id IN (?)").ExpectExec().WithArgs(1).WillReturnResult(sqlmock.NewResult(0, 3))
	result, err := db.Exec("DELETE FROM orders WHERE user_id IN (?, ?, ?)", 4, 1, 8)
	must(t, err)
	affected, _ := result.RowsAffected()
	equal(t, "rows affected", affected, 5)
	must(t, mock.ExpectationsWereMet())
}

// instant is a connection, a statement and a result that take no time.
type instant struct {
	driver.Conn
	driver.Stmt
}

func (i *instant) Prepare(string) (driver.Stmt, error) { return i, nil }
func (*instant) NumInput() int                         { return -1 }
func (*instant) Close() error                          { return nil }
func (*instant) Columns() []string                     { return nil }
func (*instant) Next([]driver.Value) error             { return io.EOF }
func (*instant) LastInsertId() (int64, error)          { return 0, nil }
func (*instant) RowsAffected() (int64, error)          { return 1, nil }

func (i *instant) QueryContext(context.Context, []driver.NamedValue) (driver.Rows, error) {
	return i, nil
}

func (i *instant) ExecContext(context.Context, []driver.NamedValue) (driver.Result, error) {
	return i, nil
}

// ownWork returns calls that run the driver's own work on a keyed statement alone.
func ownWork(t testing.TB) map[string]func() {
	t.Helper()
	pooled, err := openDiverted(t, &instant{}).Conn(t.Context())
	must(t, err)
	t.Cleanup(func() { pooled.Close() })
	var conn any
	must(t, pooled.Raw(func(raw any) error { conn = raw; return nil }))
	ctx, args := context.Background(), []driver.NamedValue{{Ordinal: 1, Value: int64(12345)}}
	exec := func(query string) func() {
		return func() {
			if _, err := conn.(driver.ExecerContext).ExecContext(ctx, query, args); err != nil {
				t.Fatal(err)
			}
		}
	}
	return map[string]func(){
		"select": func() {
			rows, err := conn.(driver.QueryerContext).QueryContext(ctx, "SELECT id, note FROM orders WHERE user_id = ? AND note <> 'x'", args)
			if err != nil {
				t.Fatal(err)
			}
			rows.Close()
		},
		"update": exec("UPDATE orders SET note = 'x' WHERE user_id = ?"),
		"insert": exec("INSERT INTO orders (user_id) VALUES (?)"),
	}
}

func TestKeyedStatementsAllocateLittle(t *testing.T) {
	for name, call := range ownWork(t) {
		if n := testing.AllocsPerRun(1000, call); n > 4 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkOwnWork(b *testing.B) {
	for name, call := range ownWork(b) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				call()
			}
		})
	}
}
