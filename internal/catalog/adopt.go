package catalog

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/router"
)

// adopt makes the record of existing shards, if they are all there and their rows fit the rule.
func (e *Editor) adopt(ctx context.Context, t *layout.Table) (*Record, error) {
	sites := e.catalog.Sites(t)
	for _, server := range Servers(sites) {
		s, err := e.On(ctx, server)
		if err == nil {
			err = s.checkComplete(ctx, t)
		}
		if err != nil {
			return nil, err
		}
	}
	if t.Broadcast {
		return e.catalog.NewRecord(t, nil), nil
	}
	// A table that does not fit its generator can still be altered to.
	table, err := e.Describe(ctx, sites[0])
	if table == nil || table.Router == nil {
		return nil, err
	}
	return e.catalog.NewRecord(t, &table.Key.Column), e.sample(ctx, table, sites)
}

// adoptPeriods records the tables that have the names of periods, if there are any.
func (e *Editor) adoptPeriods(ctx context.Context, t *layout.Table) (err error) {
	r := e.catalog.NewRecord(t, nil)
	r.add(t.DatabaseFor(router.Undated), router.Undated, open)
	undated, err := e.discoverPeriods(ctx, t, r)
	if err != nil || !undated && len(r.Periods) == 1 {
		return err
	}
	e.records[t.Table] = r
	defer func() {
		if r.Key == nil {
			delete(e.records, t.Table)
		}
	}()
	sites := e.Sites(t)
	newest := sites[len(sites)-1]
	table, err := e.Describe(ctx, newest)
	if table == nil || table.Router == nil {
		return err
	}
	if undated {
		err = e.sample(ctx, table, sites)
	} else if err = e.sample(ctx, table, sites[1:]); err == nil {
		err = e.copyEmpty(ctx, t, newest, sites[0])
	}
	if err != nil {
		return err
	}
	if len(sites) == 1 { // see StartPeriods
		now, err := t.PeriodAt(time.Now())
		if err != nil {
			return err
		}
		r.add(t.DatabaseFor(now), now, naming)
	}
	r.Key = (*KeyType)(&table.Key.Column)
	return e.Save(ctx, t, r)
}

// discoverPeriods adds the dated periods that exist to r, in whichever of the
// table's databases they are, and reports whether the undated one does.
func (e *Editor) discoverPeriods(ctx context.Context, t *layout.Table, r *Record) (undated bool, err error) {
	for _, alias := range slices.Compact(slices.Sorted(slices.Values(t.Databases))) {
		database := e.catalog.layout.Databases[alias]
		s, err := e.On(ctx, database.Server)
		if err != nil {
			return false, err
		}
		names, err := s.tableNames(ctx, s.NameOf(database))
		if err != nil {
			return false, err
		}
		for _, name := range names {
			start, ok := t.PeriodNamed(name)
			switch known := r.period(start); {
			case !ok:
			case known == nil:
				r.add(alias, start, open)
			case start == router.Undated && known.Database == alias:
				undated = true
			default:
				return false, refusal.New(t.Table, fmt.Sprintf("a period has one table, but %s is in %s as well as meant for %s", name, alias, known.Database),
					"merge the two with the plain MySQL driver, or take one database out of the config")
			}
		}
	}
	return undated, nil
}

// meetPeriods returns the record of a table that is spread by time and that a
// snapshot has none for. Without one, it is not known which periods there are.
func (c *Catalog) meetPeriods(ctx context.Context, t *layout.Table) (*Record, error) {
	e, err := c.editSoon(ctx)
	if err != nil {
		return nil, err
	}
	defer e.Close(ctx)
	shape, err := e.Settle(ctx, t)
	if shape == nil {
		return nil, cmp.Or(err, NoSuchTable(e.Home.database, t.Table))
	}
	c.notePeriods(e.records)
	return e.records[t.Table], nil
}

func (e *Editor) sample(ctx context.Context, t *schema.Table, sites []Site) error {
	for _, site := range sites {
		s, err := e.On(ctx, site.Server)
		if err == nil {
			err = s.sample(ctx, t, site)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sampleOnce samples a table whose rule no record vouches for, on the servers
// that answer, until this process has seen all its shards fit.
func (c *Catalog) sampleOnce(ctx context.Context, t *schema.Table) error {
	if _, done := c.sampled.Load(t.Name); done || !t.Sharded() {
		return nil
	}
	sites, complete := c.Sites(t.Config), true
	for _, server := range Servers(sites) {
		err := c.with(ctx, server, func(s *Session) (err error) {
			for _, site := range sites {
				if site.Server == server && err == nil {
					err = s.sample(ctx, t, site)
				}
			}
			return err
		})
		if Refused(err) || ctx.Err() != nil {
			return err
		}
		complete = complete && err == nil
	}
	if complete {
		c.sampled.Store(t.Name, true)
	}
	return nil
}

// sample refuses a shard whose rows the table's rule puts elsewhere. It reads both
// ends of the primary key and of an index on the shard key: the oldest and newest
// rows, and those that are nearest to a bound.
func (s *Session) sample(ctx context.Context, t *schema.Table, site Site) error {
	if !t.Config.Split() {
		return nil
	}
	var orders []string
	for _, index := range t.Indexes {
		if first := index.Parts[0]; index.Ordered && first.Column != nil && first.Prefix == 0 && (index.Name == "PRIMARY" || first.Column == t.Key) {
			orders = append(orders, " ORDER BY "+first.Column.Quoted(), " ORDER BY "+first.Column.Quoted()+" DESC")
		}
	}
	if slices.Sort(orders); orders == nil {
		orders = []string{""}
	}
	var queries []string
	for _, order := range slices.Compact(orders) {
		queries = append(queries, "(SELECT "+strings.Join(carry.ReadKey(t.Key), t.Key.Quoted())+" FROM "+site.SQL()+order+" LIMIT 50)")
	}
	return s.Each(ctx, strings.Join(queries, " UNION ALL "), nil, func(rows *sql.Rows) error {
		var key sql.NullString
		if err := rows.Scan(&key); err != nil {
			return err
		}
		return checkPlaced(t, site, key)
	})
}

func checkPlaced(t *schema.Table, site Site, key sql.NullString) error {
	var value any
	shown := "NULL"
	if key.Valid {
		value, shown = key.String, fmt.Sprintf("%.40q", key.String)
	}
	var belongs string
	shard, placed := t.Router.Store(value)
	switch start, unopened := t.Router.Unopened(value); {
	case placed && shard != site.Shard:
		belongs = "in " + t.Places[shard].Name + " of " + t.Places[shard].Database
	case unopened && t.Config.PeriodName(start) != site.Table:
		belongs = "in " + t.Config.PeriodName(start)
	case !placed && (t.Config.Func != nil || t.Config.Timed() && t.Key.Class() == schema.Integer):
		belongs = "in no shard"
	default: // a key that cannot be placed is looked for everywhere
		return nil
	}
	return refusal.New(t.Name, fmt.Sprintf("its rows do not follow the config's rule %q: %s has a row with %s = %s, which belongs %s", t.Config.Fingerprint(), site, t.Key.Name, shown, belongs),
		"set by, shards and databases to what placed the rows (see docs/migrating.md), or move the rows that are misplaced")
}
