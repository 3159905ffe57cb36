package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// Steering is what a context asks of the statements under it.
type Steering struct {
	AllowScatter bool
	Replica      bool
	OnShard      bool // run on that Shard of that Table alone
	Table        string
	Shard        int
}

type steeringKey struct{}

// Steer returns a context with a change to the steering of ctx.
func Steer(ctx context.Context, change func(*Steering)) context.Context {
	s := *steeringOf(ctx)
	change(&s)
	return context.WithValue(ctx, steeringKey{}, &s)
}

var unsteered Steering

func steeringOf(ctx context.Context) *Steering {
	if s, ok := ctx.Value(steeringKey{}).(*Steering); ok {
		return s
	}
	return &unsteered
}

// steered runs a plan as the configuration and the context say.
func (x *execution) steered(p plan.Plan) (outcome, error) {
	if _, defines := p.(*plan.Definition); defines && steeringOf(x.ctx).OnShard {
		return outcome{}, refusal.New(steeringOf(x.ctx).Table, "under OnShard, TRUNCATE and other DDL would still apply to every shard",
			"use DELETE to empty one shard, or leave out OnShard")
	}
	if x.planned.snapshot == nil {
		return x.dispatch(p)
	}
	steering := steeringOf(x.ctx)
	if steering.OnShard && shardedTables(p) != nil {
		return x.onShard(p, steering)
	}
	if x.conn.engine.layout.RefuseScatter && !steering.AllowScatter {
		if err := x.guard(p); err != nil {
			return outcome{}, err
		}
	}
	return x.dispatch(p)
}

// guard refuses a statement that says nothing of which shards it needs. A lookup
// by primary key does say, though it may end up asking them all.
func (x *execution) guard(p plan.Plan) error {
	for _, route := range plan.Routes(p) {
		if route.ByID != nil && x.usable(route.ByID) {
			continue
		}
		for i := range route.Refs {
			if t := route.Refs[i].Table; t.Sharded() && len(t.Places) > 1 && !x.Narrowed(&route.Refs[i]) {
				return refusal.New(t.Name, "the statement would touch every shard, which the scatter setting refuses",
					"add a condition on "+t.Key.Name+", or run it under shardmysql.AllowScatter(ctx)")
			}
		}
	}
	return nil
}

// onShard runs a statement as if one shard were the whole table.
func (x *execution) onShard(p plan.Plan, s *Steering) (out outcome, err error) {
	tables := shardedTables(p)
	i := slices.IndexFunc(tables, func(t *schema.Table) bool { return t.Name == s.Table })
	switch {
	case i < 0:
		return out, refusal.New(s.Table, "OnShard names this table, but the statement is on the shards of "+tables[0].Name, "name that one")
	case s.Shard < 0 || s.Shard >= len(tables[i].Places):
		return out, refusal.New(s.Table, fmt.Sprintf("there is no shard %d", s.Shard), fmt.Sprintf("use 0 to %d", len(tables[i].Places)-1))
	case slices.ContainsFunc(tables, func(t *schema.Table) bool { return t != tables[i] && !t.Router.Alike(tables[i].Router) }):
		return out, refusal.New(s.Table, "under OnShard, the statement's other sharded tables must be placed like this one", "leave out OnShard")
	}
	at := spotOf(tables[i], s.Shard)
	switch p := p.(type) {
	case *plan.Select:
		if at.server == 0 || !p.Home {
			out.rows, err = x.queryAt(p, at)
			return out, err
		}
	case *plan.Change:
		if p.Direct != nil && p.Target >= 0 && (at.server == 0 || !p.Home) {
			return x.write(at.server, x.direct(p.Direct, p.Refs, at), p.Returning)
		}
	}
	return out, refusal.New(s.Table, "OnShard is for SELECT, and for UPDATE and DELETE that leave the shard key and unique keys alone and need no other server", "leave out OnShard")
}
