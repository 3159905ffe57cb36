package idgen

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

func snowflake(t testing.TB, db *sql.DB, spec Spec) *Snowflake {
	t.Helper()
	return open(t, db, spec).(*Snowflake)
}

// crash ends a generator as its process's death would: nothing is given back.
func crash(g *Snowflake) {
	g.stopKeeper()
	g.keeper.Wait()
	g.stopKeeper = nil
}

// handClock makes g's monotonic clock stand still until the test moves it.
func handClock(g *Snowflake) (advance func(time.Duration)) {
	var elapsed atomic.Int64
	g.clock.elapsed = func() time.Duration { return time.Duration(elapsed.Load()) }
	return func(d time.Duration) { elapsed.Add(int64(d)) }
}

func storedBound(t testing.TB, db *sql.DB) (bound int64) {
	t.Helper()
	if err := db.QueryRow("SELECT MAX(reserved_until) FROM _shardmysql_workers").Scan(&bound); err != nil {
		t.Fatal(err)
	}
	return bound
}

func TestSnowflakeStoredFormat(t *testing.T) {
	db := newDB(t)
	at := time.UnixMilli(1700000000123)
	setServerClock(t, db, at)
	g := snowflake(t, db, Spec{DatacenterBits: 5, Datacenter: 3, Worker: new(7)})
	handClock(g)
	if first, err := g.Block(t.Context(), 4096); first != 1724551110972567552 || err != nil {
		t.Errorf("first ID = %d, %v", first, err)
	}
	var row string
	if err := db.QueryRow("SELECT CONCAT_WS(' ', layout, worker, reserved_until) FROM _shardmysql_workers").Scan(&row); err != nil {
		t.Fatal(err)
	}
	if want := "1288834974657/10/12 103 1700000001123"; row != want {
		t.Errorf("stored %q, want %q", row, want)
	}
	var hints []int
	for _, id := range []int64{1, 1 << 22, 1212092628029698048, 1<<63 - 1} {
		hints = append(hints, g.Hint(id, 16), g.Hint(id, 1000))
	}
	if want := []int{1, 1, 0, 840, 0, 504, 13, 541}; !slices.Equal(hints, want) {
		t.Errorf("hints = %v, want %v", hints, want)
	}
}

func TestSnowflakeTouchesNothingUntilTheFirstID(t *testing.T) {
	network := mysqltest.NewNetwork()
	db := connect(t, network.DSN(newDSN(t)))
	if log := network.Record(func() { snowflake(t, db, Spec{}).Close() }); len(log) > 0 {
		t.Errorf("sent %v", log)
	}
}

// Replicas with one config, or two sql.Open calls, start in the same millisecond.
func TestSnowflakesWithOneConfigNeverCollide(t *testing.T) {
	dsn := newDSN(t)
	var all ledger
	var wg sync.WaitGroup
	for range 8 {
		g := snowflake(t, connect(t, dsn), Spec{})
		for caller := range 2 {
			wg.Go(func() {
				last := int64(0)
				for _, n := range []int{1, 1, 100, 4096, 1, 4097, 3000, 1} {
					ids := make([]ID, n+caller)
					if err := g.Fill(t.Context(), ids); err != nil || ids[0].Int <= last {
						t.Errorf("%d after %d: %v", ids[0].Int, last, err)
					}
					last = ids[len(ids)-1].Int
					all.enter(t, ids...)
				}
			})
		}
	}
	wg.Wait()
}

func TestSnowflakeBatchesAreConsecutive(t *testing.T) {
	g := snowflake(t, newDB(t), Spec{})
	last := int64(0)
	for _, n := range []int{1, 4095, 4096, 2, 4097, 1, 65535, 65535, 1} {
		ids := fill(t, g, n)
		wantSteps(t, ids, 1)
		if ids[0].Int <= last {
			t.Fatalf("%d came after %d", ids[0].Int, last)
		}
		last = ids[n-1].Int
	}
	new(ledger).enter(t, fill(t, g, 70000)...)
	_, err := g.Block(t.Context(), 65537)
	wantError(t, err, "1 to 65536")
}

