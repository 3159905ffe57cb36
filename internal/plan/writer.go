package plan

import (
	"bytes"
	"database/sql/driver"
	"encoding/hex"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/router"
)

// MaxPlaceholders is the protocol's limit for one statement.
const MaxPlaceholders = 65535

// Raw is SQL that stands for a value.
type Raw string

// Scope says what fills the holes that depend on where a template runs.
type Scope struct {
	Refs   []Ref
	Server int
	// Shard is the shard of every sharded reference, unless Shards has one for
	// each. With NoShard the references stand for specimens of their tables.
	Shard   int
	Shards  []int
	Copy    bool // Shard also picks the copy of each broadcast table
	Filter  func(*Writer)
	Source  func(w *Writer, n int)
	Cells   []any
	Reach   uint64
	Located map[int][]Value // the IDs of a lookup by the shard that holds them
}

// NoShard is the Shard of a scope that reads no shard's rows itself.
const NoShard = -1

func (s *Scope) shardOf(ref int) int {
	if s.Shards != nil {
		return s.Shards[ref]
	}
	return s.Shard
}

func (s *Scope) table(ref int) string {
	t, shard := s.Refs[ref].Table, s.shardOf(ref)
	if shard != NoShard && (t.Sharded() || s.Copy) {
		return t.Places[shard].Name
	}
	return t.Specimen(s.Server)
}

// Writer builds one physical statement.
type Writer struct {
	*Binding
	sql    []byte
	args   []driver.NamedValue
	inline bool
	hintAt int
}

// Build returns the statement that write makes. Where it would have too many
// placeholders, write is called again and the values become literals.
func (b *Binding) Build(write func(*Writer)) (string, []driver.NamedValue) {
	w := writers.Get().(*Writer)
	*w = Writer{Binding: b, sql: w.sql[:0], args: w.args[:0]}
	if write(w); b.Binary && len(w.args) > MaxPlaceholders {
		clear(w.args)
		*w = Writer{Binding: b, sql: w.sql[:0], inline: true}
		write(w)
	}
	sql, args := string(w.sql), append([]driver.NamedValue(nil), w.args...)
	if clear(w.args); cap(w.sql) <= 1<<20 {
		w.Binding = nil
		writers.Put(w)
	}
	return sql, args
}

var writers = sync.Pool{New: func() any { return new(Writer) }}

// SQL appends text.
func (w *Writer) SQL(text ...string) {
	for _, t := range text {
		w.sql = append(w.sql, t...)
	}
}

// Comma appends one before every element of a list but the first.
func (w *Writer) Comma(i int) {
	if i > 0 {
		w.sql = append(w.sql, ',')
	}
}

// Number appends a number as a literal.
func (w *Writer) Number(n uint64) { w.sql = strconv.AppendUint(w.sql, n, 10) }

// Count appends a number of rows for LIMIT. As a placeholder, it lets every page
// of a query use one prepared statement.
func (w *Writer) Count(n uint64) {
	if n > math.MaxInt32 {
		w.Number(n)
	} else {
		w.Computed(int64(n))
	}
}

// Template appends t with its holes filled.
func (w *Writer) Template(t Template, scope *Scope) {
	for i := range t {
		part := &t[i]
		w.sql = append(w.sql, part.Text...)
		switch n := int(part.N); part.Hole {
		case None:
		case Arg, Lifted:
			w.Given(Value{Hole: part.Hole, N: part.N})
		case Table:
			w.SQL(scope.table(n))
		case InList:
			w.list(part.List, scope)
		case Gathered:
			scope.Source(w, n)
		case Filter:
			if scope.Filter != nil {
				w.SQL(" AND ")
				scope.Filter(w)
			}
		case Hint:
			w.MarkHint()
		case Cell:
			w.Computed(scope.Cells[n])
		case Reach:
			w.Count(scope.Reach)
		case RowCount:
			w.SQL("CAST(", strconv.FormatInt(w.RowCount, 10), " AS SIGNED)")
		case LastID:
			w.SQL("CAST(", strconv.FormatUint(w.LastID, 10), " AS UNSIGNED)")
		case Database:
			w.SQL("CONVERT(_utf8mb4 X'", hex.EncodeToString([]byte(w.Database)), "' USING utf8mb3)")
		}
	}
}

func (w *Writer) list(l *List, scope *Scope) {
	values := l.Values
	if shard := scope.shardOf(l.Ref); shard != NoShard {
		byShard := scope.Located
		if !l.OfIDs {
			byShard = w.split(l, scope.Refs[l.Ref].Table.Router)
		}
		if byShard != nil {
			values = byShard[shard]
		}
	}
	if len(values) == 0 {
		w.SQL("NULL")
	}
	for i, v := range values {
		w.Comma(i)
		w.Given(v)
	}
}

