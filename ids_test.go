package shardmysql_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/idgen"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// letterIDs is a plug-in generator.
type letterIDs struct{ last atomic.Int64 }

func (*letterIDs) Shape() idgen.Shape { return idgen.Shape{Chars: 6} }
func (*letterIDs) Close() error       { return nil }

func (g *letterIDs) Fill(_ context.Context, dst []idgen.ID) error {
	for i := range dst {
		dst[i] = idgen.ID{Text: fmt.Sprintf("L%05d", g.last.Add(1))}
	}
	return nil
}

// idConfig spreads the table t over two databases, with IDs of a scheme.
func idConfig(t *testing.T, scheme, key string) shardmysql.Config {
	server := mysqltest.Shared(t, 0)
	return shardmysql.Config{
		DSN:       server.NewDatabase(t),
		Databases: map[string]shardmysql.Database{"b": {DSN: server.NewDatabase(t)}},
		Tables:    map[string]shardmysql.Table{"t": {Key: key, Shards: 4, Databases: []string{"home", "b"}, ID: scheme}},
		IDs: map[string]idgen.Spec{
			"ticket":  {Servers: []string{"home", "b"}},
			"pattern": {Pattern: "ORD-{YYYY}{MM}{DD}-{n:6}"},
			"letters": {Generator: new(letterIDs)},
		},
	}
}

func openForIDs(t *testing.T, config shardmysql.Config, statements ...string) *sql.DB {
	t.Helper()
	connector, err := shardmysql.NewConnector(config)
	if err != nil {
		t.Fatal(err)
	}
	db := sql.OpenDB(connector)
	t.Cleanup(func() { db.Close() })
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
	return db
}

// insertForIDs adds a row for each user from first on, and returns their IDs.
func insertForIDs(t *testing.T, db *sql.DB, first, rows int) (ids []any, result sql.Result) {
	t.Helper()
	users := make([]any, rows)
	for i := range users {
		users[i] = first + i
	}
	result, err := db.ExecContext(shardmysql.WithGeneratedIDs(t.Context(), &ids), "INSERT INTO t (user_id) VALUES (?)"+strings.Repeat(", (?)", rows-1), users...)
	if err != nil || len(ids) != rows {
		t.Fatalf("%d rows got the IDs %v: %v", rows, ids, err)
	}
	return ids, result
}

func TestEverySchemeFillsAShardedTable(t *testing.T) {
	for _, c := range [][2]string{
		{"snowflake", "BIGINT AUTO_INCREMENT"},
		{"snowflake53", "BIGINT UNSIGNED"},
		{"instagram", "BIGINT AUTO_INCREMENT"},
		{"ticket", "INT AUTO_INCREMENT"},
		{"sequence", "SMALLINT AUTO_INCREMENT"},
		{"uuidv1", "CHAR(36)"},
		{"uuidv4", "VARCHAR(36)"},
		{"uuidv7", "BINARY(16)"},
		{"objectid", "CHAR(24)"},
		{"objectid", "BINARY(12)"},
		{"hibernate", "CHAR(32)"},
		{"pattern", "VARCHAR(20)"},
		{"letters", "CHAR(6)"},
	} {
		for _, key := range []string{"user_id", "id"} {
			t.Run(c[0]+"/"+c[1]+"/"+key, func(t *testing.T) {
				config := idConfig(t, c[0], key)
				writer := openForIDs(t, config, "CREATE TABLE t (id "+c[1]+" PRIMARY KEY, user_id INT NOT NULL)")
				other := openForIDs(t, config)
				lone, _ := insertForIDs(t, other, 0, 1)
				batch, result := insertForIDs(t, writer, 1, 99)
				wantHonestInsertID(t, result, batch)
				for want, id := range append(lone, batch...) {
					var user int
					if err := other.QueryRow("SELECT user_id FROM t WHERE id = ?", id).Scan(&user); err != nil || user != want {
						t.Fatalf("ID %v finds user %d, want %d: %v", id, user, want, err)
					}
				}
				var rows int
				last := mysqltest.Open(t, "mysql", config.Databases["b"].DSN)
				if err := last.QueryRow("SELECT COUNT(*) FROM t_3").Scan(&rows); err != nil || rows < 1 || rows > 60 {
					t.Errorf("the last shard has %d of 100 rows: %v", rows, err)
				}
			})
		}
	}
}

// wantHonestInsertID checks that integer IDs can be computed from LastInsertId
// exactly when it gives no error.
func wantHonestInsertID(t *testing.T, result sql.Result, ids []any) {
	t.Helper()
	first, integers := ids[0].(int64)
	if !integers {
		return
	}
	consecutive := true
	for i, id := range ids {
		consecutive = consecutive && id == first+int64(i)
	}
	if got, err := result.LastInsertId(); consecutive != (err == nil) || consecutive && got != first {
		t.Errorf("LastInsertId = %d, %v for the IDs %v", got, err, ids)
	}
}

func TestSequenceStartsAboveRowsAndOutlivesRollback(t *testing.T) {
	db := openForIDs(t, idConfig(t, "sequence", "user_id"),
		"CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, user_id INT NOT NULL)",
		"INSERT INTO t VALUES (7, 1), (500, 2), (9, 3)")
	tx, err := db.Begin()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := tx.Exec("INSERT INTO t (user_id) VALUES (4)"); err != nil {
		t.Error(err)
	}
	if err := tx.Rollback(); err != nil {
		t.Fatal(err)
	}
	if ids, _ := insertForIDs(t, db, 5, 1); ids[0] != int64(502) {
		t.Errorf("got %v, want 502", ids)
	}
}

func TestSchemeThatDoesNotFitIsRefused(t *testing.T) {
	for scheme, column := range map[string]string{"snowflake": "INT AUTO_INCREMENT", "uuidv7": "CHAR(32)", "sequence": "TINYINT"} {
		db := openForIDs(t, idConfig(t, scheme, "user_id"))
		_, err := db.Exec("CREATE TABLE t (id " + column + " PRIMARY KEY, user_id INT NOT NULL)")
		if err == nil {
			_, err = db.Exec("INSERT IGNORE INTO t (user_id) VALUES (1)" + strings.Repeat(", (2)", 127))
		}
		if err == nil || !strings.Contains(err.Error(), "table t") || !strings.Contains(err.Error(), "make it") {
			t.Errorf("%s into %s: %v", scheme, column, err)
		}
	}
}

func TestACounterNeverRepeatsAGivenID(t *testing.T) {
	t.Parallel()
	dsn := configured(t, mysqltest.Shared(t, 0).NewDatabase(t), "tables: {orders: {key: user_id, by: mod, shards: 4, id: sequence}}")
	db, other := mysqltest.Open(t, "shardmysql", dsn), mysqltest.Open(t, "shardmysql", dsn)
	run(t, db, "CREATE TABLE orders (id INT PRIMARY KEY AUTO_INCREMENT, user_id INT)",
		"INSERT INTO orders VALUES (NULL, 0)", "INSERT INTO orders VALUES (2, 1)", "INSERT INTO orders VALUES (NULL, 2)")
	last := column[int](t, db, "SELECT id FROM orders WHERE user_id = 2")[0]
	_, err := other.Exec("INSERT INTO orders VALUES (?, 3)", last+1)
	must(t, err)
	_, err = db.Exec("INSERT INTO orders VALUES (NULL, 0)")
	equal(t, "the error for an ID that another process gave", serverErrorNumber(err), 1062)
	equal(t, "rows and IDs", column[string](t, db, "SELECT CONCAT(COUNT(*), ' ', COUNT(DISTINCT id)) FROM orders"), []string{"4 4"})
}
