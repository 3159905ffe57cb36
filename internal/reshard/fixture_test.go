package reshard_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/engine"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
	"github.com/shardmysql/shardmysql/internal/reshard"
)

func TestMain(m *testing.M) { mysqltest.Main(m) }

// A shop is an application that keeps its first config, and one plain database that gets the same statements.
type shop struct {
	*testing.T
	dsns         map[string]string // home and a are on one server, and b on another
	network      *mysqltest.Network
	first        string
	app, oracle  *sql.DB
	commandsNet  *mysqltest.Network
	beforeSaying func(step string)
}

func newShop(t *testing.T, tables string, setup ...string) *shop {
	t.Parallel()
	near, far := mysqltest.Shared(t, 0), mysqltest.Shared(t, 1)
	s := &shop{T: t, first: tables, network: mysqltest.NewNetwork(), commandsNet: mysqltest.NewNetwork(), beforeSaying: func(string) {}}
	s.dsns = map[string]string{"home": near.NewDatabase(t), "a": near.NewDatabase(t), "b": far.NewDatabase(t)}
	s.oracle = mysqltest.Open(t, "mysql", near.NewDatabase(t))
	s.app = mysqltest.Open(t, "shardmysql", s.dsn(s.network, tables))
	s.both(setup...)
	return s
}

// dsn has a config with these entries under tables, and the databases that they list.
func (s *shop) dsn(network *mysqltest.Network, tables string) string {
	var databases strings.Builder
	for _, alias := range []string{"a", "b"} {
		if strings.Contains(tables, "["+alias+",") || strings.Contains(tables, alias+"]") {
			fmt.Fprintf(&databases, "  %s: %s\n", alias, network.DSN(s.dsns[alias]))
		}
	}
	config := "tables: {" + tables + "}\ndatabases:\n" + databases.String()
	path := filepath.Join(s.TempDir(), "shards.yaml")
	s.must(os.WriteFile(path, []byte(config), 0o600))
	dsn := network.DSN(s.dsns["home"])
	if strings.Contains(dsn, "?") {
		return dsn + "&shardConfig=" + url.QueryEscape(path)
	}
	return dsn + "?shardConfig=" + url.QueryEscape(path)
}

func (s *shop) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *shop) refused(err error, want string) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		s.Errorf("got %v, want an error with %q", err, want)
	}
}

func (s *shop) physical(alias string) *sql.DB { return mysqltest.Open(s.T, "mysql", s.dsns[alias]) }

func (s *shop) layout(tables string) *layout.Layout {
	e, err := engine.Behind(s.Context(), mysqltest.Open(s.T, "shardmysql", s.dsn(s.commandsNet, tables)))
	s.must(err)
	return e.Layout()
}

func (s *shop) options(to string) reshard.Options {
	return reshard.Options{From: s.layout(s.first), To: s.layout(to), Progress: func(int64, int64) {}, Say: func(step string) {
		s.Log(step)
		s.beforeSaying(step)
	}}
}

func (s *shop) reshard(to string) error {
	_, err := reshard.Run(s.Context(), s.options(to))
	return err
}

// stopAt runs a reshard until it is about to take a step.
func (s *shop) stopAt(step, to string) {
	s.Helper()
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	options := s.options(to)
	options.Say = func(said string) {
		if said == step {
			cancel()
		}
	}
	_, err := reshard.Run(ctx, options)
	s.refused(err, "canceled")
}

func (s *shop) exec(db *sql.DB, statements ...string) {
	s.Helper()
	for _, statement := range statements {
		if _, err := db.ExecContext(s.Context(), statement); err != nil {
			s.Fatalf("%.200s: %v", statement, err)
		}
	}
}

func (s *shop) both(statements ...string) {
	s.Helper()
	s.exec(s.oracle, statements...)
	s.exec(s.app, statements...)
}

type querier interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

func rowsOf(ctx context.Context, db querier, query string) (lines []string, err error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, _ := rows.Columns()
	for rows.Next() {
		values, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range values {
			targets[i] = &values[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		texts := make([]string, len(values))
		for i, value := range values {
			if texts[i] = value.String; !value.Valid {
				texts[i] = "NULL"
			}
		}
		// The test servers have no file for each table, and ALTER TABLE makes MySQL say so.
		lines = append(lines, strings.Replace(strings.Join(texts, "|"), "/*!50100 TABLESPACE `innodb_system` */ ", "", 1))
	}
	slices.Sort(lines)
	return lines, rows.Err()
}

func (s *shop) rows(db querier, query string) []string {
	s.Helper()
	lines, err := rowsOf(s.Context(), db, query)
	if err != nil {
		s.Fatalf("%s: %v", query, err)
	}
	return lines
}

func (s *shop) equal(what string, got, want []string) {
	s.Helper()
	if !slices.Equal(got, want) {
		s.Errorf("%s:\n got %.3000q\nwant %.3000q", what, strings.Join(got, " ; "), strings.Join(want, " ; "))
	}
}

// same compares the application's answers with the oracle's.
func (s *shop) same(queries ...string) {
	s.Helper()
	for _, query := range queries {
		s.equal(query, s.rows(s.app, query), s.rows(s.oracle, query))
	}
}

// objects lists a database's tables and triggers that match a pattern.
func (s *shop) objects(alias, pattern string) []string {
	return s.rows(s.physical(alias), `SELECT name FROM (SELECT TABLE_NAME AS name FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE()
		UNION ALL SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = DATABASE()) o WHERE name REGEXP '`+pattern+"'")
}

const (
	createOrders = "CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, user_id INT NOT NULL, code VARCHAR(20), total INT NOT NULL DEFAULT 0, UNIQUE KEY (code), KEY (user_id))"
	allOrders    = "SELECT * FROM orders"
	twoShards    = "orders: {key: user_id, by: mod, shards: 2}"
	threeShards  = "orders: {key: user_id, by: mod, shards: 3}"
	twoServers   = "orders: {key: user_id, by: mod, shards: 2, databases: [home, b]}"
	fourOnTwo    = "orders: {key: user_id, by: mod, shards: 4, databases: [home, b]}"
	scaffolding  = "^_shardmysql_(new_|log_|c[ab][iud]_|.*_(next|past|progress)$)"
)

func someOrders() string {
	var rows []string
	for id := 1; id <= 60; id++ {
		rows = append(rows, fmt.Sprintf("(%d, %d, 'c%d', %[1]d)", id, id%12, id))
	}
	return "INSERT INTO orders VALUES " + strings.Join(rows, ", ")
}

// placed looks for each user's orders by key, and so in one shard.
func (s *shop) placed() {
	s.Helper()
	s.same(allOrders)
	for user := range 12 {
		s.same(fmt.Sprint(allOrders, " WHERE user_id = ", user))
	}
}
