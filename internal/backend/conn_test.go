package backend

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
	"github.com/shardmysql/shardmysql/internal/refusal"
)

func TestMain(m *testing.M) { mysqltest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func connector(dsn string) driver.Connector {
	return must(mysql.NewConnector(must(mysql.ParseDSN(dsn))))
}

func connect(t *testing.T, s *Server) *Conn {
	c := must(s.Connect(t.Context()))
	t.Cleanup(func() { c.Close() })
	return c
}

func with(sql string, args ...driver.Value) Call {
	call := Call{SQL: sql}
	for i, v := range args {
		call.Args = append(call.Args, driver.NamedValue{Ordinal: i + 1, Value: v})
	}
	return call
}

func numbered(i int) Call { return with(fmt.Sprintf("SELECT ? + %d", i), int64(1)) }

func value(c *Conn, call Call) (string, error) {
	rows, err := c.Query(context.Background(), call, nil)
	if err != nil {
		return "", err
	}
	row := make([]driver.Value, 1)
	err = rows.Next(row)
	return fmt.Sprintf("%T %[1]v", row[0]), errors.Join(err, rows.Close())
}

func TestProtocolAndRoundTrips(t *testing.T) {
	const prepare, execute, closeStmt, query = mysqltest.Prepare, mysqltest.Execute, mysqltest.CloseStmt, mysqltest.Query
	network := mysqltest.NewNetwork()
	dsn := mysqltest.Shared(t, 0).DSN()
	plain := connect(t, NewServer(connector(network.DSN(dsn))))
	interpolating := connect(t, NewServer(connector(network.DSN(dsn+"?interpolateParams=true"))))
	keyed := numbered(0)
	for name, test := range map[string]struct {
		conn  *Conn
		calls []Call
		want  []mysqltest.Kind
	}{
		"text":     {plain, []Call{with("SELECT 1")}, []mysqltest.Kind{query}},
		"cached":   {plain, []Call{keyed, keyed}, []mysqltest.Kind{prepare, execute, execute}},
		"prepared": {plain, []Call{{SQL: "SELECT 2", Prepared: true}, with("SELECT 2")}, []mysqltest.Kind{prepare, execute, query}},
		"once":     {plain, []Call{{SQL: "SELECT ?", Args: keyed.Args, Once: true}}, []mysqltest.Kind{prepare, execute, closeStmt}},
		"interpolated": {
			interpolating,
			[]Call{keyed, {SQL: keyed.SQL, Args: keyed.Args, Prepared: true}, keyed},
			[]mysqltest.Kind{query, prepare, execute, query},
		},
	} {
		var got []mysqltest.Kind
		for _, command := range network.Record(func() {
			for _, call := range test.calls {
				must(value(test.conn, call))
			}
		}) {
			got = append(got, command.Kind)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: sent %v, want %v", name, got, test.want)
		}
	}
}

func TestCachedStatementAnswersLikeANewOne(t *testing.T) {
	c := connect(t, NewServer(connector(mysqltest.Shared(t, 0).DSN())))
	args := []driver.Value{int64(1), "1.50", 0.1, int64(3), nil, uint64(1 << 63), true, int64(-1), "x", int64(7)}
	for _, sql := range []string{"SELECT ?", "SELECT ? + 1", "SELECT ? / 3", "SELECT ? = '1.5'", "SELECT COALESCE(?, 1)", "SELECT CONCAT(@v, ?)", "SELECT IF(?, @v, @v)"} {
		for _, arg := range args {
			must(c.Exec(t.Context(), with("SET @v = ?", arg)))
			cached := must(value(c, with(sql, arg)))
			if fresh := must(value(c, Call{SQL: sql + " ", Args: with("", arg).Args, Once: true})); cached != fresh {
				t.Errorf("%s with %#v gave %s, want %s", sql, arg, cached, fresh)
			}
		}
	}
	if _, err := value(c, with("SELECT ?", "a", "b")); fmt.Sprint(err) != "sql: expected 1 arguments, got 2" {
		t.Errorf("too many arguments gave %v", err)
	}
}

func TestOpenRowsAreNotDisturbed(t *testing.T) {
	c := connect(t, NewServer(connector(mysqltest.Shared(t, 0).DSN())))
	earlier := must(c.Query(t.Context(), numbered(1), nil))
	earlier.Close()
	rows := must(c.Query(t.Context(), with("SELECT ? UNION ALL SELECT 2", int64(1)), nil))
	earlier.Close()
	c.Forget()
	if _, err := c.Exec(t.Context(), with("DO 1")); !errors.Is(err, ErrRowsOpen) {
		t.Errorf("a second statement gave %v", err)
	}
	row := make([]driver.Value, 1)
	if err := errors.Join(rows.Next(row), rows.Next(row), rows.Close()); err != nil || c.Lost() {
		t.Errorf("reading gave %v", err)
	}
}

func TestStatementsStayWithinBounds(t *testing.T) {
	server := mysqltest.Start(t)
	admin := mysqltest.Open(t, "mysql", server.DSN())
	held := func(conns ...*Conn) (n int) {
		for _, c := range conns {
			must(c.Exec(t.Context(), with("DO 1"))) // closing a statement has no reply
		}
		if err := admin.QueryRow("SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'").Scan(new(sql.NullString), &n); err != nil {
			t.Fatal(err)
		}
		return n
	}
	fill := func(c *Conn, from, to int) {
		for i := from; i < to; i++ {
			if _, err := value(c, numbered(i)); err != nil {
				t.Error(err)
				return
			}
		}
	}
	s := NewServer(connector(server.DSN()))
	a := connect(t, s)
	fill(a, 0, 600)
	if n := held(a); n != maxStatements {
		t.Errorf("one connection holds %d statements", n)
	}
	for i := range 20 {
		must(value(a, with(fmt.Sprintf("SELECT ? /* %s %d */", strings.Repeat("x", 100_000), i), int64(1))))
	}
	if n := held(a); n != 10 {
		t.Errorf("one connection holds %d long statements", n)
	}

	s.SetStatementLimit(400)
	fill(a, 0, 200)
	b := connect(t, s)
	fill(b, 0, 200)
	if n := held(a, b); n != 100 || b.cache.statements.Len() != 50 {
		t.Errorf("two connections hold %d statements, and the later one %d", n, b.cache.statements.Len())
	}

	// The server is full of an idle sibling's statements.
	must(admin.Exec("SET GLOBAL max_prepared_stmt_count = 20"))
	b.Forget()
	var wg sync.WaitGroup
	for _, c := range []*Conn{b, connect(t, s), connect(t, s)} {
		wg.Go(func() { fill(c, 1000, 1100) })
	}
	wg.Wait()
	if n := held(a, b); n >= 20 {
		t.Errorf("%d statements leave no room for other clients", n)
	}
}

// bare offers only what every driver must.
type bare struct{ driver.Connector }

type bareConn struct{ driver.Conn }

func (b bare) Connect(ctx context.Context) (driver.Conn, error) {
	c, err := b.Connector.Connect(ctx)
	return bareConn{c}, err
}

func (c bareConn) Prepare(sql string) (driver.Stmt, error) {
	s, err := c.Conn.Prepare(sql)
	return struct{ driver.Stmt }{s}, err
}

func TestConnectorWithoutOptionalInterfaces(t *testing.T) {
	c := connect(t, NewServer(bare{connector(mysqltest.Shared(t, 0).DSN())}))
	must(c.Exec(t.Context(), with("SET @v = ?", "a")))
	if got := must(c.Row(t.Context(), "@v", 1))[0].Text; got != "a" {
		t.Errorf("got %q", got)
	}
	if err := c.Check(t.Context(), "SELECT FROM"); refusal.Number(err) != 1064 || !c.Alive(t.Context()) {
		t.Errorf("a syntax error gave %v", err)
	}
}
