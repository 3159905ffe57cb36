package shardmysql_test

import (
	"bufio"
	"database/sql"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

var kills = flag.Int("kills", 6, "how many processes TestKills ends with SIGKILL; every fifth time a server goes too")

const (
	tellerVariable = "SHARDMYSQL_TEST_TELLER"
	tellerAccounts = 200
)

// serveAsTeller makes the test binary a client that moves money between two
// servers, and prints the ID of every commit that was acknowledged.
func serveAsTeller(dsn string) {
	db, err := sql.Open("shardmysql", dsn)
	if err != nil {
		panic(err)
	}
	for range 4 {
		go func() {
			for {
				if id := rand.Int64(); transfer(db, id) == nil {
					fmt.Println(id)
				} else {
					time.Sleep(20 * time.Millisecond)
				}
			}
		}()
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // ends with the test
	os.Exit(0)
}

func transfer(db *sql.DB, id int64) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback()
	first, amount := rand.N(2), 1+rand.N(100)
	for side, change := range []int{amount, -amount} {
		account := 2*rand.N(tellerAccounts/2) + (first+side)%2
		if _, err := tx.Exec("UPDATE accounts SET balance = balance + ? WHERE id = ?", change, account); err != nil {
			return err
		}
		if _, err := tx.Exec("INSERT INTO entries (account, transfer) VALUES (?, ?)", account, id); err != nil {
			return err
		}
	}
	return tx.Commit()
}

type teller struct {
	cmd          *exec.Cmd
	reader       sync.WaitGroup
	count        atomic.Int64
	acknowledged []int64
}

func startTeller(t *testing.T, dsn string) *teller {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	c := &teller{cmd: exec.CommandContext(t.Context(), self)}
	c.cmd.Env = append(os.Environ(), tellerVariable+"="+dsn)
	_, err = c.cmd.StdinPipe()
	must(t, err)
	out, err := c.cmd.StdoutPipe()
	must(t, err)
	must(t, c.cmd.Start())
	c.reader.Go(func() {
		for lines := bufio.NewScanner(out); lines.Scan(); c.count.Add(1) {
			id, _ := strconv.ParseInt(lines.Text(), 10, 64) // a garbled line fails as a lost transfer
			c.acknowledged = append(c.acknowledged, id)
		}
	})
	return c
}

func (c *teller) kill() []int64 {
	_ = c.cmd.Process.Kill()
	c.reader.Wait()
	_ = c.cmd.Wait() // reports the kill
	return c.acknowledged
}

func TestKills(t *testing.T) {
	t.Parallel()
	var servers [2]*mysqltest.Server
	var dsns [2]string
	for i := range servers {
		servers[i] = mysqltest.Start(t, "--innodb-flush-log-at-trx-commit=1", "--log-bin", "--sync-binlog=1")
		var err error
		dsns[i], err = servers[i].CreateDatabase()
		must(t, err)
	}
	dsn := configured(t, dsns[0]+"?innodb_lock_wait_timeout=1", fmt.Sprintf(`
databases: {b: %q}
tables:
  accounts: {key: id, by: mod, shards: 2, databases: [home, b], id: none}
  entries: {key: account, by: mod, shards: 2, databases: [home, b]}`, dsns[1]))
	setup := mysqltest.Open(t, "shardmysql", dsn)
	run(t, setup, "CREATE TABLE accounts (id INT PRIMARY KEY, balance BIGINT NOT NULL)",
		"CREATE TABLE entries (id BIGINT PRIMARY KEY AUTO_INCREMENT, account INT, transfer BIGINT)",
		fmt.Sprintf("INSERT INTO accounts WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < %d) SELECT i, 0 FROM n", tellerAccounts))
	must(t, setup.Close())

	// One teller lives through the servers' deaths; the other is replaced after each kill.
	steady := startTeller(t, dsn)
	var acknowledged []int64
	for i := range *kills {
		victim := startTeller(t, dsn)
		eventually(t, time.Minute, "transfers", func() bool { return victim.count.Load() >= 10 })
		time.Sleep(rand.N(20 * time.Millisecond))
		if i%5 == 4 {
			servers[rand.N(2)].Restart()
		}
		acknowledged = append(acknowledged, victim.kill()...)
	}
	acknowledged = append(acknowledged, steady.kill()...)

	// A Ping is all that recovery needs. The lock shows that no branch is left.
	heir := mysqltest.Open(t, "shardmysql", dsn)
	must(t, heir.Ping())
	total := 0
	eventually(t, time.Minute, "recovery", func() bool {
		return heir.QueryRow("SELECT SUM(balance) FROM accounts FOR UPDATE").Scan(&total) == nil
	})
	equal(t, "the total", total, 0)
	entries := map[int64]int{}
	for _, id := range column[int64](t, heir, "SELECT transfer FROM entries") {
		entries[id]++
	}
	for id, n := range entries {
		if n != 2 {
			t.Errorf("transfer %d has %d entries", id, n)
		}
	}
	for _, id := range acknowledged {
		if entries[id] == 0 {
			t.Errorf("transfer %d was acknowledged and is lost", id)
		}
	}
	t.Logf("%d kills, %d transfers, %d acknowledged", *kills, len(entries), len(acknowledged))
}
