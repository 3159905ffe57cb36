package plan

import (
	"database/sql/driver"
	"encoding/hex"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/router"
)

// Literal is a value as the user wrote it.
type Literal struct {
	Kind token.Kind // String, Number, Hex, or Word for NULL, TRUE and FALSE
	Text string
}

// Value is something that Go can know at execution without evaluating SQL.
type Value struct {
	Hole     Hole // Arg, Lifted, or None for Fixed
	Negative bool // a minus sign precedes the number
	N        int32
	Fixed    *Literal
}

// Unknown wraps a value that only the server can read.
type Unknown struct{ Value any }

// Session is what binding needs to know of the connection.
type Session struct {
	Mode     token.Mode
	SQLMode  string
	Charset  string // of the client
	UTF8     bool
	Database string
	Location *time.Location
	Truncate time.Duration
	// Custom is set once the connection's variables differ from the DSN's in a way
	// that matters, and so from those of the connections beside it.
	Custom bool
}

// Binding holds the values of one execution.
type Binding struct {
	*Session
	Args     []driver.NamedValue
	Literals []Literal // those lifted out of the text so that its plan is shared
	Binary   bool      // one MySQL would be asked in the binary protocol
	RowCount int64
	LastID   uint64

	lists map[*List]map[int][]Value
}

// Value gives v in the form that a router takes.
func (b *Binding) Value(v Value) any {
	switch v.Hole {
	case Arg:
		return b.Plain(b.Args[v.N].Value)
	case Lifted:
		return b.decode(b.Literals[v.N], v.Negative)
	default:
		return b.decode(*v.Fixed, v.Negative)
	}
}

// Plain turns an argument into what the server would receive for it.
func (b *Binding) Plain(arg any) any {
	switch v := arg.(type) {
	case time.Time:
		return b.formatTime(v)
	case string:
		if !b.UTF8 && !isASCII(v) {
			return Unknown{v}
		}
	case json.RawMessage:
		return b.Plain([]byte(v))
	case []byte:
		if v == nil {
			return nil
		}
		if !b.UTF8 && !isASCII(string(v)) {
			return Unknown{v}
		}
	case float64:
		if !b.Binary && !math.IsInf(v, 0) && !math.IsNaN(v) {
			// Interpolated, 2.5 is a DECIMAL and rounds as one.
			return b.decode(Literal{token.Number, strconv.FormatFloat(math.Abs(v), 'g', -1, 64)}, v < 0)
		}
	}
	return arg
}

func (s *Session) formatTime(t time.Time) string {
	if t.IsZero() {
		return "0000-00-00"
	}
	t = t.In(s.Location).Truncate(s.Truncate)
	return strings.TrimSuffix(t.Format("2006-01-02 15:04:05.999999999"), " 00:00:00")
}

func (b *Binding) decode(l Literal, negative bool) any {
	switch l.Kind {
	case token.String:
		return b.Plain(b.Mode.Unquote(l.Text))
	case token.Number:
		if negative {
			return number("-" + l.Text)
		}
		return number(l.Text)
	case token.Hex:
		digits := strings.TrimSuffix(l.Text[2:], "'")
		bytes, err := hex.DecodeString(strings.Repeat("0", len(digits)%2) + digits)
		if err != nil {
			return Unknown{Raw(l.Text)}
		}
		if b.Mode.MariaDB && l.Text[0] != '0' { // there only the 0x form can be a number
			return b.Plain(bytes)
		}
		return router.Hex(bytes)
	default:
		if l.Text[0]|0x20 == 'n' {
			return nil
		}
		return l.Text[0]|0x20 == 't'
	}
}

func number(text string) any {
	if strings.ContainsAny(text, "eE") {
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return f
		}
		return Unknown{Raw(text)}
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return n
	}
	return router.Decimal(text)
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// Whole reads a value that is plainly a whole number from 0 up.
func Whole(value any) (uint64, bool) {
	switch v := value.(type) {
	case int64:
		return uint64(v), v >= 0
	case uint64:
		return v, true
	case string:
		n, err := strconv.ParseUint(v, 10, 64)
		return n, err == nil
	case []byte:
		return Whole(string(v))
	}
	return 0, false
}
