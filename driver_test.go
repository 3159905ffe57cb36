package shardmysql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

func TestPreparedStatementsAreRoutedAtEachExecution(t *testing.T) {
	t.Parallel()
	w := mysqltest.NewWorld(t, ordersSpec(mysqltest.Servers, 40))
	insert, err := w.Sharded.Prepare("INSERT INTO orders (user_id, qty) VALUES (?, ?)")
	must(t, err)
	defer insert.Close()
	read, err := w.Sharded.Prepare("SELECT qty FROM orders WHERE user_id = ?")
	must(t, err)
	defer read.Close()
	for i, user := range []uint64{100, 101, 102, 103, math.MaxUint64} {
		_, err := insert.Exec(user, i)
		must(t, err)
		var qty int
		must(t, read.QueryRow(user).Scan(&qty))
		equal(t, "qty", qty, i)
	}
	equal(t, "rows of user MaxUint64 in shard 3", column[int](t, w.Physical("b"), "SELECT qty FROM orders_3 WHERE user_id > 1000"), []int{4})

	for query, number := range map[string]uint16{
		"SELECT nope FROM orders WHERE user_id = ?": 1054, "UPDATE orders SET nope = ?": 1054, "INSERT INTO orders (nope) VALUES (?)": 1054,
		"SELECT * FROM orders WHERE": 1064, "SELECT * FROM missing WHERE id = ?": 1146,
	} {
		_, err := w.Sharded.Prepare(query) //nolint:sqlclosecheck // it must fail
		equal(t, query, serverErrorNumber(err), number)
	}
}

func TestArgumentsAreCheckedLikeThePlainDrivers(t *testing.T) {
	t.Parallel()
	w := mysqltest.NewWorld(t, ordersSpec(mysqltest.Tables, 10))
	for _, args := range [][]any{{}, {1, 2}, {sql.Named("user", 1)}, {struct{}{}}} {
		_, plain := w.Plain.Exec("DELETE FROM orders WHERE user_id = ?", args...)
		_, sharded := w.Sharded.Exec("DELETE FROM orders WHERE user_id = ?", args...)
		if plain == nil || sharded == nil || serverErrorNumber(plain) != serverErrorNumber(sharded) {
			t.Errorf("%v: got %v, want the like of %v", args, sharded, plain)
		}
	}
	type userID uint16
	w.Check(t, mysqltest.SQL("SELECT id FROM orders WHERE user_id IN (?, ?, ?)", new(userID(1)), sql.NullInt64{}, sql.NullString{String: "2", Valid: true}))
}

func TestTransactionOptions(t *testing.T) {
	t.Parallel()
	w := mysqltest.NewWorld(t, ordersSpec(mysqltest.Servers, 40))
	for level, grows := range map[sql.IsolationLevel]int{sql.LevelRepeatableRead: 0, sql.LevelReadCommitted: 2} {
		tx, err := w.Sharded.BeginTx(t.Context(), &sql.TxOptions{Isolation: level, ReadOnly: true})
		must(t, err)
		before := column[int](t, tx, "SELECT COUNT(*) FROM orders")[0]
		run(t, w.Sharded, "INSERT INTO orders (user_id) VALUES (0), (1)")
		equal(t, level.String(), column[int](t, tx, "SELECT COUNT(*) FROM orders")[0]-before, grows)
		_, err = tx.Exec("DELETE FROM orders WHERE user_id = 1")
		equal(t, "a write", serverErrorNumber(err), 1792)
		must(t, tx.Commit())
	}
}

func TestKeyedCallsTakeOneRoundTrip(t *testing.T) {
	t.Parallel()
	spec := ordersSpec(mysqltest.Servers, 10)
	spec.Network = mysqltest.NewNetwork()
	w := mysqltest.NewWorld(t, spec)
	conn, err := w.Sharded.Conn(t.Context())
	must(t, err)
	defer conn.Close()
	result, err := conn.ExecContext(t.Context(), "INSERT INTO orders (user_id) VALUES (?)", 7)
	must(t, err)
	id, err := result.LastInsertId()
	must(t, err)
	for query, arg := range map[string]any{
		"SELECT * FROM orders WHERE user_id = ?": 7, "SELECT * FROM orders WHERE id = ?": id,
		"UPDATE orders SET qty = IFNULL(qty, 0) + 1 WHERE id = ?": id, "INSERT INTO orders (user_id) VALUES (?)": 7,
	} {
		call := func() {
			_, err := conn.ExecContext(t.Context(), query, arg)
			must(t, err)
		}
		call()
		trips := 0
		for _, command := range spec.Network.Record(call) {
			if strings.Contains(command.SQL, "orders") { // and not the driver's own upkeep
				equal(t, query, command.Kind, mysqltest.Execute)
				trips++
			}
		}
		equal(t, query, trips, 1)
	}
}

