package engine

import (
	"database/sql/driver"
	"slices"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// A change is an UPDATE or DELETE in one execution.
type change struct {
	*execution
	*plan.Change
	table *schema.Table // the target, if it is sharded
	// form is the statement as it can go to a shard, if it can. With a guard it may
	// pass over its row, and then only a change proves anything.
	form     *plan.Direct
	guarded  bool
	keyShard int // the shard of the key that it assigns, or NoShard
}

// change starts again after a deadlock that undid nothing else: searching the
// shards for a row that others move takes locks that one MySQL would not.
func (x *execution) change(p *plan.Change) (out outcome, err error) {
	const attempts = 20
	for range attempts {
		if out, err = x.tryChange(p); !x.canRestart(err) || x.planned.Uses.Variables != nil {
			break
		}
	}
	return out, err
}

func (x *execution) tryChange(p *plan.Change) (outcome, error) {
	c := change{execution: x, Change: p, form: p.Direct, keyShard: plan.NoShard}
	if p.Target >= 0 {
		c.table = p.Refs[p.Target].Table
	}
	if x.planned.Uses.SetsID || p.Target < 0 {
		if err := x.handOverLastID(); err != nil {
			return outcome{}, err
		}
	}
	if p.Guard != nil {
		c.tryGuard()
	}
	if x.conn.ReadOnly() && p.Target >= 0 {
		return outcome{}, errReadOnly()
	}
	s, placed := c.place(&c.Route)
	byID := p.ByID != nil && c.usable(p.ByID)
	var out outcome
	var done bool
	var err error
	switch {
	case placed && c.form != nil && (c.table == nil || c.stays(s.of(p.Target))):
		out, err = c.at(s)
		done = out.affected > 0 || !c.guarded
	case placed:
	case byID && len(p.ByID.Values) == 1:
		out, done, err = c.byID()
	case byID && p.Direct != nil && !p.Limited:
		out, done, err = c.byIDs()
	}
	switch {
	case done || err != nil:
		return out, err
	case p.Counted != nil:
		return c.counted()
	case p.Direct != nil && p.PerShard && !p.Limited:
		return c.perShard()
	}
	return c.byRows(plan.NoShard)
}

// tryGuard takes the guarded form if the arguments allow it.
func (c *change) tryGuard() {
	g := c.Guard
	for i, v := range g.Values {
		if !g.Columns[i].Suits(c.Value(v)) {
			return
		}
	}
	if g.Key != nil {
		var ok bool
		if c.keyShard, ok = c.table.Router.Store(c.asStored(c.table.Key, c.Value(*g.Key))); !ok {
			return
		}
	}
	c.form, c.guarded = g.Direct, !g.Exact
}

// stays reports whether a row of the shard is still in the right one afterwards.
func (c *change) stays(shard int) bool { return c.keyShard == plan.NoShard || c.keyShard == shard }

func (c *change) at(s spot) (outcome, error) {
	return c.write(s.server, c.direct(c.form, c.Refs, s), c.Returning)
}

// perShard sends the user's statement to each shard that it may change.
func (c *change) perShard() (out outcome, err error) {
	err = c.atomically(c.Refs, func() error {
		for _, g := range byServer(c.table, c.Shards(&c.Refs[c.Target])) {
			const perQuery = 64
			for shards := range slices.Chunk(g.shards, perQuery) {
				shards, err := c.matching(g.server, shards)
				if err != nil {
					return err
				}
				part, err := c.inShards(shards, nil)
				if out.add(part); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return out, err
}

// matching leaves out, with one query, the shards in which no row meets the
// condition. It keeps one at least, to raise the statement's errors.
func (c *change) matching(server int, shards []int) (matched []int, err error) {
	const worthwhile, mostValues = 8, 100
	ref := &c.Refs[c.Target]
	if c.Matches == nil || len(shards) < worthwhile || len(c.Matches) > mostValues || c.Matches.Has(plan.InList) || len(c.Shards(ref)) < len(c.table.Places) {
		return shards, nil
	}
	if err := c.each(server, c.call(func(w *plan.Writer) {
		for i, shard := range shards {
			unionAll(w, i)
			w.SQL("(SELECT ", strconv.Itoa(shard))
			w.Template(c.Matches, &plan.Scope{Refs: c.Refs, Server: server, Shard: shard})
			w.SQL(")")
		}
	}), func(row []driver.Value) error {
		shard, _ := plan.Whole(row[0])
		matched = append(matched, int(shard))
		return nil
	}); err != nil {
		return nil, err
	}
	// What is a warning in a query can be an error in a write.
	if warned, err := c.exists(server, backend.Call{SQL: "SHOW WARNINGS LIMIT 1"}); warned || err != nil {
		return shards, err
	}
	if matched == nil {
		return shards[:1], nil
	}
	return matched, nil
}

// counted deletes from one shard after another until the limit is used up.
func (c *change) counted() (out outcome, err error) {
	limit, err := c.window(&plan.Limit{Count: c.Limit})
	if err != nil {
		return out, err
	}
	err = c.atomically(c.Refs, func() error {
		for _, g := range byServer(c.table, c.Shards(&c.Refs[c.Target])) {
			for _, shard := range g.shards {
				scope := &plan.Scope{Refs: c.Refs, Server: g.server, Shard: shard, Reach: limit.count - uint64(out.affected)}
				part, err := c.write(g.server, c.fill(c.Counted, scope), c.Returning)
				if out.add(part); err != nil || uint64(out.affected) == limit.count {
					return err
				}
			}
		}
		return nil
	})
	return out, err
}

func (c *change) inShards(shards []int, located map[int][]plan.Value) (out outcome, err error) {
	for _, g := range byServer(c.table, shards) {
		for _, shard := range g.shards {
			part, err := c.at(spot{server: g.server, shard: shard, located: located})
			if err != nil {
				return out, err
			}
			out.add(part)
		}
	}
	return out, nil
}
