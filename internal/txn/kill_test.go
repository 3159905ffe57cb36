package txn_test

import (
	"bufio"
	"context"
	"database/sql"
	"database/sql/driver"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
	"github.com/shardmysql/shardmysql/internal/txn"
)

var kills = flag.Int("kills", 6, "how many processes TestKills ends with SIGKILL; every fifth is a server")

const (
	tellerVariable = "SHARDMYSQL_TEST_TELLER"
	accounts       = 200
)

// runTellerIfAsked turns the test binary into a client that moves money
// between two servers, and prints the ID of every commit that was acknowledged.
func runTellerIfAsked() {
	dsns := strings.Fields(os.Getenv(tellerVariable))
	if len(dsns) == 0 {
		return
	}
	l, err := layoutOf(dsns...)
	if err != nil {
		panic(err)
	}
	cluster := txn.NewCluster(l)
	for range 4 {
		go func() {
			for ; ; time.Sleep(20 * time.Millisecond) {
				if c, err := cluster.Connect(context.Background()); err == nil {
					for id := rand.Int64(); transfer(c, id) == nil; id = rand.Int64() {
						fmt.Println(id)
					}
					c.Close()
				}
			}
		}()
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // ends with the test
	os.Exit(0)
}

func transfer(c *txn.Conn, id int64) error {
	ctx := context.Background()
	if err := c.Begin(ctx, driver.TxOptions{}); err != nil {
		return err
	}
	server, amount := rand.N(2), 1+rand.N(100)
	for range 2 {
		for _, sql := range []string{
			fmt.Sprintf("UPDATE accounts SET balance = balance + %d WHERE id = %d", amount, rand.N(accounts)),
			fmt.Sprintf("INSERT INTO transfers VALUES (%d)", id),
		} {
			c.Statement()
			if _, err := c.Exec(ctx, server, txn.Write, backend.Call{SQL: sql}); err != nil {
				return err
			}
		}
		server, amount = 1-server, -amount
	}
	return c.Commit(ctx)
}

type teller struct {
	cmd          *exec.Cmd
	reader       sync.WaitGroup
	count        atomic.Int64
	acknowledged []int64
}

func (f *fixture) startTeller(dsns ...string) *teller {
	self, err := os.Executable()
	f.must(err)
	t := &teller{cmd: exec.CommandContext(f.ctx, self)}
	t.cmd.Env = append(os.Environ(), tellerVariable+"="+strings.Join(dsns, " "))
	t.cmd.Stderr = os.Stderr
	_, err = t.cmd.StdinPipe()
	f.must(err)
	out, err := t.cmd.StdoutPipe()
	f.must(err)
	f.must(t.cmd.Start())
	t.reader.Go(func() {
		for lines := bufio.NewScanner(out); lines.Scan(); t.count.Add(1) {
			id, _ := strconv.ParseInt(lines.Text(), 10, 64) // a garbled line fails as a lost transfer
			t.acknowledged = append(t.acknowledged, id)
		}
	})
	return t
}

func (t *teller) kill() []int64 {
	_ = t.cmd.Process.Kill()
	t.reader.Wait()
	_ = t.cmd.Wait() // reports the kill
	return t.acknowledged
}

func TestKills(t *testing.T) {
	t.Parallel()
	f := &fixture{T: t, ctx: t.Context()}
	var servers []*mysqltest.Server
	for range 2 {
		s := mysqltest.Start(t, "--innodb-flush-log-at-trx-commit=1", "--log-bin", "--sync-binlog=1")
		dsn, err := s.CreateDatabase()
		f.must(err)
		db := mysqltest.Open(t, "mysql", dsn+"?multiStatements=true")
		_, err = db.Exec(fmt.Sprintf(`CREATE TABLE transfers (id BIGINT PRIMARY KEY);
			CREATE TABLE accounts (id INT PRIMARY KEY, balance BIGINT NOT NULL);
			INSERT INTO accounts WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < %d) SELECT i, 0 FROM n`, accounts))
		f.must(err)
		servers, f.direct = append(servers, s), append(f.direct, db)
		f.dsns = append(f.dsns, dsn+"?innodb_lock_wait_timeout=1")
	}

	// The two tellers order the databases differently. One lives through a
	// server's death; the other is replaced after each kill.
	steady := f.startTeller(f.dsns[1], f.dsns[0])
	var acknowledged []int64
	for i := range *kills {
		victim := f.startTeller(f.dsns...)
		f.eventually(time.Minute, "transfers", func() bool { return victim.count.Load() >= 10 })
		time.Sleep(rand.N(20 * time.Millisecond))
		if i%5 == 4 {
			servers[rand.N(2)].Restart()
		}
		acknowledged = append(acknowledged, victim.kill()...)
	}
	acknowledged = append(acknowledged, steady.kill()...)

	heir := openCluster(t, f.dsns...)
	f.eventually(10*time.Second, "recovery", func() bool {
		time.Sleep(100 * time.Millisecond) // for the dead clients' last statements
		f.must(heir.Recover(f.ctx))
		return f.unresolved(heir) == 0
	})
	total, copies := 0, map[int64]int{}
	for _, db := range f.direct {
		var sum int
		// The lock shows that no branch is left that XA RECOVER does not list.
		f.must(db.QueryRow("SELECT SUM(balance) FROM accounts FOR UPDATE").Scan(&sum))
		total += sum
		f.must(countTransfers(db, copies))
	}
	f.equal(total, 0)
	for id, n := range copies {
		if n != 2 {
			t.Errorf("transfer %d is on one server only", id)
		}
	}
	for _, id := range acknowledged {
		if copies[id] == 0 {
			t.Errorf("transfer %d was acknowledged and is lost", id)
		}
	}
	t.Logf("%d kills, %d transfers, %d acknowledged", *kills, len(copies), len(acknowledged))
}

func countTransfers(db *sql.DB, copies map[int64]int) error {
	rows, err := db.Query("SELECT id FROM transfers")
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var id int64
		if err := rows.Scan(&id); err != nil {
			return err
		}
		copies[id]++
	}
	return rows.Err()
}
