package txn_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
	"github.com/shardmysql/shardmysql/internal/txn"
)

func TestMain(m *testing.M) {
	_ = mysql.SetLogger(&mysql.NopLogger{}) // fails only for nil
	mysqltest.Main(m)
}

// A fixture is three databases with a table t, as servers 0, 1 and 2. The
// first and last are on one physical server.
type fixture struct {
	*testing.T
	ctx     context.Context
	network *mysqltest.Network
	dsns    []string
	direct  []*sql.DB
	cluster *txn.Cluster
}

func setUp(t *testing.T, params string) *fixture {
	f := &fixture{T: t, ctx: t.Context(), network: mysqltest.NewNetwork()}
	var faulty []string
	for i := range 3 {
		dsn := mysqltest.Shared(t, i%2).NewDatabase(t)
		db := mysqltest.Open(t, "mysql", dsn)
		_, err := db.Exec("CREATE TABLE t (id INT PRIMARY KEY, v INT NOT NULL DEFAULT 0)")
		f.must(err)
		f.dsns, f.direct = append(f.dsns, dsn), append(f.direct, db)
		faulty = append(faulty, f.network.DSN(dsn+"?"+params))
	}
	f.cluster = openCluster(t, faulty...)
	return f
}

func layoutOf(dsns ...string) (*layout.Layout, error) {
	l := &layout.Layout{Databases: map[string]layout.Database{}}
	for i, dsn := range dsns {
		cfg, err := mysql.ParseDSN(dsn)
		if err != nil {
			return nil, err
		}
		connector, err := mysql.NewConnector(cfg)
		if err != nil {
			return nil, err
		}
		alias := fmt.Sprint("db", i)
		l.Servers = append(l.Servers, layout.Server{Alias: alias, Connector: connector})
		l.Databases[alias] = layout.Database{Alias: alias, Server: i, Name: cfg.DBName}
	}
	return l, nil
}

func openCluster(t testing.TB, dsns ...string) *txn.Cluster {
	l, err := layoutOf(dsns...)
	if err != nil {
		t.Fatal(err)
	}
	cluster := txn.NewCluster(l)
	t.Cleanup(func() { cluster.Close() })
	return cluster
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) wantNumber(err error, number uint16) {
	f.Helper()
	if e, ok := err.(*mysql.MySQLError); !ok || e.Number != number { //nolint:errorlint // it must be bare
		f.Fatalf("got %v, want a bare error %d", err, number)
	}
}

func (f *fixture) wantText(err error, text string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || errors.Is(err, driver.ErrBadConn) {
		f.Fatalf("got %v, want an error with %q that is not ErrBadConn", err, text)
	}
}

func (f *fixture) equal(got, want any) {
	f.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.Fatalf("got  %v\nwant %v", got, want)
	}
}

// stored lists the committed IDs of each server, as "1,2|3|".
func (f *fixture) stored() string {
	f.Helper()
	var all []string
	for _, db := range f.direct {
		var ids sql.NullString
		f.must(db.QueryRow("SELECT GROUP_CONCAT(id ORDER BY id) FROM t").Scan(&ids))
		all = append(all, ids.String)
	}
	return strings.Join(all, "|")
}

func (f *fixture) eventually(limit time.Duration, what string, done func() bool) {
	f.Helper()
	for deadline := time.Now().Add(limit); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("not within %v: %s", limit, what)
		}
	}
}

// A client runs each call as a logical statement of its own.
type client struct {
	*txn.Conn
	f *fixture
}

func (f *fixture) connect() client { return f.connectTo(f.cluster) }

func (f *fixture) connectTo(cluster *txn.Cluster) client {
	f.Helper()
	c, err := cluster.Connect(f.ctx)
	f.must(err)
	f.Cleanup(func() { c.Close() })
	return client{c, f}
}

func (c client) try(server int, a txn.Access, sql string) error {
	c.Statement()
	_, err := c.Exec(c.f.ctx, server, a, backend.Call{SQL: sql})
	return err
}

func (c client) tryInsert(server, id int) error {
	return c.try(server, txn.Write, fmt.Sprintf("INSERT INTO t (id) VALUES (%d)", id))
}

func (c client) insert(id int, servers ...int) {
	c.f.Helper()
	for _, server := range servers {
		c.f.must(c.tryInsert(server, id))
	}
}

func (c client) begin() { c.f.Helper(); c.f.must(c.Begin(c.f.ctx, driver.TxOptions{})) }

func (c client) commit() { c.f.Helper(); c.f.must(c.Commit(c.f.ctx)) }

func (c client) set(sql string, variables ...string) {
	c.f.Helper()
	c.Statement()
	_, err := c.Set(c.f.ctx, backend.Call{SQL: sql}, variables)
	c.f.must(err)
}

func (c client) read(server int, sql string) string {
	c.f.Helper()
	c.Statement()
	text, err := readAll(c.f.ctx, c.Conn, server, sql)
	c.f.must(err)
	return text
}

func readAll(ctx context.Context, c *txn.Conn, server int, sql string) (string, error) {
	rows, err := c.Query(ctx, server, txn.Read, backend.Call{SQL: sql})
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var values []string
	row := make([]driver.Value, len(rows.Columns()))
	for {
		if err := rows.Next(row); errors.Is(err, io.EOF) {
			return strings.Join(values, " "), nil
		} else if err != nil {
			return "", err
		}
		for _, v := range row {
			if b, ok := v.([]byte); ok {
				v = string(b)
			}
			values = append(values, fmt.Sprint(v))
		}
	}
}

// killIdle ends the client's connection to a server, from the server's side.
func (c client) killIdle(server int) {
	f := c.f
	f.Helper()
	id := c.read(server, "SELECT CONNECTION_ID()")
	_, err := f.direct[server].Exec("KILL " + id)
	f.must(err)
	f.eventually(5*time.Second, "the connection ends", func() bool {
		var n int
		f.must(f.direct[server].QueryRow("SELECT COUNT(*) FROM information_schema.processlist WHERE id = " + id).Scan(&n))
		return n == 0
	})
}

// sent returns the first words of what run sent, without recovery's reads.
func (f *fixture) sent(run func()) string {
	var verbs []string
	for _, sql := range f.network.Record(run).SQL() {
		words := strings.Fields(sql)
		switch {
		case strings.HasPrefix(sql, "SELECT table_schema"), strings.HasPrefix(sql, "SELECT id, branches"), sql == "XA RECOVER",
			strings.Contains(sql, "completion_type = 0, sql_select_limit"), strings.HasSuffix(sql, "REPEATABLE READ"):
		case words[0] == "XA":
			verbs = append(verbs, "XA-"+words[1])
		default:
			verbs = append(verbs, words[0])
		}
	}
	return strings.Join(verbs, " ")
}
