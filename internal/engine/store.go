package engine

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
)

// errOrderMatters means that rows have to be written in their order, because
// they meet across shards or because the first error is wanted.
var errOrderMatters = errors.New("shardmysql: the rows cannot be written shard by shard")

// store writes the rows.
func (n *insertion) store() (out outcome, err error) {
	all := room(n.few.all[:], len(n.shards))
	for i := range all {
		all[i] = i
	}
	if !n.rowByRow() {
		if out, err = n.together(all); !errors.Is(err, errOrderMatters) {
			return out, err
		}
	}
	if len(all) == 1 { // alone, each of its attempts gives up its locks
		return n.storeRow(0)
	}
	err = n.atomically(n.Refs, func() (err error) {
		if out, err = n.inOrder(all); err == nil {
			err = n.report(&out)
		}
		return err
	})
	return out, err
}

// rowByRow reports whether the rows can never be written together.
func (n *insertion) rowByRow() bool {
	if n.Upsert != nil && !n.Upsert.Tame || n.Extra > 0 {
		return true
	}
	// These show the order of the rows, or which of them were written.
	shows := n.Returning && n.Ignore || n.planned.Uses.SetsID || n.table.Sharded() && n.table.Triggers.Insert
	return shows && len(n.shards) > 1 && (n.Returning || slices.Min(n.shards) != slices.Max(n.shards))
}

// inOrder halves the rows until the halves can be written together, so that a
// few rows that need care do not slow down the rest.
func (n *insertion) inOrder(rows []int) (out outcome, err error) {
	const few = 8
	singly, size := len(rows) <= few || n.rowByRow(), (len(rows)+1)/2
	if singly {
		size = 1
	}
	for some := range slices.Chunk(rows, size) {
		var part outcome
		if singly {
			part, err = n.storeRow(some[0])
			renumber(err, some[0])
		} else if part, err = n.together(some); errors.Is(err, errOrderMatters) {
			part, err = n.inOrder(some)
		}
		if err != nil {
			return out, err
		}
		out.add(part)
	}
	return out, nil
}

// renumber makes the error of a row that was sent alone name its place in the statement.
func renumber(err error, row int) {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		if rest, ok := strings.CutSuffix(e.Message, " at row 1"); ok {
			e.Message = rest + " at row " + strconv.Itoa(row+1)
		}
	}
}

// together writes a run of rows shard by shard, or none of them.
func (n *insertion) together(rows []int) (out outcome, err error) {
	claims, err := n.claimsOf(rows, func(u *plan.Unique) bool { return u.Spanning })
	if err != nil {
		return out, err
	}
	statements, whole := n.statements(rows), len(rows) == len(n.shards)
	write := func() (err error) {
		if out, err = n.send(statements); err == nil && whole {
			err = n.report(&out)
		}
		return err
	}
	// An update can take a value away, after which no search finds that a row of
	// another shard should have met it. And an upsert that is undone keeps gap locks.
	frees := len(statements) > 1 && n.Upsert != nil && len(n.Upsert.Uniques) > 0
	n.looksFirst = frees || n.exclusive && n.holdsLocks()
	switch {
	case frees && repeats(claims):
		return out, errOrderMatters
	case len(claims) > 0:
		err = n.guarded(claims, plan.NoShard, write)
	case len(statements) > 1 || whole && n.uncertain():
		err = n.atomically(n.Refs, write)
	default:
		err = write()
	}
	// A duplicate is found before a missing parent, so a row's own shard can give the wrong error.
	const noParent = 1452
	misleads := len(claims) > 0 && (len(rows) > 1 || refusal.Number(err) == noParent)
	if isClash(err) && n.Conflict != plan.Fail || isAboutRow(err) && (misleads || len(statements) > 1 || !whole) || len(claims) > 0 && n.canRestart(err) {
		n.assignedID, n.looksFirst = 0, n.Conflict == plan.Fail && refusal.Number(err) == noParent
		return outcome{}, errOrderMatters
	}
	return out, err
}

// canRestart reports a deadlock that has undone nothing but this statement. Searches
// and moves take locks that one MySQL would not, so it may be the driver's doing.
func (x *execution) canRestart(err error) bool {
	return err != nil && refusal.Number(err) == refusal.Deadlock && !x.holdsLocks()
}

// isAboutRow reports whether an error is one that a row's values can cause.
func isAboutRow(err error) bool {
	return err != nil && slices.Contains([]uint16{1048, 1062, 1264, 1265, 1292, 1364, 1365, 1366, 1406, 1451, 1452, 1644, 1690, 3140, 3819, 4025}, refusal.Number(err))
}

// claimsOf lists the claims of a run of rows. It leaves out the keys that have a
// generated ID, which no other row has unless the application could have guessed it.
func (n *insertion) claimsOf(rows []int, wanted func(*plan.Unique) bool) ([]claim, error) {
	from, to := rows[0], rows[len(rows)-1]+1
	guessable := slices.ContainsFunc(rows, n.generated) && n.idSource().Predictable()
	return n.claims(&n.Watch, n.cells[from:to], n.shards[from:to], func(i int, u *plan.Unique) bool {
		return wanted(u) && (guessable || !n.generated(from+i) || !u.Index.Has(n.table.ID))
	})
}
