package shardmysql_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

var soakFaults = flag.Int("soak", 4, "how many faults TestSoak injects; run it with -race")

// A soak writes pairs of rows, one on each server, under a number for each pair.
type soak struct {
	db           *sql.DB
	pairs        atomic.Int64
	acknowledged sync.Map
	writes       atomic.Int64
}

func (s *soak) work(ctx context.Context) {
	for ctx.Err() == nil {
		// Now and then the context ends in the middle of the call.
		patience := time.Minute
		if rand.N(20) == 0 {
			patience = rand.N(3 * time.Millisecond)
		}
		call, cancel := context.WithTimeout(ctx, patience)
		pair, user := s.pairs.Add(1), 2*rand.N(50)
		_, err := s.db.ExecContext(call, "INSERT INTO events (user_id, pair) VALUES (?, ?), (?, ?)", user, pair, user+1, pair)
		if err == nil {
			s.acknowledged.Store(pair, true)
			s.writes.Add(1)
			// Failures of these only count if they leave something behind.
			_, _ = s.db.ExecContext(call, "UPDATE events SET user_id = user_id + 1 WHERE pair = ?", pair)
			_, _ = columnIn[int](call, s.db, fmt.Sprintf("SELECT COUNT(*) + %d FROM events WHERE pair > ?", pair), pair-5)
			_, _ = columnIn[int](call, s.db, "SELECT pair FROM events ORDER BY id DESC LIMIT ?", 300)
		} else {
			time.Sleep(5 * time.Millisecond)
		}
		cancel()
	}
}

// It is not parallel, so that the goroutines and the memory that it sees are its own.
func TestSoak(t *testing.T) {
	var servers [2]*mysqltest.Server
	var admins [2]*sql.DB
	var dsns [2]string
	for i := range servers {
		servers[i] = mysqltest.Start(t, "--innodb-flush-log-at-trx-commit=1", "--innodb-lock-wait-timeout=1")
		admins[i] = mysqltest.Open(t, "mysql", servers[i].DSN())
		admins[i].SetMaxIdleConns(0)
		var err error
		dsns[i], err = servers[i].CreateDatabase()
		must(t, err)
	}
	const workers = 6
	s := &soak{db: mysqltest.Open(t, "shardmysql", configured(t, dsns[0]+"?lock_wait_timeout=2", fmt.Sprintf(
		"databases: {b: %q}\ntables: {events: {key: user_id, by: mod, shards: 4, databases: [home, b]}}", dsns[1])))}
	s.db.SetMaxIdleConns(workers)
	run(t, s.db, "CREATE TABLE events (id BIGINT PRIMARY KEY AUTO_INCREMENT, user_id INT, pair BIGINT, KEY (pair))")
	goroutines := runtime.NumGoroutine()

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for range workers {
		running.Go(func() { s.work(ctx) })
	}
	for fault := range *soakFaults {
		before := s.writes.Load()
		eventually(t, time.Minute, "writes", func() bool { return s.writes.Load() > before+30 })
		server := fault / 4 % 2
		switch fault % 4 {
		case 0, 2:
			for _, id := range column[int](t, admins[server], "SELECT id FROM information_schema.processlist WHERE db IS NOT NULL ORDER BY RAND() LIMIT 3") {
				_, _ = admins[server].Exec(fmt.Sprint("KILL ", id)) // it may have gone by itself
			}
		case 1:
			statement := [...]string{"ALTER TABLE events ADD extra INT", "ALTER TABLE events DROP extra"}[server]
			eventually(t, time.Minute, statement, func() bool {
				_, err := s.db.Exec(statement)
				return err == nil
			})
		case 3:
			servers[server].Restart()
		}
	}
	stop()
	running.Wait()

	var pairs []int64
	eventually(t, time.Minute, "recovery", func() bool {
		var err error
		pairs, err = columnIn[int64](t.Context(), s.db, "SELECT pair FROM events FOR UPDATE")
		return err == nil
	})
	rows := map[int64]int{}
	for _, pair := range pairs {
		rows[pair]++
	}
	for pair := range s.pairs.Load() + 1 {
		if _, acknowledged := s.acknowledged.Load(pair); rows[pair] != 2 && (acknowledged || rows[pair] != 0) {
			t.Errorf("pair %d has %d rows; acknowledged: %v", pair, rows[pair], acknowledged)
		}
	}

	// The bounds follow from the number of workers, however long the soak was.
	const connections = 2*workers + 4 + 2
	for i, admin := range admins {
		eventually(t, 30*time.Second, "abandoned connections to end", func() bool {
			return column[int](t, admin, "SELECT COUNT(*) FROM information_schema.processlist WHERE db IS NOT NULL")[0] <= connections
		})
		var name string
		var statements int
		must(t, admin.QueryRow("SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'").Scan(&name, &statements))
		if statements > 16382/4 {
			t.Errorf("server %d has %d prepared statements", i, statements)
		}
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	added := runtime.NumGoroutine() - goroutines
	if t.Logf("%d faults, %d writes, %d more goroutines, %d MB", *soakFaults, s.writes.Load(), added, memory.HeapAlloc>>20); added > 2*connections || memory.HeapAlloc > 160<<20 {
		t.Error("goroutines or memory have grown")
	}
}
