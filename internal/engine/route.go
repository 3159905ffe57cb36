package engine

import (
	"slices"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// A spot is where a statement runs whole: a shard for each sharded reference.
type spot struct {
	server  int
	shard   int
	shards  []int                // nil if shard holds for all
	located map[int][]plan.Value // the IDs of a lookup, by shard
}

func (s *spot) of(ref int) int {
	if s.shards != nil {
		return s.shards[ref]
	}
	return s.shard
}

// place finds the spot for a statement, if its arguments leave just one.
func (x *execution) place(r *plan.Route) (at spot, ok bool) {
	first := true
	for i := range r.Refs {
		t := r.Refs[i].Table
		if !t.Sharded() {
			continue
		}
		shard, one := x.Shard(&r.Refs[i])
		server := t.Places[shard].Server
		if !one || (!first || r.Home) && server != at.server {
			return at, false
		}
		if first {
			at, first = spot{server: server, shard: shard}, false
		} else if shard != at.shard && at.shards == nil {
			at.shards = slices.Repeat([]int{at.shard}, len(r.Refs))
		}
		if at.shards != nil {
			at.shards[i] = shard
		}
	}
	return at, true
}

func spotOf(t *schema.Table, shard int) spot {
	return spot{server: t.Places[shard].Server, shard: shard}
}

// direct is the user's statement for a spot.
func (x *execution) direct(d *plan.Direct, refs []plan.Ref, at spot) backend.Call {
	kept := d.Kept(at.shard)
	if kept != nil && at.shards == nil {
		if sql := kept.Load(); sql != nil {
			return backend.Call{SQL: *sql, Args: x.Args, Prepared: x.request.Prepared || x.inner}
		}
	}
	call := x.fill(d.SQL, &plan.Scope{Refs: refs, Server: at.server, Shard: at.shard, Shards: at.shards, Located: at.located})
	if kept != nil && at.shards == nil && len(call.Args) == len(x.Args) {
		kept.Store(new(call.SQL))
	}
	return call
}

// A group is those of some shards that are on one server.
type group struct {
	server int
	shards []int
}

// byServer sorts shards into groups. Every statement goes through the servers
// in one order, so that two of them do not deadlock across servers.
func byServer(t *schema.Table, shards []int) (groups []group) {
	for _, shard := range shards {
		server := t.Places[shard].Server
		i, found := slices.BinarySearchFunc(groups, server, func(g group, server int) int { return g.server - server })
		if !found {
			groups = slices.Insert(groups, i, group{server: server})
		}
		groups[i].shards = append(groups[i].shards, shard)
	}
	return groups
}

// specimens finds a server that can prepare a template without reading a shard:
// one that has a specimen of each table, and if possible one that the statement
// needs anyway.
func (x *execution) specimens(refs []plan.Ref, home bool) (*plan.Scope, error) {
	servers := []int{0}
	if i := slices.IndexFunc(refs, func(r plan.Ref) bool { return r.Table.Sharded() }); i >= 0 && !home {
		for _, g := range byServer(refs[i].Table, x.Shards(&refs[i])) {
			servers = append(servers, g.server)
		}
	}
	for _, server := range servers {
		if !slices.ContainsFunc(refs, func(r plan.Ref) bool { return r.Table.Specimen(server) == "" }) {
			return &plan.Scope{Refs: refs, Server: server, Shard: plan.NoShard}, nil
		}
	}
	return nil, refusal.New(refs[0].Table.Name, "no server has the definitions of all tables of this statement",
		"run it once as a user who may create tables in home, so that the driver can keep them there")
}

// check has a server raise the errors that one MySQL would in preparing a statement.
func (x *execution) check(t plan.Template, refs []plan.Ref, home bool) error {
	scope, err := x.specimens(refs, home)
	if err != nil || len(x.Args) > plan.MaxPlaceholders {
		return err
	}
	return x.conn.Check(x.ctx, scope.Server, x.fill(t, scope).SQL)
}
