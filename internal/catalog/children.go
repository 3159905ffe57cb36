package catalog

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"slices"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/router"
)

// A reference is a foreign key of a physical table, in logical names.
type reference struct {
	schema.ForeignKey
	parent string
	shape  bool // it is a shape's, so it may be unenforced
}

// children lists the foreign keys that the servers enforce against a table.
func (s *Snapshot) children(ctx context.Context, l *loaded) (keys []schema.ForeignKey, err error) {
	c, t := s.catalog, l.table
	add := func(d layout.Database, shapes bool) error {
		references, err := s.references.get(ctx, d, func() ([]reference, error) { return c.readReferences(ctx, d) })
		for _, r := range references {
			same := func(k schema.ForeignKey) bool {
				return k.Child == r.Child && slices.Equal(k.ChildColumns, r.ChildColumns)
			}
			if r.parent == t.Name && r.shape == shapes && !slices.ContainsFunc(keys, same) {
				keys = append(keys, r.ForeignKey)
			}
		}
		return err
	}
	if t.Sharded() {
		err = add(l.site.Database, false)
		return keys, err
	}
	for _, alias := range slices.Sorted(maps.Keys(c.layout.Databases)) {
		d := c.layout.Databases[alias]
		if _, near := t.CopyOn(d.Server); !near {
			continue
		}
		err := add(d, false)
		if err != nil && d.Server != home {
			// The shapes know the keys of a server that is down.
			err = add(c.layout.Databases[router.Home], true)
		}
		if err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// readReferences reads the foreign keys of a whole database, since MariaDB
// opens every table of it to find those that refer to one.
func (c *Catalog) readReferences(ctx context.Context, d layout.Database) (references []reference, err error) {
	err = c.with(ctx, d.Server, func(s *Session) error {
		byName := map[[2]string]int{}
		const keys = `SELECT TABLE_NAME, CONSTRAINT_NAME, UNIQUE_CONSTRAINT_SCHEMA, REFERENCED_TABLE_NAME, UPDATE_RULE, DELETE_RULE
			FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = ?`
		err := s.Each(ctx, keys, []any{s.NameOf(d)}, func(rows *sql.Rows) error {
			var r reference
			var database string
			if err := rows.Scan(&r.Child, &r.Name, &database, &r.parent, &r.OnUpdate, &r.OnDelete); err != nil {
				return err
			}
			name := [2]string{r.Child, r.Name}
			if parent, ok := s.Owner(database, r.parent); ok {
				r.parent = parent.Config.Table
			} else if d.Server != home || database != s.database {
				return nil
			}
			if child, ok := c.Owner(d, r.Child); ok {
				r.Child, r.Name, r.shape = child.Config.Table, child.LogicalConstraint(r.Name), child.Shard < 0
			}
			byName[name] = len(references)
			references = append(references, r)
			return nil
		})
		if err != nil || len(references) == 0 {
			return err
		}
		const columns = `SELECT TABLE_NAME, CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE
			WHERE TABLE_SCHEMA = ? AND REFERENCED_COLUMN_NAME IS NOT NULL ORDER BY ORDINAL_POSITION`
		return s.Each(ctx, columns, []any{s.NameOf(d)}, func(rows *sql.Rows) error {
			var name [2]string
			var child, parent string
			err := rows.Scan(&name[0], &name[1], &child, &parent)
			if i, ok := byName[name]; ok {
				r := &references[i]
				r.ChildColumns, r.ParentColumns = append(r.ChildColumns, child), append(r.ParentColumns, parent)
			}
			return err
		})
	})
	slices.SortFunc(references, func(a, b reference) int { return cmp.Or(cmp.Compare(a.Child, b.Child), cmp.Compare(a.Name, b.Name)) })
	return references, err
}

// Owner finds the site that a table on this server is, if it is one.
func (s *Session) Owner(database, table string) (Site, bool) {
	for _, site := range s.catalog.owners(table) {
		if site.Server == s.server && s.NameOf(site.Database) == database {
			return site, true
		}
	}
	return Site{}, false
}