func TestSnowflakeSpreadsSlowTraffic(t *testing.T) {
	for _, hinted := range []bool{false, true} {
		for _, n := range []int64{2, 4, 10, 16, 1024} {
			g := snowflake(t, nil, Spec{Worker: new(0)})
			advance := handClock(g)
			counts := make([]int, n)
			for range 400 * n {
				advance(5 * time.Millisecond)
				id, err := g.Next(t.Context())
				if hinted { // all rows of one user
					advance(5 * time.Millisecond)
					id, err = g.NextHinting(t.Context(), 3, 16)
				}
				if err != nil {
					t.Fatal(err)
				}
				counts[id%n]++
			}
			if least, most := slices.Min(counts), slices.Max(counts); least < 260 || most > 540 {
				t.Errorf("id mod %d, hinted %v: %d to %d rows a shard, want about 400", n, hinted, least, most)
			}
		}
	}
}

func TestSnowflakeHints(t *testing.T) {
	for _, shards := range []int{1, 2, 3, 16, 100, 1024, 1500, 4096} {
		g := snowflake(t, nil, Spec{Worker: new(5)})
		advance := handClock(g)
		for i := range 2000 {
			if i%max(1, 1024/shards) == 0 {
				advance(time.Millisecond)
			}
			shard := i * 7919 % shards
			if id, err := g.NextHinting(t.Context(), shard, shards); err != nil || g.Hint(id, shards) != shard {
				t.Fatalf("ID %d hints at shard %d of %d, want %d: %v", id, g.Hint(id, shards), shards, shard, err)
			}
		}
	}
}

func TestSnowflakeDropsTheHintRatherThanWait(t *testing.T) {
	g := snowflake(t, nil, Spec{Worker: new(5)})
	handClock(g)(time.Millisecond)
	ctx, cancel := context.WithCancel(t.Context())
	cancel() // so that any wait is an error
	var all ledger
	for i := range 250 {
		id, err := g.NextHinting(ctx, i*601%1024, 1024)
		if err != nil {
			t.Fatalf("ID %d of one millisecond: %v", i, err)
		}
		all.enter(t, ID{Int: id})
	}
}

// The clock goes back and then returns to a millisecond that was in use.
func TestSnowflakeSurvivesClockSteps(t *testing.T) {
	g := snowflake(t, nil, Spec{Worker: new(1)})
	advance := handClock(g)
	last := int64(0)
	for _, step := range []time.Duration{1, -1, 1, -3600_000, 1, 3599_999, 86400_000, -86400_000, 1} {
		advance(step * time.Millisecond)
		ids := fill(t, g, 4096)
		if ids[0].Int <= last {
			t.Fatalf("after a step of %d ms, %d came after %d", step, ids[0].Int, last)
		}
		last = ids[4095].Int
	}
}

func TestSnowflakeIgnoresAWrongHostClock(t *testing.T) {
	db := newDB(t)
	for _, skew := range []time.Duration{0, 100 * 365 * 24 * time.Hour, -time.Hour, time.Hour, 0} {
		g := snowflake(t, db, Spec{})
		wrong := g.clock.origin.Add(int64(skew))
		g.clock.hostOrigin = func() int64 { return wrong }
		wantNow(t, Spec{}, fill(t, g, 1)[0])
	}
}

func TestSnowflakesAreOrderedAcrossProcesses(t *testing.T) {
	db := newDB(t)
	processes := []*Snowflake{snowflake(t, db, Spec{}), snowflake(t, db, Spec{}), snowflake(t, db, Spec{})}
	last := int64(0)
	for i := range 60 {
		id := one(t, processes[2-i%3])
		if id <= last {
			t.Fatalf("%d came 3 ms after %d", id, last)
		}
		last = id
		time.Sleep(3 * time.Millisecond)
	}
}

// A crash, then a restart on a database clock that has gone back.
func TestSnowflakeRestartRepeatsNothing(t *testing.T) {
	for name, spec := range map[string]Spec{"leased": {}, "fixed": {Worker: new(3)}} {
		t.Run(name, func(t *testing.T) {
			db, at := newDB(t), time.Now()
			var all ledger
			for _, back := range []time.Duration{0, time.Hour, time.Hour} {
				setServerClock(t, db, at.Add(-back))
				g := snowflake(t, db, spec)
				advance := handClock(g)
				for range 3 {
					all.enter(t, fill(t, g, 4096)...)
					advance(time.Millisecond)
				}
				if bound := storedBound(t, db); g.tick >= bound {
					t.Fatalf("used millisecond %d, but the stored bound is %d", g.tick, bound)
				}
				crash(g)
			}
		})
	}
}

