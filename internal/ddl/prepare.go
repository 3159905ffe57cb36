package ddl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
)

const viaNewTable = "make a new sharded table and fill it with INSERT ... SELECT"

// prepare refuses what the rows do not allow, and then opens the journal.
func (a *alteration) prepare(ctx context.Context) (err error) {
	t := a.name.table
	pending := &catalog.Pending{Verb: "ALTER", Statement: []byte(a.canonical()), Shape: []byte(a.shape.Body())}
	if t.Split() {
		for _, check := range []func(context.Context) error{a.checkFilledColumns, a.checkUnseenWrites, a.rehearse} {
			if err := check(ctx); err != nil {
				return err
			}
		}
	}
	if pending.ShapeFirst, err = a.shapeMayObject(ctx); err != nil {
		return err
	}
	if err := a.checkPlacement(ctx); err != nil {
		return err
	}
	a.record.Pending = pending
	return nil
}

func (a *alteration) checkKeyKept() error {
	t := a.name.table
	if now, named := a.change.fate[strings.ToLower(t.Key)]; named && !strings.EqualFold(now, t.Key) {
		return refusal.New(t.Table, fmt.Sprintf("%s is its shard key, which cannot be dropped or renamed", t.Key), viaNewTable)
	}
	return nil
}

// checkPlacement looks whether a stored row could belong to another shard afterwards.
func (a *alteration) checkPlacement(ctx context.Context) error {
	t := a.name.table
	if t.Broadcast {
		return nil
	}
	key, old := *a.change.after.Column(t.Key), a.change.origin(t.Key)
	if old == nil || old.Generated != key.Generated || key.Generated != "" && !a.change.keepsStored() || !a.record.Holds(t, a.table.Key.Column) {
		return a.rekey(ctx)
	}
	if old.Type == key.Type && old.Collation == key.Collation {
		return nil
	}
	// The record is ahead of the table if a change of the key was cut short.
	table, err := a.editor.Describe(ctx, a.cat.Shape(t))
	if table == nil {
		return err
	} else if table.Router == nil || !table.Router.SamePlacement(a.table.Key.Column) {
		return a.rekey(ctx)
	}
	return nil
}

// rekey lets an empty table have another kind of key. It records the new type
// first, which stops all use of the table until the first shard has it too.
func (a *alteration) rekey(ctx context.Context) error {
	t, key := a.name.table, catalog.KeyType(a.table.Key.Column)
	check := func() error {
		filled, err := a.anyRow(ctx, "TRUE")
		if err == nil && filled && t.Split() {
			err = refusal.New(t.Table, fmt.Sprintf("this change to the shard key %s (%s afterwards) would change where its rows belong", key.Name, key), viaNewTable)
		}
		return err
	}
	if err := check(); err != nil {
		return err
	}
	a.record.Key = &key
	err := a.editor.Save(ctx, t, a.record)
	if err == nil {
		err = a.drain(ctx)
	}
	if err == nil {
		err = check()
	}
	if err != nil {
		return cmp.Or(a.abandon(ctx), a.editor.Publish(ctx, true), err)
	}
	return nil
}

