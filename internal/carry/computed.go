package carry

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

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

// Size is about how many bytes a value that Computed gave takes in a statement.
func Size(value any) int {
	const other = 24
	switch v := value.(type) {
	case string:
		return other + len(v)
	case router.Hex:
		return other + 2*len(v)
	}
	return other
}
