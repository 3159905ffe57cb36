// Package engine runs statements on a logical connection: it finds the plan,
// binds it, sends the physical statements and combines their results.
package engine

import (
	"context"
	"database/sql"
	"errors"

	"github.com/maypok86/otter/v2"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/cutover"
	"github.com/shardmysql/shardmysql/internal/ids"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// Engine is what the connections of one connector share, as long as they have one layout.
type Engine struct {
	layout  *layout.Layout
	cluster *txn.Cluster
	ids     *ids.Set
	catalog *catalog.Catalog
	plans   *otter.Cache[planKey, *planned]

	replicas *txn.Cluster // nil without any
	tracer   Tracer
	counters *counters
	course   *course
}

// New does no I/O.
func New(l *layout.Layout, tracer Tracer) *Engine {
	e := &Engine{layout: l, cluster: txn.NewCluster(l), plans: newPlanCache(), replicas: replicaCluster(l, &cutover.State{}), tracer: tracer, counters: &counters{}}
	e.ids = ids.NewSet(e.cluster.DB(0), l.IDs)
	e.catalog = catalog.New(l, e.cluster, e.ids)
	e.course = newCourse(e)
	return e
}

// Connect opens a logical connection.
func (e *Engine) Connect(ctx context.Context) (*Conn, error) {
	e = e.course.held.Load().engine
	logical, err := e.cluster.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: logical, engine: e}, nil
}

// Layout is the configuration that the engine was opened with.
func (e *Engine) Layout() *layout.Layout { return e.layout }

// Cluster is the engine's servers.
func (e *Engine) Cluster() *txn.Cluster { return e.cluster }

// Catalog is what the engine knows of the tables.
func (e *Engine) Catalog() *catalog.Catalog { return e.catalog }

// Close leaves no goroutine and no connection of the engine's own behind.
func (e *Engine) Close() error { return errors.Join(e.ids.Close(), e.course.close(), e.release()) }

func (e *Engine) release() error {
	e.plans.StopAllGoroutines()
	err := e.cluster.Close()
	if e.replicas != nil {
		err = errors.Join(err, e.replicas.Close())
	}
	return err
}

// Behind returns the engine of a database that was opened with this driver,
// without connecting. It is how the command reaches what database/sql has no call for.
func Behind(_ context.Context, db *sql.DB) (*Engine, error) {
	if d, ok := db.Driver().(interface{ Engine() *Engine }); ok {
		return d.Engine(), nil
	}
	return nil, errors.New("shardmysql: the database was opened with another driver")
}
