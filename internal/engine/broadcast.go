package engine

import (
	"slices"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// broadcast writes every copy of a table, home's first: its locks put concurrent
// writers in the same order for all.
func (x *execution) broadcast(p *plan.Broadcast) (out outcome, err error) {
	if len(p.Tables[0].Places) == 1 {
		return x.dispatch(p.First)
	}
	generates, repeatable := x.autoIDs(p)
	if !repeatable && p.Refusal != nil {
		return out, p.Refusal
	}
	if err := x.handOverLastID(); err != nil {
		return out, err
	}
	err = x.atomically(p.Refs, func() (err error) {
		if repeatable {
			out, err = x.replay(p, generates)
		} else {
			out, err = x.copyDifference(p)
		}
		return err
	})
	return out, err
}

// autoIDs reports whether home will number all rows, and whether the statement can
// be repeated: the copies can follow its numbering only if it has no gaps.
func (x *execution) autoIDs(p *plan.Broadcast) (generates, repeatable bool) {
	missing := 0
	for _, input := range p.AutoIDs {
		if input.SQL != nil {
			return false, false
		}
		if input.Value == nil || x.Value(*input.Value) == nil {
			missing++
		} else if id, whole := plan.Whole(x.Value(*input.Value)); !whole || id == 0 {
			return false, false
		}
	}
	generates = missing > 0
	return generates, p.Replay != nil && (!generates || missing == len(p.AutoIDs) && p.Conflict == plan.Fail && !p.Returning)
}

func (x *execution) replay(p *plan.Broadcast, generates bool) (first outcome, err error) {
	for i, place := range p.Tables[0].Places {
		if i > 0 && generates {
			if _, err := x.conn.Conn.Exec(x.ctx, place.Server, txn.Aside, backend.Call{SQL: "SET insert_id = " + strconv.FormatUint(uint64(first.id), 10)}); err != nil {
				return first, err
			}
		}
		out, err := x.write(place.Server, x.fill(p.Replay, &plan.Scope{Refs: p.Refs, Server: place.Server, Shard: i, Copy: true}), p.Returning)
		switch {
		case err != nil:
			return first, err
		case i == 0:
			first = out
		case out.affected != first.affected || generates && out.id != first.id:
			return first, refusal.New(p.Tables[0].Name, "its copy in database "+place.Database+" does not take this write as home's does",
				"if that repeats, the copies differ: restore that one from home's")
		}
	}
	return first, nil
}

// copyDifference runs the statement on home alone, and applies what it changed.
func (x *execution) copyDifference(p *plan.Broadcast) (out outcome, err error) {
	everything := func(w *plan.Writer) { w.SQL("TRUE") }
	before := make([][][]string, len(p.Tables))
	for i, t := range p.Tables {
		if before[i], err = x.readStored(t, t.Places[0], everything); err != nil {
			return out, err
		}
	}
	if home, passes := p.First.(*plan.Home); passes {
		out, err = x.write(0, x.forHome(home.SQL), p.Returning)
	} else {
		out, err = x.dispatch(p.First)
	}
	for i, t := range p.Tables {
		var after [][]string
		if err == nil {
			after, err = x.readStored(t, t.Places[0], everything)
		}
		for _, place := range t.Places[1:] {
			if err == nil {
				err = x.applyDifference(t, place, before[i], after)
			}
		}
	}
	return out, err
}

// applyDifference makes a copy that held the rows before hold those after.
func (x *execution) applyDifference(t *schema.Table, to schema.Place, before, after [][]string) error {
	keyed := hasStoredIdentity(t) // or else all rows count as one that is replaced
	old, remains := map[string][]string{}, map[string]bool{}
	for _, row := range before {
		old[storedCondition(t, row)] = row
	}
	var added, changed [][]string
	for _, row := range after {
		where := storedCondition(t, row)
		if remains[where] = keyed; old[where] == nil || !keyed {
			added = append(added, row)
		} else if !slices.Equal(old[where], row) {
			changed = append(changed, row)
		}
	}
	for where := range old {
		if !remains[where] {
			if err := x.keepHouse(to.Server, "DELETE", []string{carry.InUTC}, func(w *plan.Writer) { w.SQL(" FROM ", to.Name, " WHERE ", where) }); err != nil {
				return err
			}
		}
	}
	if err := x.updateStored(t, to, changed); err != nil {
		return err
	}
	return x.insertStored(t, to, added)
}

// updateStored overwrites rows. Home's order is not known, so a row whose unique
// value is still taken waits for the next pass, which goes the other way.
func (x *execution) updateStored(t *schema.Table, to schema.Place, rows [][]string) error {
	const duplicate = 1062
	for len(rows) > 0 {
		var waiting [][]string
		var taken error
		for _, row := range rows {
			err := x.keepHouse(to.Server, "UPDATE", []string{carry.InUTC, carry.AnyValue}, func(w *plan.Writer) {
				w.SQL(" ", to.Name, " SET ")
				for i, c := range storedColumns(t) {
					w.Comma(i)
					w.SQL(c.Quoted(), " = ", row[i])
				}
				w.SQL(" WHERE ", storedCondition(t, row))
			})
			if refusal.Number(err) == duplicate {
				waiting, taken = append(waiting, row), err
			} else if err != nil {
				return err
			}
		}
		if len(waiting) == len(rows) {
			return taken
		}
		rows = waiting
		slices.Reverse(rows)
	}
	return nil
}
