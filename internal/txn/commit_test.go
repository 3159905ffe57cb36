package txn_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
	"github.com/shardmysql/shardmysql/internal/txn"
	"github.com/shardmysql/shardmysql/internal/xa"
)

// The steps of a commit on three servers, in order.
var commitSteps = []mysqltest.Fault{
	{Match: "(id, branches)"},
	{Match: "XA END"},
	{Match: "XA PREPARE"},
	{Match: "XA PREPARE", Nth: 2},
	{Match: "COMMIT"},
	{Match: "XA COMMIT"},
	{Match: "XA COMMIT", Nth: 2},
}

func (f *fixture) unresolved(cluster *txn.Cluster) int {
	f.Helper()
	branches, err := cluster.Unresolved(f.ctx)
	f.must(err)
	return len(branches)
}

// copies counts the servers that have a row.
func (f *fixture) copies(id int) (n int) {
	f.Helper()
	for _, db := range f.direct {
		var found int
		f.must(db.QueryRow("SELECT COUNT(*) FROM t WHERE id = ?", id).Scan(&found))
		n += found
	}
	return n
}

func (f *fixture) decisions() (n int) {
	f.Helper()
	f.must(f.direct[0].QueryRow("SELECT COUNT(*) FROM _shardmysql_commits").Scan(&n))
	return n
}

func TestConnectionDropsAtEveryStep(t *testing.T) {
	t.Parallel()
	f := setUp(t, "")
	id := 0
	for i, step := range commitSteps {
		for _, step.Action = range []mysqltest.Action{mysqltest.FailSend, mysqltest.DropBefore, mysqltest.DropAfter} {
			id++
			c := f.connect()
			c.begin()
			c.insert(id, id%3, (id+1)%3, (id+2)%3)
			trap := f.network.Inject(step)
			err := c.Commit(f.ctx)
			struck := trap.Release()
			want := 0
			if i > 4 || i == 4 && step.Action == mysqltest.DropAfter {
				want = 3
			}
			_, unknown := errors.AsType[*xa.UnknownError](err)
			if got := f.copies(id); !struck || got != want || (err == nil) != (want == 3) || unknown || f.unresolved(f.cluster) > 0 {
				t.Fatalf("%+v: struck %v, error %v, %d copies, %d branches left", step, struck, err, got, f.unresolved(f.cluster))
			}
			if c.Valid() {
				c.begin()
				c.insert(-id, 2, 1, 0)
				c.commit()
			}
			c.Close()
		}
	}
}

func TestBranchThatChangedNothing(t *testing.T) {
	f := setUp(t, "")
	for id, lost := range []bool{false, true} {
		c := f.connect()
		c.begin()
		c.insert(id, 1)
		f.must(c.try(0, txn.Write, "DELETE FROM t"))
		if lost {
			f.network.Inject(mysqltest.Fault{Action: mysqltest.DropBefore, Match: "XA COMMIT"})
		}
		c.commit()
		f.equal(c.Valid(), !lost)
		f.equal(f.unresolved(f.cluster), 0)
	}
	f.equal(f.stored(), "|0,1|")
}

func TestConnectorsThatHideTheirDatabase(t *testing.T) {
	f := setUp(t, "")
	l, err := layoutOf(f.dsns...)
	f.must(err)
	for alias, d := range l.Databases {
		d.Name = ""
		l.Databases[alias] = d
	}
	cluster := txn.NewCluster(l)
	defer cluster.Close()
	c := f.connectTo(cluster)
	f.must(c.try(0, txn.Aside, "USE mysql"))
	c.begin()
	f.must(c.try(0, txn.Write, "DO 0"))
	c.insert(1, 1, 2)
	c.commit()
	f.equal(f.decisions(), 1)
}

func TestOneServerCommitWithoutReply(t *testing.T) {
	f := setUp(t, "")
	for id, action := range []mysqltest.Action{mysqltest.FailSend, mysqltest.DropAfter} {
		c := f.connect()
		c.begin()
		c.insert(id, 1)
		f.network.Inject(mysqltest.Fault{Action: action, Match: "COMMIT", Server: mysqltest.Shared(t, 1)})
		err := c.Commit(f.ctx)
		f.wantText(err, `"db1"`)
		_, unknown := errors.AsType[*xa.UnknownError](err)
		f.equal(unknown, action == mysqltest.DropAfter)
	}
	f.equal(f.stored(), "|1|")
}

func TestRecoveryLeavesASlowClientAlone(t *testing.T) {
	t.Parallel()
	f := setUp(t, "")
	recoverer := openCluster(t, f.dsns[2], f.dsns[1], f.dsns[0])
	c := f.connect()
	id := 0
	for _, step := range commitSteps {
		for _, step.Action = range []mysqltest.Action{mysqltest.StallBefore, mysqltest.StallAfter} {
			id++
			c.begin()
			c.insert(id, 0, 1, 2)
			trap := f.network.Inject(step)
			ctx, cancel := context.WithCancel(f.ctx)
			var recovered error
			var wg sync.WaitGroup
			wg.Go(func() {
				<-trap.Struck()
				cancel()
				recovered = recoverer.Recover(f.ctx)
				trap.Release()
			})
			err := c.Commit(ctx)
			wg.Wait()
			if err != nil || recovered != nil || f.copies(id) != 3 {
				t.Fatalf("%+v: commit %v, recovery %v, %d copies", step, err, recovered, f.copies(id))
			}
		}
	}
}

