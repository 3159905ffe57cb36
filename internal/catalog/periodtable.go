package catalog

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/router"
)

// A PeriodTable is a physical table of a table that is spread by time.
//
// It starts as an empty spare and is renamed when a period needs it, because a
// transaction cannot read a table that was created after its snapshot, but can
// read one that was renamed. Each state is recorded before its work is done, so
// whoever edits next can finish what a process that died has left.
type PeriodTable struct {
	Serial   int         `json:"serial"`
	Database string      `json:"database"`
	Start    router.Day  `json:"start,omitempty"`
	State    periodState `json:"state,omitempty"`
}

type periodState string

const (
	planned   periodState = "planned" // a spare that is to be created
	spare     periodState = "spare"
	naming    periodState = "naming"    // it is to get its period's name
	announced periodState = "announced" // it is read, but not written until every process reads it
	open      periodState = ""
	dropping  periodState = "dropping" // it is no longer read, and is to be dropped
)

func (p PeriodTable) readable() bool { return p.State == open || p.State == announced }

// spread is the table with its periods as shards, if it has periods. The record may be nil.
func (r *Record) spread(t *layout.Table) *layout.Table {
	if r == nil || !t.Timed() {
		return t
	}
	var periods []router.Period
	for _, p := range r.Periods {
		if p.readable() {
			periods = append(periods, router.Period{Start: p.Start, Database: p.Database, Serial: p.Serial, Closed: p.State != open})
		}
	}
	slices.SortFunc(periods, func(a, b router.Period) int { return cmp.Compare(a.Start, b.Start) })
	spread := *t
	spread.Rule = t.WithPeriods(periods)
	return &spread
}

// spread is Record.spread by the record that was last seen, unless that has been done.
func (c *Catalog) spread(t *layout.Table) *layout.Table {
	if !t.Timed() || t.Periods != nil {
		return t
	}
	seen, _ := c.lastSpread.Load(t.Table)
	spread, _ := seen.(*layout.Table)
	return cmp.Or(spread, t)
}

func (c *Catalog) notePeriods(records map[string]*Record) {
	for name, t := range c.layout.Tables {
		if t.Timed() {
			c.lastSpread.Store(name, records[name].spread(t))
		}
	}
}

// LearnPeriods makes Sites list a table's periods, if it is spread by time.
func (c *Catalog) LearnPeriods(ctx context.Context, t *layout.Table) error {
	if !t.Timed() {
		return nil
	}
	s, err := c.Current(ctx)
	if err == nil && s.records[t.Table] == nil {
		if _, err = c.meetPeriods(ctx, t); Missing(err) {
			return nil
		}
	}
	return err
}

// period finds the table that has or is to have a period's name, or returns nil.
func (r *Record) period(start router.Day) *PeriodTable {
	return r.find(func(p PeriodTable) bool { return p.Start == start && p.State != planned && p.State != spare })
}

func (r *Record) find(wanted func(PeriodTable) bool) *PeriodTable {
	if i := slices.IndexFunc(r.Periods, wanted); i >= 0 {
		return &r.Periods[i]
	}
	return nil
}

func (r *Record) add(database string, start router.Day, state periodState) {
	serial := 0
	if n := len(r.Periods); n > 0 {
		serial = r.Periods[n-1].Serial + 1
	}
	r.Periods = append(r.Periods, PeriodTable{serial, database, start, state})
}

// addSpares tops up each database's spares with tables in the given state.
func (r *Record) addSpares(t *layout.Table, state periodState) {
	const perTable, leastPerDatabase = 6, 2
	databases := slices.Compact(slices.Sorted(slices.Values(t.Databases)))
	for _, database := range databases {
		lacking := max(perTable/len(databases), leastPerDatabase)
		for _, p := range r.Periods {
			if p.Database == database && (p.State == spare || p.State == planned) {
				lacking--
			}
		}
		for range lacking {
			r.add(database, router.Undated, state)
		}
	}
}

// StartPeriods lists the tables that CREATE makes, if t is spread by time. With
// the current period it has two shards from the start, as it always will, so no
// statement on it is planned as if it were in one piece.
func (r *Record) StartPeriods(t *layout.Table) error {
	if !t.Timed() {
		return nil
	}
	now, err := t.PeriodAt(time.Now())
	for _, start := range []router.Day{router.Undated, now} {
		r.add(t.DatabaseFor(start), start, open)
	}
	r.addSpares(t, spare)
	return err
}

// namedSite is where p is under its period's name.
func (c *Catalog) namedSite(t *layout.Table, p PeriodTable) Site {
	return Site{Database: c.layout.Databases[p.Database], Table: t.PeriodName(p.Start), Config: t, mark: shardMark(p.Serial)}
}

// spareSite is where p is before that.
func (c *Catalog) spareSite(t *layout.Table, p PeriodTable) Site {
	site := c.namedSite(t, p)
	site.Table = OwnPrefix + "spare" + strconv.Itoa(p.Serial) + "_" + shorten(t.Table, maxTableStem)
	return site
}

// Sites lists the tables that DDL on a table applies to: its shards or copies,
// and after them the spares of one that is spread by time.
func (e *Editor) Sites(t *layout.Table) []Site {
	c, record := e.catalog, e.records[t.Table]
	if !t.Timed() {
		return c.Sites(t)
	}
	if record == nil {
		return []Site{c.Site(t, 0)}
	}
	sites := c.Sites(record.spread(t))
	for _, p := range record.Periods {
		if p.State == spare {
			sites = append(sites, c.spareSite(t, p))
		}
	}
	for i := range sites {
		sites[i].Config, sites[i].Shard = t, i
	}
	return sites
}

// Leftovers lists where the tables of periods may be that are half made or half dropped.
func (e *Editor) Leftovers(t *layout.Table) (sites []Site) {
	for _, p := range cmp.Or(e.records[t.Table], &Record{}).Periods {
		if p.State == planned || p.State == naming {
			sites = append(sites, e.catalog.spareSite(t, p))
		}
		if p.State == naming || p.State == dropping {
			sites = append(sites, e.catalog.namedSite(t, p))
		}
	}
	return sites
}

// periodsNamed lists the sites that a table of this name would be as a period.
func (c *Catalog) periodsNamed(table string) (sites []Site) {
	for _, t := range c.layout.Tables {
		if !t.Timed() {
			continue
		}
		if start, ok := t.PeriodNamed(table); ok {
			for _, database := range t.Databases {
				sites = append(sites, c.namedSite(t, PeriodTable{Database: database, Start: start}))
			}
		}
	}
	return sites
}
