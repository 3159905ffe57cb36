package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/router"
)

// OpenPeriods makes the periods that a statement needs, on connections of the
// catalog's own. When it returns, every process reads them and this one may
// write them. inTransaction says whether the caller may hold locks.
func (c *Catalog) OpenPeriods(ctx context.Context, need *schema.UnopenedError, inTransaction bool) error {
	t := c.layout.Tables[need.Table]
	known := func() bool {
		s, err := c.Current(ctx)
		return err == nil && len(s.records[t.Table].unopened(need.Periods)) == 0
	}
	if known() {
		return nil
	}
	edit := c.Edit
	if inTransaction {
		edit = c.editSoon
	}
	e, err := edit(ctx)
	if err != nil {
		return err
	}
	defer e.Close(ctx)
	record, err := e.periodRecord(ctx, t)
	if err != nil {
		return err
	}
	if lacking := record.unopened(need.Periods); len(lacking) > 0 {
		return e.addPeriods(ctx, t, record, lacking)
	}
	if !known() { // another process has made them
		c.discard()
	}
	return nil
}

// editSoon is Edit for a caller that may hold what the present editor waits for.
// No server sees such a deadlock.
func (c *Catalog) editSoon(ctx context.Context) (*Editor, error) {
	const patience = 10 * time.Second
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	e, err := c.Edit(waiting)
	if err != nil && waiting.Err() != nil {
		return nil, cmp.Or(ctx.Err(), lockWaitTimeout())
	}
	return e, err
}

// unopened returns those of the periods that may not be written. The record may be nil.
func (r *Record) unopened(starts []router.Day) []router.Day {
	return slices.DeleteFunc(slices.Clone(starts), func(start router.Day) bool {
		return r != nil && r.period(start) != nil && r.period(start).State == open
	})
}

// CheckPeriods returns a *schema.UnopenedError if the table has got a period since this
// snapshot. A writer that has searched the others for a unique value has missed it.
func (s *Snapshot) CheckPeriods(ctx context.Context, t *schema.Table) error {
	if !t.Config.Timed() {
		return nil
	}
	now, err := s.catalog.Current(ctx)
	if err != nil || now == s {
		return err
	}
	for _, p := range cmp.Or(now.records[t.Name], &Record{}).Periods {
		if p.State == open && !slices.ContainsFunc(t.Config.Periods, func(known router.Period) bool { return known.Start == p.Start }) {
			return &schema.UnopenedError{Table: t.Name}
		}
	}
	return nil
}

// settlePeriods returns the table's record, or nil, after adopting its periods
// or finishing what was left undone of them.
func (e *Editor) settlePeriods(ctx context.Context, t *layout.Table) (*Record, error) {
	if e.records[t.Table] == nil {
		if err := e.adoptPeriods(ctx, t); err != nil {
			return nil, err
		}
	}
	r := e.records[t.Table]
	if r == nil || r.Pending != nil {
		return r, nil
	}
	return r, e.advance(ctx, t, r)
}

// periodRecord is the record of a table that exists, and whose periods may change.
func (e *Editor) periodRecord(ctx context.Context, t *layout.Table) (*Record, error) {
	shape, err := e.Settle(ctx, t)
	switch record := e.records[t.Table]; {
	case err != nil:
		return nil, err
	case shape == nil:
		return nil, NoSuchTable(e.Home.database, t.Table)
	case record.Pending != nil:
		return nil, refusal.New(t.Table, "its periods cannot change after a statement that was cut short", "run that again to finish it: "+string(record.Pending.Statement))
	default:
		return record, nil
	}
}

