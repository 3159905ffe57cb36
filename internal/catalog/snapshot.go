package catalog

import (
	"context"
	"fmt"
	"sync"

	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/ids"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/router"
)

// A Snapshot is the tables at one version of the schema, each read when it is
// first asked for. It is safe for concurrent use.
type Snapshot struct {
	catalog *Catalog
	version int64
	records map[string]*Record

	tables     memo[string, *loaded]
	references memo[layout.Database, []reference]
	sources    sync.Map // from *schema.Table to *ids.Source
}

// loaded is a table with what tells whether it is still as it was read.
type loaded struct {
	table  *schema.Table
	site   Site
	digest string
}

// Table describes a sharded or broadcast table, or else a table or view of
// home. It is nil for any other name, which may yet be a temporary table's.
func (s *Snapshot) Table(ctx context.Context, name string) (*schema.Table, error) {
	config := s.catalog.layout.Tables[name]
	l, err := s.tables.get(ctx, name, func() (*loaded, error) {
		if config == nil {
			return s.loadPlain(ctx, name)
		}
		return s.loadConfigured(ctx, config)
	})
	switch {
	case err == nil:
		return l.table, nil
	case config == nil && Missing(err):
		return nil, nil //nolint:nilnil // absence is an answer
	}
	return nil, s.catalog.Logical(err)
}

// IDs is the source of a table's generated IDs, and nil if t.ID is.
func (s *Snapshot) IDs(t *schema.Table) *ids.Source {
	found, _ := s.sources.Load(t)
	source, _ := found.(*ids.Source)
	return source
}

func (s *Snapshot) loadPlain(ctx context.Context, name string) (*loaded, error) {
	if err := s.Unconfigured(name); err != nil {
		return nil, err
	}
	c := s.catalog
	site := Site{Database: c.layout.Databases[router.Home], Table: name}
	l, err := c.read(ctx, site)
	if err != nil {
		return nil, err
	}
	l.table.Places = []schema.Place{c.place(site)}
	l.table.Children, err = s.children(ctx, l)
	return l, err
}

func (s *Snapshot) loadConfigured(ctx context.Context, config *layout.Table) (*loaded, error) {
	c, record := s.catalog, s.records[config.Table]
	if err := c.checkRule(config, record); err != nil {
		return nil, err
	}
	shaped, err := c.inspectHome(ctx, config)
	if err != nil {
		return nil, err
	}
	if record == nil && config.Timed() {
		if record, err = c.meetPeriods(ctx, config); err != nil {
			return nil, err
		}
		shaped = true
	}
	config = record.spread(config)
	l, err := c.readAny(ctx, config)
	if err != nil {
		return nil, err
	}
	t := l.table
	if err := c.complete(t, config, record); err != nil {
		return nil, err
	}
	if shaped, err = s.reconcile(ctx, l, record, shaped); err != nil {
		return nil, err
	}
	// The record has only the name of a rule from Go.
	if config.Func != nil {
		if err := c.sampleOnce(ctx, t); err != nil {
			return nil, err
		}
	}
	if shaped && !config.Broadcast {
		t.Shape = c.place(c.Shape(config)).Name
	}
	if t.Children, err = s.children(ctx, l); err != nil || t.ID == nil {
		return l, err
	}
	source, err := c.ids.For(c.idTarget(t))
	s.sources.Store(t, source)
	return l, err
}

// inspectHome reports whether the table has a shape. A home that is down does
// not keep the shards from being read.
func (c *Catalog) inspectHome(ctx context.Context, t *layout.Table) (shaped bool, err error) {
	s, err := c.open(ctx, home)
	if err != nil {
		return true, ctx.Err()
	}
	defer s.close(ctx)
	if err := s.checkUnsplit(ctx, t); err != nil {
		return false, err
	}
	shape, err := s.Definition(ctx, c.Shape(t))
	if shape != nil {
		c.noteLongNames(shape)
	} else if Unreadable(err) {
		err = nil
	}
	return shape != nil, err
}

