package xa

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/refusal"
)

const (
	// patience is how long a commit tries to get past a lost connection.
	patience   = 5 * time.Second
	retryPause = 50 * time.Millisecond
)

// A Session is the connection on which a part of a transaction runs.
type Session interface {
	Run(ctx context.Context, sql string) error
	// End commits or rolls back a plain transaction.
	End(ctx context.Context, commit bool) error
	Ping(ctx context.Context) error
	Lost() bool
	// Drop closes the connection, which rolls back what is not prepared.
	Drop()
}

// A Part is a transaction's work on one server.
type Part struct {
	Session
	Server int
	Branch bool  // opened by [ID.Start]; otherwise a plain transaction
	Owner  Owner // of a branch
	Wrote  bool
}

// An UnknownError reports a commit that may or may not have happened, because
// the server that decides it was lost at that moment. The transaction still
// ends up applied everywhere or nowhere.
type UnknownError struct {
	Database string // the alias of the database that knows
	Err      error
}

func (e *UnknownError) Error() string {
	return fmt.Sprintf("shardmysql: the outcome of the commit is unknown: database %q: %v; "+
		"the transaction is applied everywhere or nowhere, so check before repeating it", e.Database, e.Err)
}

func (e *UnknownError) Unwrap() error { return e.Err }

// Commit ends a transaction whose first part is plain. If several parts wrote,
// the other writers must be branches, and they and the first must be Ready.
// Any error but an [UnknownError] means that nothing was committed. Every
// session is left outside a transaction, or dropped.
func (co *Coordinator) Commit(ctx context.Context, id ID, parts []Part) error {
	writer, writers := 0, 0
	for i, p := range parts {
		if p.Wrote {
			writer = i
			writers++
		}
	}
	if writers > 1 {
		return co.commitInTwoPhases(ctx, id, parts)
	}

	// The readers' locks must last until the writer has committed, so they
	// show first that they still hold them, and end last.
	readers := slices.Delete(slices.Clone(parts), writer, writer+1)
	if writers == 1 {
		err := each(parts, func(p Part) error {
			if p.Wrote && !p.Branch {
				return nil
			}
			return co.blame(p, p.stop(ctx, id))
		})
		if err != nil {
			Rollback(ctx, id, parts)
			return err
		}
	}
	p := parts[writer]
	if err := p.commitAlone(ctx, id); err != nil {
		known := unsent(err) || !p.Lost() && refusal.Number(err) != 0 || writers == 0
		if known {
			err = co.blame(p, err)
		} else {
			err = &UnknownError{co.sites[p.Server].Alias, err}
		}
		Rollback(ctx, id, parts)
		return err
	}
	return each(readers, func(p Part) error {
		var err error
		if writers == 0 && p.Branch {
			err = p.stop(ctx, id)
		}
		if err != nil || p.commitAlone(ctx, id) != nil {
			p.Drop()
		}
		return nil
	})
}

func (co *Coordinator) commitInTwoPhases(ctx context.Context, id ID, parts []Part) error {
	first, others := parts[0], parts[1:]
	l, err := co.sites[first.Server].own(ctx)
	if err == nil && l.place != id.place {
		err = backend.Blame(l.site.Alias, fmt.Errorf("the table %s was replaced during the transaction", tableName))
	}
	if err == nil {
		err = each(parts, func(p Part) error {
			if p.Server == first.Server {
				return co.record(ctx, l, id, parts)
			}
			return co.blame(p, p.stop(ctx, id))
		})
	}
	if err != nil {
		Rollback(ctx, id, parts)
		return err
	}
	err = each(others, func(p Part) error {
		if !p.Wrote {
			return nil
		}
		return co.blame(p, p.Run(ctx, "XA PREPARE "+xid{id, p.Owner}.sql()))
	})
	if err != nil {
		Rollback(ctx, id, parts[:1])
		co.finish(ctx, id, others, false)
		return err
	}
	sent := time.Now()
	if err := first.End(ctx, true); err != nil {
		return co.resolve(ctx, l, id, parts, sent, err)
	}
	co.finish(ctx, id, others, true)
	return nil
}

// record inserts the decision row.
func (co *Coordinator) record(ctx context.Context, l ledger, id ID, parts []Part) error {
	first, others := parts[0], parts[1:]
	var branches []byte
	for _, p := range others {
		if p.Wrote {
			place, err := co.Ready(ctx, p.Server)
			if err != nil {
				return err
			}
			branches = append(branches, place[:]...)
		}
	}
	err := first.Run(ctx, fmt.Sprintf("INSERT INTO %s (id, branches) VALUES (X'%x', X'%x')", l.table, id.tx[:], branches))
	if refusal.Number(err) == refusal.NoSuchTable {
		l.site.ready.Store(nil)
	}
	return co.blame(first, err)
}

