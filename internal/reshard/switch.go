package reshard

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/cutover"
	"github.com/shardmysql/shardmysql/internal/ids"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/router"
)

const (
	nextStateTable = cutover.StateTable + "_next"
	// pastSuffix marks the tables of our own that the switch replaces.
	pastSuffix = "_past"
)

// switchOver makes the new tables the layout.
func (j *job) switchOver(ctx context.Context) error {
	catchUp := func() error { return j.catchUp(ctx) }
	commit := func(h hold) error {
		err := j.commit(ctx, h)
		if errors.Is(err, errBusy) || catalog.Refused(err) {
			// Processes pass the fence once the hold is over. This is for other clients.
			_ = j.setMarks(ctx, h.deadline, cutover.RowFence, 0)
		}
		return err
	}
	return j.persist(ctx, func() error {
		if err := j.removeTriggers(ctx); err != nil {
			return err
		}
		if err := j.outlastBranches(ctx); err != nil {
			return err
		}
		if err := catchUp(); err != nil {
			return err
		}
		// The editor keeps other tables' records from changing once they are staged.
		return withEditor(ctx, j.from, func(editor *catalog.Editor) error {
			if err := j.prepareSwitch(ctx, editor); err != nil {
				return err
			}
			return j.holding(ctx, catchUp, commit)
		})
	})
}

func (j *job) prepareSwitch(ctx context.Context, editor *catalog.Editor) error {
	if err := j.checkUnchanged(ctx); err != nil {
		return err
	}
	records := map[string]*catalog.Record{}
	for _, m := range j.moves {
		triggers, err := readTriggers(ctx, editor.Home, j.from.specimen(m.name))
		if err != nil {
			return err
		} else if !slices.Equal(triggers, m.triggers) {
			return errChanged(m.name)
		}
		var key *router.Column
		if m.table.Key != nil {
			key = &m.table.Key.Column
		}
		if records[m.name] = nil; m.to != nil {
			records[m.name] = j.to.NewRecord(m.to, key)
		}
	}
	if err := editor.StageRecords(ctx, records); err != nil {
		return err
	}
	return j.home().admin.exec(ctx, "CREATE TABLE IF NOT EXISTS "+nextStateTable+" "+cutover.StateColumns)
}

// setMarks sets a row of the fence table in every database.
func (c *control) setMarks(ctx context.Context, deadline time.Time, row int, mark int64) error {
	return c.eachHost(func(h *host) error {
		for _, d := range h.databases {
			if err := h.lockBriefly(ctx, deadline, fmt.Sprintf("UPDATE %s SET mark = %d WHERE id = %d", d.sql(cutover.FenceTable), mark, row)); err != nil {
				return err
			}
		}
		return nil
	})
}

// commit is the switch. Whichever of its steps is the last, the application can go on:
// before the RENAME in home with the old tables, and after it with the new ones.
func (j *job) commit(ctx context.Context, h hold) error {
	mark := cutover.Mark(j.state.Epoch, j.state.Attempt)
	if err := j.setMarks(ctx, h.deadline, cutover.RowFence, mark); err != nil {
		return err
	}
	for _, m := range j.moves {
		for _, d := range j.logged(m) {
			// A prepared branch may have lost its shared lock on the fence, but not those on its entries.
			if err := d.lockBriefly(ctx, h.deadline, "SELECT COUNT(*) FROM "+d.sql(logName(m.name))+" LOCK IN SHARE MODE"); err != nil {
				return err
			}
		}
	}
	if stuck, err := j.drain(ctx, h.deadline); err != nil {
		return err
	} else if stuck != nil {
		return errDuplicates(stuck)
	}
	next := j.nextState(mark)
	for _, then := range []func() error{
		func() error { return j.carryCounters(ctx) },
		func() error { return j.addTriggers(ctx) },
		func() error { return j.setMarks(ctx, h.deadline, cutover.RowDrained, mark) },
		func() error { return j.save(ctx, nextStateTable, next) },
	} {
		if err := then(); err != nil {
			return err
		}
	}
	home := j.home()
	renames := home.renames(next)
	for _, table := range []string{cutover.StateTable, catalog.RecordsTable} {
		renames = append(renames, table+" TO "+table+pastSuffix, table+"_next TO "+table)
	}
	if h.session.Ping(ctx) != nil {
		return errBusy
	}
	if err := home.alterBriefly(ctx, h.session, h.deadline, "RENAME TABLE "+strings.Join(renames, ", ")); errors.Is(err, errBusy) {
		// An interruption may have come too late.
		if now, readErr := cutover.Read(ctx, j.from.cluster.DB(0)); readErr != nil || now.Epoch != next.Epoch {
			return cmp.Or(readErr, err)
		}
	} else if err != nil {
		return err
	}
	j.state = next
	if err := j.eachHost(func(other *host) error {
		if renames := other.renames(next); other != home.host && renames != nil {
			return other.alterBriefly(ctx, other.admin, h.deadline, "RENAME TABLE "+strings.Join(renames, ", "))
		}
		return nil
	}); !errors.Is(err, errBusy) { // finish tries again
		return err
	}
	return nil
}

