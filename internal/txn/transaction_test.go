package txn_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/txn"
)

func TestWhatATransactionSends(t *testing.T) {
	f := setUp(t, "")
	c := f.connect()
	c.begin()
	c.read(0, "SELECT * FROM t") // the decision table is younger than this snapshot
	c.insert(1, 0, 1, 2)
	c.commit()
	c.begin() // home has not run a branch yet
	c.read(1, "SELECT 1")
	c.read(0, "SELECT 1")
	c.commit()

	f.equal(f.sent(func() { c.begin(); c.commit() }), "")
	f.equal(f.sent(func() { c.insert(2, 1) }), "INSERT")
	for server := range 2 {
		f.equal(f.sent(func() { c.begin(); c.insert(3, server); c.commit() }), "START INSERT COMMIT")
	}
	f.equal(f.sent(func() { c.begin(); c.read(0, "SELECT 1"); c.insert(4, 1); c.commit() }),
		"START SELECT XA-START INSERT XA-END XA-COMMIT COMMIT")
	f.equal(f.sent(func() { c.begin(); c.insert(5, 0); c.read(1, "SELECT 1"); c.commit() }),
		"START INSERT XA-START SELECT XA-END COMMIT XA-COMMIT")
	both := f.sent(func() { c.begin(); c.insert(6, 1, 0); c.commit() })
	f.equal(strings.Replace(both, "XA-END INSERT", "INSERT XA-END", 1), "START INSERT XA-START INSERT INSERT XA-END XA-PREPARE COMMIT XA-COMMIT")
	f.equal(f.sent(func() {
		c.begin()
		for id := range 2 {
			f.must(c.Atomic(f.ctx, func() error { c.read(2, "SELECT 1"); return c.tryInsert(2, 7+id) }))
		}
		c.commit()
	}), "START SELECT SAVEPOINT INSERT SELECT SAVEPOINT INSERT COMMIT")
	f.equal(f.stored(), "1,3,5,6|1,2,3,4,6|1,7,8")
}

// Random savepoints, nested statements and endings, against a model.
func TestSavepointsAndAtomic(t *testing.T) {
	f := setUp(t, "")
	c := f.connect()
	errUndo := errors.New("undo")
	type savepoint struct {
		name string
		rows map[int]int
	}
	rapid.Check(t, func(t *rapid.T) {
		for server := range 3 {
			f.must(c.try(server, txn.Write, "DELETE FROM t"))
		}
		rows, id := map[int]int{}, 0
		var marks []savepoint
		var statement func(depth int)
		statement = func(depth int) {
			if depth == 2 || rapid.Bool().Draw(t, "simple") {
				id++
				rows[id] = rapid.IntRange(0, 2).Draw(t, "server")
				c.insert(id, rows[id])
				return
			}
			before, result := maps.Clone(rows), rapid.SampledFrom([]error{nil, errUndo}).Draw(t, "result")
			f.equal(c.Atomic(f.ctx, func() error {
				for range rapid.IntRange(0, 3).Draw(t, "statements") {
					statement(depth + 1)
				}
				return result
			}), result)
			if result != nil {
				rows = before
			}
		}
		statement(0)
		committed := maps.Clone(rows)
		c.begin()
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, 5), 0, 14).Draw(t, "steps") {
			name := rapid.SampledFrom([]string{"a", "A", "b"}).Draw(t, "name")
			i := slices.IndexFunc(marks, func(s savepoint) bool { return strings.EqualFold(s.name, name) })
			switch {
			case step < 2:
				statement(0)
			case step < 4:
				f.must(c.Savepoint(f.ctx, name))
				if i >= 0 {
					marks = slices.Delete(marks, i, i+1)
				}
				marks = append(marks, savepoint{name, maps.Clone(rows)})
			case i < 0:
				f.wantNumber(c.RollbackTo(f.ctx, name), 1305)
				f.wantNumber(c.Release(f.ctx, name), 1305)
			case step == 4:
				f.must(c.RollbackTo(f.ctx, name))
				rows, marks = maps.Clone(marks[i].rows), marks[:i+1]
			default:
				f.must(c.Release(f.ctx, name))
				marks = marks[:i]
			}
		}
		if rapid.IntRange(0, 4).Draw(t, "ending") < 4 {
			c.commit()
		} else {
			f.must(c.Rollback(f.ctx))
			rows = committed
		}
		var want [3]string
		for _, id := range slices.Sorted(maps.Keys(rows)) {
			want[rows[id]] = strings.TrimPrefix(fmt.Sprint(want[rows[id]], ",", id), ",")
		}
		if got := f.stored(); got != strings.Join(want[:], "|") {
			t.Fatalf("stored %s, want %q", got, want)
		}
	})
}

