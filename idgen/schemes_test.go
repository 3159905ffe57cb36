package idgen

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

func TestEverySchemeIsUniqueAcrossGenerators(t *testing.T) {
	for _, name := range Types() {
		t.Run(name, func(t *testing.T) {
			dsn, spec := newDSN(t), Spec{Type: name}
			switch name {
			case "pattern":
				spec.Pattern = "S-{YYYY}{MM}{DD}{hh}{mm}{ss}-{n:6}"
			case "ticket":
				spec.Servers = []string{dsn, newDSN(t) + "?autocommit=0&" + readCommitted(t)}
			}
			var all ledger
			var wg sync.WaitGroup
			for range 4 {
				g := open(t, mysqltest.Open(t, "mysql", dsn), spec)
				for range 2 {
					wg.Go(func() {
						for _, n := range []int{1, 1, 1100, 0, 7, 1, 300, 1, 1, 2} {
							ids := make([]ID, n)
							if err := g.Fill(t.Context(), ids); err != nil {
								t.Error(err)
								return
							}
							all.enter(t, ids...)
						}
					})
				}
			}
			wg.Wait()
			g := open(t, connect(t, dsn), spec)
			id := fill(t, g, 1)[0]
			if len(id.Text) != g.Shape().Chars {
				t.Errorf("%q has not the shape %+v", id.Text, g.Shape())
			}
			if !slices.Contains([]string{"ticket", "sequence", "uuidv4"}, name) {
				wantNow(t, spec, id)
			}
		})
	}
}

// readCommitted is the DSN parameter for the level at which REPLACE ... SELECT
// locks only if told to.
func readCommitted(t *testing.T) string {
	if mysqltest.Shared(t, 0).MariaDB() {
		return "tx_isolation='READ-COMMITTED'"
	}
	return "transaction_isolation='READ-COMMITTED'"
}

func TestInstagram(t *testing.T) {
	db, at := newDB(t), time.UnixMilli(1700000000123)
	spec := Spec{Type: "instagram", Shard: 1341}
	var all ledger
	setServerClock(t, db, at)
	ids := fill(t, open(t, db, spec), 1025)
	all.enter(t, ids...)
	wantSteps(t, ids[:1024], 1)
	if want := int64(1700000000123-1314220021721)<<23 | 1341<<10; ids[0].Int != want || ids[1024].Int != want+1<<23 {
		t.Errorf("got %d and %d, want %d and the next millisecond", ids[0].Int, ids[1024].Int, want)
	}
	wantCounters(t, db, fmt.Sprint("instagram/1314220021721/1341=", (1700000000123-1314220021721)*1024+1025))
	for _, clock := range []time.Time{at.Add(-time.Hour), at, {}} {
		setServerClock(t, db, clock)
		later := fill(t, open(t, db, spec), 1024)
		if all.enter(t, later...); later[0].Int < ids[1024].Int || InstagramShard(later[1023].Int) != 1341 {
			t.Errorf("at %v: %d to %d", clock, later[0].Int, later[1023].Int)
		}
	}
	spec.Epoch = time.Now().AddDate(-35, 0, 0)
	if err := fillError(t, open(t, db, spec)); !errors.Is(err, ErrExhausted) {
		t.Errorf("35 years after the epoch: %v", err)
	}
	spec.Epoch = time.Now().Add(time.Hour)
	wantError(t, fillError(t, open(t, db, spec)), "correct the clock or the epoch")
}

func TestSequence(t *testing.T) {
	db := newDB(t)
	spec := Spec{Type: "sequence", Name: "orders", Start: 1000, Step: 10, Block: 20}
	g := open(t, db, spec).(Counter)
	if ids := fill(t, g, 3); ids[0].Int != 1000 || ids[2].Int != 1020 {
		t.Fatalf("got %v", ids)
	}
	if err := g.Close(); err != nil {
		t.Fatal(err)
	}
	wantCounters(t, db, "sequence/orders=1030")

	crashed := open(t, db, spec)
	if id := one(t, crashed); id != 1030 {
		t.Errorf("after a clean stop: %d, want 1030", id)
	}
	g = open(t, db, spec).(Counter)
	if id := one(t, g); id != 1230 {
		t.Errorf("after a crash: %d, want 1230, beyond the lost block", id)
	}
	if crashed.Close(); one(t, open(t, db, spec)) != 1430 {
		t.Error("Close gave back a block that was not the last")
	}
	for _, past := range []int64{1255, 5000} {
		if g.SkipPast(past); one(t, g) != past/10*10+10 {
			t.Errorf("the ID after %d is not the next multiple of 10", past)
		}
	}
	wantSteps(t, fill(t, g, 65535), 10)
	if id := one(t, open(t, db, Spec{Type: "sequence", Name: "other"})); id != 1 {
		t.Errorf("another sequence starts at %d", id)
	}
	if g.SkipPast(math.MaxInt64 - 5); !errors.Is(fillError(t, g), ErrExhausted) {
		t.Errorf("at the end of BIGINT: %v", fillError(t, g))
	}
}