// addPeriods gives each period a table, the oldest spare if there is one.
func (e *Editor) addPeriods(ctx context.Context, t *layout.Table, r *Record, starts []router.Day) error {
	if r.spread(t).Shards+len(starts) > router.MaxShards {
		return refusal.New(t.Table, fmt.Sprintf("it would have more than %d periods", router.MaxShards),
			"check the rows' dates, or drop old periods with shardmysql drop-periods")
	}
	if _, err := e.model(ctx, t, e.catalog.Site(t, 0)); err != nil {
		return err
	}
	for _, start := range starts {
		if r.period(start) != nil {
			return refusal.New(t.Table, fmt.Sprintf("the period of %s is half dropped", start), "run shardmysql drop-periods again")
		}
		// This also finds a server that is down before anything is recorded.
		database := t.DatabaseFor(start)
		taken, err := e.takeOver(ctx, t, r, PeriodTable{Database: database, Start: start})
		if err != nil {
			return err
		} else if taken {
			continue
		}
		if p := r.find(func(p PeriodTable) bool { return p.State == spare && p.Database == database }); p != nil {
			p.Start, p.State = start, naming
		} else {
			r.add(database, start, naming)
		}
	}
	r.addSpares(t, planned)
	if err := e.Save(ctx, t, r); err != nil {
		return err
	}
	return e.advance(ctx, t, r)
}

// takeOver records a period's table if somebody else has made it.
func (e *Editor) takeOver(ctx context.Context, t *layout.Table, r *Record, p PeriodTable) (taken bool, err error) {
	site := e.catalog.namedSite(t, p)
	theirs, err := e.Definition(ctx, site)
	if theirs == nil {
		return false, err
	}
	ours, err := e.Describe(ctx, e.catalog.Site(t, 0))
	if err != nil {
		return false, err
	}
	r.add(p.Database, p.Start, announced)
	table, err := e.Describe(ctx, site)
	if err != nil {
		return false, err
	}
	if !slices.EqualFunc(ours.Columns, table.Columns, func(a, b *schema.Column) bool { return a.Column == b.Column }) {
		return false, refusal.New(t.Table, fmt.Sprintf("there is already a table %s, with other columns, where a new period belongs", site),
			"rename or drop that table with the plain MySQL driver")
	}
	return true, e.sample(ctx, table, slices.DeleteFunc(e.Sites(t), func(s Site) bool { return s.Table != site.Table }))
}

// advance takes every table of a period or spare to the state that it is on its way to.
func (e *Editor) advance(ctx context.Context, t *layout.Table, r *Record) error {
	if err := e.step(ctx, t, r, naming, announced, e.name); err != nil {
		return err
	}
	if r.find(func(p PeriodTable) bool { return p.State == announced }) != nil {
		if err := e.Publish(ctx, true); err != nil {
			return err
		}
		if err := e.step(ctx, t, r, announced, open, nil); err != nil {
			return err
		}
		if err := e.Publish(ctx, false); err != nil {
			return err
		}
	}
	// A period can do without a spare, and what fails here is tried again with the next.
	_ = e.step(ctx, t, r, planned, spare, e.makeSpare)
	return nil
}

// step does the work, if any, for the tables in one state and records them in the next.
func (e *Editor) step(ctx context.Context, t *layout.Table, r *Record, from, to periodState, work func(context.Context, *layout.Table, PeriodTable) error) (err error) {
	changed := false
	for i := 0; i < len(r.Periods) && err == nil; i++ {
		p := &r.Periods[i]
		if p.State != from {
			continue
		}
		if work != nil {
			err = work(ctx, t, *p)
		}
		if err == nil {
			p.State, changed = to, true
		}
	}
	if !changed {
		return err
	}
	return errors.Join(err, e.Save(ctx, t, r))
}

func (e *Editor) name(ctx context.Context, t *layout.Table, p PeriodTable) error {
	from, to := e.catalog.spareSite(t, p), e.catalog.namedSite(t, p)
	if done, err := e.Definition(ctx, to); done != nil || err != nil {
		return err
	}
	rename := "RENAME TABLE " + from.SQL() + " TO " + to.SQL()
	if err := e.Exec(ctx, to, rename); !Missing(err) {
		return err
	}
	if err := e.makeSpare(ctx, t, p); err != nil {
		return err
	}
	return e.Exec(ctx, to, rename)
}

func (e *Editor) makeSpare(ctx context.Context, t *layout.Table, p PeriodTable) error {
	site := e.catalog.spareSite(t, p)
	if err := e.Exec(ctx, site, "DROP TABLE IF EXISTS "+site.SQL()); err != nil {
		return err
	}
	return e.copyEmpty(ctx, t, e.catalog.Site(t, 0), site)
}