// checkUnsplit refuses a sharded name that a table in home also has, since
// its rows would go unseen.
func (s *Session) checkUnsplit(ctx context.Context, t *layout.Table) error {
	unsplit := Site{Database: s.catalog.layout.Databases[router.Home], Table: t.Table}
	if _, ours := s.catalog.Owner(unsplit.Database, t.Table); ours {
		return nil
	}
	err := s.Exec(ctx, "SELECT 1 FROM "+unsplit.SQL()+" LIMIT 0")
	if Unreadable(err) {
		return nil
	} else if err != nil {
		return err
	}
	return refusal.New(t.Table, "it is configured as sharded, but home still has an unsplit table of that name",
		"remove it from the config, and split it with shardmysql reshard")
}

// readAny reads the first shard whose server answers.
func (c *Catalog) readAny(ctx context.Context, t *layout.Table) (*loaded, error) {
	var first error
	down := map[int]bool{}
	for shard := range t.Shards {
		site := c.Site(t, shard)
		if down[site.Server] {
			continue
		}
		l, err := c.read(ctx, site)
		if err == nil || ctx.Err() != nil || Unreadable(err) {
			return l, err
		}
		if down[site.Server] = true; first == nil {
			first = err
		}
	}
	return nil, first
}

// reconcile handles the tables that home's record does not vouch for: shards
// that we did not make or alter, and DDL that was cut short.
func (s *Snapshot) reconcile(ctx context.Context, l *loaded, record *Record, shaped bool) (bool, error) {
	c, config := s.catalog, l.table.Config
	if record != nil && !record.absent(shaped) && shaped && (record.Pending != nil || record.Moving || l.site.Shard != 0 || record.Definition == l.digest) {
		return true, nil
	}
	e, err := c.edit(ctx, false)
	if err == nil {
		defer e.Close(ctx)
		var shape *tabledef.Table
		if shape, err = e.Settle(ctx, config); err == nil && shape == nil {
			return false, NoSuchTable(e.Home.NameOf(l.site.Database), l.site.Table)
		}
		if err == nil {
			return true, nil
		}
	}
	if ctx.Err() != nil || Refused(err) {
		return false, err
	}
	// We may not write, or DDL is under way.
	if record == nil || record.absent(shaped) {
		if records, _ := readRecords(ctx, c.cluster.DB(home)); records[config.Table].absent(shaped) {
			return false, NoSuchTable(l.site.Name, l.site.Table)
		}
		if err := c.checkComplete(ctx, config); err != nil {
			return false, err
		}
		if err := c.sampleOnce(ctx, l.table); err != nil {
			return false, err
		}
	}
	return shaped && (record == nil || record.Definition == l.digest || isBusy(err)), nil
}

// checkComplete looks for missing shards on the servers that answer.
func (c *Catalog) checkComplete(ctx context.Context, t *layout.Table) error {
	for _, server := range Servers(c.Sites(t)) {
		err := c.with(ctx, server, func(s *Session) error { return s.checkComplete(ctx, t) })
		if Refused(err) || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

// checkComplete compares the shards on this server with the config.
func (s *Session) checkComplete(ctx context.Context, t *layout.Table) error {
	sites := s.catalog.Sites(t)
	if len(t.Names) == 0 && !t.Timed() {
		beyond := s.catalog.Site(t, t.Shards)
		if _, ours := s.catalog.Owner(beyond.Database, beyond.Table); !ours {
			sites = append(sites, beyond)
		}
	}
	existing, err := s.Existing(ctx, sites)
	if err != nil {
		return err
	}
	for _, site := range sites {
		exists := len(existing) > 0 && existing[0].Shard == site.Shard
		switch {
		case exists && site.Shard == t.Shards:
			return refusal.New(t.Table, fmt.Sprintf("the config gives it %d shards, but there is also a table %s", t.Shards, site),
				"make the config match the existing shards, or rename that table if it is not one")
		case exists:
			existing = existing[1:]
		case site.Server == s.server && site.Shard < t.Shards:
			return refusal.New(t.Table, fmt.Sprintf("the config expects a table %s, which does not exist while others do", site),
				"make the config match the existing tables, or put the missing one in place with the plain MySQL driver")
		}
	}
	return nil
}

// NoSuchTable is the server's error for a table that does not exist.
func NoSuchTable(database, table string) error {
	return refusal.AsServer(refusal.NoSuchTable, "42S02", "Table '%s.%s' doesn't exist", database, table)
}

// outdated reads a loaded table again.
func (c *Catalog) outdated(ctx context.Context, l *loaded) bool {
	now, err := c.read(ctx, l.site)
	return Missing(err) || err == nil && now.digest != l.digest
}
