// Package engine runs statements on a logical connection: it finds the plan,
// binds it, sends the physical statements and combines their results.
package engine

import (
	"context"
	"errors"

	"github.com/maypok86/otter/v2"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/ids"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// Engine is what the connections of one connector share.
type Engine struct {
	layout  *layout.Layout
	cluster *txn.Cluster
	ids     *ids.Set
	catalog *catalog.Catalog
	plans   *otter.Cache[planKey, *planned]
}

// New does no I/O.
func New(l *layout.Layout) *Engine {
	e := &Engine{layout: l, cluster: txn.NewCluster(l), plans: newPlanCache()}
	e.ids = ids.NewSet(e.cluster.DB(0), nil)
	e.catalog = catalog.New(l, e.cluster, e.ids)
	return e
}

// Connect opens a logical connection.
func (e *Engine) Connect(ctx context.Context) (*Conn, error) {
	logical, err := e.cluster.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: logical, engine: e}, nil
}

// Close leaves no goroutine and no connection of the engine's own behind.
func (e *Engine) Close() error {
	e.plans.StopAllGoroutines()
	return errors.Join(e.ids.Close(), e.cluster.Close())
}