func TestSnowflakePausedPastItsLease(t *testing.T) {
	db, at := newDB(t), time.Now()
	var all ledger
	setServerClock(t, db, at)
	paused := snowflake(t, db, Spec{})
	advance := handClock(paused)
	all.enter(t, fill(t, paused, 4096)...)

	setServerClock(t, db, at.Add(time.Minute))
	heir := snowflake(t, db, Spec{})
	handClock(heir)
	inherited := fill(t, heir, 4096)
	all.enter(t, inherited...)
	if worker := field(t, Spec{}, inherited[0], "worker"); worker != "0" {
		t.Fatalf("the heir took worker %s, not the lapsed one", worker)
	}

	advance(time.Millisecond) // a suspended machine's clock has missed the pause
	all.enter(t, fill(t, paused, 4096)...)
	advance(time.Minute - time.Millisecond)
	all.enter(t, fill(t, paused, 4096)...)
}

func TestSnowflakeReplacesALostLeaseInTheBackground(t *testing.T) {
	db := newDB(t)
	g := snowflake(t, db, Spec{})
	one(t, g)
	execute(t, db, "UPDATE _shardmysql_workers SET reserved_until = reserved_until + 60000")
	eventually(t, "the worker number changes", func() bool { return field(t, Spec{}, fill(t, g, 1)[0], "worker") != "0" })
	taken := storedBound(t, db)
	if err := g.Close(); err != nil || storedBound(t, db) != taken {
		t.Errorf("Close gave back another holder's time: %v", err)
	}
}

func TestSnowflakeRenewsOffTheCallersPath(t *testing.T) {
	network := mysqltest.NewNetwork()
	db := connect(t, network.DSN(newDSN(t)))
	g := snowflake(t, db, Spec{})
	advance := handClock(g)
	one(t, g)
	first := storedBound(t, db)
	trap := network.Inject(mysqltest.Fault{Action: mysqltest.StallAfter, Match: "UPDATE"})
	advance(500 * time.Millisecond)
	<-trap.Struck()
	g.clock.origin.Store((first-100)*1e6 - int64(g.clock.elapsed())) // however slow this machine is
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := g.Next(ctx); err != nil {
		t.Errorf("a caller waited for the renewal: %v", err)
	}
	trap.Release()
	eventually(t, "the lease is longer", func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		return g.single.until > first
	})
}

func TestSnowflakeOutlastsAnOutageOnlyWithinItsLease(t *testing.T) {
	network := mysqltest.NewNetwork()
	db := connect(t, network.DSN(newDSN(t)))
	db.SetMaxIdleConns(0)
	g := snowflake(t, db, Spec{})
	advance := handClock(g)
	before := one(t, g)
	network.RefuseDials(true)
	advance(time.Millisecond)
	during := one(t, g)
	advance(time.Minute)
	wantError(t, fillError(t, g), "_shardmysql_workers")
	network.RefuseDials(false)
	if after := one(t, g); before >= during || during >= after {
		t.Errorf("IDs %d, %d, %d do not increase", before, during, after)
	}
}

func TestSnowflakeClaimWithALostReply(t *testing.T) {
	network := mysqltest.NewNetwork()
	g := snowflake(t, connect(t, network.DSN(newDSN(t))), Spec{})
	network.Inject(mysqltest.Fault{Action: mysqltest.DropAfter, Match: "UPDATE"})
	wantError(t, fillError(t, g), "_shardmysql_workers")
	wantNow(t, Spec{}, fill(t, g, 1)[0])
}

func TestSnowflakeFarAheadPoisonsNobody(t *testing.T) {
	dsn := newDSN(t)
	wrong := connect(t, dsn)
	setServerClock(t, wrong, time.Now().AddDate(5, 0, 0))
	ahead := snowflake(t, wrong, Spec{})
	one(t, ahead)
	fill(t, ahead, 5000)
	crash(ahead)
	g := snowflake(t, connect(t, dsn), Spec{})
	wantNow(t, Spec{}, fill(t, g, 1)[0])
	wantNow(t, Spec{}, fill(t, g, 65535)[0])
}

func TestSnowflakeWorkersAreReused(t *testing.T) {
	spec := Spec{WorkerBits: 2}
	db, at := newDB(t), time.Now()
	var all ledger
	for i := range 200 {
		setServerClock(t, db, at)
		g := snowflake(t, db, spec)
		handClock(g)
		all.enter(t, fill(t, g, 1)...)
		if i%2 == 0 {
			crash(g)
			at = at.Add(firstTerm / 3)
		} else if err := g.Close(); err != nil {
			t.Fatal(err)
		}
		at = at.Add(time.Millisecond)
	}
}