// drain returns when every write to the table knows of what was done so far.
func (a *alteration) drain(ctx context.Context) error {
	if err := a.editor.Publish(ctx, true); err != nil {
		return err
	}
	// Even this ALTER waits for the transactions that have used the table.
	for _, site := range a.editor.Sites(a.name.table) {
		def, err := a.editor.Definition(ctx, site)
		if err == nil && def != nil {
			err = a.alterQuietly(ctx, site, []string{"COMMENT = " + def.Comment})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *alteration) anyRow(ctx context.Context, where string) (bool, error) {
	for _, site := range a.editor.Sites(a.name.table) {
		if found, err := a.hasRow(ctx, site, where); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

func (a *alteration) hasRow(ctx context.Context, site catalog.Site, where string) (bool, error) {
	session, err := a.editor.On(ctx, site.Server)
	if err != nil {
		return false, err
	}
	rows, err := session.Strings(ctx, "SELECT 1 FROM "+site.SQL()+" WHERE "+where+" LIMIT 1")
	return len(rows) > 0, err
}

// checkFilledColumns refuses values for existing rows that each shard or copy
// would make up by itself.
func (a *alteration) checkFilledColumns(ctx context.Context) error {
	t := a.name.table
	for _, column := range a.change.after.Columns {
		old, where := a.change.origin(column.Name), "TRUE"
		cause := "each shard or copy would number the existing rows of AUTO_INCREMENT column " + column.Name + " by itself"
		switch {
		case column.AutoIncrement && old == nil:
		case column.AutoIncrement && !old.AutoIncrement:
			where = "IFNULL(" + token.QuoteName(old.Name) + ", 0) = 0"
		case t.Broadcast && old == nil && volatile(column.Computed):
			cause = "each copy would compute another default for the existing rows of column " + column.Name
		default:
			continue
		}
		if found, err := a.anyRow(ctx, where); found || err != nil {
			return cmp.Or(err, refusal.New(t.Table, cause, "add a plain column, fill it with UPDATE, and then MODIFY it"))
		}
	}
	return nil
}

// volatile reports whether an expression can have two values at one time.
func volatile(expression string) bool {
	s := token.Lex(expression, token.Mode{})
	for i := range s.Tokens {
		if s.Is(i, "RAND", "RANDOM_BYTES", "UUID", "UUID_SHORT", "UUID_V4", "UUID_V7", "SYS_GUID", "SYSDATE", "NEXTVAL", "LASTVAL",
			"CONNECTION_ID", "DATABASE", "SCHEMA", "USER", "CURRENT_USER", "VERSION") {
			return true
		}
	}
	return false
}

// checkUnseenWrites refuses a unique key across shards on a column that the
// servers change by themselves, where the driver cannot check it.
func (a *alteration) checkUnseenWrites(ctx context.Context) error {
	if len(a.spanning()) == 0 {
		return nil
	}
	t := a.name.table
	first := a.cat.Site(t, 0)
	def, err := a.editor.Definition(ctx, first)
	if err != nil {
		return err
	}
	for _, k := range def.ForeignKeys {
		if obstacle := cascadeObstacle(a.table, k); obstacle != "" && len(a.dropped) == 0 {
			return refusal.New(t.Table, fmt.Sprintf("with foreign key %s, %s", first.LogicalConstraint(k.Name), obstacle),
				"put the shard key in the unique key, or drop that foreign key first")
		}
	}
	return a.checkTriggers(ctx, a.table)
}

// rehearse runs the statement on a copy of each shard in turn, if rows could
// make it fail and what it did to the shards before could not be undone.
func (a *alteration) rehearse(ctx context.Context) error {
	t := a.name.table
	if t.Broadcast || !a.change.risky() && len(a.added) == 0 || a.reversible() {
		return nil
	}
	keys, err := a.newKeyCheck(ctx)
	if err != nil {
		return err
	}
	defer keys.close(ctx)
	for _, site := range a.editor.Sites(t) {
		if err := a.rehearseOn(ctx, site, keys); err != nil {
			return err
		}
	}
	return nil
}

func (a *alteration) rehearseOn(ctx context.Context, site catalog.Site, keys *keyCheck) error {
	if filled, err := a.hasRow(ctx, site, "TRUE"); !filled {
		return err
	}
	def, err := a.editor.Definition(ctx, site)
	if err != nil {
		return err
	}
	stage := site.Rehearsal()
	def = catalog.Moved(def, site, stage, a.Mode.MariaDB)
	def.ForeignKeys = nil
	var stored []string
	for _, column := range def.Columns {
		if column.Generated == "" {
			stored = append(stored, column.Name)
		}
	}
	defer a.tidy(ctx, stage)
	for _, sql := range []string{
		"DROP TABLE IF EXISTS " + stage.SQL(),
		"CREATE TABLE " + stage.SQL() + " " + def.Body(),
		// IGNORE takes along what an older sql_mode let in.
		fmt.Sprintf("INSERT IGNORE INTO %s (%s) SELECT %[2]s FROM %s", stage.SQL(), tabledef.NameList(stored), site.SQL()),
	} {
		if err := a.editor.Exec(ctx, site, sql); err != nil {
			return err
		}
	}
	if _, err := a.alterSite(ctx, site, stage, def); err != nil {
		return err
	}
	return keys.add(ctx, stage)
}

// shapeMayObject reports whether the shape could refuse what its copy took,
// because of another table: one that has the name of a new constraint, or that
// refers to what changes. The shape then goes first, and gives the error.
func (a *alteration) shapeMayObject(ctx context.Context) (bool, error) {
	t := a.name.table
	shape, trial := a.cat.Shape(t), a.cat.Trial(t)
	var probes [][2]string
	for _, k := range a.added {
		probes = append(probes, [2]string{"REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_NAME = ?", shape.Constraint(k.Name)})
	}
	for _, check := range a.change.after.Checks {
		if !a.Mode.MariaDB && a.change.before.Check(check.Name) == nil {
			probes = append(probes, [2]string{"CHECK_CONSTRAINTS WHERE CONSTRAINT_NAME = ?", shape.Constraint(a.wholeName(trial, check.Name))})
		}
	}
	columns, _ := differing(a.change.before.Columns, a.change.after.Columns)
	indexes, _ := differing(a.change.before.Indexes, a.change.after.Indexes)
	if len(columns)+len(indexes) > 0 || a.change.before.Options != a.change.after.Options {
		probes = append(probes, [2]string{"REFERENTIAL_CONSTRAINTS WHERE REFERENCED_TABLE_NAME = ?", shape.Table})
	}
	for _, probe := range slices.Compact(probes) {
		found, err := a.editor.Home.Strings(ctx, "SELECT 1 FROM information_schema."+probe[0]+" AND CONSTRAINT_SCHEMA = ? LIMIT 1", probe[1], a.names.Home)
		if len(found) > 0 || err != nil {
			return true, err
		}
	}
	return false, nil
}
