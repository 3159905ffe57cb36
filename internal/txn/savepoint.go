package txn

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/refusal"
)

// A mark is a logical savepoint. A server learns of it only before its next
// statement, so one that joins later needs no special case, and marks with
// nothing between them share one savepoint there.
//
// link.savepoints holds the server's savepoint numbers for a prefix of the
// marks. Numbers are reused, which replaces the old savepoint: none is released.
type mark struct {
	name    string
	private bool // set by Atomic; these are always on top
}

func savepointName(number int) string { return "_shardmysql_" + strconv.Itoa(number) }

func (l *link) setSavepoints(ctx context.Context, a Access) error {
	marks := l.owner.tx.marks
	want := len(marks)
	for a != Write && want > 0 && marks[want-1].private {
		want--
	}
	have := len(l.savepoints)
	if have >= want {
		return nil
	}
	number := 0
	if have > 0 {
		number = l.savepoints[have-1] + 1
	}
	if err := l.Run(ctx, "SAVEPOINT "+savepointName(number)); err != nil {
		return err
	}
	for range want - have {
		l.savepoints = append(l.savepoints, number)
	}
	return nil
}

// Savepoint sets a savepoint, replacing one of the same name. Outside a
// transaction it does nothing, as on MySQL.
func (c *Conn) Savepoint(_ context.Context, name string) error {
	if c.broken || c.tx.failure != nil {
		return c.refusal()
	}
	if c.openIfManual(); !c.tx.open {
		return nil
	}
	if i, err := c.findMark(name); err == nil {
		c.deleteMarks(i, i+1)
	}
	c.tx.marks = append(c.tx.marks, mark{name: name})
	return nil
}

// RollbackTo undoes the work since a savepoint, and forgets the later ones.
func (c *Conn) RollbackTo(ctx context.Context, name string) error {
	i, err := c.findMark(name)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return c.undo(ctx, i)
}

// Release forgets a savepoint and the later ones.
func (c *Conn) Release(_ context.Context, name string) error {
	i, err := c.findMark(name)
	if err == nil {
		c.deleteMarks(i, len(c.tx.marks))
	}
	return err
}

func (c *Conn) findMark(name string) (int, error) {
	i := slices.IndexFunc(c.tx.marks, func(m mark) bool { return !m.private && strings.EqualFold(m.name, name) })
	if i < 0 || c.tx.failure != nil { // a full rollback takes the savepoints with it
		return 0, refusal.AsServer(errNoSavepoint, "42000", "SAVEPOINT %s does not exist", name)
	}
	return i, nil
}

func (c *Conn) deleteMarks(from, to int) {
	c.tx.marks = slices.Delete(c.tx.marks, from, to)
	for i := range c.links {
		l := &c.links[i]
		n := len(l.savepoints)
		l.savepoints = slices.Delete(l.savepoints, min(from, n), min(to, n))
	}
}

// undo rolls every server back to mark i. If one cannot, the transaction fails.
func (c *Conn) undo(ctx context.Context, i int) error {
	ctx, cancel := detach(ctx)
	defer cancel()
	for s := range c.links {
		l := &c.links[s]
		if len(l.savepoints) <= i {
			continue
		}
		if err := l.Run(ctx, "ROLLBACK TO SAVEPOINT "+savepointName(l.savepoints[i])); err != nil {
			c.fail(l.failed(err, inspect))
			c.rollBackParts(ctx)
			return c.tx.failure
		}
	}
	c.deleteMarks(i+1, len(c.tx.marks))
	return nil
}

var errPanicked = errors.New("shardmysql: the statement panicked")

// Atomic makes the statements that f runs take effect together or not at all.
// Outside a transaction it opens one; inside, an error undoes f's work alone.
// Calls may nest. f must close the rows that it opens.
func (c *Conn) Atomic(ctx context.Context, f func() error) (err error) {
	if c.broken || c.tx.failure != nil {
		return c.refusal()
	}
	c.openIfManual()
	outermost, depth := !c.tx.open, len(c.tx.marks)
	if outermost {
		c.open(byAtomic)
	} else {
		c.tx.marks = append(c.tx.marks, mark{private: true})
	}
	defer func() {
		switch {
		case outermost && err == nil:
			err = c.Commit(ctx)
		case outermost:
			_ = c.Rollback(ctx)
		case len(c.tx.marks) > depth: // unless f ended the transaction
			if err != nil && c.tx.failure == nil {
				_ = c.undo(ctx, depth)
			}
			// A lost transaction outranks an error that callers take for the statement's alone.
			if c.tx.failure != nil && !errors.Is(c.tx.failure, err) {
				err = c.tx.failure
			}
			c.deleteMarks(depth, len(c.tx.marks))
		}
	}()
	err = errPanicked
	return f()
}
