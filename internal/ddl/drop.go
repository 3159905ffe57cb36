package ddl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/layout"
)

// drop lets one statement on home decide, with shapes standing for sharded
// tables, and then removes the shards of the shapes that are gone.
func (j *job) drop(ctx context.Context) error {
	if err := j.begin(ctx); err != nil {
		return err
	}
	mentions := j.mentionsFrom(j.skipCondition(j.object() + 1))
	var splices []splice
	var doomed []*layout.Table
	for _, m := range mentions {
		if m.table == nil {
			continue
		}
		splices = append(splices, splice{m.Span, j.cat.Shape(m.table).SQL()})
		if exists, err := j.prepareDrop(ctx, m.table); err != nil {
			return err
		} else if exists && !slices.Contains(doomed, m.table) {
			doomed = append(doomed, m.table)
		}
	}
	records := map[*layout.Table]catalog.Record{}
	for _, t := range doomed {
		old, err := j.editor.Record(ctx, t)
		if err != nil {
			return err
		}
		record := *cmp.Or(old, j.cat.NewRecord(t, nil))
		records[t] = record
		record.Pending = &catalog.Pending{Verb: "DROP", Statement: []byte(j.canonical())}
		if err := j.editor.Save(ctx, t, &record); err != nil {
			return err
		}
	}
	_, failure := j.exec(ctx, home, j.spliced(j.All(), splices...))
	dropped := false
	for _, t := range doomed {
		// After an error MariaDB has dropped what it could, and MySQL nothing.
		shape, err := j.editor.Definition(ctx, j.cat.Shape(t))
		if err == nil && shape != nil {
			err = j.editor.Save(ctx, t, new(records[t]))
		} else if err == nil {
			dropped, err = true, j.remove(ctx, t)
		}
		if err != nil {
			failure = fmt.Errorf("shardmysql: table %s: DROP stopped part-way; run it again to finish: %w", t.Table, err)
		}
	}
	return cmp.Or(failure, j.editor.Publish(ctx, dropped))
}

// prepareDrop reports whether anything of the table exists, and if so sees to
// it that it has a shape. Even a table that lacks shards can be dropped.
func (j *job) prepareDrop(ctx context.Context, t *layout.Table) (exists bool, err error) {
	record, err := j.editor.Record(ctx, t)
	if err != nil {
		return false, err
	}
	// A server that is down is found before anything is dropped.
	existing, err := j.existing(ctx, j.editor.Sites(t))
	if err != nil {
		return false, err
	}
	// The foreign keys of a trial that was left behind would be in the way.
	if err := j.dropSites(ctx, j.cat.Trial(t), j.cat.KeyCheck(t)); err != nil {
		return false, err
	}
	shape, err := j.editor.Settle(ctx, t)
	switch {
	case shape != nil:
		return true, nil
	case err != nil && !catalog.Refused(err):
		return false, err
	case record == nil && (len(existing) == 0 || existing[0].Shard != 0):
		return false, j.dropSites(ctx, j.cat.Shape(t))
	}
	return true, j.editor.Home.Exec(ctx, "CREATE TABLE IF NOT EXISTS "+j.cat.Shape(t).SQL()+" (id INT PRIMARY KEY)")
}

// remove drops whatever exists of a table, and then its record.
func (j *job) remove(ctx context.Context, t *layout.Table) error {
	sites := append(j.editor.Sites(t), j.editor.Leftovers(t)...)
	if !t.Broadcast {
		for _, site := range j.editor.Sites(t) {
			sites = append(sites, site.Rehearsal())
		}
		sites = append(sites, j.cat.Shape(t))
	}
	if err := j.dropSites(ctx, sites...); err != nil {
		return err
	}
	return j.editor.Forget(ctx, t)
}

func (j *job) dropSites(ctx context.Context, sites ...catalog.Site) error {
	for _, server := range catalog.Servers(sites) {
		var names []string
		var at catalog.Site
		for _, site := range sites {
			if site.Server == server {
				names, at = append(names, site.SQL()), site
			}
		}
		// In batches, since a server holds every table of a statement open.
		for batch := range slices.Chunk(names, 64) {
			if err := j.editor.Exec(ctx, at, "DROP TABLE IF EXISTS "+strings.Join(batch, ", ")); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *job) truncate(ctx context.Context) error {
	name := j.mentionAt(j.skip(1, "TABLE"))
	if err := j.begin(ctx); err != nil {
		return err
	}
	if _, err := j.settled(ctx, name.table); err != nil {
		return err
	}
	// The shape goes first: it has every foreign key that forbids this.
	sites := j.editor.Sites(name.table)
	if !name.table.Broadcast {
		sites = slices.Insert(sites, 0, j.cat.Shape(name.table))
	}
	for i, site := range sites {
		if _, err := j.exec(ctx, site.Server, j.spliced(j.All(), splice{name.Span, site.SQL()})); err != nil {
			return j.stopped(name.table, sites[:i], site, err)
		}
	}
	// Nothing is defined differently, but generators may count from the rows.
	return j.editor.Publish(ctx, false)
}