func TestSequenceReservesAhead(t *testing.T) {
	network := mysqltest.NewNetwork()
	g := open(t, connect(t, network.DSN(newDSN(t))), Spec{Type: "sequence", Block: 100})
	one(t, g)
	trap := network.Inject(mysqltest.Fault{Action: mysqltest.StallBefore, Match: "UPDATE"})
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	next := func() error { return g.Fill(impatient, make([]ID, 1)) }
	for range 99 {
		if err := next(); err != nil {
			t.Fatalf("waited within a block: %v", err)
		}
	}
	<-trap.Struck()
	if err := next(); !errors.Is(err, context.Canceled) {
		t.Fatalf("beyond the block: %v", err)
	}
	trap.Release()
	if id := one(t, g); id != 101 {
		t.Errorf("the next block starts at %d", id)
	}
}

func TestCountersSurviveALostReply(t *testing.T) {
	for _, spec := range []Spec{{Type: "sequence", Block: 1}, {Type: "instagram"}, {Type: "pattern", Pattern: "{n:4}"}} {
		network := mysqltest.NewNetwork()
		g := open(t, connect(t, network.DSN(newDSN(t))), spec)
		var all ledger
		all.enter(t, fill(t, g, 5)...)
		network.Inject(mysqltest.Fault{Action: mysqltest.DropAfter, Match: "UPDATE", Nth: 2})
		eventually(t, "the fault reaches a caller", func() bool {
			ids := make([]ID, 5)
			err := g.Fill(t.Context(), ids)
			if err == nil {
				all.enter(t, ids...)
			}
			return err != nil || len(all.seen) > 50 // a failed prefetch reaches nobody
		})
		all.enter(t, fill(t, g, 50)...)
	}
}

func TestTicketServersTakeTurns(t *testing.T) {
	db := newDB(t)
	g := open(t, nil, Spec{Type: "ticket", Servers: []string{newDSN(t), newDSN(t)}}).(Counter)
	if got := []int64{one(t, g), one(t, g), one(t, g), one(t, g)}; !slices.Equal(got, []int64{1, 2, 3, 4}) {
		t.Errorf("got %v", got)
	}
	wantSteps(t, fill(t, g, 1000), 2)
	g.SkipPast(100_000)
	if got := []int64{one(t, g), one(t, g)}; !slices.Equal(got, []int64{100_002, 100_001}) {
		t.Errorf("after 100000: %v", got)
	}

	wantSteps(t, fill(t, open(t, db, Spec{Type: "ticket", Start: 50}), 1000), 1)
	var row string
	if err := db.QueryRow("SELECT GROUP_CONCAT(stub, id) FROM _shardmysql_tickets").Scan(&row); err != nil || row != "a1049" {
		t.Errorf("the table holds %q, want one row with the last ticket: %v", row, err)
	}
}

func TestTicketGoesOnWithoutAServer(t *testing.T) {
	mortal := mysqltest.Start(t)
	even, err := mortal.CreateDatabase()
	if err != nil {
		t.Fatal(err)
	}
	network := mysqltest.NewNetwork()
	spec := Spec{Type: "ticket", Servers: []string{network.DSN(newDSN(t)), even}}
	g := open(t, nil, spec)
	var all ledger
	draw := func(g Generator) (parities [2]int) {
		for range 6 {
			ids := fill(t, g, 20)
			all.enter(t, ids...)
			parities[ids[0].Int%2]++
		}
		return parities
	}
	draw(g)
	mortal.Kill()
	if got := draw(g); got != [2]int{0, 6} {
		t.Errorf("with the even server dead: %v", got)
	}
	network.Inject(mysqltest.Fault{Action: mysqltest.DropAfter, Match: "REPLACE"})
	wantError(t, fillError(t, g), "no ticket server answered", "server 1", "server 2")
	mortal.Restart()
	if got := draw(open(t, nil, spec)); got[0] == 0 {
		t.Errorf("a new process ignores the returned server: %v", got)
	}
	for _, server := range g.(*ticket).servers {
		server.failed.Store(new(server.failed.Load().Add(-ticketRest)))
	}
	if got := draw(g); got != [2]int{3, 3} {
		t.Errorf("after the servers' rest: %v", got)
	}

	defer network.Inject(mysqltest.Fault{Action: mysqltest.StallBefore, Match: "REPLACE"}).Release()
	if got := draw(g); got[0] < 5 {
		t.Errorf("with the odd server hanging: %v", got)
	}
}

