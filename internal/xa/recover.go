package xa

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/shardmysql/shardmysql/internal/backend"
)

const (
	// Timeout bounds the ending of a transaction, which no caller can cancel.
	Timeout = time.Minute

	interval = 2 * time.Second
	// stepTimeout keeps a server that hangs from holding up the others' recovery.
	stepTimeout = 2 * time.Second
	// retention is how long a decision outlasts its branches: for a client
	// that lost the reply to COMMIT, and for a server that crashes before it
	// has flushed XA COMMIT, and so finds the branch prepared again.
	retention = 3 * time.Second

	sweepLimit = 100_000
	sweepBatch = 500 // MariaDB turns a list of 1,000 into a subquery
)

// A Coordinator commits and recovers the transactions of one set of servers.
// It is safe for concurrent use.
type Coordinator struct {
	sites []*site
}

// NewCoordinator does no I/O.
func NewCoordinator(servers []Server) *Coordinator {
	co := &Coordinator{}
	for _, s := range servers {
		co.sites = append(co.sites, &site{Server: s})
	}
	return co
}

// A Branch is a prepared part of one of the application's transactions.
type Branch struct {
	Database  string // the alias of the server that holds it
	DecidedBy string // the alias of the server that holds its decision
	XID       string // as XA COMMIT and XA ROLLBACK take it
}

// A survey is what the servers that answered hold.
type survey struct {
	ledgers  map[Place]ledger
	prepared map[xid]*site
	err      error // of those that did not
}