// Given appends one of the user's values in the form in which it was given.
func (w *Writer) Given(v Value) {
	if v.Negative {
		w.SQL("-")
	}
	switch v.Hole {
	case Arg:
		w.argument(w.Args[v.N].Value)
	case Lifted:
		w.SQL(w.Literals[v.N].Text)
	default:
		w.SQL(v.Fixed.Text)
	}
}

// Computed appends a value of the driver's own without changing the protocol
// in which the statement runs.
func (w *Writer) Computed(value any) {
	switch v := value.(type) {
	case Unknown:
		w.Computed(v.Value)
		return
	case Raw, router.Decimal, router.Hex:
	default:
		if w.Binary {
			w.argument(value)
			return
		}
	}
	w.literal(value)
}

func (w *Writer) argument(value any) {
	if w.inline {
		w.literal(value)
		return
	}
	w.sql = append(w.sql, '?')
	w.args = append(w.args, driver.NamedValue{Ordinal: len(w.args) + 1, Value: value})
}

func (w *Writer) literal(value any) {
	switch v := value.(type) {
	case nil:
		w.SQL("NULL")
	case bool:
		w.SQL(strconv.FormatBool(v))
	case int64:
		w.sql = strconv.AppendInt(w.sql, v, 10)
	case uint64:
		w.Number(v)
	case float64:
		w.sql = strconv.AppendFloat(w.sql, v, 'e', -1, 64)
	case Raw:
		w.SQL(string(v))
	case router.Decimal:
		w.SQL(string(v))
	case router.Hex:
		w.hex("_binary", v)
	case time.Time:
		w.literal(w.formatTime(v))
	case json.RawMessage:
		w.literal([]byte(v))
	case []byte:
		if v == nil {
			w.literal(nil)
		} else {
			w.literal(string(v))
		}
	case string:
		switch {
		case w.Custom && strings.Contains(v, `\`) && (!w.UTF8 || utf8.ValidString(v)):
			w.hex("_"+w.Charset, []byte(v)) // the text may go to a connection with another sql_mode
		case isASCII(v), w.UTF8 && utf8.ValidString(v):
			w.sql = w.Mode.AppendString(w.sql, v)
		case w.UTF8:
			w.hex("_binary", []byte(v))
		default: // in GBK and its like, a character can end in a backslash
			w.hex("_"+w.Charset, []byte(v))
		}
	}
}

func (w *Writer) hex(introducer string, value []byte) {
	w.SQL(introducer, " X'")
	w.sql = append(hex.AppendEncode(w.sql, value), '\'')
}

// MarkHint notes that the statement's verb has just been written.
func (w *Writer) MarkHint() {
	if w.hintAt == 0 {
		w.hintAt = len(w.sql)
	}
}

// With makes the finished statement run with a system variable changed. The
// values must be the driver's own. On MariaDB it can be called once for a statement.
func (w *Writer) With(assignments ...string) {
	if w.Mode.MariaDB {
		w.sql = slices.Insert(w.sql, 0, []byte("SET STATEMENT "+strings.Join(assignments, ", ")+" FOR ")...)
		return
	}
	hints := " SET_VAR(" + strings.Join(assignments, ") SET_VAR(") + ")"
	// Only the first hint comment counts, so ours join the user's.
	rest := w.sql[w.hintAt:]
	if next := bytes.TrimSpace(rest); bytes.HasPrefix(next, []byte("/*+")) {
		w.sql = slices.Insert(w.sql, w.hintAt+bytes.Index(rest, []byte("/*+"))+3, []byte(hints+" ")...)
	} else {
		w.sql = slices.Insert(w.sql, w.hintAt, []byte(" /*+"+hints+" */")...)
	}
}

// RelaxGrouping turns ONLY_FULL_GROUP_BY off for the finished statement. The
// server cannot see through a UNION which columns depend on a key, so the check
// is made on the user's own form of the query instead.
func (w *Writer) RelaxGrouping() {
	modes := strings.Split(w.SQLMode, ",")
	if slices.Contains(modes, "ONLY_FULL_GROUP_BY") {
		modes = slices.DeleteFunc(modes, func(m string) bool { return m == "ONLY_FULL_GROUP_BY" || m == "ANSI" })
		w.With("sql_mode=" + token.Mode{}.QuoteString(strings.Join(modes, ",")))
	}
}
