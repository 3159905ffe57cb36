package shardmysql_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// raceWorld has accounts 1 to 8, one for each tenant. A lock wait that no
// holder ends is error 1205 within seconds.
func raceWorld(t *testing.T, layout mysqltest.Layout, network *mysqltest.Network) *mysqltest.World {
	t.Helper()
	w := mysqltest.NewWorld(t, mysqltest.Spec{
		Layout: layout, Network: network, Params: "innodb_lock_wait_timeout=8", Rules: "accounts: {key: tenant, by: mod}\nregions: {broadcast: true}",
		Setup: []string{
			"CREATE TABLE accounts (id BIGINT PRIMARY KEY AUTO_INCREMENT, tenant INT NOT NULL, email VARCHAR(40), n INT NOT NULL DEFAULT 0, UNIQUE (email))",
			"CREATE TABLE regions (id INT PRIMARY KEY AUTO_INCREMENT, token CHAR(36), n INT, at DATETIME(6) DEFAULT NOW(6))",
			"INSERT INTO accounts (id, tenant, email) VALUES (1,1,'1'), (2,2,'2'), (3,3,'3'), (4,4,'4'), (5,5,'5'), (6,6,'6'), (7,7,'7'), (8,8,'8')",
		},
	})
	w.Sharded.SetMaxIdleConns(racers)
	return w
}

const racers = 8

// race runs f in several goroutines at once, and counts the error numbers, with 0 for none.
func race(t *testing.T, f func(racer int) error) map[uint16]int {
	t.Helper()
	var group sync.WaitGroup
	errs := make([]error, racers)
	for i := range errs {
		group.Go(func() { errs[i] = f(i + 1) })
	}
	group.Wait()
	numbers := map[uint16]int{}
	for _, err := range errs {
		if numbers[serverErrorNumber(err)]++; err != nil && serverErrorNumber(err) == 0 {
			t.Error(err)
		}
	}
	return numbers
}

// write runs statements, in a transaction if asked to.
func write(db *sql.DB, inTransaction bool, statements ...string) error {
	var on querier = db
	commit := func() error { return nil }
	if inTransaction {
		tx, err := db.Begin()
		if err != nil {
			return err
		}
		defer tx.Rollback()
		on, commit = tx, tx.Commit
	}
	for _, statement := range statements {
		if _, err := on.ExecContext(context.Background(), statement); err != nil {
			return err
		}
	}
	return commit()
}

func inRaceWorlds(t *testing.T, f func(t *testing.T, db *sql.DB, inTransaction bool)) {
	t.Helper()
	for _, layout := range []mysqltest.Layout{mysqltest.Tables, mysqltest.Servers} {
		for _, inTransaction := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/transaction=%t", layout, inTransaction), func(t *testing.T) {
				f(t, raceWorld(t, layout, nil).Sharded, inTransaction)
			})
		}
	}
}

func TestOneWriterWinsAUniqueValue(t *testing.T) {
	inRaceWorlds(t, func(t *testing.T, db *sql.DB, inTransaction bool) {
		forms := map[string]string{
			"insert": "INSERT INTO accounts (tenant, email) VALUES (%[1]d, '%[2]s')",
			"update": "UPDATE accounts SET email = '%[2]s' WHERE id = %[1]d",
			"batch":  "INSERT INTO accounts (tenant, email) VALUES (%[1]d + 1, '%[2]s-%[1]d'), (%[1]d, '%[2]s')",
			"large":  "INSERT INTO accounts (tenant, email) VALUES " + numbered(40, "(#, '%[2]s-%[1]d-#')") + ", (%[1]d, '%[2]s')",
		}
		for name, form := range forms {
			for round := range 2 {
				email := fmt.Sprint(name, round)
				numbers := race(t, func(racer int) error { return write(db, inTransaction, fmt.Sprintf(form, racer, email)) })
				equal(t, email, numbers, map[uint16]int{0: 1, 1062: racers - 1})
				equal(t, email, column[int](t, db, "SELECT COUNT(*) FROM accounts WHERE email = ?", email), []int{1})
			}
		}
	})
}

// numbered lists a pattern with 0, 1 and so on in place of #.
func numbered(count int, pattern string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(pattern, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ", ")
}

