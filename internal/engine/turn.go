package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// takeTurn takes the named locks for claims, and reports whether another writer
// may be after the same.
func (u *uniqueness) takeTurn(claims []claim) (unlock func(), contended bool, err error) {
	const most, timeUp = 1000, 3024
	if len(claims) == 0 || len(claims) > most {
		return func() {}, false, nil
	}
	names := make([]string, len(claims))
	for i, c := range claims {
		names[i] = u.lockName("unique", &c)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	unlock = func() { u.release(names) }
	lockAll := func(seconds string) string {
		return "GET_LOCK(" + strings.Join(names, ", "+seconds+") AND GET_LOCK(") + ", " + seconds + ")"
	}
	got, err := u.all(0, txn.Aside, backend.Call{SQL: "SELECT " + lockAll("0")}, "")
	if contended = err == nil && got.Rows[0][0] != any(int64(1)); contended {
		unlock() // or those that were got would be held twice
		// The holder may be waiting for a row of our transaction, so the wait is short.
		// MySQL's GET_LOCK counts in whole seconds.
		wait := "SELECT /*+ MAX_EXECUTION_TIME(250) */ " + lockAll("1")
		if u.Mode.MariaDB {
			wait = "DO " + lockAll("0.25")
		}
		if _, err = u.execServer(0, txn.Aside, backend.Call{SQL: wait}); refusal.Number(err) == timeUp {
			err = nil
		}
	}
	if err != nil {
		unlock()
	}
	return unlock, contended, err
}

// await waits for the transaction behind a pending clash, and reports whether its
// value is there. If not, the caller searches again, and in the end calls leaveQueue.
//
// A wait for a row that goes away ends in a gap lock, which would block the other
// waiters' inserts. So they queue for a named lock, and only the first waits on the
// row. No server sees a deadlock through that queue, hence its time limit.
func (u *uniqueness) await(c *clash) (held bool, err error) {
	name := u.lockName("queue", &c.claim)
	if !u.holdsLocks() || slices.Contains(u.queued, name) {
		return u.held(c.claim, c.shard, true)
	}
	u.queued = append(u.queued, name)
	_, err = u.execServer(0, txn.Aside, backend.Call{SQL: "DO GET_LOCK(" + name + ", LEAST(5, @@innodb_lock_wait_timeout))"})
	if userLockDeadlock := uint16(3058); refusal.Number(err) == userLockDeadlock {
		err = nil // the rows will show it, if it is one
	}
	return false, err
}

func (u *uniqueness) leaveQueue() {
	if u.queued != nil {
		u.release(u.queued)
		u.queued = nil
	}
}

func (u *uniqueness) lockName(purpose string, c *claim) string {
	return fmt.Sprintf("'shardmysql.%s.%016x'", purpose, xxhash.Sum64String(u.Database+"."+u.table.Name+"."+c.folded()))
}

func (u *uniqueness) release(names []string) {
	// If this fails, so has the connection, and the locks are gone with it.
	_, _ = u.conn.Conn.Exec(context.WithoutCancel(u.ctx), 0, txn.Aside, backend.Call{SQL: "DO RELEASE_LOCK(" + strings.Join(names, "), RELEASE_LOCK(") + ")"})
}
