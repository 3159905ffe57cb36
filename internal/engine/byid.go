package engine

import (
	"errors"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/plan"
)

// byID writes the one row that the statement names, and locks in no other shard.
// It is not done if the row is nowhere to be seen.
func (c *change) byID() (out outcome, done bool, err error) {
	// A statement that has changed nothing can be repeated, unless it fires a trigger.
	repeatable := c.form != nil && !c.table.Triggers.Update
	tried := plan.NoShard
	// Outside a transaction a wrong guess holds no lock, and costs one round trip.
	if repeatable && !c.holdsLocks() {
		guess, ok := c.keyShard, true
		if guess == plan.NoShard {
			guess, ok = c.hint(c.ByID, c.table)
		}
		if ok {
			if out, err = c.at(spotOf(c.table, guess)); err != nil || out.affected > 0 {
				c.ByID.Hint.Score(true)
				return out, true, err
			}
			tried = guess
		}
	}
	// Each further turn means that another writer has moved the row meanwhile.
	const turns = 100
	for range turns {
		shard, found, err := c.holder()
		if !found || err != nil {
			return outcome{}, false, err
		}
		if repeatable && shard != tried && c.stays(shard) {
			if out, err = c.at(spotOf(c.table, shard)); err != nil || out.affected > 0 {
				return out, true, err
			}
		}
		if out, done, err = c.underLock(shard); done || err != nil {
			return out, true, err
		}
		tried = plan.NoShard
	}
	return outcome{}, false, nil
}

// holder finds a shard that seems to hold the row. While it is being moved, a
// look can find it in two shards or in none.
func (c *change) holder() (shard int, found bool, err error) {
	if shard, found = onlyShard(c.locate(c.ByID, c.table)); found {
		return shard, true, nil
	}
	for range 2 {
		for _, g := range byServer(c.table, plan.AllShards(c.table)) {
			rows, err := c.peek(g.server, c.callIn(true, func(w *plan.Writer) {
				for i, shard := range g.shards {
					unionAll(w, i)
					c.writeLookup(w, shard)
				}
			}))
			if err != nil {
				return 0, false, c.ctx.Err() // asking every shard reports any other failure
			}
			if len(rows) > 0 {
				shard, _ := plan.Whole(rows[0][0])
				return int(shard), true, nil
			}
		}
	}
	return 0, false, nil
}

func (c *change) writeLookup(w *plan.Writer, shard int) {
	w.SQL("SELECT ", strconv.Itoa(shard), " FROM ", c.table.Places[shard].Name, " WHERE ", c.ByID.Column.Quoted(), " = ")
	w.Computed(c.Value(c.ByID.Values[0]))
}

// underLock runs the statement if the row is in the shard, where it then stays.
// Only so does a count of 0 prove that there was nothing to change.
func (c *change) underLock(shard int) (out outcome, found bool, err error) {
	err = c.atomically(c.Refs, func() (err error) {
		if found, err = c.exists(c.table.Places[shard].Server, c.callIn(true, func(w *plan.Writer) {
			c.writeLookup(w, shard)
			w.SQL(" FOR UPDATE")
		})); !found || err != nil {
			return err
		}
		if c.form != nil && !c.guarded && c.stays(shard) {
			out, err = c.at(spotOf(c.table, shard))
		} else {
			out, err = c.byRows(shard)
		}
		return err
	})
	return out, found, err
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