func TestAValueGoesToOneWaiterWhenItsHolderRollsBack(t *testing.T) {
	inRaceWorlds(t, func(t *testing.T, db *sql.DB, inTransaction bool) {
		holder, err := db.Begin()
		must(t, err)
		run(t, holder, "INSERT INTO accounts (tenant, email) VALUES (0, 'x')")
		time.AfterFunc(300*time.Millisecond, func() { _ = holder.Rollback() }) // a failure shows as timeouts
		numbers := race(t, func(racer int) error {
			return write(db, inTransaction, fmt.Sprintf("INSERT INTO accounts (tenant, email) VALUES (%d, 'x')", racer))
		})
		// On one MySQL too, such waiters can deadlock.
		equal(t, "winners and losers", []int{numbers[0], numbers[1062] + numbers[1213]}, []int{1, racers - 1})
		equal(t, "rows", column[int](t, db, "SELECT COUNT(*) FROM accounts WHERE email = 'x'"), []int{1})
	})
}

func TestWritersOfDifferentValuesDoNotWait(t *testing.T) {
	for _, layout := range []mysqltest.Layout{mysqltest.Tables, mysqltest.Servers} {
		db := raceWorld(t, layout, nil).Sharded
		// All transactions stay open, so any wait for another would time out.
		for i := 1; i <= racers; i++ {
			tx, err := db.Begin()
			must(t, err)
			defer tx.Rollback()
			run(t, tx, fmt.Sprintf("INSERT INTO accounts (tenant, email) VALUES (%[1]d, 'a%[1]d'), (%[1]d + 1, 'b%[1]d')", i),
				fmt.Sprintf("INSERT INTO accounts (id, tenant, email) VALUES (10%[1]d, %[1]d, 'c%[1]d') ON DUPLICATE KEY UPDATE n = n + 1", i),
				fmt.Sprintf("INSERT INTO accounts (tenant, email) VALUES (%[1]d, 'd%[1]d') ON DUPLICATE KEY UPDATE tenant = tenant + 1", i),
				fmt.Sprintf("UPDATE accounts SET n = n WHERE id = %d", i),
				fmt.Sprintf("UPDATE accounts SET tenant = %[1]d, email = 'e%[1]d' WHERE id = %[1]d", i),
				fmt.Sprintf("UPDATE accounts SET tenant = tenant + 1 WHERE id = %d", i),
				fmt.Sprintf("DELETE FROM accounts WHERE id = 10%d", i))
		}
	}
}

func TestUpsertCountersAddUp(t *testing.T) {
	inRaceWorlds(t, func(t *testing.T, db *sql.DB, inTransaction bool) {
		const rounds = 3
		updates := []string{"n = n + 1", "n = n + 1, tenant = VALUES(tenant)"}
		if inTransaction { // transactions that move one row back and forth can deadlock
			updates = updates[:1]
		}
		for i, update := range updates {
			numbers := race(t, func(racer int) (err error) {
				for round := 0; round < rounds && err == nil; round++ {
					upsert := fmt.Sprintf("INSERT INTO accounts (tenant, email, n) VALUES (%d, 'c%d', 1) ON DUPLICATE KEY UPDATE %s", racer, i, update)
					err = write(db, inTransaction, upsert, upsert)
				}
				return err
			})
			equal(t, update, numbers, map[uint16]int{0: racers})
			equal(t, update, column[int](t, db, "SELECT n FROM accounts WHERE email = ?", fmt.Sprint("c", i)), []int{2 * rounds * racers})
		}
	})
}

func TestMovesLoseNoUpdate(t *testing.T) {
	for layout, inTransaction := range map[mysqltest.Layout]bool{mysqltest.Tables: true, mysqltest.Servers: false} {
		const rounds, deadlock = 10, 1213
		db := raceWorld(t, layout, nil).Sharded
		forms := []string{"UPDATE accounts SET n = n + 1 WHERE id = 1", "UPDATE accounts SET n = n + 1, tenant = 3 - tenant WHERE id = 1"}
		numbers := race(t, func(racer int) (err error) {
			for round := 0; round < rounds && err == nil; round++ {
				for again := true; again; again = inTransaction && serverErrorNumber(err) == deadlock {
					err = write(db, inTransaction, forms[racer%2])
				}
			}
			return err
		})
		equal(t, "errors", numbers, map[uint16]int{0: racers})
		equal(t, "n", column[int](t, db, "SELECT n FROM accounts WHERE id = 1"), []int{rounds * racers})
	}
}

