package engine

import (
	"errors"
	"slices"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// errOvertaken means that another writer got in between looking and writing.
var errOvertaken = errors.New("shardmysql: another writer took the unique key meanwhile")

// storeRow writes a row to the shard of the one that it conflicts with, or else
// to its own.
func (n *insertion) storeRow(row int) (out outcome, err error) {
	const attempts = 200
	try := func() (err error) {
		if out, err = n.tryRow(row); err == nil && len(n.shards) == 1 {
			err = n.report(&out)
		}
		return err
	}
	for range attempts {
		if err = n.atomically(n.Refs, try); n.Conflict == plan.Fail || !isClash(err) && !errors.Is(err, errOvertaken) && !n.canRestart(err) {
			return out, err
		}
	}
	return out, refusal.New(n.table.Name, "the row that this one conflicts with keeps changing", "run the statement again")
}

func (n *insertion) tryRow(row int) (out outcome, err error) {
	own := n.shards[row]
	claims, err := n.claimsOf([]int{row}, func(u *plan.Unique) bool { return u.Spanning || n.Conflict == plan.Update && n.meetsElsewhere() })
	if err != nil {
		return out, err
	}
	var replaced int64
	for _, c := range claims {
		if n.Conflict == plan.Fail {
			break
		}
		shards := []int{own}
		if c.Spanning {
			shards = plan.AllShards(n.table)
		}
		shard, found, err := n.find(c, shards)
		switch {
		case err != nil:
			return out, err
		case !found:
		case n.Conflict != plan.Replace:
			return n.hit(row, c, shard)
		case shard != own:
			place := n.table.Places[shard]
			deleted, err := n.write(place.Server, n.callIn(true, func(w *plan.Writer) {
				w.SQL("DELETE FROM ", place.Name, " WHERE ")
				c.writeCondition(w)
			}), false)
			if replaced += deleted.affected; err != nil {
				return out, err
			}
		}
	}
	err = n.guarded(slices.DeleteFunc(claims, func(c claim) bool { return !c.Spanning }), plan.NoShard, func() (err error) {
		if out, err = n.sendTo(own, []int{row}); err == nil && n.Upsert != nil && out.affected > 1 {
			return errOvertaken // and the row that was updated may belong elsewhere now
		}
		return err
	})
	if replaced > 0 {
		out.add(outcome{affected: replaced})
	}
	return out, err
}

// hit sends a row to the shard of the one that has its claim, where the server
// skips it or updates that one.
func (n *insertion) hit(row int, c claim, shard int) (outcome, error) {
	send := func(shard int) (outcome, error) { return n.sendTo(shard, []int{row}) }
	if n.Upsert == nil {
		return send(shard)
	}
	place := n.table.Places[shard]
	call := n.callIn(true, func(w *plan.Writer) {
		w.SQL("SELECT ")
		w.Template(n.Upsert.Items, &plan.Scope{Cells: n.cells[row]})
		w.SQL(" FROM ", place.Name, " AS ", n.Upsert.Alias, " WHERE ")
		c.writeCondition(w)
		w.SQL(" FOR UPDATE")
	})
	call.Once = true // or later arguments would be converted to the types of these
	b, err := n.all(place.Server, txn.Read, call, n.table.Name)
	if err != nil {
		return outcome{}, err
	}
	if len(b.Rows) == 0 {
		return outcome{}, errOvertaken
	}
	if err := convertible(b, 0, n.table.Name, n.Upsert.Columns); err != nil {
		return outcome{}, err
	}
	found := []foundRow{n.predict(&n.Upsert.Outcome, shard, n.storable(b, 0, 0, b.Width()))}
	if err := n.destinations(n.table, &n.Upsert.Outcome, found); err != nil {
		return outcome{}, err
	}
	out, skipped, err := n.changeRow(&n.Upsert.Outcome, &found[0], n.Ignore, c.writeCondition, send)
	if skipped {
		n.lastRowShard, n.lastRowID = shard, 0
	}
	return out, err
}

// meetsElsewhere reports whether the driver has to know which row a new one meets.
func (n *insertion) meetsElsewhere() bool { return n.Upsert != nil || len(n.table.Spanning()) > 0 }
