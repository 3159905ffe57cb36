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
		case t.Columns[i].Class() == schema.Year && value != nil && Literal(t.Columns[i], value) == "0":
			t.rows = append(t.rows, `"0000"`...) // JSON_TABLE reads 0 as 2000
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
		// Without ERROR ON ERROR a value that does not fit would become NULL.
		definitions[i] = fmt.Sprintf("%s %s PATH '$[%d]' ERROR ON ERROR", name, columnType, i)
		if model := modelType(c); model != "" {
			// Bytes take the collation of a column that they are mixed with, and
			// its rank too. That of a COLLATE clause would beat other columns'.
			definitions[i] += fmt.Sprintf(", like_%s %s PATH '$.none'", name, model)
			item = fmt.Sprintf("LEFT(COALESCE(%s, like_%s), %d)", item, name, longest(c))
		}
		items[i] = item + " AS " + names[i]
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

// modelType is a type with the collation of a string column, and "" for others.
func modelType(c *schema.Column) string {
	switch c.Class() {
	case schema.Text, schema.Enum:
		return "VARCHAR(1) CHARACTER SET " + c.Charset + " COLLATE " + c.Collation
	case schema.Bytes:
		return "VARBINARY(1)"
	default:
		return ""
	}
}

// Short strings stay short, so that the server can index and sort them. The
// length of long ones is bounded too, or the server's sums of it overflow to 0.
const longestShort, longestLong = 1024, 1<<30 - 1

func longest(c *schema.Column) int64 {
	if c.Length > 0 && c.Length <= longestShort {
		return c.Length
	}
	return longestLong
}

// restore gives the type of a column in JSON_TABLE, and the expression that
// makes the original value of it, or its bytes if it is a string.
func restore(c *schema.Column, name string, mariaDB bool) (columnType, item string) {
	switch {
	case c.Class() == schema.Bit && mariaDB:
		return "BIGINT UNSIGNED", name
	case c.Class() == schema.Bit:
		// JSON_TABLE mixes up the bits of a byte that is not full.
		bits, _ := strconv.Atoi(strings.Trim(c.ColumnType, "bit()"))
		return fmt.Sprintf("BIT(%d)", (bits+7)/8*8), name
	case !inHex(c):
		return strings.TrimSuffix(c.ColumnType, " zerofill"), name
	}
	columnType, bytes := "LONGTEXT CHARACTER SET ascii", fmt.Sprintf("UNHEX(LEFT(%s, %d))", name, longestLong)
	if longest(c) <= longestShort {
		columnType, bytes = fmt.Sprintf("VARCHAR(%d) CHARACTER SET ascii", 8*c.Length), "UNHEX("+name+")"
	}
	switch c.Class() {
	case schema.JSON:
		return columnType, "CAST(CONVERT(" + bytes + " USING utf8mb4) AS JSON)"
	case schema.Other:
		return columnType, "CAST(CONVERT(" + bytes + " USING utf8mb4) AS " + c.ColumnType + ")"
	default:
		return columnType, bytes
	}
}
