package engine

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
)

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
			switch c.Class() {
			case schema.Enum: // by number: a member '' reads like the error value
				w.SQL("CAST(", c.Quoted(), " AS UNSIGNED)")
			case schema.Float: // with all its digits, and the sign of a zero
				w.SQL(c.Quoted(), "*1e0")
			default:
				w.SQL(strings.Join(carry.ReadStored(c), c.Quoted()))
			}
		}
		w.SQL(" FROM ", from.Name, " WHERE ")
		where(w)
		w.SQL(noLimit, " FOR UPDATE")
	})
	lossy := map[[2]int]error{} // by row and column
	err = x.each(from.Server, call, func(values []driver.Value) error {
		row := make([]string, len(columns))
		for i, c := range columns {
			if err := carry.Check(t.Name, c, values[i]); err != nil {
				lossy[[2]int{len(rows), i}] = err
			}
			if row[i] = carry.Literal(c, values[i]); c.Class() == schema.Enum && values[i] != nil {
				row[i] = idText(values[i])
			}
			size += int64(len(row[i]))
		}
		rows = append(rows, row)
		return x.withinLimit(size, t.Name)
	})
	for at, refused := range lossy {
		if err == nil {
			row := rows[at[0]]
			if row[at[1]], err = x.readDocument(t, from, columns[at[1]], row); err == nil && row[at[1]] == "" {
				err = refused
			}
		}
	}
	return rows, err
}

// readDocument asks for the types in a JSON document that its text does not
// restore. It returns SQL for the document, or "" if there is none.
func (x *execution) readDocument(t *schema.Table, from schema.Place, c *schema.Column, row []string) (string, error) {
	if !hasStoredIdentity(t) {
		return "", nil
	}
	read := func(item string) (text string, err error) {
		err = x.each(from.Server, x.callIn(false, func(w *plan.Writer) {
			w.SQL("SELECT")
			w.MarkHint()
			w.SQL(" CAST(", item, " AS BINARY) FROM ", from.Name, " WHERE ", storedCondition(t, row), " FOR UPDATE")
			w.With(carry.InUTC)
		}), func(values []driver.Value) error {
			text = idText(values[0])
			return nil
		})
		return text, err
	}
	document, err := read(c.Quoted())
	if err != nil {
		return "", err
	}
	leaves := carry.Leaves(document)
	var list strings.Builder
	for _, leaf := range leaves {
		list.WriteString(", JSON_TYPE(JSON_EXTRACT(" + c.Quoted() + ", " + leaf.Path + "))")
	}
	items, err := read("CONCAT_WS(','" + list.String() + ")")
	types := strings.Split(items, ",")
	if err != nil || len(types) != len(leaves) {
		return "", err
	}
	for i := range leaves {
		leaves[i].Type = types[i]
	}
	return carry.Restored(document, leaves), nil
}

func hasStoredIdentity(t *schema.Table) bool {
	identity := t.Identity()
	return identity != nil && !slices.ContainsFunc(identity, func(c *schema.Column) bool { return c.Generated != "" })
}

// storedCondition finds a row that readStored gave. Without a stored identity it finds all.
func storedCondition(t *schema.Table, row []string) string {
	terms := []string{"TRUE"}
	if hasStoredIdentity(t) {
		for i, c := range storedColumns(t) {
			if slices.Contains(t.Identity(), c) {
				terms = append(terms, c.Quoted()+" = "+row[i])
			}
		}
	}
	return strings.Join(terms, " AND ")
}

// insertStored inserts rows that readStored gave.
func (x *execution) insertStored(t *schema.Table, to schema.Place, rows [][]string, variables ...string) error {
	const statementBytes = 1 << 20
	for len(rows) > 0 {
		if err := x.keepHouse(to.Server, "INSERT", append(variables, carry.AnyValue, carry.InUTC), func(w *plan.Writer) {
			w.SQL(" INTO ", to.Name, " (", schema.ColumnList(storedColumns(t)), ") VALUES ")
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
