package reshard

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/cutover"
)

func staged(site catalog.Site) catalog.Site {
	site.Table = cutover.Staged(site.Table)
	return site
}

// A namer gives the constraints and triggers of new tables names that their database has free.
type namer map[string]bool

func (d *database) namer(ctx context.Context) (namer, error) {
	taken, err := d.admin.table(ctx, fmt.Sprintf(`SELECT CONSTRAINT_NAME, TABLE_NAME FROM information_schema.TABLE_CONSTRAINTS
		WHERE CONSTRAINT_SCHEMA = %s AND CONSTRAINT_TYPE IN ('FOREIGN KEY', 'CHECK')
		UNION ALL SELECT TRIGGER_NAME, EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = %[1]s`, quote(d.name)))
	n := namer{}
	for _, row := range taken {
		if !strings.HasPrefix(row[1], cutover.StagedPrefix) {
			n[strings.ToLower(row[0])] = true
		}
	}
	return n, err
}

func (n namer) name(site catalog.Site, logical string) string {
	if name := staged(site).Constraint(logical); !n[strings.ToLower(name)] {
		return name
	}
	return site.Alternate(logical)
}

// eachNew works on the new tables, shapes included, several at a time.
func (j *job) eachNew(work func(*move, catalog.Site, *database) error) error {
	var all errgroup.Group
	for _, m := range j.moves {
		for _, site := range j.to.all(m.name) {
			all.Go(func() error { return work(m, site, j.of(site)) })
		}
	}
	return all.Wait()
}

// late reports whether an index is built after the copy, which is faster than keeping it up.
func late(def *tabledef.Table, x tabledef.Index) bool {
	first := def.Column(x.Parts[0].Column)
	return x.Kind == "" && (first == nil || !first.AutoIncrement)
}

// stage makes the new tables, and those that the run needs.
func (j *job) stage(ctx context.Context) (err error) {
	j.namers = map[*database]namer{}
	for _, d := range j.databases {
		if j.namers[d], err = d.namer(ctx); err != nil {
			return err
		}
		fence := d.sql(cutover.FenceTable)
		if err := d.admin.exec(ctx, "CREATE TABLE IF NOT EXISTS "+fence+" "+cutover.FenceColumns); err != nil {
			return err
		}
		// Writers hold a lock on a row that is there, so even INSERT IGNORE could wait.
		if rows, err := d.admin.value(ctx, "SELECT COUNT(*) FROM "+fence); err != nil {
			return err
		} else if rows == "0" {
			if err := d.admin.exec(ctx, fmt.Sprintf("INSERT INTO %s VALUES (%d, 0), (%d, 0), (%d, 0)", fence, cutover.RowFence, cutover.RowDrained, cutover.RowRenamed)); err != nil {
				return err
			}
		}
	}
	for _, m := range j.moves {
		for _, d := range j.logged(m) {
			if err := d.admin.exec(ctx, m.createLog(d)); err != nil {
				return err
			}
		}
	}
	if err := j.home().admin.exec(ctx, "CREATE TABLE IF NOT EXISTS "+j.home().sql(progressTable)+" "+progressColumns); err != nil {
		return err
	}
	return j.eachNew(func(m *move, site catalog.Site, d *database) error {
		def := m.def.Clone()
		def.ForeignKeys, def.Indexes = nil, slices.DeleteFunc(def.Indexes, func(x tabledef.Index) bool { return late(m.def, x) })
		for i, check := range def.Checks {
			if !d.mariaDB { // where the name need only be unique in its table
				def.Checks[i].Name = j.namers[d].name(site, j.from.specimen(m.name).LogicalConstraint(check.Name))
			}
		}
		return d.define(ctx, "CREATE TABLE IF NOT EXISTS "+staged(site).SQL()+" "+def.Body())
	})
}

// complete gives the new tables what would have slowed the copy.
func (j *job) complete(ctx context.Context) error {
	built := map[string]*tabledef.Table{}
	for _, m := range j.moves {
		for _, site := range j.to.all(m.name) {
			def, _, err := j.of(site).definition(ctx, staged(site).Table)
			if built[site.String()] = def; err != nil {
				return err
			}
		}
	}
	add := func(clauses func(*move, catalog.Site) []string) error {
		return j.eachNew(func(m *move, site catalog.Site, d *database) error {
			if list := clauses(m, site); list != nil {
				return d.define(ctx, "ALTER TABLE "+staged(site).SQL()+" ADD "+strings.Join(list, ", ADD "))
			}
			return nil
		})
	}
	if err := add(func(m *move, site catalog.Site) (clauses []string) {
		for _, x := range m.def.Indexes {
			if built[site.String()].Index(x.Name) == nil {
				clauses = append(clauses, x.Clause())
			}
		}
		return clauses
	}); err != nil {
		return err
	}
	if err := add(func(m *move, site catalog.Site) (clauses []string) {
		for _, k := range m.keys {
			if len(built[site.String()].ForeignKeys) == 0 && (k.enforced || site.Shard < 0) {
				clauses = append(clauses, j.foreignKeyOf(m, site, k).Clause())
			}
		}
		return clauses
	}); err != nil {
		return err
	}
	guards, err := j.missing(ctx, j.guardTriggers())
	if err != nil {
		return err
	}
	return j.eachNew(func(_ *move, site catalog.Site, d *database) error {
		for _, t := range guards {
			if t.site.Alias == site.Alias && t.site.Table == staged(site).Table {
				if err := d.define(ctx, t.create(d)); err != nil {
					return err
				}
			}
		}
		return d.define(ctx, "ANALYZE TABLE "+staged(site).SQL())
	})
}

// foreignKeyOf is a key as a new table has it. It refers to a new table, so
// until the switch it stands in the way of no one.
func (j *job) foreignKeyOf(m *move, site catalog.Site, k foreignKey) tabledef.ForeignKey {
	parent := j.to.specimen(k.parent)
	if config := j.move(k.parent).to; config != nil && site.Shard >= 0 {
		parent = j.judge.Parent(site, config)
	}
	key := k.ForeignKey
	key.Name = j.namers[j.of(site)].name(site, j.from.specimen(m.name).LogicalConstraint(k.Name))
	key.Database, key.Parent = parent.Name, staged(parent).Table
	return key
}
