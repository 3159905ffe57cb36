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
	if !certain || pending.Done > 0 && (!a.reversible() || passing(cause)) {
		return a.stopped(t, sites[:pending.Done], at, cause)
	}
	if err := a.undo(ctx); err != nil {
		return fmt.Errorf("shardmysql: table %s: the statement failed (%w), and undoing it on %s stopped; any ALTER TABLE finishes that: %w",
			t.Table, a.cat.Logical(cause), describe(sites[:pending.Done]), err)
	}
	return cause
}

// reversible reports whether undo brings back both the definition and the rows.
func (a *alteration) reversible() bool {
	return len(a.dropped) == 0 && a.change.reversible(strings.Contains(a.conn.Session().SQLMode, "STRICT_"))
}

// undo takes back the steps that were taken. It can be cut short and run again.
func (a *alteration) undo(ctx context.Context) error {
	pending := a.record.Pending
	pending.Undoing = true
	if err := a.editor.Save(ctx, a.name.table, a.record); err != nil {
		return err
	}
	for _, site := range slices.Backward(a.order()[:pending.Done]) {
		if err := a.restore(ctx, site); err != nil {
			return err
		}
	}
	return a.abandon(ctx)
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
	const errShutdown, errInterrupted, errKilled, errTimeout, errNoWait = 1053, 1317, 1927, 1969, 3572
	switch refusal.Number(err) {
	case errShutdown, refusal.LockTimeout, refusal.Deadlock, errInterrupted, errKilled, errTimeout, errNoWait:
		return true
	}
	return false
}

// restore gives a site the old definition. CHECK constraints go and come in
// statements of their own, because a server will not drop and add one name at once.
func (a *alteration) restore(ctx context.Context, site catalog.Site) error {
	now, err := a.editor.Definition(ctx, site)
	if err != nil {
		return err
	}
	shape := a.cat.Shape(site.Config)
	old := catalog.Moved(a.shape, shape, site, a.Mode.MariaDB)
	newKeys := slices.DeleteFunc(slices.Clone(now.ForeignKeys), func(k tabledef.ForeignKey) bool {
		return slices.ContainsFunc(a.shape.ForeignKeys, func(kept tabledef.ForeignKey) bool { return counterpart(site, now, shape, kept) == k.Name })
	})
	// Shards that we did not make keep their own names.
	for i, check := range old.Checks {
		if own := slices.IndexFunc(now.Checks, func(c tabledef.Check) bool { return c.SQL == check.SQL }); own >= 0 && now.Check(check.Name) == nil {
			old.Checks[i] = now.Checks[own]
		}
	}
	newChecks, oldChecks := differing(now.Checks, old.Checks)
	newIndexes, oldIndexes := differing(now.Indexes, old.Indexes)
	newColumns, _ := differing(now.Columns, old.Columns)
	column := func(c tabledef.Column) string {
		if was := old.Column(c.Name); was != nil {
			return "MODIFY " + was.Clause()
		}
		return "DROP COLUMN " + token.QuoteName(c.Name)
	}
	for _, clauses := range [][]string{
		slices.Concat(
			clausesOf(newKeys, func(k tabledef.ForeignKey) string { return "DROP FOREIGN KEY " + token.QuoteName(k.Name) }),
			clausesOf(newChecks, func(c tabledef.Check) string { return "DROP CONSTRAINT " + token.QuoteName(c.Name) })),
		slices.Concat(clausesOf(newIndexes, dropIndex), clausesOf(newColumns, column), clausesOf(oldIndexes, addClause)),
		clausesOf(oldChecks, addClause),
	} {
		if err := a.alterQuietly(ctx, site, clauses); err != nil {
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
