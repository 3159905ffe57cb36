package ddl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/listing"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

func (s statement) alterAction(name mention) action {
	t, clauses := name.table, s.List(s.clausesAfter(name))
	for _, clause := range clauses {
		i := clause.From
		switch to, renames := s.renamedTo(i); {
		case renames && len(clauses) == 1:
			return when(cmp.Or(t, to.table), (*job).rename)
		case renames && cmp.Or(t, to.table) != nil:
			return refuse(cmp.Or(t, to.table), "it cannot be renamed and altered in one statement", "use a RENAME TABLE of its own")
		case s.Is(i, "EXCHANGE", "CONVERT") && s.Is(i+1, "PARTITION", "TABLE"), s.Is(i, "IMPORT", "DISCARD"):
			other := s.mentionAt(s.Find(clause, "TABLE") + 1)
			return refuse(cmp.Or(t, other.table), "rows that are moved in whole would not be in their shards", "use INSERT ... SELECT")
		}
	}
	switch {
	case t == nil:
		return s.plainChildAction()
	case s.Find(token.Span{To: name.From}, "IGNORE") < name.From:
		return refuse(t, "ALTER IGNORE cannot remove duplicates across shards or copies", "delete the duplicates, and leave IGNORE out")
	}
	return (*job).alter
}

func (s statement) clausesAfter(name mention) token.Span {
	if s.Is(name.To, "WAIT") {
		return s.from(name.To + 2)
	}
	return s.from(s.skip(name.To, "NOWAIT"))
}

// An alteration is ALTER TABLE, CREATE INDEX or DROP INDEX.
type alteration struct {
	*job
	name    mention
	clauses token.Span // empty unless it is ALTER TABLE
	record  *catalog.Record

	shape   *tabledef.Table // the logical definition before the statement
	table   *schema.Table   // and the table after it
	change  change
	added   []foreignKey
	dropped []tabledef.ForeignKey
}

func (j *job) alter(ctx context.Context) (err error) {
	a := &alteration{job: j, name: j.indexed()}
	if i := j.object(); j.Is(i, "TABLE") {
		a.name = j.mentionAt(j.skipCondition(i + 1))
		a.clauses = j.clausesAfter(a.name)
	}
	t := a.name.table
	if err := j.begin(ctx); err != nil {
		return err
	}
	if a.shape, err = j.settled(ctx, t); catalog.Missing(err) && j.Is(j.object(), "TABLE") && j.Is(a.name.From-1, "EXISTS") {
		return nil
	} else if err != nil {
		return err
	}
	if a.record, err = j.editor.Record(ctx, t); err != nil {
		return err
	}
	if err := a.resume(ctx); err != nil {
		return err
	}
	if err := j.settleParents(ctx, t); err != nil {
		return err
	}
	// The trial is also the pattern for the check of new unique keys.
	defer j.tidy(ctx, j.cat.Trial(t))
	if err := a.try(ctx); err != nil {
		return err
	}
	if a.record.Pending == nil {
		if err := a.prepare(ctx); err != nil {
			return err
		}
	}
	pending := a.record.Pending
	err = a.apply(ctx)
	// A statement that changed nothing leaves nothing to wait for.
	return cmp.Or(err, j.editor.Publish(ctx, pending.Done > 0 && !a.change.none()))
}

// settled is the definition of the shape of a table that must exist, and whose
// servers must all answer.
func (j *job) settled(ctx context.Context, t *layout.Table) (*tabledef.Table, error) {
	for _, server := range catalog.Servers(j.editor.Sites(t)) {
		if _, err := j.editor.On(ctx, server); err != nil {
			return nil, err
		}
	}
	shape, err := j.editor.Settle(ctx, t)
	if err == nil && shape == nil {
		err = catalog.NoSuchTable(j.names.Home, t.Table)
	}
	return shape, err
}

// tidy drops a table of our own. One that stays is dropped before its next use.
func (j *job) tidy(ctx context.Context, site catalog.Site) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = j.dropSites(ctx, site)
}

// order is the tables to alter. Processes read the definition from the first
// shard and migrators from the shape, so these two change last: until the
// statement is finished it looks as if it had not begun.
func (a *alteration) order() []catalog.Site {
	t := a.name.table
	sites := a.editor.Sites(t)
	sites = append(sites[1:], sites[0])
	if !t.Broadcast {
		sites = append(sites, a.cat.Shape(t))
	}
	if last := len(sites) - 1; a.record.Pending.ShapeFirst {
		sites = slices.Concat(sites[last:], sites[:last])
	}
	return sites
}

