package reshard_test

import (
	"context"
	"database/sql"
	"fmt"
	"path"
	"testing"
	"time"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/reshard"
)

// killAt runs a reshard whose connections all end at once, when a fault strikes.
func (s *shop) killAt(fault mysqltest.Fault, to string) {
	s.Helper()
	options := s.options(to)
	trap := s.commandsNet.Inject(fault)
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	go func() {
		select {
		case <-trap.Struck():
			cancel()
		case <-ctx.Done():
		}
	}()
	_, err := reshard.Run(ctx, options)
	if !trap.Release() {
		s.Fatalf("the run never sent %q: %v", fault.Match, err)
	}
}

func TestKilledInTheSwitch(t *testing.T) {
	s := newShop(t, twoServers, createOrders, someOrders())
	near, far := mysqltest.Shared(t, 0), mysqltest.Shared(t, 1)
	for n, fault := range []mysqltest.Fault{
		{Action: mysqltest.DropAfter, Match: "CREATE TRIGGER", Nth: 2},
		{Action: mysqltest.DropAfter, Match: "WHERE id = 1", Server: far}, // the fence
		{Action: mysqltest.DropBefore, Match: "RENAME TABLE", Server: near},
		{Action: mysqltest.DropAfter, Match: "RENAME TABLE", Server: near},
		{Action: mysqltest.DropAfter, Match: "RENAME TABLE", Server: far},
		{Action: mysqltest.DropAfter, Match: "DROP TABLE"},
	} {
		s.killAt(fault, fourOnTwo)
		s.both("UPDATE orders SET total = total + 1", fmt.Sprintf("INSERT INTO orders VALUES (%d, 1, NULL, 0), (%d, 2, NULL, 0)", 100+n, 200+n),
			fmt.Sprintf("UPDATE orders SET user_id = 3 WHERE id = %d", 2*n+2))
		s.placed()
		s.equal("a new process", s.rows(mysqltest.Open(t, "shardmysql", s.dsn(s.network, twoServers)), allOrders), s.rows(s.oracle, allOrders))
	}
	_, err := reshard.Abort(t.Context(), s.options(""))
	s.refused(err, "has switched")
	s.must(s.reshard(fourOnTwo))
	s.placed()
	s.equal("shard 3", s.rows(s.physical("b"), "SELECT * FROM orders_3"), s.rows(s.oracle, allOrders+" WHERE user_id % 4 = 3"))
	s.equal("scaffolding", append(s.objects("home", scaffolding), s.objects("b", scaffolding)...), nil)
}

// The statements are planned for orders_1 of two shards, and reach the server when that is the name of one of three.
func TestStatementsThatSleepThroughAReshard(t *testing.T) {
	s := newShop(t, twoShards, createOrders, someOrders(), "CREATE TABLE report (id BIGINT PRIMARY KEY)")
	const read = "SELECT id FROM orders WHERE user_id = 3 AND total <> 701"
	calls := map[string]func() error{"701": func() error {
		got, err := rowsOf(t.Context(), s.app, read)
		s.equal("the read", got, []string{"15", "27", "3", "39", "51"})
		return err
	}}
	for mark, write := range map[string]string{
		"702": "INSERT INTO orders VALUES (702, 5, NULL, 0)",
		"703": "UPDATE orders SET total = 703 WHERE user_id = 9",
		"704": "UPDATE orders SET total = total + 704 WHERE user_id = 1",
		"705": "INSERT INTO report SELECT id FROM orders WHERE user_id = 3 AND total <> 705",
	} {
		s.exec(s.oracle, write)
		calls[mark] = func() error { _, err := s.app.Exec(write); return err }
	}
	var traps []*mysqltest.Trap
	done := make(chan error)
	for mark, call := range calls {
		trap := s.network.Inject(mysqltest.Fault{Action: mysqltest.StallBefore, Match: mark})
		go func() { done <- call() }()
		<-trap.Struck()
		traps = append(traps, trap)
	}
	s.must(s.reshard(threeShards))
	for _, trap := range traps {
		trap.Release()
		s.must(<-done)
	}
	s.placed()
	s.same("SELECT * FROM report")
}

