package engine

import (
	"errors"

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

func (x *execution) change(p *plan.Change) (outcome, error) {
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
	if c.form != nil {
		if out, done, err := c.asWritten(); done || err != nil {
			return out, err
		}
	}
	if p.Rows == nil {
		return outcome{}, p.Refusal
	}
	return x.byRows(p)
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
		if c.keyShard, ok = c.table.Router.Store(asStored(c.table.Key, c.Value(*g.Key))); !ok {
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

// asWritten sends the user's statement to the shards, if that is all it takes.
func (c *change) asWritten() (out outcome, done bool, err error) {
	if s, ok := c.place(&c.Route); ok {
		if c.table != nil && !c.stays(s.of(c.Target)) {
			return out, false, nil
		}
		out, err = c.at(s)
		return out, out.affected > 0 || !c.guarded, err
	}
	if c.ByID != nil && c.usable(c.ByID) {
		if len(c.ByID.Values) == 1 {
			out, done, err = c.byID()
		} else if c.Direct != nil && !c.Limited {
			out, done, err = c.byIDs()
		}
		if done || err != nil {
			return out, done, err
		}
	}
	if c.Direct == nil || !c.PerShard || c.Limited {
		return out, false, nil
	}
	shards := c.Shards(&c.Refs[c.Target])
	err = c.atomically(c.Refs, func() (err error) {
		out, err = c.inShards(shards, nil)
		return err
	})
	return out, true, err
}

// byID writes the one row that the statement names, and locks in no other shard.
func (c *change) byID() (out outcome, done bool, err error) {
	// Outside a transaction a wrong guess holds no lock, and costs one round trip.
	if !c.holdsLocks() && !c.table.Triggers.Update {
		guess, ok := c.keyShard, true
		if guess == plan.NoShard {
			guess, ok = c.hint(c.ByID, c.table)
		}
		if ok {
			if out, err = c.at(spotOf(c.table, guess)); err != nil || out.affected > 0 {
				score(c.ByID, true)
				return out, true, err
			}
		}
	}
	where := c.locate(c.ByID, c.table)
	shard, ok := onlyShard(where)
	if !ok || !c.stays(shard) {
		return out, false, nil
	}
	out, err = c.at(spotOf(c.table, shard))
	return out, err != nil || out.affected > 0 || !c.guarded && c.stillAt(where, c.ByID, c.table), err
}

var errMoved = errors.New("shardmysql: a row has moved to another shard")

// byIDs gives each shard the IDs that it holds.
func (c *change) byIDs() (out outcome, done bool, err error) {
	where := c.locate(c.ByID, c.table)
	if where == nil {
		return out, false, nil
	}
	err = c.atomically(c.Refs, func() (err error) {
		if out, err = c.inShards(sortedKeys(where), where); err == nil && out.affected < int64(len(c.ByID.Values)) && !c.stillAt(where, c.ByID, c.table) {
			return errMoved
		}
		return err
	})
	if errors.Is(err, errMoved) {
		return outcome{}, false, nil
	}
	return out, true, err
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