func TestServersJoinConcurrently(t *testing.T) {
	f := setUp(t, "")
	c := f.connect()
	everywhere := func(ids ...int) error {
		thaw, err := c.FreezeClock(f.ctx)
		f.must(err)
		defer thaw()
		return c.Atomic(f.ctx, func() error {
			errs := make([]error, 3)
			var wg sync.WaitGroup
			for server, id := range ids {
				wg.Go(func() {
					_, errs[server] = c.Exec(f.ctx, server, txn.Write, backend.Call{SQL: fmt.Sprintf("INSERT INTO t (id) VALUES (%d)", id)})
				})
			}
			wg.Wait()
			return errors.Join(errs...)
		})
	}
	f.must(everywhere(1, 1, 1))
	f.equal(refusal.Number(everywhere(2, 1, 2)), 1062)
	f.must(everywhere(3, 3, 3))
	f.equal(f.stored(), "1,3|1,3|1,3")
}

func TestDeadlockEndsTheWholeTransaction(t *testing.T) {
	for _, where := range []struct{ first, victim int }{{0, 0}, {0, 1}, {1, 0}} {
		victimOn := where.victim
		for name, lock := range map[string]func(client) error{
			"exec": func(c client) error { return c.try(victimOn, txn.Write, "UPDATE t SET v = 1 WHERE id = 2") },
			"rows": func(c client) error {
				_, err := readAll(c.f.ctx, c.Conn, victimOn, "SELECT * FROM t ORDER BY id FOR UPDATE")
				return err
			},
		} {
			t.Run(fmt.Sprint(name, where), func(t *testing.T) {
				f := setUp(t, "")
				c := f.connect()
				f.must(c.try(victimOn, txn.Write, "INSERT INTO t (id) VALUES (1), (2)"))
				before := f.stored()
				c.begin()
				c.insert(100, where.first, 1-where.first, 2)
				f.must(c.Savepoint(f.ctx, "a"))
				f.must(c.try(victimOn, txn.Write, "UPDATE t SET v = 1 WHERE id = 1"))

				// InnoDB spares the transaction that has changed more.
				rival, err := f.direct[victimOn].Begin()
				f.must(err)
				for v := range 20 {
					_, err = rival.Exec("UPDATE t SET v = ? WHERE id = 2", v+5)
					f.must(err)
				}
				var wg sync.WaitGroup
				wg.Go(func() { _, _ = rival.Exec("UPDATE t SET v = 2 WHERE id = 1") })
				err = lock(c)
				wg.Wait()
				f.must(rival.Rollback())
				f.wantNumber(err, 1213)

				_, err = f.direct[2].Exec("SELECT * FROM t FOR UPDATE NOWAIT")
				f.must(err) // the other servers' locks are gone already
				f.wantNumber(c.tryInsert(2, 101), 1213)
				f.wantNumber(c.RollbackTo(f.ctx, "a"), 1305)
				f.must(c.try(0, txn.Aside, "DO RELEASE_LOCK('x')"))
				f.equal(c.Valid(), false)
				f.wantNumber(c.Commit(f.ctx), 1213)
				f.equal(f.stored(), before)

				c.begin()
				c.insert(100, 0, 1)
				c.commit()
				f.equal(c.Valid(), true)
			})
		}
	}
}

func TestLockTimeout(t *testing.T) {
	t.Parallel()
	f := setUp(t, "innodb_lock_wait_timeout=1")
	strict := mysqltest.Start(t, "--innodb-rollback-on-timeout").NewDatabase(t)
	f.direct[2] = mysqltest.Open(t, "mysql", strict)
	_, err := f.direct[2].Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	f.must(err)
	c := f.connectTo(openCluster(t, f.dsns[0], f.dsns[1], strict))
	c.set("SET innodb_lock_wait_timeout = 1", "innodb_lock_wait_timeout")
	for server, survives := range map[int]bool{1: true, 2: false} {
		rival, err := f.direct[server].Begin()
		f.must(err)
		_, err = rival.Exec("INSERT INTO t (id) VALUES (9)")
		f.must(err)
		c.begin()
		c.insert(server, server, 0)
		f.wantNumber(c.tryInsert(server, 9), 1205)
		f.must(rival.Rollback())
		f.equal(c.Commit(f.ctx) == nil, survives)
	}
	f.equal(f.stored(), "1|1|")
}