// See detachPause in package xa.
func TestRecoveryNeverTouchesABranchThatMariaDBStillHolds(t *testing.T) {
	f := setUp(t, "")
	c := f.connectTo(openCluster(t, f.dsns[0], f.network.DSN(f.dsns[1])))
	c.begin()
	c.insert(1, 0, 1)
	trap := f.network.Inject(mysqltest.Fault{Action: mysqltest.StallBefore, Match: "XA COMMIT"})
	committed := make(chan error)
	go func() { committed <- c.Commit(f.ctx) }()
	<-trap.Struck()
	sent := f.sent(func() { f.must(f.cluster.Recover(f.ctx)) })
	trap.Release()
	f.must(<-committed)
	f.equal(strings.Contains(sent, "XA-COMMIT"), !c.Session().MariaDB)
	f.equal(f.stored(), "1|1|")
}

// The client loses the reply to COMMIT, or COMMIT itself, and then the whole network.
func TestAnotherProcessFinishesAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	var wg sync.WaitGroup // the two mostly wait, so they need not count against -parallel
	for action, want := range map[mysqltest.Action]string{mysqltest.DropBefore: "||", mysqltest.DropAfter: "1|1|1"} {
		wg.Go(func() { t.Run(want, func(t *testing.T) { testUnknownOutcome(t, action, want) }) })
	}
	wg.Wait()
}

func testUnknownOutcome(t *testing.T, action mysqltest.Action, want string) {
	f := setUp(t, "")
	c := f.connect()
	c.begin()
	c.insert(1, 1, 0, 2)
	f.must(f.cluster.Close()) // its pools are the way to ask
	f.network.Inject(mysqltest.Fault{Action: action, Match: "COMMIT"})
	unknown, ok := errors.AsType[*xa.UnknownError](c.Commit(f.ctx))
	if !ok || unknown.Database != "db1" {
		t.Fatalf("got %v, want an unknown outcome at db1", unknown)
	}

	// An application on the same servers, with decision tables of its own.
	stranger := setUp(t, "")
	s := stranger.connect()
	s.begin()
	s.insert(1, 1, 0, 2)
	s.commit()
	f.equal(f.unresolved(stranger.cluster), 0)
	f.must(stranger.cluster.Recover(f.ctx))

	heir := openCluster(t, f.dsns[2], f.dsns[0], f.dsns[1])
	f.equal(f.unresolved(heir), 2)
	f.connectTo(heir)
	f.eventually(10*time.Second, "recovery", func() bool { return f.unresolved(heir) == 0 })
	f.equal(f.stored(), want)
}

func TestDecisionsAreRemovedOnlyByWhoSeesAllBranches(t *testing.T) {
	t.Parallel()
	f := setUp(t, "")
	c := f.connect()
	for id, servers := range [][]int{{0, 1}, {0, 1, 2}} {
		c.begin()
		c.insert(id, servers...)
		c.commit()
	}
	f.must(f.cluster.Close())
	f.equal(f.decisions(), 2)
	// A commit under way holds nothing up.
	slow, err := f.direct[0].Begin()
	f.must(err)
	defer slow.Rollback()
	_, err = slow.Exec("INSERT INTO _shardmysql_commits VALUES (REPEAT(X'00', 16), ''), (REPEAT(X'ff', 16), '')")
	f.must(err)
	f.connectTo(openCluster(t, f.dsns[1], f.dsns[0]))
	f.eventually(20*time.Second, "removal", func() bool { return f.decisions() < 2 })
	f.equal(f.decisions(), 1)
}

func TestGrants(t *testing.T) {
	f := setUp(t, "")
	grant := func(format string) {
		for i, db := range f.direct[:2] {
			_, err := db.Exec(strings.ReplaceAll(format, "$DB", f.dsns[i][strings.LastIndex(f.dsns[i], "/")+1:]))
			f.must(err)
		}
	}
	grant("CREATE USER teller")
	defer grant("DROP USER teller")
	grant("GRANT SELECT, INSERT, UPDATE, DELETE ON $DB.* TO teller")
	var dsns []string
	for _, dsn := range f.dsns[:2] {
		dsns = append(dsns, strings.Replace(dsn, "root", "teller", 1))
	}
	refused := func(id int, text string) {
		c := f.connectTo(openCluster(t, dsns...))
		c.begin()
		c.read(0, "SELECT * FROM t")
		c.insert(id, 1)
		f.wantText(c.tryInsert(0, id), text)
		c.commit() // one writer needs no grant
		f.must(c.BeginSnapshot(f.ctx, driver.TxOptions{}))
		f.equal(c.read(1, fmt.Sprint("SELECT id FROM t WHERE id = ", id)), id)
		c.commit()
	}
	if !mysqltest.Shared(t, 0).MariaDB() { // which lets anyone recover
		refused(1, "GRANT XA_RECOVER_ADMIN ON *.* TO 'teller'@'%'")
		grant("GRANT XA_RECOVER_ADMIN ON *.* TO teller")
	}
	refused(2, "CREATE TABLE IF NOT EXISTS")
	grant("GRANT CREATE ON $DB.* TO teller")
	c := f.connectTo(openCluster(t, dsns...))
	c.begin()
	c.insert(3, 0, 1)
	c.commit()
	f.equal(fmt.Sprint(f.copies(2), f.copies(3)), "1 2")
}
