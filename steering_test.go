package shardmysql_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

func TestTrace(t *testing.T) {
	t.Parallel()
	w := mysqltest.NewWorld(t, ordersSpec(mysqltest.Servers, 40))
	for _, arguments := range []bool{false, true} {
		var last shardmysql.Trace
		db := openChanged(t, w.DSN, func(c *shardmysql.Config) {
			c.Trace, c.TraceArguments = func(_ context.Context, trace shardmysql.Trace) { last = trace }, arguments
		})
		column[int](t, db, "SELECT id FROM orders WHERE user_id IN (?, 2) AND note <> 'secret' AND note <> ?", 1, "hidden")
		equal(t, "shards", last.Shards, "[{orders 1 b orders_1} {orders 2 a orders_2}]")
		text := fmt.Sprint(last)
		equal(t, "values shown", []bool{strings.Contains(text, "secret"), strings.Contains(text, "hidden")}, []bool{arguments, arguments})
		if call := last.Calls[len(last.Calls)-1]; !strings.Contains(call.SQL, "orders_") || call.Duration <= 0 || last.Duration < call.Duration {
			t.Errorf("got %+v", last)
		}
		_, err := db.Exec("UPDATE orders SET qty = 'x' WHERE user_id = 3")
		equal(t, "the error", []any{last.Err, last.Calls[len(last.Calls)-1].Server}, []any{err, "b"})
		equal(t, "its number", serverErrorNumber(err), 1366)
	}
}

func TestStats(t *testing.T) {
	t.Parallel()
	w := mysqltest.NewWorld(t, ordersSpec(mysqltest.Servers, 40))
	db := mysqltest.Open(t, "shardmysql", w.DSN)
	for user := range 3 {
		run(t, db, fmt.Sprint("SELECT * FROM orders WHERE user_id = ", user)) // one shape
		column[int](t, db, "SELECT id FROM orders WHERE user_id = ?", 1)
	}
	got, _ := shardmysql.StatsOf(db)
	equal(t, "caches", got, shardmysql.Stats{PlanHits: 4, PlanMisses: 2, StatementHits: 2, StatementMisses: 1})
	run(t, db, "SELECT * FROM orders", "SELECT COUNT(*) FROM orders", "DELETE FROM orders WHERE user_id IN (0, 2)", "DELETE FROM orders")
	got, _ = shardmysql.StatsOf(db)
	equal(t, "scatters, gathers and commits", []uint64{got.Scatters, got.Gathers, got.Commits, got.CrossServerCommits}, []int{1, 1, 2, 1})
	_, ok := shardmysql.StatsOf(w.Plain)
	equal(t, "stats of another driver", ok, false)
}

func TestRefusingScatter(t *testing.T) {
	t.Parallel()
	w := mysqltest.NewWorld(t, ordersSpec(mysqltest.Tables, 40))
	db := openChanged(t, w.DSN, func(c *shardmysql.Config) { c.Scatter = "refuse" })
	run(t, db, "SELECT * FROM orders WHERE user_id IN (0, 1, 2, 3)", "UPDATE orders SET qty = 1 WHERE id = 7", "INSERT INTO orders (user_id) VALUES (1), (2)")
	for _, statement := range []string{"SELECT COUNT(*) FROM orders", "INSERT INTO orders (user_id) SELECT user_id FROM orders", "DELETE FROM orders WHERE qty = 7"} {
		_, err := db.Exec(statement)
		wantRefusal(t, err, "every shard")
		_, err = db.ExecContext(shardmysql.AllowScatter(t.Context()), statement)
		must(t, err)
	}
}

func TestOnShard(t *testing.T) {
	t.Parallel()
	db := mysqltest.NewWorld(t, ordersSpec(mysqltest.Servers, 39)).Sharded
	ctx := shardmysql.OnShard(t.Context(), "orders", 3)
	users, err := columnIn[int](ctx, db, "SELECT DISTINCT user_id FROM orders ORDER BY 1")
	must(t, err)
	equal(t, "its users", users, []int{3, 7})
	_, err = db.ExecContext(ctx, "DELETE FROM orders")
	must(t, err)
	equal(t, "rows left", column[int](t, db, "SELECT COUNT(*) FROM orders"), []int{29})
	for _, statement := range []string{"INSERT INTO orders (user_id) VALUES (1)", "UPDATE orders SET user_id = 1", "TRUNCATE orders", "DROP TABLE orders"} {
		_, err = db.ExecContext(ctx, statement)
		wantRefusal(t, err, "OnShard")
	}
	_, err = db.ExecContext(shardmysql.OnShard(t.Context(), "orders", 4), "SELECT * FROM orders")
	wantRefusal(t, err, "no shard 4")
	_, err = db.ExecContext(shardmysql.OnShard(t.Context(), "", 0), "DELETE FROM orders")
	wantRefusal(t, err, "OnShard")
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	primary, replica := mysqltest.Start(t, "--log-bin"), mysqltest.Start(t)
	source, err := mysql.ParseDSN(primary.DSN())
	must(t, err)
	host, port, _ := strings.Cut(source.Addr, ":")
	follow := "CHANGE REPLICATION SOURCE TO SOURCE_HOST='%s', SOURCE_PORT=%s, SOURCE_USER='root', GET_SOURCE_PUBLIC_KEY=1"
	if replica.MariaDB() {
		follow = "CHANGE MASTER TO MASTER_HOST='%s', MASTER_PORT=%s, MASTER_USER='root'"
	}
	admin := mysqltest.Open(t, "mysql", replica.DSN())
	run(t, admin, fmt.Sprintf(follow, host, port), "START REPLICA")
	dsn, err := primary.CreateDatabase()
	must(t, err)
	db := openChanged(t, dsn+"?shard=orders:user_id:4", func(c *shardmysql.Config) {
		c.Replicas = []string{replica.DSN() + strings.TrimPrefix(dsn, primary.DSN())}
	})
	run(t, db, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id INT)", "INSERT INTO orders (user_id) VALUES (1), (2), (3)")

	lagging := shardmysql.FromReplica(t.Context())
	count := func(ctx context.Context, db querier, suffix string) []int {
		got, err := columnIn[int](ctx, db, "SELECT COUNT(*) FROM orders"+suffix)
		must(t, err)
		return got
	}
	eventually(t, time.Minute, "the replica", func() bool {
		before, _ := shardmysql.StatsOf(db)
		n := count(lagging, db, "")[0]
		after, _ := shardmysql.StatsOf(db)
		return n == 3 && after.ReplicaReads > before.ReplicaReads
	})
	run(t, admin, "STOP REPLICA")
	_, err = db.ExecContext(lagging, "INSERT INTO orders (user_id) VALUES (4)")
	must(t, err)
	equal(t, "from the replica", count(lagging, db, ""), []int{3})
	equal(t, "unasked", count(t.Context(), db, ""), []int{4})
	equal(t, "a locking read", count(lagging, db, " FOR UPDATE"), []int{4})
	tx, err := db.BeginTx(lagging, &sql.TxOptions{ReadOnly: true})
	must(t, err)
	equal(t, "in a transaction", count(lagging, tx, ""), []int{4})
	must(t, tx.Commit())
	replica.Kill()
	equal(t, "with the replica down", count(lagging, db, ""), []int{4})
}