func TestLostConnections(t *testing.T) {
	f := setUp(t, "")
	c := f.connect()
	c.set("SET time_zone = '+03:00'", "time_zone")
	c.killIdle(1)
	f.equal(c.read(1, "SELECT @@time_zone"), "+03:00")
	f.network.Inject(mysqltest.Fault{Action: mysqltest.FailSend, Match: "INSERT"})
	c.insert(1, 1)
	f.network.Inject(mysqltest.Fault{Action: mysqltest.DropAfter, Match: "INSERT"})
	f.wantText(c.tryInsert(1, 2), `"db1"`)
	f.equal(c.Valid(), true)

	f.network.RefuseDials(true)
	c.begin()
	c.insert(3, 0)
	f.wantText(c.tryInsert(1, 3), `"db1"`) // it had not joined, so the transaction goes on
	c.commit()
	f.network.RefuseDials(false)

	c.begin()
	c.insert(4, 0, 1)
	c.killIdle(1)
	f.wantText(c.tryInsert(1, 5), `"db1"`)
	f.wantText(c.tryInsert(0, 5), "rolled back")
	f.wantText(c.Commit(f.ctx), "rolled back")

	for _, reader := range []int{0, 1} { // its locks are gone
		c = f.connect()
		c.begin()
		c.read(0, "SELECT * FROM t FOR UPDATE")
		c.insert(6, 1-reader)
		c.killIdle(reader)
		f.wantText(c.Commit(f.ctx), fmt.Sprint("db", reader))
	}
	f.equal(f.stored(), "3|1,2|")
}

func TestErrBadConnEscapesOnlyWhenHarmless(t *testing.T) {
	f := setUp(t, "")
	write := func(c client, server int) error {
		_, err := c.Exec(f.ctx, server, txn.Write, backend.Call{SQL: "REPLACE INTO t (id) VALUES (1)"})
		return err
	}
	for name, test := range map[string]struct {
		before  func(client)
		escapes bool
	}{
		"first call":        {func(client) {}, true},
		"after a read":      {func(c client) { c.read(1, "SELECT 1") }, true},
		"a later statement": {func(c client) { f.must(write(c, 1)); c.Statement() }, true},
		"after a write":     {func(c client) { f.must(write(c, 1)) }, false},
		"in a transaction":  {func(c client) { c.begin() }, false},
	} {
		c := f.connect()
		test.before(c)
		f.network.Inject(mysqltest.Fault{Action: mysqltest.FailSend, Match: "REPLACE"})
		for _, server := range []int{0, 1} {
			if err := write(c, server); err == nil || errors.Is(err, driver.ErrBadConn) != test.escapes || c.Valid() {
				t.Errorf("%s: server %d gave %v, and Valid is %v", name, server, err, c.Valid())
			}
		}
	}
}

func TestCancellation(t *testing.T) {
	f := setUp(t, "")
	for _, explicit := range []bool{false, true} {
		for server := range 2 {
			c := f.connect()
			if explicit {
				c.begin()
			}
			ctx, cancel := context.WithCancel(f.ctx)
			trap := f.network.Inject(mysqltest.Fault{Action: mysqltest.StallAfter, Match: "REPLACE"})
			go func() { <-trap.Struck(); cancel() }()
			err := c.Atomic(ctx, func() error {
				c.insert(1, 0, 1)
				_, _ = c.Exec(ctx, server, txn.Write, backend.Call{SQL: "REPLACE INTO t (id) VALUES (2)"})
				return nil // even a caller that ignores the error commits nothing
			})
			trap.Release()
			f.equal(errors.Is(err, context.Canceled), true)
			f.equal(c.Commit(f.ctx) != nil, explicit)
		}
	}
	f.equal(f.stored(), "||")

	c := f.connect()
	c.begin()
	c.insert(1, 0, 1)
	ctx, cancel := context.WithCancel(f.ctx)
	err := c.Atomic(ctx, func() error {
		c.insert(2, 0, 1)
		cancel()
		_, err := c.Exec(ctx, 1, txn.Write, backend.Call{SQL: "DELETE FROM t"})
		return err
	})
	f.equal(err, context.Canceled)
	f.must(c.Commit(ctx))
	f.equal(f.stored(), "1|1|")
}

