package engine

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// A source is a plan.Source in one execution.
type source struct {
	*plan.Source
	table  *schema.Table
	shards []int
	filter func(w *plan.Writer, shard int) // a further condition, or nil
	reach  uint64

	local   []int // the shards that the final query reads itself
	carried *carry.Table
}

// gather finishes the query on one server.
func (r *read) gather() (*merge.Rows, error) {
	sources := make([]*source, len(r.plan.Gather.Sources))
	for i, planned := range r.plan.Gather.Sources {
		var err error
		if sources[i], err = r.bind(planned); err != nil {
			return nil, err
		}
	}
	if err := r.reduce(sources); err != nil {
		return nil, err
	}
	server := r.finisher(sources)
	if err := r.carry(sources, server); err != nil {
		return nil, err
	}
	var failed error
	scope := &plan.Scope{Refs: r.plan.Refs, Server: server, Shard: plan.NoShard, Source: func(w *plan.Writer, n int) {
		if err := r.writeDerived(w, sources[n], server); err != nil {
			failed = err
		}
	}}
	call := r.call(func(w *plan.Writer) {
		if w.Template(r.plan.Gather.Final, scope); r.plan.Grouped {
			w.RelaxGrouping()
		}
		if settings := r.plan.Gather.Settings; settings != nil {
			w.With(settings...)
		}
	})
	if failed != nil {
		return nil, failed
	}
	call.Once = call.Once || slices.ContainsFunc(sources, func(s *source) bool { return s.filter != nil })
	if most := r.conn.Session().MaxPacket; r.gathered > 0 && int64(len(call.SQL))+r.gathered > int64(most) && r.Binary || len(call.SQL) > most {
		return nil, refusal.New(sources[0].table.Name, fmt.Sprintf("the rows gathered from other servers exceed max_allowed_packet, %d bytes", most),
			"narrow the statement, join on the shard key, or raise max_allowed_packet")
	}
	r.note(server)
	rows, err := r.open(server, txn.Read, call)
	if err != nil {
		return nil, err
	}
	return r.present(rows, rows, 0), nil
}

func (r *read) bind(planned *plan.Source) (*source, error) {
	s := &source{Source: planned, table: planned.Fields[0].Table, shards: []int{0}}
	if planned.Ref >= 0 {
		ref := &r.plan.Refs[planned.Ref]
		if s.table = ref.Table; s.table.Sharded() {
			s.shards = r.Shards(ref)
		}
	}
	limit, err := r.window(planned.Limit)
	s.reach = limit.reach()
	return s, err
}

// finisher picks the server that has most of the rows that the query needs.
func (r *read) finisher(sources []*source) int {
	if r.plan.Gather.Home {
		return 0
	}
	weights := make([]int, len(r.conn.engine.layout.Servers))
	for _, s := range sources {
		weight := 100
		if s.Partial || s.filter != nil || s.Limit != nil {
			weight = 1
		}
		for _, shard := range s.shards {
			weights[s.table.Places[shard].Server] += weight
		}
	}
	server := slices.Index(weights, slices.Max(weights))
	for _, s := range sources {
		for _, f := range s.Fields {
			if r.Mode.MariaDB && losesType(f.Column, true) && f.Table.Specimen(server) == "" {
				return 0
			}
		}
	}
	return server
}