func TestTicketServerThatLostItsData(t *testing.T) {
	db := newDB(t)
	g := open(t, db, Spec{Type: "ticket"})
	fill(t, g, 10)
	execute(t, db, "DROP TABLE _shardmysql_tickets")
	if id := one(t, g); id != 11 {
		t.Errorf("got %d, want 11", id)
	}
}

func TestPattern(t *testing.T) {
	db := newDB(t)
	g := open(t, db, Spec{Type: "pattern", Pattern: "ORD-{YYYY}{MM}{DD}-{n:2}", Zone: "Asia/Tokyo"}).(*pattern)
	midnight := time.Date(2027, 1, 1, 15, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		offset time.Duration
		n      int
		want   string
	}{
		{-time.Second, 2, "ORD-20270101-02"},
		{0, 1, "ORD-20270102-01"},
		{-time.Second, 1, "ORD-20270101-03"}, // the clock went back
		{time.Hour, 99, ""},
		{time.Hour, 98, "ORD-20270102-99"}, // the refused batch took nothing
		{time.Hour, 1, ""},
		{24 * time.Hour, 1, "ORD-20270103-01"},
	} {
		g.now = func() time.Time { return midnight.Add(c.offset) }
		ids := make([]ID, c.n)
		if err := g.Fill(t.Context(), ids); ids[c.n-1].Text != c.want || errors.Is(err, ErrExhausted) != (c.want == "") {
			t.Errorf("%d at %v: last is %q, %v; want %q", c.n, c.offset, ids[c.n-1].Text, err, c.want)
		}
	}
	wantCounters(t, db, "pattern/ORD-20270101-{n:2}=4,pattern/ORD-20270102-{n:2}=100,pattern/ORD-20270103-{n:2}=2")
	quoted := open(t, db, Spec{Type: "pattern", Pattern: `Jan '%\é{n:3}.2006`, Start: 7})
	if id := fill(t, quoted, 1)[0]; id.Text != `Jan '%\é007.2006` || quoted.Shape().Chars != 16 {
		t.Errorf("got %q of shape %+v", id.Text, quoted.Shape())
	}
}

func TestLocalSchemesSurviveClockSteps(t *testing.T) {
	at := time.UnixMilli(1700000000123)
	now := func() time.Time { return at }
	for want, g := range map[string]Generator{
		"6553f1000102030405ffffff":         newObjectID(now, 0x0102030405fffffe),
		"402880810a0b0c0d018bcfe5687b0000": newHibernate(now, [8]byte{0x40, 0x28, 0x80, 0x81, 10, 11, 12, 13}),
	} {
		var all ledger
		for _, step := range []time.Duration{0, -time.Hour, 0} {
			at = time.UnixMilli(1700000000123).Add(step)
			ids := fill(t, g, 70000) // more than either counter has left
			if all.seen == nil && ids[0].Text != want {
				t.Errorf("first ID is %s, want %s", ids[0], want)
			}
			all.enter(t, ids...)
		}
	}
	at = time.Unix(1<<32, 0)
	if err := fillError(t, newObjectID(now, 0)); !errors.Is(err, ErrExhausted) {
		t.Errorf("an objectid in 2106: %v", err)
	}
}

func TestUUIDv7Increases(t *testing.T) {
	ids := fill(t, open(t, nil, Spec{Type: "uuidv7"}), 20000)
	if !slices.IsSortedFunc(ids, func(a, b ID) int { return strings.Compare(a.Text, b.Text) }) {
		t.Error("the IDs are out of order")
	}
}
