package ddl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/router"
)

// A foreignKey is one that a statement adds, as the server made it in home.
type foreignKey struct {
	tabledef.ForeignKey               // under its logical name
	parent              *layout.Table // nil for a plain table
	enforced            bool
	index               *tabledef.Index // the one that the server added for it, if any
}

// plainChildAction refuses a plain table's reference to a sharded one, which
// could only point at the empty shape.
func (s statement) plainChildAction() action {
	return refuse(firstTable(sharded(s.parents())), "it is sharded, so MySQL cannot enforce a foreign key to it from a plain table",
		"leave the constraint out, or name the child in the config (shards: 1 will do) with foreignKeys: unenforced")
}

// addedForeignKeys judges the foreign keys that after, the definition of the
// site, has beyond those that were kept.
func (j *job) addedForeignKeys(ctx context.Context, site catalog.Site, t *schema.Table, kept, after *tabledef.Table) (added []foreignKey, err error) {
	indexed := map[string]bool{}
	for _, k := range after.ForeignKeys {
		if kept.ForeignKey(k.Name) != nil {
			continue
		}
		key := foreignKey{ForeignKey: k}
		key.Name, key.Database = j.wholeName(site, k.Name), cmp.Or(k.Database, j.names.Home)
		if parent, ok := j.editor.Home.Owner(key.Database, k.Parent); ok {
			key.parent = parent.Config
		}
		if x := j.impliedIndex(k, kept, after); x != nil && !indexed[x.Name] {
			indexed[x.Name], key.index = true, new(*x)
			key.index.Name = j.wholeName(site, x.Name)
		}
		obstacle, err := j.obstacle(ctx, t, key)
		switch {
		case err != nil:
			return nil, err
		case obstacle != "" && t.Broadcast():
			return nil, refusal.New(t.Name, fmt.Sprintf("foreign key %s cannot be enforced on every copy: %s", key.Name, obstacle),
				"leave the constraint out, or broadcast the parent too")
		case obstacle != "" && !t.Config.UnenforcedForeignKeys:
			return nil, refusal.New(t.Name, fmt.Sprintf("foreign key %s cannot be enforced: %s", key.Name, obstacle),
				"leave the constraint out, or set foreignKeys: unenforced for this table to keep it as a declaration only")
		}
		key.enforced = obstacle == ""
		added = append(added, key)
	}
	return added, nil
}

// wholeName is the logical name of a site's constraint, also of one whose name was shortened.
func (j *job) wholeName(site catalog.Site, physical string) string {
	for i := range j.Tokens {
		if j.IsName(i) && site.Constraint(j.Value(i)) == physical {
			return j.Value(i)
		}
	}
	return site.LogicalConstraint(physical)
}

func (j *job) impliedIndex(k tabledef.ForeignKey, kept, after *tabledef.Table) *tabledef.Index {
	if j.declaresIndex(k.Columns) {
		return nil
	}
	for _, x := range after.Indexes {
		onColumns := slices.EqualFunc(x.Parts, k.Columns, func(p tabledef.Part, column string) bool { return p.Column == column })
		if onColumns && x.Kind == "" && kept.Index(x.Name) == nil {
			return &x
		}
	}
	return nil
}

// obstacle says why the servers cannot enforce a foreign key. It is "" if they can.
func (j *job) obstacle(ctx context.Context, t *schema.Table, k foreignKey) (string, error) {
	parentName := k.Parent
	if k.parent != nil {
		parentName = k.parent.Table
	}
	// To make or drop a period would lock the other table, which the writer may hold.
	if t.Config.Timed() || k.parent != nil && k.parent.Timed() {
		return "as with MySQL's partitions, the periods of a table that is spread by time can have no part in one", nil
	}
	if k.parent != nil && !k.parent.Broadcast && k.parent.Split() {
		alike, err := j.placedAlike(ctx, t, k)
		if err != nil || !alike {
			return fmt.Sprintf("a row and its parent in %s can be in different shards, unless both tables have one rule and the key refers to the key", parentName), err
		}
	} else if k.parent != nil && !k.parent.Broadcast && t.Broadcast() {
		return parentName + " is sharded", nil
	}
	for _, site := range j.editor.Sites(t.Config) {
		if _, ok := j.parentOf(site, k); !ok {
			return fmt.Sprintf("%s is not on the server of database %s", parentName, site.Alias), nil
		}
	}
	return cascadeObstacle(t, k.ForeignKey), nil
}