func (e *Editor) copyEmpty(ctx context.Context, t *layout.Table, from, to Site) error {
	def, err := e.model(ctx, t, from)
	if err != nil {
		return err
	}
	return e.Exec(ctx, to, "CREATE TABLE "+to.SQL()+" "+Moved(def, from, to, e.Home.MariaDB).Body())
}

// model is the definition of a period's table, if that is all that a new one needs.
func (e *Editor) model(ctx context.Context, t *layout.Table, site Site) (*tabledef.Table, error) {
	s, err := e.On(ctx, site.Server)
	if err != nil {
		return nil, err
	}
	def, err := s.Definition(ctx, site)
	if def == nil {
		return nil, cmp.Or(err, NoSuchTable(s.NameOf(site.Database), site.Table))
	}
	var table schema.Table
	if err := s.readTriggers(ctx, site, &table); err != nil {
		return nil, err
	}
	if len(def.ForeignKeys) > 0 || table.Triggers != (schema.Events{}) {
		return nil, refusal.New(t.Table, fmt.Sprintf("%s has foreign keys or triggers, which new periods would lack", site),
			"drop them with the plain MySQL driver")
	}
	return def, nil
}

// renewSpares replaces the spares after DDL that did not go through the driver.
func (e *Editor) renewSpares(ctx context.Context, t *layout.Table, r *Record) error {
	if !t.Timed() {
		return nil
	}
	r.addSpares(t, planned)
	if err := e.step(ctx, t, r, spare, planned, nil); err != nil {
		return err
	}
	return e.advance(ctx, t, r)
}

// OldPeriods lists the periods of a table that have ended by the start of a day,
// and with drop it drops them with their rows. The current period never counts as ended.
func (c *Catalog) OldPeriods(ctx context.Context, table string, before time.Time, drop bool) (old []Site, err error) {
	t := c.layout.Tables[table]
	if t == nil || !t.Timed() {
		return nil, refusal.New(table, "the config does not spread it by time", "name a table that has by: time")
	}
	now, err := t.PeriodAt(time.Now())
	if err != nil {
		return nil, err
	}
	first := t.PeriodOf(before)
	if first > now {
		return nil, refusal.New(table, "the current period would be dropped too", fmt.Sprintf("give a date up to %s, or use TRUNCATE TABLE", now))
	}
	e, err := c.Edit(ctx)
	if err != nil {
		return nil, err
	}
	defer e.Close(ctx)
	r, err := e.periodRecord(ctx, t)
	if err != nil {
		return nil, err
	}
	ended := func(p PeriodTable) bool { return p.Start != router.Undated && p.Start < first || p.State == dropping }
	for _, p := range slices.SortedFunc(slices.Values(r.Periods), func(a, b PeriodTable) int { return cmp.Compare(a.Start, b.Start) }) {
		if ended(p) {
			old = append(old, c.namedSite(t, p))
		}
	}
	if !drop || old == nil {
		return old, nil
	}
	if r.find(func(p PeriodTable) bool { return p.Start >= first && p.State == open }) == nil {
		// See StartPeriods.
		if err := e.addPeriods(ctx, t, r, []router.Day{now}); err != nil {
			return nil, err
		}
	}
	for i, p := range r.Periods {
		if ended(p) {
			r.Periods[i].State = dropping
		}
	}
	return old, e.dropPeriods(ctx, t, r, old)
}

func (e *Editor) dropPeriods(ctx context.Context, t *layout.Table, r *Record, sites []Site) error {
	if err := e.Save(ctx, t, r); err != nil {
		return err
	}
	if err := e.Publish(ctx, true); err != nil {
		return err
	}
	for _, site := range sites {
		if err := e.Exec(ctx, site, "DROP TABLE IF EXISTS "+site.SQL()); err != nil {
			return fmt.Errorf("shardmysql: table %s: its old periods are no longer read, but dropping %s failed; run this again: %w", t.Table, site, err)
		}
	}
	r.Periods = slices.DeleteFunc(r.Periods, func(p PeriodTable) bool { return p.State == dropping })
	return e.Save(ctx, t, r)
}
