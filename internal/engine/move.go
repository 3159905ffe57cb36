package engine

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

const withoutForeignKeys = "foreign_key_checks=0"

// move takes locked rows to another shard as they are, before the user's statement
// gives them the key that belongs there. So it is the server that evaluates that
// statement, checks its foreign keys and fires its triggers, once.
func (x *execution) move(t *schema.Table, from, to int, ignore bool, where func(*plan.Writer)) error {
	switch {
	case from == to:
		return nil
	case ignore:
		return refusal.New(t.Name, "with IGNORE, a row could be moved to its new key's shard and then keep its old key", "leave out IGNORE")
	case t.Triggers.Insert || t.Triggers.Delete:
		return refusal.New(t.Name, "moving a row to its new key's shard would fire the table's INSERT or DELETE triggers", "delete the row and insert it with the new key")
	}
	source, target := t.Places[from], t.Places[to]
	if err := x.checkChildless(t, from, where); err != nil {
		return err
	}
	columns := storedColumns(t)
	if source.Server == target.Server {
		list := columnList(columns)
		if err := x.keepHouse(target.Server, "INSERT", []string{carry.AnyValue, withoutForeignKeys}, func(w *plan.Writer) {
			w.SQL(" INTO ", target.Name, " (", list, ") SELECT ", list, " FROM ", source.Name, " WHERE ")
			where(w)
		}); err != nil {
			return err
		}
	} else {
		rows, err := x.readStored(t, source, where)
		if err == nil {
			err = x.insertStored(t, target, rows, withoutForeignKeys)
		}
		if err != nil {
			return err
		}
	}
	return x.keepHouse(source.Server, "DELETE", []string{withoutForeignKeys}, func(w *plan.Writer) {
		w.SQL(" FROM ", source.Name, " WHERE ")
		where(w)
	})
}

// checkChildless fails if rows in the shard refer to those that are to leave it.
func (x *execution) checkChildless(t *schema.Table, shard int, where func(*plan.Writer)) error {
	for _, key := range t.Children {
		child, err := x.planned.snapshot.Table(x.ctx, key.Child)
		if err != nil {
			return err
		}
		referred, err := x.exists(t.Places[shard].Server, x.callIn(false, func(w *plan.Writer) {
			w.SQL("SELECT 1 FROM ", child.Places[shard].Name, " WHERE @@foreign_key_checks AND (", nameList(key.ChildColumns),
				") IN (SELECT ", nameList(key.ParentColumns), " FROM ", t.Places[shard].Name, " WHERE ")
			where(w)
			w.SQL(" LOCK IN SHARE MODE) LIMIT 1 LOCK IN SHARE MODE")
		}))
		switch {
		case err != nil:
			return err
		case referred && (key.OnUpdate == "CASCADE" || key.OnUpdate == "SET NULL"):
			return refusal.New(t.Name, "the row's new key is in another shard, where foreign key "+key.Name+" of "+key.Child+" cannot follow it",
				"insert the row with its new key, move its children, and delete the old one")
		case referred:
			return refusal.AsServer(1451, "23000", "Cannot delete or update a parent row: a foreign key constraint fails (%s.%s, CONSTRAINT %s FOREIGN KEY (%s) REFERENCES %s (%s))",
				token.QuoteName(x.Database), token.QuoteName(key.Child), token.QuoteName(key.Name), nameList(key.ChildColumns), token.QuoteName(t.Name), nameList(key.ParentColumns))
		}
	}
	return nil
}

// keepHouse runs a write of the driver's own, with variables changed for it alone.
func (x *execution) keepHouse(server int, verb string, variables []string, rest func(*plan.Writer)) error {
	_, err := x.write(server, x.callIn(false, func(w *plan.Writer) {
		w.SQL(verb)
		w.MarkHint()
		if rest(w); variables != nil {
			w.With(variables...)
		}
	}), false)
	return err
}

// readStored locks and reads whole rows, as the literals that store them again.
func (x *execution) readStored(t *schema.Table, from schema.Place, where func(*plan.Writer)) (rows [][]string, err error) {
	columns, size := storedColumns(t), int64(0)
	call := x.callIn(false, func(w *plan.Writer) {
		w.SQL("SELECT ")
		for i, c := range columns {
			w.Comma(i)
			w.SQL(strings.Join(carry.ReadStored(c), c.Quoted()))
		}
		w.SQL(" FROM ", from.Name, " WHERE ")
		where(w)
		w.SQL(noLimit, " FOR UPDATE")
	})
	err = x.each(from.Server, call, func(values []driver.Value) error {
		row := make([]string, len(columns))
		for i, c := range columns {
			if err := carry.Check(t.Name, c, values[i]); err != nil {
				return err
			}
			row[i] = carry.Literal(c, values[i])
			size += int64(len(row[i]))
		}
		rows = append(rows, row)
		return x.withinLimit(size, t.Name)
	})
	return rows, err
}

// insertStored inserts rows that readStored gave.
func (x *execution) insertStored(t *schema.Table, to schema.Place, rows [][]string, variables ...string) error {
	const statementBytes = 1 << 20
	for len(rows) > 0 {
		if err := x.keepHouse(to.Server, "INSERT", append(variables, carry.AnyValue, carry.InUTC), func(w *plan.Writer) {
			w.SQL(" INTO ", to.Name, " (", columnList(storedColumns(t)), ") VALUES ")
			for i, size := 0, 0; len(rows) > 0 && size < statementBytes; i, rows = i+1, rows[1:] {
				row := strings.Join(rows[0], ",")
				w.Comma(i)
				w.SQL("(", row, ")")
				size += len(row)
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

func storedColumns(t *schema.Table) []*schema.Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c *schema.Column) bool { return c.Generated != "" })
}

func columnList(columns []*schema.Column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return nameList(names)
}

func nameList(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = token.QuoteName(name)
	}
	return strings.Join(quoted, ", ")
}
