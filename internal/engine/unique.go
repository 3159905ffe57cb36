package engine

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A uniqueness keeps a table's unique keys across its shards.
//
// A writer stores its row first and then looks for the value in the other shards,
// so of two that race at least one sees the other. It looks on a connection beside
// its transaction, where a locking read meets uncommitted inserts and deletes
// without waiting and leaves no gap locks; only a value found there is locked in
// the transaction itself. A named lock on the value lets racers go one at a time,
// so that they do not both give way. Nothing depends on getting it.
type uniqueness struct {
	*execution
	table      *schema.Table
	exclusive  bool     // a row that is found will be written
	looksFirst bool     // the search goes before the write too
	queued     []string // the named locks that await has taken
}

// A clash is a claim that another shard holds, or may once a transaction ends.
type clash struct {
	claim   claim
	shard   int
	pending bool
}

func (*clash) Error() string { return "shardmysql: a unique key is taken in another shard" }

// guarded runs a write, and undoes it and returns a *clash if a row of another
// shard has one of its claims. From is the shard that the row leaves, or NoShard.
func (u *uniqueness) guarded(claims []claim, from int, write func() error) error {
	for attempt := 1; ; attempt++ {
		unlock, contended, err := u.takeTurn(claims)
		if err != nil {
			return err
		}
		err = u.atomically([]plan.Ref{{Table: u.table}}, func() error {
			// A likely loser looks first. Whoever waits for a row that is then undone
			// is left with a gap lock, and two of those make a deadlock.
			if u.looksFirst || contended || attempt > 1 {
				if err := u.search(claims, slices.DeleteFunc(plan.AllShards(u.table), func(shard int) bool { return shard == from })); err != nil {
					return err
				}
			}
			if err := write(); err != nil {
				return err
			}
			if err := u.search(claims, plan.AllShards(u.table)); err != nil {
				return err
			}
			return u.planned.snapshot.CheckPeriods(u.ctx, u.table)
		})
		unlock()
		c, ok := errors.AsType[*clash](err)
		if !ok || !c.pending {
			return err
		}
		if held, err := u.await(c); err != nil {
			return err
		} else if held {
			return c
		}
		time.Sleep(rand.N(time.Duration(min(attempt, 50)) * time.Millisecond)) //nolint:gosec // only to fall out of step
	}
}

// search returns a *clash for the first claim that one of the shards holds,
// leaving out the claim's own shard.
func (u *uniqueness) search(claims []claim, shards []int) error {
	// Beyond this many values in a statement the optimizer gives up on ranges.
	const perQuery = 8000
	for len(claims) > 0 {
		n := 1
		for n < len(claims) && n < perQuery/4 && claims[n].Unique == claims[0].Unique {
			n++
		}
		for _, g := range byServer(u.table, shards) {
			for some := range slices.Chunk(g.shards, max(1, perQuery/n/len(claims[0].Parts))) {
				if err := u.narrow(claims[:n], some); err != nil {
					return err
				}
			}
		}
		claims = claims[n:]
	}
	return nil
}

// narrow halves the claims or the shards until one of each is left to blame.
func (u *uniqueness) narrow(claims []claim, shards []int) error {
	shards = slices.DeleteFunc(slices.Clone(shards), func(shard int) bool {
		return !slices.ContainsFunc(claims, func(c claim) bool { return c.shard != shard })
	})
	if len(shards) == 0 {
		return nil
	}
	if free, err := u.free(claims, shards); free || err != nil {
		return err
	}
	if half := len(shards) / 2; half > 0 {
		if err := u.narrow(claims, shards[:half]); err != nil {
			return err
		}
		return u.narrow(claims, shards[half:])
	}
	if half := len(claims) / 2; half > 0 {
		if err := u.narrow(claims[:half], shards); err != nil {
			return err
		}
		return u.narrow(claims[half:], shards)
	}
	// The lock that was met may be our own, on a row that we have deleted.
	held, err := u.held(claims[0], shards[0], false)
	if pending := isLocked(err); pending || held {
		return &clash{claims[0], shards[0], pending}
	}
	return err
}