func TestAMoveCannotSlipPastASearch(t *testing.T) {
	network := mysqltest.NewNetwork()
	w := raceWorld(t, mysqltest.Servers, network)
	// The insert has searched the first server, and is about to search the row's.
	trap := network.Inject(mysqltest.Fault{Action: mysqltest.StallBefore, Match: "NOWAIT", Server: w.Server("b")})
	inserted, moved := make(chan error), make(chan error)
	go func() { inserted <- write(w.Sharded, false, "INSERT INTO accounts (tenant, email) VALUES (0, '1')") }()
	<-trap.Struck()
	go func() { moved <- write(w.Sharded, false, "UPDATE accounts SET tenant = 2 WHERE id = 1") }()
	time.Sleep(300 * time.Millisecond) // for a move that does not wait to end
	trap.Release()
	must(t, <-moved)
	equal(t, "the insert's error", serverErrorNumber(<-inserted), 1062)
}

func TestCopiesStayEqualUnderConcurrentWriters(t *testing.T) {
	w := raceWorld(t, mysqltest.Servers, nil)
	numbers := race(t, func(racer int) error {
		return write(w.Sharded, false, fmt.Sprintf("INSERT INTO regions (n) VALUES (%d), (0)", racer), "INSERT INTO regions (token) VALUES (UUID())",
			fmt.Sprintf("UPDATE regions SET n = (n * 3 + %d) %% 1000, at = NOW(6)", racer), "UPDATE regions SET token = UUID() WHERE id = 1")
	})
	equal(t, "errors", numbers, map[uint16]int{0: racers})
	const all = "SELECT CONCAT_WS(',', id, token, n, at) FROM regions ORDER BY id"
	home := column[string](t, w.Physical("home"), all)
	equal(t, "rows", len(home), 3*racers)
	equal(t, "a", column[string](t, w.Physical("a"), all), home)
	equal(t, "b", column[string](t, w.Physical("b"), all), home)
}

// TestInterruptedWritesAreWholeOrAbsent breaks each round trip of a write in turn,
// on a pool of one connection.
func TestInterruptedWritesAreWholeOrAbsent(t *testing.T) {
	network := mysqltest.NewNetwork()
	db := raceWorld(t, mysqltest.Servers, network).Sharded
	db.SetMaxOpenConns(1)
	const state = "SELECT CONCAT(COUNT(*), ' ', SUM(n)) FROM accounts FOR UPDATE"
	for _, c := range []struct {
		sql     string
		rows, n int
	}{
		{"INSERT INTO accounts (tenant, email, n) VALUES (0, UUID(), 1), (1, UUID(), 1)", 2, 2},
		{"UPDATE accounts SET tenant = tenant + 1, n = n + 1 WHERE id = 1", 0, 1},
	} {
		for _, action := range []mysqltest.Action{mysqltest.DropAfter, mysqltest.StallAfter} {
			for nth, struck := 1, true; struck; nth++ {
				var rows, n int
				before := column[string](t, db, state)[0]
				_, err := fmt.Sscan(before, &rows, &n)
				must(t, err)
				trap := network.Inject(mysqltest.Fault{Action: action, Nth: nth})
				ctx, cancel := context.WithCancel(t.Context())
				released := make(chan bool)
				go func() {
					select {
					case <-trap.Struck():
						if action == mysqltest.StallAfter {
							cancel()
						}
					case <-ctx.Done():
					}
					released <- trap.Release()
				}()
				_, err = db.ExecContext(ctx, c.sql)
				cancel()
				struck = <-released
				allowed := []string{fmt.Sprint(rows+c.rows, n+c.n)}
				if err != nil {
					allowed = append(allowed, before)
				}
				if after := column[string](t, db, state)[0]; !slices.Contains(allowed, after) {
					t.Fatalf("%s, broken at round trip %d (%v): got %s, want one of %q", c.sql, nth, err, after, allowed)
				}
			}
		}
	}
}
