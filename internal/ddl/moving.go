package ddl

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A Judge holds a table that a reshard lays out anew to the rules of CREATE.
type Judge struct{ job *job }

// NewJudge takes the catalog of the new layout, and its editor.
func NewJudge(cat *catalog.Catalog, editor *catalog.Editor) Judge {
	return Judge{&job{cat: cat, editor: editor}}
}

// Obstacle says why the servers could not enforce a foreign key, and is "" if
// they could. parent is nil for a plain table.
func (j Judge) Obstacle(ctx context.Context, t *schema.Table, k tabledef.ForeignKey, parent *layout.Table) (string, error) {
	return j.job.obstacle(ctx, t, foreignKey{ForeignKey: k, parent: parent})
}

// Parent is the shard or copy of parent that child's foreign key must refer to.
func (j Judge) Parent(child catalog.Site, parent *layout.Table) catalog.Site {
	site, _ := j.job.parentOf(child, foreignKey{parent: parent})
	return site
}

// Trigger refuses a trigger's body that cannot run in the shards of t.
func (j Judge) Trigger(ctx context.Context, t *schema.Table, body *token.Stream, beforeInsert bool) error {
	j.job.names.Home = j.job.editor.Home.NameOf(j.job.cat.Shape(t.Config).Database)
	return j.job.checkTrigger(ctx, t, statement{body, j.job.names}, body.All(), beforeInsert)
}
