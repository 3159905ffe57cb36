package ddl

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
)

// fail ends an alteration whose step at a site failed: with nothing changed if
// that is within reach, and otherwise ready to be run again.
func (a *alteration) fail(ctx context.Context, at catalog.Site, cause error) error {
	t, pending, sites := a.name.table, a.record.Pending, a.order()
	// A lost connection leaves it open whether the step was taken.
	certain := refusal.Number(cause) != 0
	undoable := len(a.taken) == pending.Done && a.change.reversible(a.strict()) && !passing(cause)
	if !certain || pending.Done > 0 && !undoable {
		return a.stopped(t, sites[:pending.Done], at, cause)
	}
	for _, s := range slices.Backward(a.taken) {
		// In this order, a run that follows a crash finds the step still taken or not at all.
		pending.Done, pending.Before = pending.Done-1, catalog.Digest(s.before)
		err := a.editor.Save(ctx, t, a.record)
		if err == nil {
			err = a.undo(ctx, s)
		}
		if err != nil {
			return a.stopped(t, sites[:pending.Done+1], at, cause)
		}
	}
	if err := a.abandon(ctx); err != nil {
		return fmt.Errorf("%w; then: %w", a.cat.Logical(cause), err)
	}
	return cause
}

// abandon records that the table is as it was.
func (a *alteration) abandon(ctx context.Context) error {
	t := a.name.table
	if table, _ := a.editor.Describe(ctx, a.cat.Site(t, 0)); table != nil && table.Key != nil {
		a.record.Key = (*catalog.KeyType)(keyOf(table))
	}
	return a.editor.Seal(ctx, t, a.record)
}

// passing reports whether an error says nothing against the statement, so that
// it is better finished than undone.
func passing(err error) bool {
	const errShutdown, errLockWait, errDeadlock, errInterrupted, errKilled, errTimeout, errNoWait = 1053, 1205, 1213, 1317, 1927, 1969, 3572
	switch refusal.Number(err) {
	case errShutdown, errLockWait, errDeadlock, errInterrupted, errKilled, errTimeout, errNoWait:
		return true
	}
	return false
}

// undo gives a site its old definition. Constraints go and come in statements
// of their own, because a server will not drop and add one name at once.
func (a *alteration) undo(ctx context.Context, s step) error {
	now, err := a.editor.Definition(ctx, s.site)
	if err != nil {
		return err
	}
	newKeys, oldKeys := differing(now.ForeignKeys, s.before.ForeignKeys)
	newChecks, oldChecks := differing(now.Checks, s.before.Checks)
	newIndexes, oldIndexes := differing(now.Indexes, s.before.Indexes)
	newColumns, _ := differing(now.Columns, s.before.Columns)
	restore := func(c tabledef.Column) string {
		if old := s.before.Column(c.Name); old != nil {
			return "MODIFY " + old.Clause()
		}
		return "DROP COLUMN " + token.QuoteName(c.Name)
	}
	for _, clauses := range [][]string{
		slices.Concat(
			clausesOf(newKeys, func(k tabledef.ForeignKey) string { return "DROP FOREIGN KEY " + token.QuoteName(k.Name) }),
			clausesOf(newChecks, func(c tabledef.Check) string { return "DROP CONSTRAINT " + token.QuoteName(c.Name) })),
		slices.Concat(clausesOf(newIndexes, dropIndex), clausesOf(newColumns, restore), clausesOf(oldIndexes, addClause)),
		slices.Concat(clausesOf(oldChecks, addClause), clausesOf(oldKeys, addClause)),
	} {
		if err := a.alterQuietly(ctx, s.site, clauses); err != nil {
			return err
		}
	}
	return nil
}

func dropIndex(x tabledef.Index) string { return "DROP INDEX " + token.QuoteName(x.Name) }

// stopped is the error of a statement that failed at one site after others were done.
func (j *job) stopped(t *layout.Table, done []catalog.Site, at catalog.Site, cause error) error {
	if refusal.Number(cause) != 0 && !slices.ContainsFunc(done, func(s catalog.Site) bool { return s.Shard >= 0 }) {
		return cause
	}
	return fmt.Errorf("shardmysql: table %s: the statement is done on %s and stopped at %s; run it again to finish it: %w",
		t.Table, describe(done), describe([]catalog.Site{at}), j.cat.Logical(cause))
}

// describe names shards by their numbers, and copies by their databases.
func describe(sites []catalog.Site) string {
	var numbers []int
	var aliases []string
	for _, site := range sites {
		if site.Config.Broadcast {
			aliases = append(aliases, site.Alias)
		} else if site.Shard >= 0 {
			numbers = append(numbers, site.Shard)
		}
	}
	switch {
	case len(sites) == 0:
		return "no shard"
	case len(aliases) > 0:
		return "the copy in " + strings.Join(aliases, ", ")
	case len(numbers) == 0:
		return "its definition in home"
	case len(numbers) == 1:
		return "shard " + strconv.Itoa(numbers[0])
	}
	slices.Sort(numbers)
	var runs []string
	for first, i := 0, 0; i < len(numbers); i++ {
		if i+1 < len(numbers) && numbers[i+1] == numbers[i]+1 {
			continue
		}
		run := strconv.Itoa(numbers[first])
		if i > first {
			run += "-" + strconv.Itoa(numbers[i])
		}
		runs, first = append(runs, run), i+1
	}
	return "shards " + strings.Join(runs, ", ")
}