// resume takes up an ALTER that was cut short, if this is the same one.
func (a *alteration) resume(ctx context.Context) error {
	pending := a.record.Pending
	if pending == nil {
		return nil
	}
	before, err := tabledef.Parse("CREATE TABLE `t` "+string(pending.Shape), a.Mode.MariaDB)
	if err != nil {
		return err
	}
	if pending.Undoing {
		a.shape = before
		return cmp.Or(a.undo(ctx), a.editor.Publish(ctx, true))
	}
	sites := a.order()
	if pending.Done < len(sites) {
		def, err := a.editor.Definition(ctx, sites[pending.Done])
		if err != nil {
			return err
		}
		if pending.Before != "" && catalog.Digest(def) != pending.Before {
			pending.Done, pending.Before = pending.Done+1, ""
		}
	}
	switch {
	case string(pending.Statement) == a.canonical():
		a.shape = before
	case pending.Done == 0:
		return a.abandon(ctx)
	default:
		return refusal.New(a.name.table.Table, "an earlier statement has reached only "+describe(sites[:pending.Done]),
			"run it again to finish it: "+string(pending.Statement))
	}
	return nil
}

// try runs the statement on an empty copy of the shape.
func (a *alteration) try(ctx context.Context) (err error) {
	t := a.name.table
	shape, trial := a.cat.Shape(t), a.cat.Trial(t)
	if err := a.dropSites(ctx, trial); err != nil {
		return err
	}
	if err := a.editor.Home.Exec(ctx, "CREATE TABLE "+trial.SQL()+" "+catalog.Moved(a.shape, shape, trial, a.Mode.MariaDB).Body()); err != nil {
		return err
	}
	if a.change.before, err = a.editor.Definition(ctx, trial); err != nil {
		return err
	}
	if _, err := a.exec(ctx, home, a.sql(trial, a.change.before, false, nil)); err != nil {
		return err
	}
	kept := a.readClauses()
	if err := a.checkKeyKept(); err != nil {
		return err
	}
	if a.table, a.change.after, err = a.examine(ctx, trial); err != nil {
		return err
	}
	a.added, err = a.addedForeignKeys(ctx, trial, a.table, kept, a.change.after)
	return err
}

// readClauses notes what the definitions cannot tell: which column became
// which, and what was dropped even if its name is used again. It returns the
// trial's old definition without the foreign keys that the statement drops.
func (a *alteration) readClauses() (kept *tabledef.Table) {
	t := a.name.table
	shape, trial := a.cat.Shape(t), a.cat.Trial(t)
	kept = a.change.before.Clone()
	a.change.fate = map[string]string{}
	r := rendering{job: a.job, site: trial}
	for _, clause := range a.List(a.clauses) {
		i := clause.From
		column := a.skipCondition(a.skip(i+1, "COLUMN"))
		switch name, foreign := r.constraintNamed(clause, a.shape); {
		case foreign:
			if k := indexOfForeignKey(shape, a.shape, a.Value(name)); k >= 0 {
				a.dropped = append(a.dropped, a.shape.ForeignKeys[k])
				kept.ForeignKeys = slices.DeleteFunc(kept.ForeignKeys, func(k tabledef.ForeignKey) bool {
					return strings.EqualFold(k.Name, trial.Constraint(a.Value(name)))
				})
			}
		case a.Is(i, "CHANGE"):
			a.change.fate[strings.ToLower(a.Value(column))] = a.Value(column + 1)
		case a.Follows(i, "RENAME", "COLUMN"):
			a.change.fate[strings.ToLower(a.Value(column))] = a.Value(column + 2)
		case a.Is(i, "DROP") && !a.Is(i+1, "INDEX", "KEY", "PRIMARY", "CHECK", "CONSTRAINT", "PARTITION"):
			a.change.fate[strings.ToLower(a.Value(column))] = ""
		}
	}
	return kept
}

// sql is the statement for one table, whose definition so far is def.
func (a *alteration) sql(site catalog.Site, def *tabledef.Table, shard bool, extra []string) string {
	splices := []splice{{a.name.Span, site.SQL()}}
	if a.clauses.Len() > 0 {
		r := rendering{job: a.job, site: site, logical: a.shape, physical: def, shard: shard}
		splices = append(splices, splice{a.clauses, r.list(a.clauses, extra)})
	}
	return a.spliced(a.All(), splices...)
}

// alterSite runs the statement for a site on as, which is the site or a copy of it.
func (a *alteration) alterSite(ctx context.Context, site, as catalog.Site, def *tabledef.Table) (result, error) {
	if site == a.cat.Shape(site.Config) {
		return a.exec(ctx, home, a.sql(site, def, false, nil))
	}
	var extra []string
	for _, dropped := range a.dropped {
		if name := counterpart(site, def, a.cat.Shape(site.Config), dropped); name != "" {
			extra = append(extra, "DROP FOREIGN KEY "+token.QuoteName(name))
		}
	}
	added, err := a.foreignClauses(ctx, site, as, a.added, "ADD ")
	if err != nil {
		return 0, err
	}
	return a.exec(ctx, site.Server, a.sql(as, def, true, append(extra, added...)))
}

