package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/cutover"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// replicaRest is how long a replica that failed is left alone.
const replicaRest = 2 * time.Second

// replicaCluster is the layout's servers with their replicas in their place, or
// nil if there are none.
func replicaCluster(l *layout.Layout, state *cutover.State) *txn.Cluster {
	mirrored, some := *l, false
	mirrored.Servers = slices.Clone(l.Servers)
	for i, s := range l.Servers {
		set := &replicaSet{Connector: s.Connector, database: l.Databases[s.Alias].Name, checks: hasSwitched(l, state, i)}
		for _, alias := range slices.Sorted(maps.Keys(l.Databases)) {
			if l.Databases[alias].Server == i {
				for _, connector := range l.Replicas[alias] {
					set.replicas = append(set.replicas, &replica{Connector: connector})
				}
			}
		}
		mirrored.Servers[i].Connector, some = set, some || set.replicas != nil
	}
	if !some {
		return nil
	}
	return txn.NewReadingCluster(&mirrored)
}

// A replicaSet connects to a server's replicas in turn, or if it has none to the
// server itself.
type replicaSet struct {
	driver.Connector
	database string // the default one of the server's own connections
	checks   []string
	replicas []*replica
	turn     atomic.Uint32
}

type replica struct {
	driver.Connector
	failedAt atomic.Pointer[time.Time]
}

var errNoReplica = errors.New("no replica can be reached")

func (s *replicaSet) Connect(ctx context.Context) (driver.Conn, error) {
	if s.replicas == nil {
		return s.Connector.Connect(ctx)
	}
	setup := slices.Clip(s.checks)
	if s.database != "" { // the replica's DSN may name another database of that server
		setup = append(setup, "USE "+token.QuoteName(s.database))
	}
	first := int(s.turn.Add(1) % uint32(len(s.replicas)))
	for i := range s.replicas {
		r := s.replicas[(first+i)%len(s.replicas)]
		if at := r.failedAt.Load(); at != nil && time.Since(*at) < replicaRest {
			continue
		}
		conn, err := backend.ConnectWith(ctx, r.Connector, setup...)
		if err == nil || ctx.Err() != nil {
			return conn, err
		}
		r.failedAt.Store(new(time.Now()))
	}
	return nil, errNoReplica
}

// replicable reports whether a replica's connection, which has none of this one's
// state, gives the statement the same meaning.
func (c *Conn) replicable(p *planned) bool {
	uses := p.Uses
	if c.engine.replicas == nil || c.InTransaction() || c.custom || uses.Stateful || uses.LastID || uses.SetsID || uses.Variables != nil {
		return false
	}
	switch s := p.Plan.(type) {
	case *plan.Select:
		return true
	case *plan.Home:
		return s.Effect == plan.Reads && s.SQL == nil
	}
	return false
}

// fromReplica tries a read on replicas. Whatever goes wrong there, from a dead
// server to a table that has not arrived yet, the primary gets its turn.
func (c *Conn) fromReplica(ctx context.Context, p *planned, r Request, wantRows bool) (out outcome, ok bool) {
	if c.replica != nil && c.replica.Reset(ctx) != nil && !c.replica.reading {
		c.dropReplica()
	}
	if c.replica == nil {
		logical, err := c.engine.replicas.Connect(ctx)
		if err != nil {
			c.engine.counters.fallbacks.Add(1)
			return out, false
		}
		c.replica = &Conn{Conn: logical, engine: c.engine}
	}
	if c.replica.reading || c.replica.session().Mode != c.session().Mode {
		return out, false
	}
	c.replica.recorder = c.recorder
	out, err := c.replica.execute(ctx, p, r, wantRows)
	if err != nil {
		if c.engine.counters.fallbacks.Add(1); refusal.Number(err) == 0 && !c.replica.Valid() {
			c.dropReplica()
		}
		return out, false
	}
	c.engine.counters.replicaReads.Add(1)
	c.previous = trail{split: true, foundAway: true}
	return out, true
}

func (c *Conn) dropReplica() {
	_ = c.replica.Close() // it has only read
	c.replica = nil
}
