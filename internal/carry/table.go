package carry

import (
	"database/sql/driver"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/schema"
)

// Table collects rows for JSON_TABLE, the one way to hand rows to a query that
// needs no DDL and works in read-only and XA transactions.
type Table struct {
	Columns []*schema.Column
	rows    []byte
}

// Add appends a row of values that Read gave.
func (t *Table) Add(row []driver.Value) {
	if len(t.rows) > 0 {
		t.rows = append(t.rows, ',')
	}
	t.rows = append(t.rows, '[')
	for i, value := range row {
		if i > 0 {
			t.rows = append(t.rows, ',')
		}
		text, ok := value.([]byte)
		switch {
		case !ok:
			t.rows = appendNumber(t.rows, value, "null")
		case inHex(t.Columns[i]):
			t.rows = append(hex.AppendEncode(append(t.rows, '"'), text), '"')
		default:
			t.rows = append(append(append(t.rows, '"'), text...), '"')
		}
	}
	t.rows = append(t.rows, ']')
}

// Merge takes over the rows of another table with the same columns.
func (t *Table) Merge(other *Table) {
	if len(t.rows) > 0 && len(other.rows) > 0 {
		t.rows = append(t.rows, ',')
	}
	t.rows = append(t.rows, other.rows...)
}

// Size is the length of the document.
func (t *Table) Size() int { return len(t.rows) }

// Document is the rows as JSON: ASCII, with no backslash and no single quote.
func (t *Table) Document() string { return "[" + string(t.rows) + "]" }

// Select is the SQL on either side of the document that turns it back into
// rows, under the quoted names.
func (t *Table) Select(names []string, mariaDB bool) (before, after string) {
	items, definitions := make([]string, len(names)), make([]string, len(names))
	for i, c := range t.Columns {
		name := "c" + strconv.Itoa(i)
		columnType, item := restore(c, name, mariaDB)
		items[i] = item + " AS " + names[i]
		// Without ERROR ON ERROR a value that does not fit would become NULL.
		definitions[i] = fmt.Sprintf("%s %s PATH '$[%d]' ERROR ON ERROR", name, columnType, i)
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM JSON_TABLE(",
		", '$[*]' COLUMNS(" + strings.Join(definitions, ", ") + ")) AS carried"
}

// inHex reports whether the type's values can hold any byte.
func inHex(c *schema.Column) bool {
	switch c.Class() {
	case schema.Text, schema.Bytes, schema.Enum, schema.Geometry, schema.JSON, schema.Other:
		return true
	default:
		return false
	}
}

// restore gives the type of a column in JSON_TABLE, and the expression that
// makes the original value of it.
func restore(c *schema.Column, name string, mariaDB bool) (columnType, item string) {
	if !inHex(c) {
		if c.Class() == schema.Bit && mariaDB {
			return "BIGINT UNSIGNED", name
		}
		return strings.TrimSuffix(c.ColumnType, " zerofill"), name
	}
	// Short strings stay short, so that the server can index and sort them.
	const longestShort = 1024
	// The server's sum for the length of UNHEX of a whole LONGTEXT overflows to 0.
	columnType, length, bytes := "LONGTEXT", "", "UNHEX(LEFT("+name+", 1073741823))"
	if c.Length > 0 && c.Length <= longestShort {
		columnType, length, bytes = fmt.Sprintf("VARCHAR(%d)", 8*c.Length), fmt.Sprintf("(%d)", c.Length), "UNHEX("+name+")"
	}
	columnType += " CHARACTER SET ascii"
	switch c.Class() {
	case schema.Text, schema.Enum:
		return columnType, fmt.Sprintf("CAST(%s AS CHAR%s CHARACTER SET %s) COLLATE %s", bytes, length, c.Charset, c.Collation)
	case schema.JSON:
		return columnType, "CAST(CONVERT(" + bytes + " USING utf8mb4) AS JSON)"
	case schema.Other:
		return columnType, "CAST(CONVERT(" + bytes + " USING utf8mb4) AS " + c.ColumnType + ")"
	default:
		return columnType, bytes
	}
}
