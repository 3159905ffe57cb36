package reshard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/cutover"
)

// The times of a hold, from its announcement.
const (
	// heard is when every process knows of it, whatever the speed of its clock.
	heard = cutover.Lease + 10*time.Millisecond
	// quietBy is when it is given up if transactions are still open.
	quietBy = 500 * time.Millisecond
	// locksBy is when it is given up if a step still waits for a lock.
	locksBy = 650 * time.Millisecond

	maxBackOff = 5 * time.Second
)

// A hold is a moment in which no process starts a transaction, and those that
// were open have ended.
type hold struct {
	// session has the lock. What it runs is over before anyone sees the hold end.
	session  *session
	deadline time.Time
}

// persist calls try, which takes a hold, until it gives something other than errBusy.
func (c *control) persist(ctx context.Context, try func() error) error {
	for pause := 200 * time.Millisecond; ; pause = min(2*pause, maxBackOff) {
		// There is no use in holding up the application for a transaction that is known to be long.
		err := c.eachHost(func(h *host) error { return c.outlastTransactions(ctx, h, time.Time{}) })
		if err == nil {
			err = try()
		}
		if !errors.Is(err, errBusy) {
			return err
		}
		c.Say("Trying again: " + err.Error())
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// holding calls work in a hold, and meanwhile while the processes learn of it.
func (c *control) holding(ctx context.Context, meanwhile func() error, work func(hold) error) error {
	// The calls that waited for the last hold must not run into this one.
	if err := sleep(ctx, time.Until(c.released.Add(2*cutover.Lease))); err != nil {
		return err
	}
	defer func() { c.released = time.Now() }()
	home := c.home()
	// The server ends the hold of a command that has stopped.
	s, err := connect(ctx, home.server, home.alias, "SET wait_timeout = 1")
	if err != nil {
		return err
	}
	defer s.Close()
	c.state.Attempt++
	got, err := s.value(ctx, fmt.Sprintf("SELECT GET_LOCK(%s, 0) FROM (SELECT %d AS attempt) a", cutover.HoldLock, c.state.Attempt))
	if err == nil && got != "1" {
		return errBusy
	} else if err == nil {
		err = s.exec(ctx, fmt.Sprintf("UPDATE %s SET attempt = %d WHERE id = 1", cutover.StateTable, c.state.Attempt))
	}
	if err != nil {
		return err
	}
	start := time.Now()
	if err := meanwhile(); err != nil {
		return err
	}
	if err := sleep(ctx, time.Until(start.Add(heard))); err != nil {
		return err
	}
	if err := c.eachHost(func(h *host) error { return c.outlastTransactions(ctx, h, start.Add(quietBy)) }); err != nil {
		return err
	}
	if s.Ping(ctx) != nil {
		return errBusy
	}
	return work(hold{s, start.Add(locksBy)})
}

// outlastTransactions waits for the transactions that are open now in the run's
// databases on a server. It gives up with errBusy at the deadline, unless that is zero.
func (c *control) outlastTransactions(ctx context.Context, h *host, deadline time.Time) error {
	var left []string
	for looked, told := false, time.Now(); ; {
		open, fresh, err := h.transactions(ctx)
		switch {
		case err != nil:
			return err
		case fresh && looked:
			left = common(left, open)
		case fresh:
			left, looked = open, true
		}
		if looked && len(left) == 0 {
			return nil
		}
		what := "the transaction of connection " + strings.Join(left, ", ")
		if !looked {
			what = "whoever reads INNODB_TRX more than ten times a second to pause"
		}
		if !deadline.IsZero() && time.Now().After(deadline) {
			return fmt.Errorf("%w: database %s waited for %s", errBusy, h.databases[0].alias, what)
		} else if time.Since(told) > maxBackOff {
			told = time.Now()
			c.Say(fmt.Sprintf("Waiting in database %s for %s", h.databases[0].alias, what))
		}
		// InnoDB renews its list only when no one has read it for 100 ms.
		pause := 105 * time.Millisecond
		if !fresh {
			pause += mathrand.N(3 * pause) // to fall out of step with another reader
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// transactions lists the open transactions of others. The list is fresh if it shows this very query.
func (h *host) transactions(ctx context.Context) (open []string, fresh bool, err error) {
	if err := h.reader.exec(ctx, "START TRANSACTION WITH CONSISTENT SNAPSHOT"); err != nil {
		return nil, false, err
	}
	nonce := rand.Text()
	rows, err := h.reader.table(ctx, "SELECT t.trx_query LIKE '%"+nonce+`%', p.ID, p.DB, CAST(t.trx_started AS CHAR)
		FROM information_schema.INNODB_TRX t JOIN information_schema.PROCESSLIST p ON p.ID = t.trx_mysql_thread_id WHERE NOT t.trx_autocommit_non_locking`)
	if err != nil {
		return nil, false, err
	}
	for _, row := range rows {
		if row[1] == h.reader.id {
			fresh = row[0] == "1"
		} else if slices.Contains(h.schemas, row[2]) {
			open = append(open, row[1]+" (since "+row[3]+")")
		}
	}
	return open, fresh, h.reader.exec(ctx, "COMMIT")
}

// A step is a statement for a database.
type step struct {
	*database
	statement string
}

func runSteps(ctx context.Context, steps []step) error {
	for _, s := range steps {
		if err := s.admin.exec(ctx, s.statement); err != nil {
			return err
		}
	}
	return nil
}

// alterLive runs DDL on tables that are in use, in as many holds as that takes.
// Outside one, it would deadlock with a transaction that reads a table and then writes to it.
func (c *control) alterLive(ctx context.Context, steps []step) error {
	some := func(h hold) error {
		for first := true; len(steps) > 0 && (first || time.Now().Before(h.deadline)); first = false {
			if err := steps[0].alterBriefly(ctx, steps[0].admin, h.deadline, steps[0].statement); err != nil {
				return err
			}
			steps = steps[1:]
		}
		return nil
	}
	for len(steps) > 0 {
		if err := c.persist(ctx, func() error { return c.holding(ctx, func() error { return nil }, some) }); err != nil {
			return err
		}
	}
	return nil
}