func TestIsolationAndSnapshots(t *testing.T) {
	f := setUp(t, "")
	c, other := f.connect(), f.connect()
	id := 0
	// seesNewRows reports on each server whether a second read sees a write made after the first.
	seesNewRows := func() (sees []bool) {
		for server := range 2 {
			id++
			before := c.read(server, "SELECT COUNT(*) FROM t")
			other.insert(id, server)
			sees = append(sees, c.read(server, "SELECT COUNT(*) FROM t") != before)
		}
		return sees
	}
	const yes, no = "[true true]", "[false false]"
	readCommitted := driver.IsolationLevel(sql.LevelReadCommitted)

	f.must(c.Begin(f.ctx, driver.TxOptions{Isolation: readCommitted}))
	f.equal(c.RepeatableRead(), false)
	f.equal(seesNewRows(), yes)
	f.wantNumber(c.SetNext(readCommitted, nil), 1568)
	c.begin()
	c.set("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", "transaction_isolation") // for later ones
	f.equal(seesNewRows(), no)
	c.begin()
	f.equal(seesNewRows(), yes)
	c.commit()

	end, err := c.Snapshot(f.ctx)
	f.must(err)
	f.equal(seesNewRows(), no)
	f.must(end())
	f.equal(seesNewRows(), yes)

	for _, readOnly := range []bool{true, false} {
		f.must(c.BeginSnapshot(f.ctx, driver.TxOptions{Isolation: driver.IsolationLevel(sql.LevelRepeatableRead), ReadOnly: readOnly}))
		id++
		other.insert(id, 0, 1, 2)
		for server := range 3 {
			f.equal(c.read(server, fmt.Sprint("SELECT id FROM t WHERE id = ", id)), "")
			f.equal(refusal.Number(c.tryInsert(server, -1)) == 1792, readOnly)
		}
		c.commit()
	}

	f.must(c.SetNext(0, new(true)))
	f.equal(c.ReadOnly(), true)
	c.begin()
	f.wantNumber(c.tryInsert(0, -2), 1792)
	c.commit()
	f.must(c.SetNext(0, new(true)))
	f.wantNumber(c.tryInsert(1, -2), 1792)
	c.insert(-2, 1, 0)
}

func TestAutocommitOff(t *testing.T) {
	f := setUp(t, "autocommit=0&completion_type=CHAIN")
	c := f.connect()
	f.equal(c.InTransaction(), true)
	f.must(c.try(0, txn.Aside, "SET @n = (SELECT COUNT(*) FROM t)"))
	c.insert(1, 1, 0)
	f.equal(f.stored(), "||")
	c.commit()
	c.insert(2, 0, 1)
	f.must(c.Rollback(f.ctx))
	f.equal(f.stored(), "1|1|")

	c.set("SET @off = 0, @on = 1")
	for i, order := range [][]int{{0, 1}, {1, 0}, {1, 2}, {0}} {
		before := f.stored()
		c.insert(3+i, order...)
		c.set("SET autocommit = @off", "autocommit")
		f.equal(f.stored(), before)
		c.set([]string{"SET autocommit = 1", "SET @@session.autocommit = @on"}[i%2], "autocommit")
		f.equal(c.InTransaction(), false)
		c.set("SET autocommit = OFF", "autocommit")
		f.must(c.Rollback(f.ctx))
	}
	f.equal(f.stored(), "1,3,4,6|1,3,4,5|5")
}

func TestLockTables(t *testing.T) {
	f := setUp(t, "")
	c := f.connect()
	locked := func() bool { return refusal.Number(c.try(0, txn.Aside, "SELECT * FROM t AS other")) == 1100 }
	f.must(c.try(0, txn.Aside, "/* c */ LOCK TABLES t WRITE"))
	f.must(c.Atomic(f.ctx, func() error { c.insert(1, 0); return c.tryInsert(0, 2) }))
	f.wantNumber(c.Atomic(f.ctx, func() error { c.insert(3, 0); return c.tryInsert(0, 2) }), 1062)
	for first := range 2 {
		f.wantText(c.Atomic(f.ctx, func() error { c.insert(4, first); return c.tryInsert(1-first, 4) }), "UNLOCK TABLES")
	}
	f.equal(locked(), true)
	f.equal(c.read(0, "SELECT @@autocommit + 0"), 1)
	c.begin()
	f.equal(locked(), false)
	c.insert(5, 1, 0)
	c.commit()
	f.equal(f.stored(), "1,2,5|5|")
}

func TestPeek(t *testing.T) {
	f := setUp(t, "autocommit=0")
	c := f.connect()
	c.insert(1, 0, 1)
	for server := range 2 {
		for _, fault := range []bool{false, true} {
			if fault {
				f.network.Inject(mysqltest.Fault{Action: mysqltest.DropBefore, Match: "SELECT id FROM t"})
			}
			var dirty string
			f.must(f.cluster.Peek(f.ctx, func(p *txn.Conn) (err error) {
				dirty, err = readAll(f.ctx, p, server, "SELECT id FROM t")
				return err
			}))
			f.equal(dirty, 1)
		}
	}
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	f := setUp(t, "")
	f.stored() // opens the fixture's own connections
	before := goleak.IgnoreCurrent()
	cluster := openCluster(t, f.dsns...)
	c := f.connectTo(cluster)
	c.begin()
	c.insert(1, 0, 1, 2)
	c.commit()
	f.must(cluster.Peek(f.ctx, func(p *txn.Conn) error { return p.Ping(f.ctx) }))
	f.must(errors.Join(c.Close(), cluster.Close()))
	goleak.VerifyNone(t, before)
	ctx, cancel := context.WithTimeout(f.ctx, 10*time.Second)
	defer cancel()
	_, err := cluster.Connect(ctx)
	f.wantText(err, "closed")
}