func TestSnowflakeWithAllWorkersHeld(t *testing.T) {
	db, spec := newDB(t), Spec{Worker: new(9)}
	setServerClock(t, db, time.Now())
	holder, second := snowflake(t, db, spec), snowflake(t, db, spec)
	handClock(holder)
	held := one(t, holder)
	var elapsed atomic.Int64
	second.clock.elapsed = func() time.Duration { return time.Duration(elapsed.Add(int64(time.Second))) }
	second.clock.hostOrigin = func() int64 { return 0 }
	execute(t, db, "UPDATE _shardmysql_workers SET reserved_until = reserved_until + 9000")
	wantError(t, fillError(t, second), "workers 9 to 9 are all leased", "workerBits")
	setServerClock(t, db, time.Now().Add(time.Minute))
	if id := one(t, snowflake(t, db, spec)); id <= held {
		t.Errorf("%d came after %d", id, held)
	}
}

func TestSnowflakeWhenTheTimeBitsRunOut(t *testing.T) {
	g := snowflake(t, nil, Spec{Worker: new(1023)})
	advance := handClock(g)
	advance(time.Duration(twitterEpoch+1<<41-1-g.clock.millis()) * time.Millisecond)
	if ids := fill(t, g, 4095); ids[0].Int < 1<<63-4096 || ids[4094].Int < 0 {
		t.Errorf("the last millisecond gave %d to %d", ids[0].Int, ids[4094].Int)
	}
	advance(time.Millisecond)
	if err := fillError(t, g); !errors.Is(err, ErrExhausted) {
		t.Errorf("after the last millisecond: %v", err)
	}
	db := newDB(t)
	wantError(t, fillError(t, snowflake(t, db, Spec{TimeBits: 30})), "30 time bits ran out at 2010-11-16")
	wantError(t, fillError(t, snowflake(t, db, Spec{Epoch: time.Now().Add(time.Hour)})), "not after the epoch")
}

func TestSnowflakeLayouts(t *testing.T) {
	db := newDB(t)
	for _, c := range []struct {
		spec           Spec
		bits, maxBlock int
	}{
		{Spec{}, 63, 65536},
		{Spec{Type: "snowflake53"}, 53, 1024},
		{Spec{DatacenterBits: 5, Datacenter: 31}, 63, 32768},
		{Spec{WorkerBits: 16, SequenceBits: 6}, 63, 65536},
		{Spec{Worker: new(1023)}, 63, 4096},
		{Spec{Epoch: time.Now().Add(-time.Hour), TimeBits: 30}, 52, 65536},
	} {
		t.Run(fmt.Sprint(c.bits, "/", c.maxBlock), func(t *testing.T) {
			g := snowflake(t, db, c.spec)
			if g.Shape().Bits != c.bits || g.MaxBlock() != c.maxBlock {
				t.Fatalf("%d bits and blocks of %d", g.Shape().Bits, g.MaxBlock())
			}
			block := fill(t, g, c.maxBlock)
			wantSteps(t, block, 1)
			for _, id := range []ID{block[0], block[len(block)-1], fill(t, g, 1)[0]} {
				wantNow(t, c.spec, id) // decoding checks the width
				if c.spec.Datacenter != 0 && field(t, c.spec, id, "datacenter") != "31" {
					t.Errorf("%s is of another datacenter", id)
				}
			}
			g.Close()
		})
	}
}

func TestSnowflakeTakesMoreWorkersInABurst(t *testing.T) {
	g := snowflake(t, newDB(t), Spec{SequenceBits: 2})
	workers := map[string]bool{}
	eventually(t, "several workers are used", func() bool {
		for range 100 {
			workers[field(t, Spec{SequenceBits: 2}, fill(t, g, 4)[0], "worker")] = true
		}
		return len(workers) > 10
	})
}

func TestSnowflakeAllocatesNothing(t *testing.T) {
	g, ids := snowflake(t, nil, Spec{Worker: new(0)}), make([]ID, 1)
	if allocs := testing.AllocsPerRun(10000, func() { _ = g.Fill(t.Context(), ids) }); allocs > 0 || ids[0].Int == 0 {
		t.Errorf("%v allocations for ID %d", allocs, ids[0].Int)
	}
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	db := newDB(t)
	execute(t, db, "DO 1")
	for _, spec := range []Spec{{}, {Type: "sequence"}} {
		before := goleak.IgnoreCurrent()
		g := open(t, db, spec)
		fill(t, g, 5000)
		fill(t, g, 90)
		if err := errors.Join(g.Close(), g.Close()); err != nil {
			t.Error(err)
		}
		goleak.VerifyNone(t, before)
		if err := fillError(t, g); !errors.Is(err, ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	}
}
