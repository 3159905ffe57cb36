package schema

import (
	"strings"

	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/router"
)

// Column is a column of a table, or the type of a computed value.
type Column struct {
	router.Column
	Nullable      bool
	AutoIncrement bool
	Invisible     bool
	// Default is the text of a constant default. It is nil for NULL, for no
	// default and for a computed one.
	Default *string
	// DefaultSQL is a computed default, such as CURRENT_TIMESTAMP or (uuid()),
	// and Generated the expression of a generated column. Both are SQL with
	// backslash escapes.
	DefaultSQL, Generated string
	OnUpdateNow           bool
}

// Class groups the types whose values are carried and compared alike.
type Class uint8

// The classes. Other is a type that only the server understands.
const (
	Other Class = iota
	Integer
	Decimal
	Float // FLOAT and DOUBLE
	Bit
	Year
	Date // DATE and DATETIME
	Timestamp
	Time
	Text
	Bytes
	Enum // ENUM and SET
	JSON
	Geometry
)

// TakesNumber reports whether the column stores a value's number rather than its text.
func (c *Column) TakesNumber() bool {
	class := c.Class()
	return class == Integer || class == Decimal || class == Float || class == Bit || class == Year
}

// Class is the class of the column's type.
func (c *Column) Class() Class {
	switch c.DataType {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		return Integer
	case "decimal":
		return Decimal
	case "float", "double":
		return Float
	case "bit":
		return Bit
	case "year":
		return Year
	case "date", "datetime":
		return Date
	case "timestamp":
		return Timestamp
	case "time":
		return Time
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext":
		return Text
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector":
		return Bytes
	case "enum", "set":
		return Enum
	case "json":
		return JSON
	case "geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geomcollection", "geometrycollection":
		return Geometry
	}
	return Other
}

// Unsigned reports whether a number column has no negative values.
func (c *Column) Unsigned() bool { return strings.Contains(c.ColumnType, " unsigned") }

// Quoted is the column's name as SQL.
func (c *Column) Quoted() string { return token.QuoteName(c.Name) }

// ColumnList is the columns' quoted names, with commas between.
func ColumnList(columns []*Column) string {
	quoted := make([]string, len(columns))
	for i, c := range columns {
		quoted[i] = c.Quoted()
	}
	return strings.Join(quoted, ", ")
}

// Comparable reports whether = between the two columns is the same equality
// that each has with itself, so that what is known of one holds for the other.
func (c *Column) Comparable(other *Column) bool {
	switch c.Class() {
	case Integer, Decimal, Bytes:
		return c.Class() == other.Class()
	case Text:
		return other.Class() == Text && c.Collation == other.Collation
	case Date, Other:
		return c.ColumnType == other.ColumnType
	default:
		return false
	}
}
