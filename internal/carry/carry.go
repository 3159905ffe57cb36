// Package carry takes values out of one server and into another unchanged,
// whatever the connection's character set, protocol and time parsing are.
package carry

import (
	"bytes"
	"encoding/hex"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/router"
)

// lossy is what Read yields for a JSON document that its text does not restore.
// It is not valid JSON, so no document is mistaken for it.
const lossy = "!"

var asUTF8 = []string{"CAST(CAST(", " AS CHAR CHARACTER SET utf8mb4) AS BINARY)"}

// Read wraps an expression of the column's type so that the driver receives it
// as an integer, a float64 or bytes that nothing has converted. The expression
// goes between each two of the pieces.
func Read(c *schema.Column) []string {
	switch c.Class() {
	case schema.Integer, schema.Decimal:
		return []string{"(", ")+0"} // without ZEROFILL's padding, and never a bool
	case schema.Float:
		return []string{"(", ")*1e0"} // FLOAT has too few digits as text, and adding 0 would lose -0
	case schema.Bit, schema.Year:
		return []string{"CAST(", " AS UNSIGNED)"}
	case schema.Text, schema.Bytes, schema.Enum, schema.Geometry:
		return []string{"CAST(", " AS BINARY)"}
	case schema.JSON:
		// MySQL's binary JSON can hold decimals, dates and blobs, which come back
		// from text as doubles and strings.
		const text = " AS CHAR CHARACTER SET utf8mb4)"
		return []string{
			"CAST(IF(CAST(CAST(", text + " AS JSON) <=> ", " AND CAST(CAST(CAST(", text + " AS JSON) AS BINARY) <=> CAST(",
			" AS BINARY), CAST(", text + ", '" + lossy + "') AS BINARY)",
		}
	default:
		return asUTF8
	}
}

// ReadKey is Read for a value that goes to a router, which takes text as UTF-8
// and a TIMESTAMP as an instant.
func ReadKey(c *schema.Column) []string {
	if class := c.Class(); class == schema.Text || class == schema.Enum {
		return asUTF8
	} else if class == schema.Timestamp {
		return []string{"CAST(CONCAT('" + router.InstantPrefix + "', UNIX_TIMESTAMP(", ")) AS BINARY)"}
	}
	return Read(c)
}

// Key is a value that ReadKey gave as a router takes it, to which bytes would be
// in the column's own character set.
func Key(c *schema.Column, value any) any {
	if text, ok := value.([]byte); ok && c.Collation != "" {
		return string(text)
	}
	return Keep(value)
}

// ReadStored is Read for a value that is going to be stored. A TIMESTAMP
// goes InUTC, since in other zones two instants can read the same.
func ReadStored(c *schema.Column) []string {
	if c.Class() == schema.Timestamp {
		return []string{"CAST(IF(UNIX_TIMESTAMP(", ") = 0, '0000-00-00', TIMESTAMP'1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(", ") SECOND) AS BINARY)"}
	}
	return Read(c)
}

// The variables under which a server takes back whatever it has stored.
const (
	InUTC    = "time_zone='+00:00'"
	AnyValue = "sql_mode='NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'"
)

// Check refuses a value that Read could not take whole.
func Check(table string, c *schema.Column, value any) error {
	if text, ok := value.([]byte); ok && c.Class() == schema.JSON && string(text) == lossy {
		return refusal.New(table, "a document in column "+c.Name+" holds a DECIMAL, temporal or binary value, which cannot pass between servers unchanged",
			"store such values in the document as plain numbers or strings, or keep these rows on one server")
	}
	return nil
}

// Literal is SQL for a value that Read gave, fit to store or to compare.
func Literal(c *schema.Column, value any) string {
	text, ok := value.([]byte)
	if !ok {
		return string(appendNumber(nil, value, "NULL"))
	}
	switch c.Class() {
	case schema.Integer, schema.Decimal, schema.Bit, schema.Year:
		return string(text)
	case schema.Bytes, schema.Geometry:
		return "_binary X'" + hex.EncodeToString(text) + "'"
	case schema.Text, schema.Enum:
		return "_" + c.Charset + " X'" + hex.EncodeToString(text) + "'"
	default:
		return "_utf8mb4 X'" + hex.EncodeToString(text) + "'"
	}
}

func appendNumber(sql []byte, value any, null string) []byte {
	switch v := value.(type) {
	case int64:
		return strconv.AppendInt(sql, v, 10)
	case uint64:
		return strconv.AppendUint(sql, v, 10)
	case float64:
		return strconv.AppendFloat(sql, v, 'e', -1, 64)
	case float32:
		return appendNumber(sql, float64(v), null)
	default:
		return append(sql, null...)
	}
}

// Keep copies a value out of the driver's buffer.
func Keep(value any) any {
	if text, ok := value.([]byte); ok {
		return bytes.Clone(text)
	}
	return value
}
