package carry

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/router"
)

// Computed turns the result of any expression, read in the binary protocol with
// the driver's name for its type, into a value that means the same when it is
// sent back or routed.
func Computed(value any, typeName string) any {
	switch v := value.(type) {
	case float32:
		return float64(v)
	case []byte:
		switch {
		case typeName == "DECIMAL":
			return router.Decimal(v)
		case strings.HasSuffix(typeName, "BIGINT"): // the driver's form above MaxInt64
			n, _ := strconv.ParseUint(string(v), 10, 64)
			return n
		case typeName == "BIT":
			var n uint64
			for _, b := range v {
				n = n<<8 | uint64(b)
			}
			return n
		case isBinary(typeName):
			return router.Hex(bytes.Clone(v))
		}
		return string(v)
	}
	return value
}

// Converts reports whether a column stores the same for what Computed gives as
// for the original. It does not where a type has a number besides its text, or
// where the text of a time would be read as a date, or the reverse.
func Converts(typeName string, to *schema.Column) bool {
	switch class := to.Class(); {
	case to.TakesNumber():
		return !slices.Contains([]string{"ENUM", "SET", "DATE", "DATETIME", "TIMESTAMP", "TIME"}, typeName)
	case class == schema.Date, class == schema.Timestamp:
		return typeName != "TIME"
	case class == schema.Time:
		return typeName != "DATE"
	}
	return true
}

// Printed is the server's text for a value that the driver has parsed as a time.
func Printed(t time.Time, typeName string, scale int) string {
	layout, zero := "2006-01-02 15:04:05.000000", "0000-00-00 00:00:00.000000"
	length := len(time.DateTime)
	if typeName == "DATE" {
		length = len(time.DateOnly)
	} else if scale > 0 {
		length += 1 + min(scale, 6)
	}
	if t.IsZero() {
		return zero[:length]
	}
	return t.Format(layout[:length])
}

func isBinary(typeName string) bool {
	return strings.HasSuffix(typeName, "BLOB") || strings.HasSuffix(typeName, "BINARY") || typeName == "GEOMETRY" || typeName == "VECTOR"
}

// TypeOf describes an expression as a column, from what the driver reports of
// it and its CHARSET() and COLLATION(), which matter only for text.
func TypeOf(typeName string, scale int64, charset, collation string) *schema.Column {
	base, unsigned := strings.CutPrefix(strings.ToLower(typeName), "unsigned ")
	c := &schema.Column{Nullable: true}
	c.DataType, c.ColumnType = base, base
	switch class := c.Class(); {
	case base == "boolean", base == "null":
		c.DataType, c.ColumnType = "tinyint", "tinyint"
	case class == schema.Integer && unsigned:
		c.ColumnType += " unsigned"
	case class == schema.Decimal:
		c.ColumnType = fmt.Sprintf("decimal(65,%d)", scale)
	case class == schema.Bit:
		c.ColumnType = "bit(64)"
	case base == "datetime", base == "timestamp", base == "time":
		c.ColumnType = fmt.Sprintf("%s(%d)", base, min(scale, 6))
	case class == schema.Text, class == schema.Enum:
		c.DataType, c.ColumnType, c.Charset, c.Collation = "longtext", "longtext", charset, collation
	}
	return c
}

// Bytes undoes Computed for a value that was read as bytes.
func Bytes(value any) any {
	if b, ok := value.(router.Hex); ok {
		return []byte(b)
	}
	return value
}

// Size is about how many bytes an argument or a value that Computed gave takes in a statement.
func Size(value any) int {
	const other = 24
	switch v := value.(type) {
	case string:
		return other + len(v)
	case []byte:
		return other + len(v)
	case router.Hex:
		return other + 2*len(v)
	}
	return other
}