func TestLostConnectionNeverRepeatsAWrite(t *testing.T) {
	t.Parallel()
	spec := ordersSpec(mysqltest.Servers, 0)
	spec.Network = mysqltest.NewNetwork()
	w := mysqltest.NewWorld(t, spec)
	for _, statement := range []string{
		"INSERT INTO orders (user_id) VALUES (0)", "INSERT INTO orders (user_id) VALUES (1)", "INSERT INTO orders (user_id) VALUES (0), (1), (2)",
	} {
		rows := strings.Count(statement, "(") - 1
		for _, action := range []mysqltest.Action{mysqltest.FailSend, mysqltest.DropBefore, mysqltest.DropAfter} {
			for nth := 1; nth <= rows; nth++ {
				run(t, w.Sharded, "DELETE FROM orders")
				trap := spec.Network.Inject(mysqltest.Fault{Action: action, Match: "orders_", Nth: nth})
				_, err := w.Sharded.Exec(statement)
				stored := column[int](t, w.Sharded, "SELECT COUNT(*) FROM orders")[0]
				if !trap.Release() || errors.Is(err, driver.ErrBadConn) || stored != rows && (stored != 0 || err == nil) {
					t.Errorf("%s with fault %d at %d: %d rows after error %v", statement, action, nth, stored, err)
				}
			}
		}
	}
}

