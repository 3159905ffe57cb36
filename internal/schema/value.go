package schema

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shardmysql/shardmysql/router"
)

// Range is the least and the greatest value of an integer column.
func (c *Column) Range() (low int64, high uint64) {
	bits := 64
	switch c.DataType {
	case "tinyint":
		bits = 8
	case "smallint":
		bits = 16
	case "mediumint":
		bits = 24
	case "int":
		bits = 32
	}
	if c.Unsigned() {
		return 0, math.MaxUint64 >> (64 - bits)
	}
	return -1 << (bits - 1), 1<<(bits-1) - 1
}

// Suits reports whether the column would store the value as it is, so that
// comparing the column with the value finds just the rows that were given it.
func (c *Column) Suits(value any) bool {
	class := c.Class()
	switch v := value.(type) {
	case nil:
		return c.Nullable
	case int64:
		low, high := c.Range()
		return class == Integer && v >= low && (v < 0 || uint64(v) <= high)
	case uint64:
		_, high := c.Range()
		return class == Integer && v <= high
	case router.Hex:
		return class == Bytes && c.fitsBytes(len(v))
	case []byte:
		// As an interpolated argument it would be compared with text byte by byte.
		return class == Bytes && c.fitsBytes(len(v)) || class == Integer && c.Suits(string(bytes.TrimSpace(v)))
	case string:
		switch class {
		case Integer:
			// Beyond 2^53, a string can be compared with a number as a double.
			n, err := strconv.ParseInt(v, 10, 54)
			return err == nil && c.Suits(n)
		case Bytes:
			return c.fitsBytes(len(v))
		case Text:
			length := utf8.RuneCountInString(v)
			encodable := length == len(v) || c.Charset == "utf8mb4"
			return encodable && utf8.ValidString(v) && int64(length) <= c.Length && (c.DataType != "char" || !strings.HasSuffix(v, " "))
		default:
		}
	}
	return false
}

func (c *Column) fitsBytes(n int) bool {
	return int64(n) == c.Length || int64(n) < c.Length && c.DataType != "binary"
}

// Omitted is the value that a row without one is given, unless that is computed.
func (c *Column) Omitted() any {
	switch {
	case c.Default != nil && c.Class() == Bit:
		n, _ := strconv.ParseUint(strings.Trim(*c.Default, "b'"), 2, 64)
		return n
	case c.Default != nil:
		return *c.Default
	case c.DataType == "enum" && !c.Nullable:
		return int64(1)
	}
	return nil
}

// Implicit is what a NOT NULL column stores in place of NULL where the statement
// is not strict.
func (c *Column) Implicit(mariaDB bool) any {
	if mariaDB && c.DataType == "enum" {
		return int64(1)
	}
	switch c.Class() {
	case Text, Bytes, Enum:
		return ""
	case JSON:
		return "null"
	case Date, Timestamp:
		return "0000-00-00"
	default:
		return int64(0)
	}
}

// TakesLiteral reports whether the column stores the same for a value whether it
// comes as a literal or as an argument, from a client with the given character set.
func (c *Column) TakesLiteral(value any, charset string) bool {
	const longest = 4096 // beyond which escaping costs more than it saves
	class := c.Class()
	switch v := value.(type) {
	case nil:
		return true
	case int64, uint64, bool:
		return class == Integer || class == Decimal || c.DataType == "double"
	case float64:
		return (class == Float || class == Decimal) && !math.IsInf(v, 0) && !math.IsNaN(v)
	case time.Time:
		return class == Timestamp || class == Date
	case []byte:
		return len(v) <= longest && (class == Text || class == Bytes || class == JSON) && c.TakesLiteral(string(v), charset)
	case string:
		textual := class == Text || class == Bytes || class == Enum || class == JSON || class == Decimal || class == Date || class == Timestamp
		unconverted := charset == "utf8mb4" && (c.Charset == charset || class == Bytes || class == JSON)
		return len(v) <= longest && textual && utf8.ValidString(v) && (unconverted || utf8.RuneCountInString(v) == len(v))
	}
	return false
}