func (co *Coordinator) survey(ctx context.Context) survey {
	v := survey{ledgers: map[Place]ledger{}, prepared: map[xid]*site{}}
	var mu sync.Mutex
	v.err = each(co.sites, func(s *site) error {
		ledgers, err := s.ledgers(ctx)
		var prepared []xid
		if err == nil && len(ledgers) > 0 { // no branch is prepared on a server without the table
			prepared, err = s.prepared(ctx)
		}
		if err != nil {
			return backend.Blame(s.Alias, err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, l := range ledgers {
			v.ledgers[l.place] = l
		}
		for _, x := range prepared {
			v.prepared[x] = s
		}
		return nil
	})
	return v
}

// ours lists the branches that are decided in one of the application's databases.
func (v survey) ours() []xid {
	return slices.DeleteFunc(slices.Collect(maps.Keys(v.prepared)), func(x xid) bool {
		return v.ledgers[x.id.place].site == nil
	})
}

// settle finishes the given branches, except those of live clients. It tells
// of each that it finished, by XID, whether it was committed.
func (v survey) settle(ctx context.Context, branches []xid) (map[string]bool, error) {
	var mu sync.Mutex
	committed := map[string]bool{}
	bySite := map[*site][]xid{}
	for _, x := range branches {
		bySite[v.prepared[x]] = append(bySite[v.prepared[x]], x)
	}
	err := each(slices.Collect(maps.Keys(bySite)), func(s *site) error {
		outcomes := map[xid]bool{}
		unreachable := map[*site]error{}
		// step spares a server that has failed, so that its timeouts do not add up.
		step := func(at *site, f func(context.Context) error) bool {
			if unreachable[at] != nil {
				return false
			}
			ctx, cancel := context.WithTimeout(ctx, stepTimeout)
			defer cancel()
			err := f(ctx)
			if err != nil && !errors.Is(err, errUndecided) {
				unreachable[at] = backend.Blame(at.Alias, err)
			}
			return err == nil
		}
		for _, x := range bySite[s] {
			l := v.ledgers[x.id.place]
			if step(s, func(ctx context.Context) error { return s.checkOrphan(ctx, x) }) {
				step(l.site, func(ctx context.Context) error {
					commit, err := l.committed(ctx, x.id)
					if err == nil {
						outcomes[x] = commit
					}
					return err
				})
			}
		}
		if len(outcomes) > 0 {
			time.Sleep(detachPause)
		}
		for x, commit := range outcomes {
			if step(s, func(ctx context.Context) error { return s.finish(ctx, x, commit) }) {
				mu.Lock()
				committed[x.sql()] = commit
				mu.Unlock()
			}
		}
		return errors.Join(slices.Collect(maps.Values(unreachable))...)
	})
	return committed, err
}

// Unresolved lists the application's prepared branches, including those of
// commits under way. With an error it still lists what the other servers hold.
func (co *Coordinator) Unresolved(ctx context.Context) ([]Branch, error) {
	v := co.survey(ctx)
	var list []Branch
	for _, x := range v.ours() {
		list = append(list, Branch{v.prepared[x].Alias, v.ledgers[x.id.place].site.Alias, x.sql()})
	}
	slices.SortFunc(list, func(a, b Branch) int { return strings.Compare(a.XID, b.XID) })
	return list, v.err
}

// Recover finishes the branches that dead clients left prepared.
func (co *Coordinator) Recover(ctx context.Context) error {
	_, err := co.Resolve(ctx)
	return err
}

// Resolve is Recover, and tells of each branch that it finished, by XID, whether it was committed.
func (co *Coordinator) Resolve(ctx context.Context) (committed map[string]bool, err error) {
	v := co.survey(ctx)
	committed, err = v.settle(ctx, v.ours())
	return committed, errors.Join(v.err, err)
}

// Watch recovers, and removes spent decisions, until ctx ends. What fails is
// tried again in the next round.
func (co *Coordinator) Watch(ctx context.Context) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var (
		last  survey
		spent map[uuid.UUID]time.Time
	)
	for {
		// Decisions are read first. All branches of a visible one were prepared
		// by then, so a branch that the survey does not find is finished.
		decisions := last.decisions(ctx)
		step, cancel := context.WithTimeout(ctx, stepTimeout)
		v := co.survey(step)
		cancel()
		// A branch seen for the first time most likely has a client about to finish it.
		_, _ = v.settle(ctx, slices.DeleteFunc(v.ours(), func(x xid) bool { return last.prepared[x] == nil }))
		spent = v.sweep(ctx, decisions, spent)
		last = v
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

type decision struct {
	ledger   ledger
	tx       uuid.UUID
	branches []byte
}

// decisions reads as many rows of the ledgers as it can.
func (v survey) decisions(ctx context.Context) (all []decision) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	var mu sync.Mutex
	_ = each(slices.Collect(maps.Values(v.ledgers)), func(l ledger) error {
		rows, err := l.site.DB.QueryContext(ctx, fmt.Sprintf("SELECT id, branches FROM %s ORDER BY id LIMIT %d", l.table, sweepLimit))
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			d := decision{ledger: l}
			if err := rows.Scan(&d.tx, &d.branches); err != nil {
				return err
			}
			mu.Lock()
			all = append(all, d)
			mu.Unlock()
		}
		return rows.Err()
	})
	return all
}

// sweep deletes the decisions that have had no branch left for the retention
// time. It takes and returns the times since which that has been so.
func (v survey) sweep(ctx context.Context, decisions []decision, before map[uuid.UUID]time.Time) map[uuid.UUID]time.Time {
	open := map[uuid.UUID]bool{}
	for x := range v.prepared {
		open[x.id.tx] = true
	}
	now := time.Now()
	spent := map[uuid.UUID]time.Time{}
	due := map[ledger][]string{}
	for _, d := range decisions {
		if open[d.tx] || !v.covers(d.branches) {
			continue
		}
		since, ok := before[d.tx]
		if !ok {
			since = now
		}
		spent[d.tx] = since
		if now.Sub(since) >= retention {
			due[d.ledger] = append(due[d.ledger], fmt.Sprintf("X'%x'", d.tx[:]))
		}
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	_ = each(slices.Collect(maps.Keys(due)), func(l ledger) error {
		for ids := range slices.Chunk(due[l], sweepBatch) {
			// A scan would wait for the rows of commits under way, and block new ones meanwhile.
			remove := "DELETE d FROM " + l.table + " AS d FORCE INDEX (PRIMARY) WHERE id IN (" + strings.Join(ids, ",") + ")"
			if _, err := l.site.DB.ExecContext(ctx, remove); err != nil {
				return err
			}
		}
		return nil
	})
	return spent
}

// covers reports whether the survey reached every one of a decision's places.
// One that is down, or missing from this process's configuration, may still need it.
func (v survey) covers(branches []byte) bool {
	for p := range slices.Chunk(branches, len(Place{})) {
		if len(p) != len(Place{}) || v.ledgers[Place(p)].site == nil {
			return false
		}
	}
	return true
}
