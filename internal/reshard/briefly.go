package reshard

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardmysql/shardmysql/internal/refusal"
)

const (
	errInterrupted = 1317

	lockPoll = 10 * time.Millisecond
)

// errBusy means that a step has changed nothing, and may do better later.
var errBusy = errors.New("the application's locks were in the way")

func asBusy(err error) error {
	switch refusal.Number(err) {
	case refusal.LockTimeout, refusal.Deadlock, errInterrupted:
		return errBusy
	}
	return err
}

// lockBriefly runs a statement that waits for row locks, until the deadline at most.
func (h *host) lockBriefly(ctx context.Context, deadline time.Time, statement string) error {
	return h.interrupting(ctx, h.admin, deadline, "INFO IS NOT NULL", statement)
}

// alterBriefly runs DDL, and gives up if it has not got its tables by the deadline.
func (h *host) alterBriefly(ctx context.Context, s *session, deadline time.Time, statement string) error {
	if !h.mariaDB {
		return h.interrupting(ctx, s, deadline, "STATE LIKE 'Waiting for % lock'", statement)
	}
	// An interrupted CREATE TRIGGER can leave MariaDB with a table that it cannot open.
	for {
		err := asBusy(s.exec(ctx, "SET STATEMENT lock_wait_timeout = 0 FOR "+statement))
		if !errors.Is(err, errBusy) || time.Now().After(deadline) {
			return err
		}
		if err := sleep(ctx, lockPoll); err != nil {
			return err
		}
	}
}

// interrupting kills a statement that is still waiting after the deadline, since
// the server's own limits are whole seconds. Those end the wait of a killed command.
func (h *host) interrupting(ctx context.Context, s *session, deadline time.Time, waiting, statement string) error {
	running, stop := context.WithCancel(ctx)
	var watch errgroup.Group
	watch.Go(func() error {
		// A statement that starts late gets the time that it needs without any lock.
		for pause := max(time.Until(deadline), 10*lockPoll); sleep(running, pause) == nil; pause = lockPoll {
			if err := h.write(func(w *session) error {
				waits, err := w.value(ctx, "SELECT 1 FROM information_schema.PROCESSLIST WHERE ID = "+s.id+" AND "+waiting)
				if err != nil || waits == "" {
					return err
				}
				return w.exec(ctx, "KILL QUERY "+s.id)
			}); err != nil {
				return err
			}
		}
		return nil
	})
	err := s.exec(ctx, "SET lock_wait_timeout = 1", statement)
	stop()
	_ = watch.Wait()                                   // without it, the statement has waited for a second
	_ = s.exec(ctx, "SET lock_wait_timeout = DEFAULT") // a late KILL may land here
	return asBusy(err)
}
