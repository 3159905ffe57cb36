package reshard

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/cutover"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/router"
)

// finish does what is left after the switch. It goes by what the servers have, so it can be repeated.
func (c *control) finish(ctx context.Context) error {
	if err := c.renameRest(ctx); err != nil {
		return err
	}
	if err := c.setMarks(ctx, time.Now().Add(time.Second), cutover.RowRenamed, c.state.Databases[router.Home].Switched); err != nil {
		return err
	}
	if err := c.eachHost(func(h *host) error {
		for _, d := range h.databases {
			if err := d.strip(ctx, c.state); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	l, err := c.state.Follow(c.From)
	if err != nil {
		return err
	}
	now := openSide(l)
	defer now.close()
	if err := c.restoreNames(ctx, now); err != nil {
		return err
	}
	if err := withEditor(ctx, now, func(e *catalog.Editor) error { return c.seal(ctx, now, e) }); err != nil {
		return err
	}
	return c.end(ctx)
}

// renameRest publishes the new tables of the servers that the switch has not reached.
func (c *control) renameRest(ctx context.Context) error {
	var steps []step
	for _, h := range c.hosts {
		var renames []string
		for _, d := range h.databases {
			tables, err := d.tables(ctx)
			if err != nil {
				return err
			}
			old, fresh := c.state.Run.Old[d.alias], c.state.Run.New[d.alias]
			if len(fresh) > 0 && tables.has(cutover.Staged(fresh[0])) || len(fresh) == 0 && len(old) > 0 && tables.has(old[0]) {
				renames = append(renames, d.ownRenames(c.state)...)
			}
		}
		if renames != nil {
			steps = append(steps, step{h.databases[0], "RENAME TABLE " + strings.Join(renames, ", ")})
		}
	}
	return c.alterLive(ctx, steps)
}

// strip takes the triggers and constraints off the retired tables, which frees their names.
func (d *database) strip(ctx context.Context, state *cutover.State) error {
	var retired []string
	for _, table := range state.Run.Old[d.alias] {
		retired = append(retired, cutover.Retired(table, state.Epoch))
	}
	steps, err := d.dropTriggers(ctx, func(_, table string) bool {
		return slices.ContainsFunc(retired, func(name string) bool { return strings.EqualFold(name, table) })
	})
	if err != nil {
		return err
	}
	for _, table := range retired {
		def, _, err := d.definition(ctx, table)
		if catalog.Missing(err) {
			continue
		} else if err != nil {
			return err
		}
		var clauses []string
		for _, k := range def.ForeignKeys {
			clauses = append(clauses, "DROP FOREIGN KEY "+token.QuoteName(k.Name))
		}
		for _, check := range def.Checks {
			if !d.mariaDB {
				clauses = append(clauses, "DROP CHECK "+token.QuoteName(check.Name))
			}
		}
		if clauses != nil {
			steps = append(steps, step{d, "ALTER TABLE " + d.sql(table) + " " + strings.Join(clauses, ", ")})
		}
	}
	return runSteps(ctx, steps)
}

// restoreNames gives constraints the names that the old tables had in use. A CHECK
// keeps its own on a table with rows, since MySQL would copy the table to rename it.
func (c *control) restoreNames(ctx context.Context, now side) error {
	var steps []step
	for _, name := range c.state.Run.Tables {
		for _, site := range now.all(name) {
			d := c.of(site)
			def, _, err := d.definition(ctx, site.Table)
			if err != nil {
				return err
			}
			proper := func(physical string) string { return site.Constraint(site.LogicalConstraint(physical)) }
			var clauses []string
			for _, k := range def.ForeignKeys {
				if was := k.Name; proper(was) != was {
					if k.Name = proper(was); k.Database == "" {
						k.Database = d.name
					}
					clauses = append(clauses, "DROP FOREIGN KEY "+token.QuoteName(was), "ADD "+k.Clause())
				}
			}
			for _, check := range def.Checks {
				if was := check.Name; proper(was) != was && site.Shard < 0 && !d.mariaDB {
					check.Name = proper(was)
					clauses = append(clauses, "DROP CHECK "+token.QuoteName(was), "ADD "+check.Clause())
				}
			}
			if clauses != nil {
				steps = append(steps, step{d, "ALTER TABLE " + site.SQL() + " " + strings.Join(clauses, ", ")})
			}
		}
	}
	return c.alterLive(ctx, steps)
}

// seal records the new tables' definitions, and names the shapes' triggers as the user did.
func (c *control) seal(ctx context.Context, now side, e *catalog.Editor) error {
	home := c.home()
	for _, name := range c.state.Run.Tables {
		t := now.Layout().Tables[name]
		if t == nil {
			continue
		}
		shape := now.Shape(t)
		triggers, err := readTriggers(ctx, e.Home, shape)
		if err != nil {
			return err
		}
		existing, err := home.triggers(ctx)
		if err != nil {
			return err
		}
		for _, trigger := range triggers { // a shape has no rows, so having one twice does no harm
			if !existing.has(trigger.name) {
				if err := trigger.create(ctx, home, trigger.name, shape.Table, true); err != nil {
					return err
				}
			}
			if err := home.admin.exec(ctx, "DROP TRIGGER IF EXISTS "+home.sql(shape.Alternate(trigger.name))); err != nil {
				return err
			}
		}
		record, err := e.Record(ctx, t)
		if err != nil {
			return err
		}
		record.Moving = false
		if err := e.Seal(ctx, t, record); err != nil {
			return err
		}
	}
	return e.Publish(ctx, false)
}

// end drops the tables that only the run needed, and then its record.
func (c *control) end(ctx context.Context) error {
	for _, d := range c.databases {
		tables, err := d.tables(ctx)
		if err != nil {
			return err
		}
		own := []string{progressTable, nextStateTable, cutover.StateTable + pastSuffix, catalog.NextRecordsTable, catalog.RecordsTable + pastSuffix}
		for _, table := range c.state.Run.Tables {
			own = append(own, logName(table))
		}
		for _, table := range c.state.Run.New[d.alias] {
			own = append(own, cutover.Staged(table))
		}
		if err := d.drop(ctx, slices.DeleteFunc(own, func(table string) bool { return !tables.has(table) })); err != nil {
			return err
		}
	}
	c.state.Run = nil
	return c.save(ctx, cutover.StateTable, c.state)
}

func (d *database) drop(ctx context.Context, tables []string) error {
	for _, table := range tables {
		if err := d.admin.exec(ctx, "DROP TABLE IF EXISTS "+d.sql(table)); err != nil {
			return err
		}
	}
	return nil
}

// dropLiveTriggers drops our triggers of one kind from tables that are in use.
func (c *control) dropLiveTriggers(ctx context.Context, prefix string) error {
	var steps []step
	for _, d := range c.databases {
		some, err := d.dropTriggers(ctx, func(name, table string) bool {
			return strings.HasPrefix(name, prefix) && !strings.HasPrefix(table, catalog.OwnPrefix)
		})
		if steps = append(steps, some...); err != nil {
			return err
		}
	}
	return c.alterLive(ctx, steps)
}