// cascadeObstacle looks for actions that would change rows unseen by the driver.
func cascadeObstacle(t *schema.Table, k tabledef.ForeignKey) string {
	if !t.Sharded() || len(t.Places) == 1 {
		return ""
	}
	for _, name := range k.Columns {
		column := t.Column(name)
		switch {
		case column == t.Key && k.OnDelete == "SET NULL":
			return "ON DELETE SET NULL would change the shard key and leave the row in the wrong shard"
		case column == t.Key && (k.OnUpdate == "SET NULL" || k.OnUpdate == "CASCADE"):
			return "ON UPDATE " + k.OnUpdate + " would change the shard key and leave the row in the wrong shard"
		case k.OnUpdate == "CASCADE" && slices.ContainsFunc(t.Spanning(), func(x *schema.Index) bool { return x.Has(column) }):
			return "ON UPDATE CASCADE would change a unique key that no single shard can check"
		}
	}
	return ""
}

func (j *job) placedAlike(ctx context.Context, t *schema.Table, k foreignKey) (bool, error) {
	if !t.Sharded() {
		return false, nil
	}
	i := slices.IndexFunc(k.Columns, func(name string) bool { return t.Column(name) == t.Key })
	if i < 0 || !strings.EqualFold(k.ParentColumns[i], k.parent.Key) {
		return false, nil
	}
	// The parent may not exist yet, and then the server will insist on a like column.
	key := t.Key.Column
	if k.parent != t.Config {
		parent, err := j.editor.Describe(ctx, j.cat.Shape(k.parent))
		if err == nil {
			key = parent.Key.Column
		} else if !catalog.Missing(err) {
			return false, err
		}
	}
	parent, err := router.New(&k.parent.Rule, key)
	return err == nil && parent.Alike(t.Router), nil
}

// parentOf is the table that a shard's or copy's foreign key must refer to.
func (j *job) parentOf(child catalog.Site, k foreignKey) (parent catalog.Site, ok bool) {
	switch {
	case k.parent == nil:
		return catalog.Site{Database: layout.Database{Name: k.Database}, Table: k.Parent}, child.Server == home
	case k.parent == child.Config:
		return child, true
	case !k.parent.Broadcast:
		parent = j.cat.Site(k.parent, child.Shard%k.parent.Shards)
		return parent, parent.Server == child.Server
	}
	for _, site := range j.editor.Sites(k.parent) {
		if site.Alias == child.Alias || site.Server == child.Server && !ok {
			parent, ok = site, true
		}
	}
	return parent, ok
}

// foreignClauses is what a shard gets for the added keys. They are written for
// as, which is the shard itself or a copy of it.
func (j *job) foreignClauses(ctx context.Context, site, as catalog.Site, added []foreignKey, verb string) (clauses []string, err error) {
	for _, key := range added {
		if key.index != nil {
			clauses = append(clauses, verb+key.index.Clause())
		}
		if !key.enforced {
			continue
		}
		session, err := j.editor.On(ctx, site.Server)
		if err != nil {
			return nil, err
		}
		parent, _ := j.parentOf(site, key)
		if parent == site {
			parent = as
		}
		k := key.ForeignKey
		k.Name, k.Database, k.Parent = as.Constraint(k.Name), session.NameOf(parent.Database), parent.Table
		clauses = append(clauses, verb+k.Clause())
	}
	return clauses, nil
}

// settleParents makes sure that the sharded tables which the statement refers to have shapes.
func (j *job) settleParents(ctx context.Context, child *layout.Table) error {
	for _, parent := range sharded(j.parents()) {
		if parent.table != child {
			if _, err := j.editor.Settle(ctx, parent.table); err != nil {
				return err
			}
		}
	}
	return nil
}