// counterpart is the name at a shard of a foreign key of the shape, or "" if
// the key is not enforced.
func counterpart(site catalog.Site, def *tabledef.Table, shape catalog.Site, k tabledef.ForeignKey) string {
	if site == shape {
		return k.Name
	}
	if same := def.ForeignKey(site.Constraint(shape.LogicalConstraint(k.Name))); same != nil {
		return same.Name
	}
	// Shards that we did not make have names of their own.
	for _, other := range def.ForeignKeys {
		if site.LogicalConstraint(other.Name) == other.Name && slices.Equal(other.Columns, k.Columns) && slices.Equal(other.ParentColumns, k.ParentColumns) {
			return other.Name
		}
	}
	return ""
}

// apply takes the steps that are left, and notes each in home beforehand.
func (a *alteration) apply(ctx context.Context) error {
	t, pending := a.name.table, a.record.Pending
	thaw, err := a.stopClock(ctx)
	if err != nil {
		return err
	}
	defer thaw()
	sites, shape := a.order(), a.cat.Shape(t)
	// New unique keys are checked when every shard has them.
	checkAt := len(sites) - 1
	if pending.ShapeFirst {
		checkAt++
	}
	for ; ; pending.Done++ {
		if pending.Done == checkAt {
			if err := a.checkUnique(ctx); err != nil {
				return a.fail(ctx, shape, err)
			}
		}
		if pending.Done >= len(sites) {
			break
		}
		if err := a.take(ctx, sites[pending.Done]); err != nil {
			return a.fail(ctx, sites[pending.Done], err)
		}
	}
	if err := a.matchIndexes(ctx); err != nil {
		return a.stopped(t, sites, shape, err)
	}
	a.record.Key = (*catalog.KeyType)(keyOf(a.table))
	if err := a.editor.Seal(ctx, t, a.record); err != nil {
		return a.stopped(t, sites, shape, err)
	}
	return nil
}

func (a *alteration) take(ctx context.Context, site catalog.Site) error {
	def, err := a.editor.Definition(ctx, site)
	if err != nil {
		return err
	} else if def == nil {
		return fmt.Errorf("there is no table %s", site)
	}
	a.record.Pending.Before = catalog.Digest(def)
	if err := a.editor.Save(ctx, site.Config, a.record); err != nil {
		return err
	}
	affected, err := a.alterSite(ctx, site, site, def)
	if err != nil {
		return err
	}
	if !site.Config.Broadcast || site.Shard == 0 {
		a.affected += affected
	}
	a.record.Pending.Before = ""
	return nil
}

// stopClock gives all rows the same time in a new column, even over two runs.
func (a *alteration) stopClock(ctx context.Context) (thaw func(), err error) {
	pending := a.record.Pending
	if !a.change.addsComputed() {
		return func() {}, nil
	}
	if _, err := strconv.ParseFloat(pending.Clock, 64); err == nil {
		set := func(value string) error {
			_, err := a.conn.Set(ctx, backend.Call{SQL: "SET timestamp = " + value}, []string{"timestamp"})
			return err
		}
		return func() { _ = set("DEFAULT") }, set(pending.Clock)
	}
	if thaw, err = a.conn.FreezeClock(ctx); err != nil {
		return nil, err
	}
	clock, err := a.query(ctx, home, "SELECT CAST(@@timestamp AS DECIMAL(20, 6))")
	if err != nil {
		thaw()
		return nil, err
	}
	pending.Clock = listing.Text(clock.Values[0][0])
	return thaw, nil
}

// matchIndexes drops from the shards what the server took from the shape by
// itself: the index that it had added for a foreign key, once another serves.
func (a *alteration) matchIndexes(ctx context.Context) error {
	t := a.name.table
	if len(a.change.before.ForeignKeys)+len(a.dropped) == 0 {
		return nil
	}
	shape, err := a.editor.Definition(ctx, a.cat.Shape(t))
	if err != nil {
		return err
	}
	gone := slices.ContainsFunc(a.shape.Indexes, func(x tabledef.Index) bool {
		return shape.Index(x.Name) == nil && a.change.after.Index(x.Name) != nil
	})
	if !gone {
		return nil
	}
	for _, site := range a.editor.Sites(t) {
		def, err := a.editor.Definition(ctx, site)
		if err != nil {
			return err
		}
		drop, add := differing(def.Indexes, shape.Indexes)
		if err := a.alterQuietly(ctx, site, slices.Concat(clausesOf(drop, dropIndex), clausesOf(add, addClause))); err != nil {
			return err
		}
	}
	return nil
}

// alterQuietly runs clauses of our own.
func (j *job) alterQuietly(ctx context.Context, site catalog.Site, clauses []string) error {
	if len(clauses) == 0 {
		return nil
	}
	return j.editor.Exec(ctx, site, "ALTER TABLE "+site.SQL()+" "+strings.Join(clauses, ", "))
}
