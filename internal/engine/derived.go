package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// writeRows writes the UNION of a source's local shards and its carried rows.
func (r *read) writeRows(w *plan.Writer, s *source) {
	r.writeBranches(w, s, s.local, func(_ int, f plan.Field) plan.Template {
		if r.Mode.MariaDB && f.Column != nil && f.Column.Class() == schema.Bit && s.carried != nil {
			return f.SQL.Wrap("", "+0 AS "+f.Name) // like the carried ones, or the UNION would make text of both
		}
		return f.SQL.Wrap("", " AS "+f.Name)
	})
	if s.carried != nil {
		unionAll(w, len(s.local))
		r.writeCarried(w, s, s.carried)
	}
}

func (r *read) writeCarried(w *plan.Writer, s *source, rows *carry.Table) {
	names := make([]string, len(s.Fields))
	for i, f := range s.Fields {
		names[i] = f.Name
	}
	before, after := rows.Select(names, r.Mode.MariaDB)
	w.SQL("(", before)
	w.Computed(rows.Document())
	// The LIMIT has the rows stored, so that a join can index them.
	w.SQL(after, noLimit, ")")
}

const noLimit = " LIMIT 18446744073709551615"

// losesType reports whether a UNION, or carrying, changes how a column behaves.
func losesType(c *schema.Column, mariaDB bool) bool {
	return c != nil && (c.Class() == schema.Enum || mariaDB && c.Class() == schema.Bit)
}

// writeDerived writes the query that stands for a source in the final one.
func (r *read) writeDerived(w *plan.Writer, s *source, server int) error {
	whole := len(s.local) == 1 && s.carried == nil
	var lost []int
	for i, f := range s.Fields {
		if !whole && losesType(f.Column, r.Mode.MariaDB) && (f.Column.Class() != schema.Bit || s.carried != nil) {
			lost = append(lost, i)
		}
	}
	switch {
	case lost == nil:
		if r.writeRows(w, s); whole && s.Tail == nil && !r.Mode.MariaDB {
			// Stored, its columns act like a table's. Merged, ORDER BY t.a would mean
			// the item "t.b AS a", and MIN of a FLOAT would be a DOUBLE.
			w.SQL(noLimit)
		}
		return nil
	case r.Mode.MariaDB:
		return r.writeAnchored(w, s, server, lost)
	}
	// JSON_TABLE gives an ENUM its type back, and with it its order and its numbers.
	w.SQL("SELECT ")
	for i, f := range s.Fields {
		if w.Comma(i); slices.Contains(lost, i) {
			w.SQL("typed.", f.Name)
		} else {
			w.SQL("shards.", f.Name)
		}
	}
	w.SQL(" FROM (")
	r.writeRows(w, s)
	w.SQL(") AS shards")
	var values, columns []string
	for n, i := range lost {
		c, name := s.Fields[i].Column, s.Fields[i].Name
		definition := c.ColumnType + " CHARACTER SET " + c.Charset + " COLLATE " + c.Collation
		values, columns = append(values, "shards."+name), append(columns, fmt.Sprintf("%s %s PATH '$[%d]' ERROR ON ERROR", name, definition, n))
	}
	w.SQL(", JSON_TABLE(JSON_ARRAY(", strings.Join(values, ", "), "), '$' COLUMNS(", strings.Join(columns, ", "), ")) AS typed", noLimit)
	return nil
}

// writeAnchored gives columns their types back on MariaDB, whose JSON_TABLE has no
// ENUM. A recursive CTE takes its types from its first SELECT alone, and that one
// reads the columns of real tables.
func (r *read) writeAnchored(w *plan.Writer, s *source, server int, lost []int) error {
	types, err := r.fieldTypes(s)
	if err != nil {
		return err
	}
	var joins, items, names []string
	for i, f := range s.Fields {
		name := plan.Helper("field", i)
		item := "empty." + f.Name
		if f.Table != nil && f.Table.Specimen(server) != "" {
			alias := plan.Helper("specimen", slices.IndexFunc(s.Fields, func(other plan.Field) bool { return other.Table == f.Table }))
			if join := " LEFT JOIN " + f.Table.Specimen(server) + " AS " + alias + " ON FALSE"; !slices.Contains(joins, join) {
				joins = append(joins, join)
			}
			item = alias + "." + f.Column.Quoted()
		}
		if slices.Contains(lost, i) && item == "empty."+f.Name {
			return refusal.New(f.Table.Name, "MariaDB cannot keep the type of column "+f.Column.Name+" in a query across shards", "name the shard key, or select the column through CONCAT()")
		}
		items, names = append(items, item+" AS "+name), append(names, name+" AS "+f.Name)
	}
	w.SQL("WITH RECURSIVE typed AS (SELECT ", strings.Join(items, ", "), ", 0 AS step FROM (SELECT 1) AS seed", strings.Join(joins, ""), " LEFT JOIN ")
	r.writeCarried(w, s, &carry.Table{Columns: types})
	w.SQL(" AS empty ON FALSE UNION ALL SELECT shards.*, 1 FROM typed JOIN (")
	r.writeRows(w, s)
	w.SQL(") AS shards WHERE typed.step = 0) SELECT ", strings.Join(names, ", "), " FROM typed WHERE step = 1", noLimit)
	return nil
}
