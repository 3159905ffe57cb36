// Package router maps a key to its shard, and a shard to its database and table.
// It runs no SQL and does no I/O.
//
// A key is first brought to a normal form, which is the same for all values that
// MySQL compares as equal. The shard is the remainder of that form, or its
// xxhash64 put through jump consistent hash. Rows are stored by these, so none
// of them may ever change.
//
// NULL belongs to shard 0, and so does each type's zero value, because that is
// what INSERT IGNORE stores for NULL in a NOT NULL column.
package router

import (
	"encoding/json"
	"fmt"
)

// Column describes a key column as information_schema.COLUMNS does.
type Column struct {
	Name       string
	DataType   string // in lower case
	ColumnType string // such as "bigint unsigned" or "enum('a','b')"
	Charset    string
	Collation  string
	Length     int64 // in characters, or in bytes for binary strings
	Precision  int
	Scale      int // also the digits of fractional seconds
}

// Decimal is an exact numeric literal that is no int64 or uint64, such as 2.6 or -7.00.
type Decimal string

// Hex is the literal X'..' or 0x..: a number in a numeric column, bytes otherwise.
type Hex []byte

// A keyType knows how MySQL compares and stores the values of one kind of column.
// Its methods never get NULL, a bool or a float32.
type keyType interface {
	find(v any) (position, bool)
	store(v any) (position, bool)
	// family is the same for types whose equal values have equal positions.
	family() string
	// fitsIn reports whether wider, of the same family, keeps every value as it is.
	fitsIn(wider keyType) bool
}

// Router finds the shards of one table's keys. It is safe for concurrent use.
//
// A key is nil, an int64, uint64, float64, float32, bool, string (in UTF-8),
// []byte, json.RawMessage, [Decimal] or [Hex].
type Router struct {
	rule *Rule
	key  keyType
	mod  bool
}

// New returns the router for a normalized rule and its key column, or an error
// if such a column cannot be a key.
func New(rule *Rule, key Column) (*Router, error) {
	if rule.Broadcast {
		return nil, fmt.Errorf("table %q is broadcast and has no key", rule.Table)
	}
	r := &Router{rule: rule, mod: rule.By == byMod}
	var err error
	if r.key, err = newKeyType(key, r.mod); err != nil {
		return nil, fmt.Errorf("table %q cannot be sharded by column %q: %w", rule.Table, key.Name, err)
	}
	return r, nil
}

func newKeyType(c Column, mod bool) (keyType, error) {
	if bits := integerBits(c.DataType); bits > 0 {
		return newInteger(c, bits), nil
	}
	if mod {
		return nil, fmt.Errorf("by: mod needs an integer, not %s; use by: hash", c.DataType)
	}
	switch c.DataType {
	case "decimal":
		return newDecimal(c), nil
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext":
		return newText(c)
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		return newBinary(c), nil
	case "enum":
		return newEnum(c)
	case "date", "datetime":
		return newDate(c), nil
	case "uuid":
		return uuidKey{}, nil
	case "timestamp":
		return nil, fmt.Errorf("what a %s equals depends on the session's time zone; make it a datetime, or choose another key", c.DataType)
	case "float", "double":
		return nil, fmt.Errorf("a %s is not exact; make it a decimal or an integer, or choose another key", c.DataType)
	}
	return nil, fmt.Errorf("its type is %s; choose an integer, decimal, string, binary, enum, date, datetime or uuid column", c.DataType)
}

// Find returns the only shard that can hold rows where key = v, or, for nil,
// where key IS NULL. If !ok, any shard can.
func (r *Router) Find(v any) (shard int, ok bool) { return r.route(v, keyType.find) }

// Store returns the shard of a row that is given v as its key, after MySQL has
// rounded, clamped or cut v to fit the column. If strict mode rejects v, the
// shard is that of the value which INSERT IGNORE stores. If !ok, the stored
// value depends on the server or its settings.
func (r *Router) Store(v any) (shard int, ok bool) { return r.route(v, keyType.store) }

func (r *Router) route(v any, locate func(keyType, any) (position, bool)) (shard int, ok bool) {
	if r.rule.Shards == 1 {
		return 0, true
	}
	switch x := v.(type) {
	case nil:
		return 0, true
	case []byte:
		if x == nil { // sent as NULL
			return 0, true
		}
	case json.RawMessage:
		if x == nil { // sent as NULL or as '', which both belong here
			return 0, true
		}
		v = string(x)
	case float32:
		v = float64(x)
	case bool:
		v = int64(0)
		if x {
			v = int64(1)
		}
	}
	p, ok := locate(r.key, v)
	switch {
	case !ok:
		return 0, false
	case r.mod:
		return p.remainder(r.rule.Shards), true
	}
	return jump(p.hash(), r.rule.Shards), true
}

// Alike reports whether rows of the two tables whose keys are equal always have
// the same shard number and database.
func (r *Router) Alike(o *Router) bool {
	if r.rule.Shards != o.rule.Shards {
		return false
	}
	for shard := range r.rule.Shards {
		if r.rule.database(shard) != o.rule.database(shard) {
			return false
		}
	}
	return r.rule.Shards == 1 || r.mod == o.mod && r.key.family() == o.key.family()
}

// SamePlacement reports whether every stored row would keep its key's value and
// its shard if the key column were changed to key.
func (r *Router) SamePlacement(key Column) bool {
	changed, err := newKeyType(key, r.mod)
	return err == nil && changed.family() == r.key.family() && r.key.fitsIn(changed)
}