func TestSwitchWaitsForAnOpenTransaction(t *testing.T) {
	s := newShop(t, twoServers, createOrders, someOrders())
	const first, second = "UPDATE orders SET total = total - 5 WHERE user_id = 1", "UPDATE orders SET total = total + 5 WHERE user_id = 2"
	done := make(chan error, 1)
	var idle *sql.Tx
	s.beforeSaying = func(step string) {
		if step != "Switching" {
			return
		}
		tx, err := s.app.Begin()
		s.must(err)
		_, err = tx.Exec(first)
		s.must(err)
		time.AfterFunc(time.Second, func() {
			if _, err := tx.Exec(second); err != nil {
				done <- err
			}
			done <- tx.Commit()
		})
		// The server does not know of this one, which has read no table.
		idle, err = s.app.Begin()
		s.must(err)
		s.rows(idle, "SELECT 1")
	}
	s.must(s.reshard(fourOnTwo))
	s.must(<-done)
	s.exec(s.oracle, first, second)
	s.equal("in the idle transaction", s.rows(idle, allOrders), s.rows(s.oracle, allOrders))
	s.must(idle.Commit())
	s.placed()
}

func TestSnapshotFromBeforeTheLastRowsIsRefused(t *testing.T) {
	s := newShop(t, twoShards, createOrders, someOrders(), "CREATE TABLE other (id INT PRIMARY KEY)")
	tx, err := s.app.Begin()
	s.must(err)
	defer tx.Rollback()
	s.rows(tx, "SELECT 1")
	s.stopAt("Switching", threeShards)
	trap := s.commandsNet.Inject(mysqltest.Fault{Action: mysqltest.StallBefore, Match: "WHERE id = 2"})
	go func() {
		<-trap.Struck()
		_, _ = rowsOf(t.Context(), tx, "SELECT * FROM other")
		trap.Release()
	}()
	s.must(s.reshard(threeShards))
	if _, err := rowsOf(t.Context(), tx, allOrders); refusal.Number(err) != 1213 {
		t.Errorf("got %v, want error 1213", err)
	}
}

func TestPreparedBranchIsNotLost(t *testing.T) {
	s := newShop(t, twoServers, createOrders, someOrders())
	const write = "UPDATE orders SET total = total + 1000"
	s.both("UPDATE orders SET total = total + 1") // which makes the tables of the commit protocol
	done := make(chan error, 1)
	s.beforeSaying = func(step string) {
		if step != "Switching" {
			return
		}
		trap := s.network.Inject(mysqltest.Fault{Action: mysqltest.StallBefore, Match: "XA COMMIT"})
		go func() { _, err := s.app.Exec(write); done <- err }()
		<-trap.Struck()
		time.AfterFunc(time.Second, func() { trap.Release() })
	}
	s.must(s.reshard(threeShards))
	s.must(<-done)
	s.exec(s.oracle, write)
	s.placed()
}

func TestStoppedCommandReleasesTheApplication(t *testing.T) {
	s := newShop(t, twoShards, createOrders, someOrders())
	trap := s.commandsNet.Inject(mysqltest.Fault{Action: mysqltest.StallBefore, Match: "RENAME TABLE"})
	done := make(chan error)
	go func() { done <- s.reshard(threeShards) }()
	<-trap.Struck()
	s.both("UPDATE orders SET total = total + 1")
	trap.Release()
	if err := <-done; err == nil {
		t.Error("the switch was made without its hold")
	}
	s.must(s.reshard(threeShards))
	s.placed()
}

func TestReplicaThatLacksTheSwitchIsShunned(t *testing.T) {
	s := newShop(t, twoShards, createOrders, someOrders())
	far, name := mysqltest.Shared(t, 1), path.Base(s.dsns["home"])
	s.exec(s.physical("b"), "CREATE DATABASE "+name, "CREATE TABLE "+name+".orders_1 (id BIGINT, user_id INT)")
	s.must(s.reshard(threeShards))
	for replica, reads := range map[string]uint64{far.DSN() + name: 0, s.dsns["home"]: 1} {
		config, err := shardmysql.ParseDSN(s.dsn(s.network, twoShards))
		s.must(err)
		config.Replicas = []string{replica}
		connector, err := shardmysql.NewConnector(config)
		s.must(err)
		db := sql.OpenDB(connector)
		const query = "SELECT id FROM orders WHERE user_id = 1"
		got, err := rowsOf(shardmysql.FromReplica(t.Context()), db, query)
		s.must(err)
		s.equal(query, got, s.rows(s.oracle, query))
		if stats, _ := shardmysql.StatsOf(db); stats.ReplicaReads != reads {
			t.Errorf("%+v, want %d reads on the replica", stats, reads)
		}
		s.must(db.Close())
	}
}