// free reports whether no row of the shards has or may come to have a claim.
func (u *uniqueness) free(claims []claim, shards []int) (bool, error) {
	// The other connection would read these values in its own zone or character set.
	if u.Custom && slices.ContainsFunc(claims[0].Index.Parts, func(p schema.Part) bool {
		return !u.UTF8 || p.Column == nil || p.Column.Class() == schema.Timestamp
	}) {
		return false, nil
	}
	rows, err := u.peek(u.table.Places[shards[0]].Server, u.callIn(len(claims) == 1, func(w *plan.Writer) {
		for i, shard := range shards {
			unionAll(w, i)
			w.SQL("(")
			u.writeSearch(w, claims, shard)
			w.SQL(u.lock(false, false), ")")
		}
	}))
	if isLocked(err) {
		return false, nil
	}
	return len(rows) == 0, err
}

// held reports, in the transaction, whether a shard has a claim, and locks the row.
func (u *uniqueness) held(c claim, shard int, wait bool) (bool, error) {
	c.shard = plan.NoShard
	return u.exists(u.table.Places[shard].Server, u.callIn(true, func(w *plan.Writer) {
		u.writeSearch(w, []claim{c}, shard)
		w.SQL(u.lock(u.exclusive, wait))
	}))
}

// find locks the row that has a claim in one of the shards.
func (u *uniqueness) find(c claim, shards []int) (shard int, found bool, err error) {
	c.shard = plan.NoShard
	err = u.search([]claim{c}, shards)
	hit, ok := errors.AsType[*clash](err)
	if !ok {
		return 0, false, err
	}
	if hit.pending {
		if held, err := u.await(hit); !held || err != nil {
			return 0, false, cmp.Or(err, errOvertaken)
		}
	}
	return hit.shard, true, nil
}

func (u *uniqueness) writeSearch(w *plan.Writer, claims []claim, shard int) {
	w.SQL("SELECT 1 FROM ", u.table.Places[shard].Name)
	if index := claims[0].Index; index.Ordered {
		w.SQL(" FORCE INDEX (", token.QuoteName(index.Name), ")")
	}
	w.SQL(" WHERE ")
	claims = slices.DeleteFunc(slices.Clone(claims), func(c claim) bool { return c.shard == shard })
	if parts := claims[0].Parts; len(parts) == 1 {
		w.SQL(parts[0].Part, " IN (")
		for i, c := range claims {
			w.Comma(i)
			w.Computed(c.values[0])
		}
		w.SQL(")")
	} else {
		w.SQL("FALSE")
		for _, c := range claims {
			w.SQL(" OR ")
			c.writeCondition(w)
		}
	}
	w.SQL(" LIMIT 1")
}

func (x *execution) lock(exclusive, wait bool) string {
	clause := " FOR SHARE"
	if exclusive {
		clause = " FOR UPDATE"
	} else if x.Mode.MariaDB {
		clause = " LOCK IN SHARE MODE"
	}
	if wait {
		return clause
	}
	return clause + " NOWAIT"
}

// isLocked recognises NOWAIT's error, for which MariaDB uses that of a timeout.
func isLocked(err error) bool {
	const noWait, timeout = 3572, 1205
	return refusal.Number(err) == noWait || refusal.Number(err) == timeout
}

// asDuplicate turns a clash into the server's error. Others stay as they are.
func (u *uniqueness) asDuplicate(err error) error {
	c, ok := errors.AsType[*clash](err)
	if !ok {
		return err
	}
	key := u.table.Name + "." + c.claim.Index.Name
	if u.Mode.MariaDB {
		key = c.claim.Index.Name
	}
	return refusal.AsServer(1062, "23000", "Duplicate entry '%.192s' for key '%s'", c.claim.text(), key)
}

func isClash(err error) bool {
	_, ok := errors.AsType[*clash](err)
	return ok
}