func TestCancellingFreesTheConnection(t *testing.T) {
	t.Parallel()
	w := mysqltest.NewWorld(t, ordersSpec(mysqltest.Servers, 3000))
	w.Sharded.SetMaxOpenConns(1)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := columnIn[int](ctx, w.Sharded, "SELECT SLEEP(0.3) FROM orders WHERE id IN (1, 5)"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
	for _, query := range []string{"SELECT id FROM orders", "SELECT id FROM orders ORDER BY id", "SELECT id FROM orders ORDER BY id % 7, id"} {
		for _, cancels := range []bool{false, true} {
			ctx, cancel := context.WithCancel(t.Context())
			rows, err := w.Sharded.QueryContext(ctx, query)
			must(t, err)
			if !rows.Next() {
				t.Fatal(rows.Err())
			}
			if cancels {
				cancel()
			}
			rows.Close()
			cancel()
			// A snapshot that was left open would hide this write from the other handle.
			run(t, w.Sharded, "UPDATE orders SET qty = 99 WHERE user_id = 1")
			equal(t, query, column[int](t, w.Physical("b"), "SELECT DISTINCT qty FROM orders_1 WHERE user_id = 1"), []int{99})
			run(t, w.Sharded, "UPDATE orders SET qty = 0 WHERE user_id = 1")
		}
	}
}

func TestASecondQueryWaitsForOpenRows(t *testing.T) {
	t.Parallel()
	w := mysqltest.NewWorld(t, ordersSpec(mysqltest.Servers, 1000))
	tx, err := w.Sharded.Begin()
	must(t, err)
	defer tx.Rollback()
	rows, err := tx.Query("SELECT id FROM orders ORDER BY id")
	must(t, err)
	defer rows.Close()
	count := 0
	for ; rows.Next(); count++ {
		if count == 0 {
			if _, err := tx.Exec("DELETE FROM orders"); err == nil || !strings.Contains(err.Error(), "still open") {
				t.Errorf("got %v, want an error about the open rows", err)
			}
		}
	}
	must(t, rows.Err())
	equal(t, "rows", count, 1000)
}

func TestMultiStatements(t *testing.T) {
	t.Parallel()
	spec := ordersSpec(mysqltest.Servers, 20)
	w := mysqltest.NewWorld(t, spec)
	w.Check(t, mysqltest.SQL("DELETE FROM orders WHERE id = 1; DELETE FROM orders"))

	spec.Params = "multiStatements=true&interpolateParams=true"
	w = mysqltest.NewWorld(t, spec)
	w.Check(t,
		mysqltest.SQL("UPDATE orders SET note = 'a;b' WHERE qty > ?; -- ; \n CREATE TABLE plain (n INT); INSERT INTO plain VALUES (?), (2);", 30, 1),
		mysqltest.SQL("DELETE FROM orders WHERE id = 1; SELECT nope FROM orders; DELETE FROM orders"),
		mysqltest.SQL("CREATE PROCEDURE p() BEGIN IF 1 THEN DELETE FROM plain WHERE n = 1; END IF; END; CALL p(); DELETE FROM orders WHERE id = 2"),
		mysqltest.SQL("SELECT * FROM plain"))

	rows, err := w.Sharded.Query("SELECT COUNT(*) FROM orders; DELETE FROM orders WHERE id = 3; SELECT MIN(id) FROM orders; DELETE FROM orders WHERE id = 4")
	must(t, err)
	var got []int
	for more := true; more && len(got) < 2; more = len(got) < 2 && rows.NextResultSet() {
		var n int
		rows.Next()
		must(t, rows.Scan(&n))
		got = append(got, n)
	}
	must(t, rows.Close())
	must(t, rows.Err())
	equal(t, "results", got, []int{18, 4})
	equal(t, "the least ID, once closing has run the rest", column[int](t, w.Sharded, "SELECT MIN(id) FROM orders"), []int{5})
}

func TestAServerThatIsDown(t *testing.T) {
	t.Parallel()
	second := mysqltest.Start(t)
	remote, err := second.CreateDatabase()
	must(t, err)
	dsn := configured(t, mysqltest.Shared(t, 0).NewDatabase(t), "databases: {east: "+remote+"}\ntables: {orders: {key: user_id, by: mod, shards: 2, databases: [home, east]}}")
	db := mysqltest.Open(t, "shardmysql", dsn)
	run(t, db, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id INT)", "INSERT INTO orders (user_id) VALUES (0), (1)")
	second.Kill()
	for _, db := range []*sql.DB{db, mysqltest.Open(t, "shardmysql", dsn)} {
		run(t, db, "INSERT INTO orders (user_id) VALUES (2)", "DELETE FROM orders WHERE user_id = 2")
		equal(t, "a read at home", column[int](t, db, "SELECT user_id FROM orders WHERE user_id IN (0, 4)"), []int{0})
		for _, statement := range []string{"SELECT * FROM orders WHERE user_id = 1", "SELECT COUNT(*) FROM orders", "SELECT * FROM orders", "DELETE FROM orders"} {
			if _, err := db.Exec(statement); err == nil || !strings.Contains(err.Error(), "east") {
				t.Errorf("%s: got %v, want an error that names the database", statement, err)
			}
		}
	}
	second.Restart()
	equal(t, "the rows at home", column[int](t, db, "SELECT COUNT(*) FROM orders WHERE user_id = 0"), []int{1})
	run(t, db, "INSERT INTO orders (user_id) VALUES (3)")
	equal(t, "a read after the restart", column[int](t, db, "SELECT MAX(user_id) FROM orders"), []int{3})
}

// It is not parallel, so that the goroutines that it sees are its own.
func TestCloseLeavesNoGoroutine(t *testing.T) {
	w := mysqltest.NewWorld(t, ordersSpec(mysqltest.Servers, 10))
	must(t, w.Sharded.Close())
	before := goleak.IgnoreCurrent()
	db, err := sql.Open("shardmysql", w.DSN)
	must(t, err)
	run(t, db, "INSERT INTO orders (user_id) VALUES (1), (2)", "SELECT COUNT(*) FROM orders", "UPDATE orders SET qty = 1 WHERE id = 3")
	must(t, db.Close())
	conn, err := shardmysql.Driver{}.Open(w.DSN)
	must(t, err)
	must(t, conn.Close())
	goleak.VerifyNone(t, before)
}

func TestResultsHaveTheMySQLDriversMethods(t *testing.T) {
	t.Parallel()
	spec := ordersSpec(mysqltest.Servers, 20)
	spec.Params = "multiStatements=true"
	conn, err := mysqltest.NewWorld(t, spec).Sharded.Conn(t.Context())
	must(t, err)
	defer conn.Close()
	must(t, conn.Raw(func(raw any) error {
		result, err := raw.(driver.ExecerContext).ExecContext(t.Context(), "DELETE FROM orders WHERE id < 3; DELETE FROM orders", nil)
		if err == nil {
			equal(t, "counts", result.(mysql.Result).AllRowsAffected(), []int{2, 18})
		}
		return err
	}))
}

func TestATableThatTheConfigForgets(t *testing.T) {
	t.Parallel()
	spec := ordersSpec(mysqltest.Servers, 5)
	spec.Rules, spec.Setup = spec.Rules+"\nkinds: {broadcast: true}", append(spec.Setup, "CREATE TABLE kinds (id INT PRIMARY KEY)")
	db := openChanged(t, mysqltest.NewWorld(t, spec).DSN, func(c *shardmysql.Config) { c.Tables = nil })
	for _, statement := range []string{"SELECT * FROM orders", "INSERT INTO kinds VALUES (1)", "DELETE FROM kinds"} {
		_, err := db.Exec(statement)
		wantRefusal(t, err, "the config does not name it")
	}
}

func TestAColumnThatWasAddedOutsideTheDriver(t *testing.T) {
	t.Parallel()
	w := mysqltest.NewWorld(t, ordersSpec(mysqltest.Tables, 5))
	for _, shard := range "0123" {
		run(t, w.Physical("home"), "ALTER TABLE orders_"+string(shard)+" ADD extra INT FIRST")
	}
	run(t, w.Sharded, "INSERT INTO orders VALUES (8, NULL, 3, 1, 'a')")
	equal(t, "extra", column[int](t, w.Physical("home"), "SELECT extra FROM orders_3"), []int{8})
}
