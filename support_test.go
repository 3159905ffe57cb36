package shardmysql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// A querier is a sql.DB, sql.Conn or sql.Tx.
type querier interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// equal compares two values as they print.
func equal(t testing.TB, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func run(t testing.TB, db querier, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if _, err := db.ExecContext(t.Context(), statement); err != nil {
			t.Fatalf("%.200s: %v", statement, err)
		}
	}
}

// column reads the only column of a query.
func column[T any](t testing.TB, db querier, query string, args ...any) []T {
	t.Helper()
	values, err := columnIn[T](t.Context(), db, query, args...)
	if err != nil {
		t.Fatalf("%.200s: %v", query, err)
	}
	return values
}

func columnIn[T any](ctx context.Context, db querier, query string, args ...any) (values []T, err error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var value T
		if err := rows.Scan(&value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}

func eventually(t testing.TB, limit time.Duration, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", limit, what)
		}
	}
}

// configured is a DSN with the text of a config file.
func configured(t testing.TB, dsn, config string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "shards.yaml")
	must(t, os.WriteFile(path, []byte(config), 0o600))
	separator := "?"
	if strings.Contains(dsn, "?") {
		separator = "&"
	}
	return dsn + separator + "shardConfig=" + url.QueryEscape(path)
}

// openChanged opens a DSN with a change to its configuration.
func openChanged(t testing.TB, dsn string, change func(*shardmysql.Config)) *sql.DB {
	t.Helper()
	config, err := shardmysql.ParseDSN(dsn)
	must(t, err)
	change(&config)
	connector, err := shardmysql.NewConnector(config)
	must(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func serverErrorNumber(err error) uint16 {
	if e, ok := err.(*mysql.MySQLError); ok { //nolint:errorlint // it must be bare
		return e.Number
	}
	return 0
}

func wantRefusal(t testing.TB, err error, text string) {
	t.Helper()
	if _, ok := errors.AsType[*shardmysql.RefusedError](err); !ok || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a refusal that says %q", err, text)
	}
}

// ordersSpec is one table with count rows: IDs from 1, and a user for every five.
func ordersSpec(layout mysqltest.Layout, count int) mysqltest.Spec {
	return mysqltest.Spec{
		Layout: layout,
		Rules:  "orders: {key: user_id, by: mod, unique: trusted}",
		Setup: []string{
			"CREATE TABLE orders (id BIGINT PRIMARY KEY AUTO_INCREMENT, user_id BIGINT UNSIGNED, qty INT, note VARCHAR(20), KEY (user_id), KEY (qty), KEY (note)) AUTO_INCREMENT=1000000000000",
			fmt.Sprintf("INSERT INTO orders WITH RECURSIVE d (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 499), n AS (SELECT 500 * a.i + b.i + 1 AS i FROM d a, d b WHERE a.i <= %d) "+
				"SELECT i, i DIV 5, NULLIF(i * 7 %% 50, 0), ELT(i %% 6, 'a', 'B', 'b ', 'é', 'c') FROM n WHERE i <= %d", count/500, count),
		},
	}
}
