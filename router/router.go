// Package router maps a key to its shard, and a shard to its database and table.
// It runs no SQL and does no I/O.
//
// A key is first brought to a normal form, which is the same for all values that
// MySQL compares as equal. The shard is the xxhash64 of that form put through
// jump consistent hash, its remainder, the range or the period that it falls in,
// or what another sharding tool makes of it. Rows are stored by these, so none
// of them may ever change.
//
// NULL belongs to shard 0 under every rule.
package router

import (
	"encoding/json"
	"fmt"
	"slices"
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

// A domain is the values of one kind of column.
type domain interface {
	// family is the same for types whose equal values are placed alike.
	family() string
	// fitsIn reports whether wider, of the same family, keeps every value as it is.
	fitsIn(wider domain) bool
}

// A keyType knows how MySQL compares and stores the values of a domain.
// Its methods never get NULL, a bool or a float32.
type keyType interface {
	domain
	find(v any) (position, bool)
	store(v any) (position, bool)
}

// A scheme is a rule applied to a column. It gets the values that a keyType does.
type scheme interface {
	domain() domain
	shard(v any, storing bool) (int, bool)
}

// Router finds the shards of one table's keys. It is safe for concurrent use.
//
// A key is nil, an int64, uint64, float64, float32, bool, string (in UTF-8),
// []byte, json.RawMessage, [Decimal] or [Hex].
type Router struct {
	rule   *Rule
	scheme scheme
}

// New returns the router for a normalized rule and its key column, or an error
// if such a column cannot be a key.
func New(rule *Rule, key Column) (*Router, error) {
	if rule.Broadcast {
		return nil, fmt.Errorf("table %q is broadcast and has no key", rule.Table)
	}
	s, err := newScheme(rule, key)
	if err != nil {
		return nil, fmt.Errorf("table %q cannot be sharded by column %q: %w", rule.Table, key.Name, err)
	}
	return &Router{rule, s}, nil
}

func newScheme(rule *Rule, c Column) (scheme, error) {
	switch rule.By {
	case byHash, "":
		key, err := newKeyType(c)
		return positioned{key, rule.Shards, func(p position, shards int) int { return jump(p.hash(), shards) }}, err
	case byRange:
		return newRanges(rule, c)
	case byTime:
		return newCalendar(rule, c)
	}
	if rule.Func == nil && !slices.Contains(Methods(), rule.By) {
		return nil, fmt.Errorf("its rule %q is written in Go; add it to Config.Rules", rule.By)
	}
	f := rule.function()
	switch bits := integerBits(c.DataType); {
	case bits > 0:
		return positioned{newInteger(c, bits), rule.Shards, f.ofInteger}, nil
	case f.ofString == nil:
		return nil, fmt.Errorf("by: %s needs an integer, not %s; use by: hash", rule.method(), c.DataType)
	}
	return newSpelled(rule, c, f.ofString)
}

// positioned places a key by its normal form.
type positioned struct {
	key    keyType
	shards int
	place  func(p position, shards int) int
}

func (s positioned) domain() domain { return s.key }

func (s positioned) shard(v any, storing bool) (int, bool) {
	p, ok := locate(s.key, v, storing)
	if !ok {
		return 0, false
	}
	return s.place(p, s.shards), true
}

func locate(key keyType, v any, storing bool) (position, bool) {
	if storing {
		return key.store(v)
	}
	return key.find(v)
}

func newKeyType(c Column) (keyType, error) {
	if bits := integerBits(c.DataType); bits > 0 {
		return newInteger(c, bits), nil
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
		return nil, fmt.Errorf("what a %s equals depends on the session's time zone; make it a datetime, use by: time, or choose another key", c.DataType)
	case "float", "double":
		return nil, fmt.Errorf("a %s is not exact; make it a decimal or an integer, or choose another key", c.DataType)
	}
	return nil, fmt.Errorf("its type is %s; choose an integer, decimal, string, binary, enum, date, datetime or uuid column", c.DataType)
}

// Find returns the only shard that can hold rows where key = v, or, for nil,
// where key IS NULL. If !ok, several can.
func (r *Router) Find(v any) (shard int, ok bool) { return r.route(v, false) }

// Store returns the shard of a row that is given v as its key, after MySQL has
// rounded, clamped or cut v to fit the column. If strict mode rejects v, the
// shard is that of the value which INSERT IGNORE stores. If !ok, the stored
// value depends on the server or its settings, or has no shard: see [Router.Unopened].
func (r *Router) Store(v any) (shard int, ok bool) { return r.route(v, true) }

func (r *Router) route(v any, storing bool) (shard int, ok bool) {
	if !r.rule.Split() {
		return 0, true
	}
	if v = plain(v); v == nil {
		return 0, true
	}
	// A rule from Go may answer with any number.
	if shard, ok = r.scheme.shard(v, storing); !ok || shard < 0 || shard >= r.rule.Shards {
		return 0, false
	}
	return shard, true
}

// plain leaves the types that a keyType takes, and nil for NULL.
func plain(v any) any {
	switch x := v.(type) {
	case []byte:
		if x == nil {
			return nil
		}
	case json.RawMessage:
		if x == nil {
			return nil
		}
		return string(x)
	case float32:
		return float64(x)
	case bool:
		if x {
			return int64(1)
		}
		return int64(0)
	}
	return v
}

// Cohesive reports whether keys that MySQL compares as equal are always in one
// shard. They are not if a rule hashes the spelling of a string, while the
// column's collation overlooks case, accents or trailing spaces.
func (r *Router) Cohesive() bool {
	s, ok := r.scheme.(*spelled)
	return !ok || s.exact || !r.rule.Split()
}

// Alike reports whether rows of the two tables whose keys are equal always have
// the same shard number and database.
func (r *Router) Alike(o *Router) bool {
	if r.rule.Shards != o.rule.Shards || r.rule.Split() != o.rule.Split() {
		return false
	}
	for shard := range r.rule.Shards {
		if r.rule.database(shard) != o.rule.database(shard) {
			return false
		}
	}
	return !r.rule.Split() || r.rule.method() == o.rule.method() && r.Cohesive() && o.Cohesive() &&
		r.scheme.domain().family() == o.scheme.domain().family() &&
		slices.EqualFunc(r.rule.Periods, o.rule.Periods, func(a, b Period) bool { return a.Start == b.Start })
}

// SamePlacement reports whether every stored row would keep its key's value and
// its shard if the key column were changed to key.
func (r *Router) SamePlacement(key Column) bool {
	changed, err := newScheme(r.rule, key)
	if err != nil {
		return false
	}
	before, after := r.scheme.domain(), changed.domain()
	return after.family() == before.family() && before.fitsIn(after)
}
