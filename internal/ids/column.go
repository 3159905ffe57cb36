package ids

import (
	"database/sql/driver"
	"encoding/hex"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/shardmysql/shardmysql/idgen"
)

// A Column is the column that receives the IDs.
type Column struct {
	Name     string
	DataType string // as in information_schema, lower case
	Unsigned bool
	Length   int64 // of a text column in characters, of a binary one in bytes
}

// An encoder turns an ID into an argument. It refuses one that the column
// cannot hold, which INSERT IGNORE or a lax sql_mode would cut down in silence.
type encoder func(idgen.ID) (driver.Value, error)

func (c Column) encoder(scheme string, shape idgen.Shape) (encoder, error) {
	var fits string
	text := c.DataType == "char" || c.DataType == "varchar" || strings.HasSuffix(c.DataType, "text")
	switch chars, bytes := int64(shape.Chars), int64(shape.Bytes); {
	case chars == 0:
		if bits := c.bits(); bits >= max(shape.Bits, 1) {
			return c.integers(math.MaxInt64 >> (63 - bits)), nil
		}
		fits = "BIGINT"
	case text && c.Length >= chars, c.DataType == "varbinary" && bytes == 0 && c.Length >= chars:
		return c.texts, nil
	case c.DataType == "uuid" && chars == 36 && bytes == 16: // MariaDB's type
		return func(id idgen.ID) (driver.Value, error) { return id.Text, nil }, nil
	case bytes == 0:
		fits = fmt.Sprintf("VARCHAR(%d)", chars)
	// A longer BINARY would pad the ID, and a lookup would no longer find it.
	case c.DataType == "binary" && c.Length == bytes, c.DataType == "varbinary" && c.Length >= bytes:
		return c.binaries(shape.Bytes), nil
	default:
		fits = fmt.Sprintf("CHAR(%d) or BINARY(%d)", chars, bytes)
	}
	return nil, fmt.Errorf("column %s is %s and cannot hold %s IDs: make it %s, or set the table's id: to %s",
		c.Name, c.typeName(), scheme, fits, c.suggestion())
}

// bits returns the width of the positive int64 values that the column holds.
func (c Column) bits() int {
	bits := map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}[c.DataType]
	if !c.Unsigned {
		bits--
	}
	return min(max(bits, 0), 63)
}

func (c Column) typeName() string {
	name := strings.ToUpper(c.DataType)
	if c.Unsigned {
		return name + " UNSIGNED"
	}
	if strings.HasSuffix(name, "CHAR") || strings.HasSuffix(name, "BINARY") {
		return fmt.Sprintf("%s(%d)", name, c.Length)
	}
	return name
}

func (c Column) suggestion() string {
	if c.bits() > 0 {
		return "sequence, whose IDs are short"
	}
	return "a scheme that fits, or to none"
}

func (c Column) integers(largest int64) encoder {
	return func(id idgen.ID) (driver.Value, error) {
		if id.Int < 1 {
			return nil, fmt.Errorf("the generator gave %q where its Shape promises a positive integer", id)
		}
		if id.Int > largest {
			return nil, fmt.Errorf("ID %d is too large for column %s, which is %s: make it BIGINT", id.Int, c.Name, c.typeName())
		}
		return id.Int, nil
	}
}

func (c Column) texts(id idgen.ID) (driver.Value, error) {
	length := utf8.RuneCountInString(id.Text)
	if c.DataType == "varbinary" {
		length = len(id.Text)
	}
	if length == 0 {
		return nil, fmt.Errorf("the generator gave %q where its Shape promises a text", id)
	}
	if int64(length) > c.Length {
		return nil, fmt.Errorf("ID %q is too long for column %s, which is %s: make it longer", id, c.Name, c.typeName())
	}
	return id.Text, nil
}

func (c Column) binaries(length int) encoder {
	return func(id idgen.ID) (driver.Value, error) {
		b, err := hex.DecodeString(strings.ReplaceAll(id.Text, "-", ""))
		if err != nil || len(b) != length {
			return nil, fmt.Errorf("the generator gave %q for column %s where its Shape promises %d bytes in hex", id, c.Name, length)
		}
		return b, nil
	}
}
