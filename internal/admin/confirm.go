package admin

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/shardmysql/shardmysql/internal/refusal"
)

const (
	// mostListed bounds the duplicates of a key, and the differing rows of a table.
	mostListed = 20
	// lockPatience is how long a suspected row may stay locked by others.
	lockPatience = 30 * time.Second

	errLockNoWait = 3572
)

// A question is a SELECT of one value, from one shard.
type question struct {
	shard        Location
	value, where string
}

// askAtOnce gives answers that were all true at one instant, between the application's
// transactions. It holds shared locks until it has them all, which a transaction
// committed on only some servers still denies it. It never waits for a lock, so it
// is in no deadlock, and writers wait for it a few round trips at most.
func askAtOnce(ctx context.Context, all sessions, questions []question) ([]string, error) {
	for deadline := time.Now().Add(lockPatience); ; {
		answers, err := tryAtOnce(ctx, all, questions)
		if n := refusal.Number(err); n != errLockNoWait && n != refusal.LockTimeout {
			return answers, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("a suspect row of %s stayed locked for %s; see shardmysql status for unresolved transactions", questions[0].shard, lockPatience)
		}
		time.Sleep(rand.N(20 * time.Millisecond))
	}
}

func tryAtOnce(ctx context.Context, all sessions, questions []question) (answers []string, err error) {
	begun := map[int]bool{}
	defer func() {
		for server := range begun {
			_, ended := all.open[server].ExecContext(ctx, "ROLLBACK")
			err = errors.Join(err, blame(all.engine, server, ended))
		}
	}()
	answers = make([]string, len(questions))
	for i, q := range questions {
		err := all.with(ctx, q.shard.server, func(s *session) error {
			if !begun[q.shard.server] {
				begun[q.shard.server] = true
				// In REPEATABLE READ, the absence of a row is locked too.
				if _, err := s.ExecContext(ctx, "START TRANSACTION READ ONLY"); err != nil {
					return err
				}
			}
			lock := " FOR SHARE NOWAIT"
			if s.mariaDB {
				lock = " LOCK IN SHARE MODE NOWAIT"
			}
			return s.QueryRowContext(ctx, "SELECT "+q.value+" FROM "+q.shard.quoted+" WHERE "+q.where+lock).Scan(&answers[i])
		})
		if err != nil {
			return nil, err
		}
	}
	return answers, nil
}
