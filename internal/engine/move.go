package engine

import (
	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

const withoutForeignKeys = "foreign_key_checks=0"

// move takes locked rows to another shard as they are, before the user's statement
// gives them the key that belongs there. So it is the server that evaluates that
// statement, checks its foreign keys and fires its triggers, once.
func (x *execution) move(t *schema.Table, from, to int, where func(*plan.Writer)) error {
	if t.Triggers.Insert || t.Triggers.Delete {
		return refusal.New(t.Name, "moving a row to its new key's shard would fire the table's INSERT or DELETE triggers", "delete the row and insert it with the new key")
	}
	source, target := t.Places[from], t.Places[to]
	if err := x.checkChildless(t, from, where); err != nil {
		return err
	}
	columns := storedColumns(t)
	if source.Server == target.Server {
		list := schema.ColumnList(columns)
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
			w.SQL("SELECT 1 FROM ", child.Places[shard].Name, " WHERE @@foreign_key_checks AND (", tabledef.NameList(key.ChildColumns),
				") IN (SELECT ", tabledef.NameList(key.ParentColumns), " FROM ", t.Places[shard].Name, " WHERE ")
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
				token.QuoteName(x.Database), token.QuoteName(key.Child), token.QuoteName(key.Name), tabledef.NameList(key.ChildColumns), token.QuoteName(t.Name), tabledef.NameList(key.ParentColumns))
		}
	}
	return nil
}