// renames retires a server's old tables and publishes its new ones.
func (h *host) renames(switched *cutover.State) (renames []string) {
	for _, d := range h.databases {
		renames = append(renames, d.ownRenames(switched)...)
	}
	return renames
}

func (d *database) ownRenames(switched *cutover.State) (renames []string) {
	for _, table := range switched.Run.Old[d.alias] {
		renames = append(renames, d.sql(table)+" TO "+d.sql(cutover.Retired(table, switched.Epoch)))
	}
	for _, table := range switched.Run.New[d.alias] {
		renames = append(renames, d.sql(cutover.Staged(table))+" TO "+d.sql(table))
	}
	return renames
}

// nextState is the state after the switch.
func (j *job) nextState(mark int64) *cutover.State {
	next, run := *j.state, *j.state.Run
	next.Epoch, next.Run, run.Switched = next.Epoch+1, &run, true
	next.Tables, next.Databases = maps.Clone(next.Tables), maps.Clone(next.Databases)
	for _, m := range j.moves {
		history := &cutover.History{Current: m.to, Former: []string{cutover.Fingerprint(m.from)}}
		if earlier := next.Tables[m.name]; earlier != nil {
			history.Former = slices.Concat(earlier.Former, history.Former)
		}
		next.Tables[m.name] = history
	}
	for alias, recorded := range next.Databases {
		d := *recorded
		_, stays := j.to.Layout().Databases[alias]
		if d.Gone, d.Retired = !stays, slices.Clone(d.Retired); j.databases[alias] != nil {
			d.Switched = mark
		}
		for _, table := range run.Old[alias] {
			d.Retired = append(d.Retired, cutover.Retired(table, next.Epoch))
		}
		next.Databases[alias] = &d
	}
	return &next
}

// carryCounters keeps a table whose IDs are counted from giving out again those of
// its last rows, if they were deleted.
func (j *job) carryCounters(ctx context.Context) error {
	for _, m := range j.moves {
		if m.table.ID != nil && !j.counted(m.to) {
			continue
		}
		highest := new(big.Int)
		for _, source := range m.sources {
			_, counter, err := j.of(source).definition(ctx, source.Table)
			if err != nil {
				return err
			}
			if n, ok := new(big.Int).SetString(counter, 10); ok && n.Cmp(highest) > 0 {
				highest = n
			}
		}
		if m.table.ID != nil {
			if err := j.advanceSequence(ctx, m, highest); err != nil {
				return err
			}
			continue
		}
		for _, target := range m.targets {
			if highest.Sign() > 0 {
				if err := j.of(target).admin.exec(ctx, "ALTER TABLE "+staged(target).SQL()+" AUTO_INCREMENT = "+highest.String()); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (j *job) counted(t *layout.Table) bool {
	return t != nil && cmp.Or(j.to.Layout().IDs[t.ID].Type, t.ID) == "sequence"
}

// advanceSequence uses up the last ID that the old tables gave out, unless a row still
// has it: by itself a sequence goes on after the highest row.
func (j *job) advanceSequence(ctx context.Context, m *move, next *big.Int) error {
	if !next.IsInt64() || next.Int64() < 2 {
		return nil
	}
	last := next.Int64() - 1
	for _, source := range m.sources {
		found, err := j.of(source).admin.value(ctx, fmt.Sprintf("SELECT 1 FROM %s WHERE %s >= %d LIMIT 1", source.SQL(), m.table.ID.Quoted(), last))
		if err != nil || found != "" {
			return err
		}
	}
	generators := ids.NewSet(j.from.cluster.DB(0), j.to.Layout().IDs)
	sequence, err := generators.For(ids.Target{
		Table: m.name, Scheme: m.to.ID, Shards: len(m.sources), Column: ids.Column{Name: m.table.ID.Name, DataType: "bigint"},
		Place: func(shard int) (*sql.DB, string, string) {
			source := m.sources[shard]
			return j.from.cluster.DB(source.Server), token.QuoteName(source.Name), token.QuoteName(source.Table)
		},
	})
	if err == nil {
		sequence.Observe(last - 1)
		_, err = sequence.Fill(ctx, make([]driver.Value, 1), nil)
	}
	return errors.Join(err, generators.Close())
}
