package engine

import (
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/txn"
)

var errIgnored = errors.New("shardmysql: IGNORE has left a moved row as it was")

// changeRow changes locked rows that go the same way: it moves them if their key
// calls for that, applies the user's statement, and checks the unique values that
// may have changed. With IGNORE, it takes one row and may skip it.
func (u *uniqueness) changeRow(o *plan.Outcome, row *foundRow, ignore bool, where func(*plan.Writer), apply func(shard int) (outcome, error)) (out outcome, skipped bool, err error) {
	claims, err := u.claims(&o.Watch, [][]any{row.cells}, []int{row.destination}, func(int, *plan.Unique) bool { return row.changes })
	if err != nil {
		return out, false, err
	}
	moves := row.shard != row.destination
	change := func() (err error) {
		if moves {
			if err = u.move(u.table, row.shard, row.destination, where); err == nil {
				err = u.outwaitSearches(o.Spanning, row, where)
			}
		}
		if err == nil {
			out, err = apply(row.destination)
		}
		if err == nil && moves && ignore {
			err = u.checkPlaced(row.destination, where)
		}
		return err
	}
	if len(claims) > 0 || moves && ignore {
		err = u.guarded(claims, row.shard, change)
	} else {
		err = change()
	}
	if ignore && (isClash(err) || errors.Is(err, errIgnored)) {
		if out = (outcome{}); u.conn.engine.layout.Options.ClientFoundRows {
			out.affected = 1
		}
		return out, true, nil
	}
	return out, false, u.asDuplicate(err)
}

// checkPlaced returns errIgnored if a row that was moved to a shard does not belong there.
func (u *uniqueness) checkPlaced(shard int, where func(*plan.Writer)) error {
	t := u.table
	return u.each(t.Places[shard].Server, u.callIn(false, func(w *plan.Writer) {
		w.SQL("SELECT ", strings.Join(carry.ReadKey(t.Key), t.Key.Quoted()), " FROM ", t.Places[shard].Name, " WHERE ")
		where(w)
	}), func(row []driver.Value) error {
		own, err := shardOfStored(t, row[0])
		if err == nil && own != shard {
			return errIgnored
		}
		return err
	})
}

// outwaitSearches waits for writers that have stored a unique value of the rows
// just moved. One that has searched the destination already would otherwise find
// the source empty too, once the move has committed.
func (u *uniqueness) outwaitSearches(uniques []plan.Unique, row *foundRow, where func(*plan.Writer)) error {
	others := slices.DeleteFunc(plan.AllShards(u.table), func(shard int) bool { return shard == row.shard || shard == row.destination })
	if len(uniques) == 0 || len(others) == 0 {
		return nil
	}
	place := u.table.Places[row.destination]
	call := u.callIn(true, func(w *plan.Writer) {
		w.SQL("SELECT 0")
		for _, unique := range uniques {
			for _, part := range unique.Parts {
				w.SQL(", ", part.Part)
			}
		}
		w.SQL(" FROM ", place.Name, " WHERE ")
		where(w)
		w.SQL(noLimit)
	})
	call.Once = len(call.Args) == 0
	b, err := u.all(place.Server, txn.Read, call, u.table.Name)
	if err != nil {
		return err
	}
	var claims []claim
	for i, from := 0, 1; i < len(uniques); i, from = i+1, from+len(uniques[i].Parts) {
		for r := range b.Rows {
			if values := b.computed(r, from, from+len(uniques[i].Parts)); !slices.Contains(values, nil) {
				claims = append(claims, claim{&uniques[i], values, row.destination})
			}
		}
	}
	for {
		err := u.search(claims, others)
		c, ok := errors.AsType[*clash](err)
		if !ok {
			return err
		}
		// A value that stays was in two shards before, which is not this statement's fault.
		if held, err := u.held(c.claim, c.shard, true); held || err != nil {
			return err
		}
	}
}