// resolve learns what became of a COMMIT that failed with cause, and acts on it.
func (co *Coordinator) resolve(ctx context.Context, l ledger, id ID, parts []Part, sent time.Time, cause error) error {
	first, others, s := parts[0], parts[1:], l.site
	failure := co.blame(first, cause)
	Rollback(ctx, id, parts[:1])
	if unsent(cause) {
		co.finish(ctx, id, others, false)
		return failure
	}
	var committed bool
	err := persist(ctx, func(ctx context.Context) (err error) {
		committed, err = l.committed(ctx, id)
		return err
	})
	if err != nil {
		for _, p := range others {
			p.Drop() // MariaDB lets no one else finish a branch while its connection lives
		}
		return &UnknownError{s.Alias, cause}
	}
	recent := time.Since(sent) < retention
	untouched := co.finish(ctx, id, others, committed)
	switch {
	case committed:
		return nil
	case recent || untouched:
		return failure
	}
	// Recovery may have committed every branch and removed the row by now.
	return &UnknownError{s.Alias, cause}
}

// finish applies the outcome to the parts after the first. What it cannot
// reach is left to recovery. It reports whether it found a branch still prepared.
func (co *Coordinator) finish(ctx context.Context, id ID, others []Part, commit bool) bool {
	// The outcome stands even if reaching it used up the caller's time.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Timeout)
	defer cancel()
	var found atomic.Bool
	_ = each(others, func(p Part) error {
		if !p.Wrote {
			if p.commitAlone(ctx, id) != nil {
				p.Drop()
			}
			return nil
		}
		x := xid{id, p.Owner}
		err := p.Run(ctx, x.finish(commit))
		if err == nil {
			found.Store(true)
			return nil
		}
		if refusal.Number(err) != errUnknownXID {
			p.Drop()
		}
		s := co.sites[p.Server]
		return persist(ctx, func(ctx context.Context) error {
			if left, err := s.prepared(ctx); err != nil || !slices.Contains(left, x) {
				return err
			}
			if err := s.checkOrphan(ctx, x); err != nil {
				return err
			}
			time.Sleep(detachPause)
			return s.finish(ctx, x, commit)
		})
	})
	return found.Load()
}

// Rollback ends a transaction of which no part is prepared. It cannot fail: a
// session that does not obey is dropped.
func Rollback(ctx context.Context, id ID, parts []Part) {
	_ = each(parts, func(p Part) error {
		var err error
		if p.Branch {
			_ = p.stop(ctx, id) // refused after a deadlock, or if already done
			err = p.Run(ctx, xid{id, p.Owner}.finish(false))
		} else {
			err = p.End(ctx, false)
		}
		if n := refusal.Number(err); err != nil && n != errUnknownXID {
			p.Drop()
		}
		return nil
	})
}

// stop ends the part's work, and fails if the server has lost it.
func (p Part) stop(ctx context.Context, id ID) error {
	if p.Branch {
		return p.Run(ctx, "XA END "+xid{id, p.Owner}.sql())
	}
	return p.Ping(ctx)
}

func (p Part) commitAlone(ctx context.Context, id ID) error {
	if p.Branch {
		return p.Run(ctx, xid{id, p.Owner}.finish(true)+" ONE PHASE")
	}
	return p.End(ctx, true)
}

// blame leaves a server's refusal bare, and names the database in any other failure.
func (co *Coordinator) blame(p Part, err error) error {
	if err == nil || refusal.Number(err) != 0 && !p.Lost() {
		return err
	}
	return backend.Blame(co.sites[p.Server].Alias, err)
}

func unsent(err error) bool {
	return errors.Is(err, driver.ErrBadConn) || errors.Is(err, backend.ErrRowsOpen)
}

// persist repeats try until it succeeds or patience runs out.
func persist(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	for {
		if err := try(ctx); err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(retryPause)
	}
}

// each calls f for all items at once, and returns the first item's error that is not nil.
func each[T any](items []T, f func(T) error) error {
	switch len(items) {
	case 0:
		return nil
	case 1:
		return f(items[0])
	}
	errs := make([]error, len(items))
	var wg sync.WaitGroup
	for i := 1; i < len(items); i++ {
		wg.Go(func() { errs[i] = f(items[i]) })
	}
	errs[0] = f(items[0])
	wg.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
