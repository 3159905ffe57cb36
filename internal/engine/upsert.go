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

// oneByOne writes the rows in their order, each to the shard of the row that it
// conflicts with or else to its own.
func (n *insertion) oneByOne(rows []int) (out outcome, err error) {
	err = n.atomically(n.Refs, func() error {
		for _, row := range rows {
			part, err := n.storeRow(row)
			if err != nil {
				return err
			}
			if out.add(part); len(rows) == 1 {
				out = part
			}
		}
		return n.report(&out)
	})
	return out, err
}

func (n *insertion) storeRow(row int) (out outcome, err error) {
	const attempts = 20
	for range attempts {
		if out, err = n.tryRow(row); n.Conflict == plan.Fail || !isClash(err) && !errors.Is(err, errOvertaken) {
			return out, err
		}
	}
	return out, refusal.New(n.table.Name, "the row that this one conflicts with keeps changing", "run the statement again")
}

func (n *insertion) tryRow(row int) (out outcome, err error) {
	own := n.shards[row]
	claims, err := n.claimsOf([]int{row}, func(u *plan.Unique) bool { return u.Spanning || n.Conflict == plan.Update })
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
	err = n.guarded(slices.DeleteFunc(claims, func(c claim) bool { return !c.Spanning }), func() (err error) {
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
	found := []foundRow{n.predict(&n.Upsert.Outcome, shard, b.computed(0, 0, b.Width()))}
	if err := n.destinations(n.table, &n.Upsert.Outcome, found); err != nil {
		return outcome{}, err
	}
	return n.changeRow(&n.Upsert.Outcome, &found[0], n.Ignore, c.writeCondition, send)
}

// changeRow changes one locked row: it moves it if its key calls for that, applies
// the user's statement, and checks the unique values that may have changed.
func (u *uniqueness) changeRow(o *plan.Outcome, row *foundRow, ignore bool, where func(*plan.Writer), apply func(shard int) (outcome, error)) (out outcome, err error) {
	claims, err := u.claims(&o.Watch, [][]any{row.cells}, []int{row.destination}, func(int, *plan.Unique) bool { return row.changes })
	if err != nil {
		return out, err
	}
	change := func() (err error) {
		if err = u.move(u.table, row.shard, row.destination, ignore, where); err == nil {
			out, err = apply(row.destination)
		}
		return err
	}
	if len(claims) == 0 {
		err = change()
	} else if err = u.guarded(claims, change); isClash(err) && ignore {
		return outcome{}, nil
	}
	return out, u.asDuplicate(err)
}