// carry fetches the rows that the finisher does not have, from all servers at once.
func (r *read) carry(sources []*source, finisher int) error {
	type fetch struct {
		source *source
		call   backend.Call
		rows   carry.Table
	}
	fetches := map[int][]*fetch{}
	for _, s := range sources {
		groups := byServer(s.table, s.shards)
		for _, g := range groups {
			// Fetching the finisher's partial aggregates too lets it work while the others do.
			if g.server == finisher && (!s.Partial || len(groups) == 1) {
				s.local = g.shards
				continue
			}
			if s.carried == nil {
				types, err := r.fieldTypes(s)
				if err != nil {
					return err
				}
				s.carried = &carry.Table{Columns: types}
			}
			call := r.call(func(w *plan.Writer) {
				r.writeBranches(w, s, g.shards, func(n int, f plan.Field) plan.Template {
					// An alias that is a column's name would hide that column from GROUP BY.
					return plan.Around(f.SQL, carry.Read(s.carried.Columns[n])).Wrap("", " AS "+plan.Helper("field", n))
				})
				if r.plan.Grouped {
					w.RelaxGrouping()
				}
			})
			call.Once = call.Once || s.filter != nil
			fetches[g.server] = append(fetches[g.server], &fetch{source: s, call: call, rows: carry.Table{Columns: s.carried.Columns}})
		}
	}
	if len(fetches) == 0 {
		return nil
	}
	if err := r.several(); err != nil {
		return err
	}
	for server, list := range fetches {
		if len(list) > 1 || server == finisher && slices.ContainsFunc(sources, func(s *source) bool { return s.local != nil }) {
			if err := r.shareSnapshot(); err != nil {
				return err
			}
		}
	}
	servers := sortedKeys(fetches)
	var size atomic.Int64
	err := forEach(len(servers), !r.plan.Locking, func(i int) error {
		for _, f := range fetches[servers[i]] {
			if err := r.each(servers[i], f.call, func(row []driver.Value) error {
				for n, value := range row {
					if err := carry.Check(f.source.table.Name, f.rows.Columns[n], value); err != nil {
						return err
					}
				}
				before := f.rows.Size()
				f.rows.Add(row)
				return r.withinLimit(size.Add(int64(f.rows.Size()-before)), f.source.table.Name)
			}); err != nil {
				return err
			}
		}
		return nil
	})
	for _, server := range servers {
		for _, f := range fetches[server] {
			f.source.carried.Merge(&f.rows)
		}
	}
	r.gathered, r.sent = size.Load(), r.sent+len(servers)
	return err
}

// writeBranches writes the UNION of a source over shards of one server, with a
// select item for each field.
func (r *read) writeBranches(w *plan.Writer, s *source, shards []int, item func(n int, f plan.Field) plan.Template) {
	items := make([]plan.Template, len(s.Fields))
	for n, f := range s.Fields {
		items[n] = item(n, f)
	}
	list := plan.Join(items, ",")
	for i, shard := range shards {
		scope := &plan.Scope{Refs: r.plan.Refs, Server: s.table.Places[shard].Server, Shard: shard, Reach: s.reach}
		if s.filter != nil {
			scope.Filter = func(w *plan.Writer) { s.filter(w, shard) }
		}
		unionAll(w, i)
		// In the final query, hints go after the user's own SELECT.
		if w.SQL("(SELECT"); s.local == nil || shards[0] != s.local[0] {
			w.MarkHint()
		}
		w.SQL(" ")
		w.Template(list, scope)
		w.Template(s.From, scope)
		w.Template(s.Tail, scope)
		w.SQL(s.Lock, ")")
	}
}

// fieldTypes finds the types of a source's fields, asking a server for those of
// its aggregates.
func (r *read) fieldTypes(s *source) ([]*schema.Column, error) {
	types := make([]*schema.Column, len(s.Fields))
	var list []plan.Template
	for i, f := range s.Fields {
		if types[i] = f.Column; f.Column == nil {
			list = append(list, f.SQL, f.SQL.Wrap("CHARSET(", ")"), f.SQL.Wrap("COLLATION(", ")"))
		}
	}
	if list == nil {
		return types, nil
	}
	return learn(r.plan, &s.From[0], func() ([]*schema.Column, error) {
		// Aggregates over no rows make one row.
		rows, err := r.probe(plan.Concat(plan.Join(list, ", ").Wrap("SELECT ", ""), s.From, plan.SQL(" AND FALSE")), false)
		if err != nil {
			return nil, err
		}
		err = merge.Each(rows, len(list), func(row []driver.Value) error {
			n := 0
			for i, f := range s.Fields {
				if f.Column == nil {
					_, scale, _ := rows.ColumnTypePrecisionScale(n)
					types[i] = carry.TypeOf(rows.ColumnTypeDatabaseTypeName(n), scale, fmt.Sprintf("%s", row[n+1]), fmt.Sprintf("%s", row[n+2]))
					n += 3
				}
			}
			return nil
		})
		return types, err
	})
}
