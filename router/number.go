package router

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// number is an integer or DECIMAL key. Values are counted in units of its last digit.
type number struct {
	integer  bool
	perOne   *big.Int // units in 1
	min, max *big.Int
	// Whole numbers from low to high are stored as they are.
	low  int64
	high uint64
}

const (
	// Under this many units, different values of a column are different doubles.
	doubleDigits = 15
	// Longer numbers and exponents overflow the servers' parsers, each in its own way.
	maxNumberLength   = 70
	maxExponentDigits = 2
)

func integerBits(dataType string) uint {
	switch dataType {
	case "tinyint":
		return 8
	case "smallint":
		return 16
	case "mediumint":
		return 24
	case "int":
		return 32
	case "bigint":
		return 64
	}
	return 0
}

func unsigned(c Column) bool { return strings.Contains(c.ColumnType, "unsigned") }

func newInteger(c Column, bits uint) *number {
	n := &number{integer: true, perOne: big.NewInt(1), high: math.MaxUint64 >> (64 - bits)}
	if !unsigned(c) {
		n.low, n.high = -1<<(bits-1), n.high>>1
	}
	n.min, n.max = big.NewInt(n.low), new(big.Int).SetUint64(n.high)
	return n
}

func newDecimal(c Column) *number {
	n := &number{perOne: powerOfTen(c.Scale), min: new(big.Int), max: powerOfTen(c.Precision)}
	n.max.Sub(n.max, big.NewInt(1))
	n.high = powerOfTen(min(c.Precision-c.Scale, 18)).Uint64() - 1
	if !unsigned(c) {
		n.min.Neg(n.max)
		n.low = -int64(n.high)
	}
	return n
}

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

func (*number) family() string { return "number" }

func (n *number) fitsIn(wider domain) bool {
	w := wider.(*number)
	return n.perOne.Cmp(w.perOne) <= 0 && n.value(n.min).Cmp(w.value(w.min)) >= 0 && n.value(n.max).Cmp(w.value(w.max)) <= 0
}

func (n *number) value(units *big.Int) *big.Rat { return new(big.Rat).SetFrac(units, n.perOne) }

// find answers with the column's nearest value: no other can be equal to v.
func (n *number) find(v any) (position, bool) {
	switch x := v.(type) {
	case int64:
		return signedPosition(x), true
	case uint64:
		return position{bits: x}, true
	case Hex: // MariaDB compares X'31' as 1 and 0x31 as 49
		return position{}, false
	}
	if i, ok := shortInteger(v); ok && n.integer {
		return signedPosition(i), true
	}
	value, ok := readNumber(v)
	if !ok {
		return position{}, false
	}
	units := n.round(value)
	// Strings and floats may be compared as doubles, which equal several large
	// values, and MySQL cuts the fraction off a bound '.5x'.
	_, exact := v.(Decimal)
	if !exact && (units.CmpAbs(powerOfTen(doubleDigits)) >= 0 || n.value(units).Cmp(value) != 0) {
		return position{}, false
	}
	return n.position(units), true
}

func (n *number) store(v any) (position, bool) {
	if p, ok := n.storeWhole(v); ok {
		return p, true
	}
	value, ok := readNumber(v)
	if !ok {
		return position{}, false
	}
	if f, isFloat := v.(float64); isFloat && n.integer {
		// A bound float rounds to even. An interpolated one may be read as a
		// decimal, which rounds away from zero.
		if math.Round(f) != math.RoundToEven(f) {
			return position{}, false
		}
		value.SetFloat64(f)
	}
	units := n.round(value)
	if units.Cmp(n.min) < 0 {
		units = n.min
	} else if units.Cmp(n.max) > 0 {
		units = n.max
	}
	return n.position(units), true
}

// storeWhole handles, without allocating, whole numbers that fit the column.
func (n *number) storeWhole(v any) (position, bool) {
	if u, ok := v.(uint64); ok {
		return position{bits: u}, u <= n.high
	}
	i, ok := shortInteger(v)
	return signedPosition(i), ok && i >= n.low && (i < 0 || uint64(i) <= n.high)
}

// shortInteger reads an int64, or a string of digits that a double holds exactly.
func shortInteger(v any) (int64, bool) {
	if s, ok := v.(string); ok && len(s) <= doubleDigits {
		i, err := strconv.ParseInt(s, 10, 64)
		return i, err == nil
	}
	i, ok := v.(int64)
	return i, ok
}

// round returns the nearest number of units. Halves go away from zero.
func (n *number) round(value *big.Rat) *big.Int {
	scaled := new(big.Rat).SetInt(n.perOne)
	scaled.Mul(scaled, value).Add(scaled, big.NewRat(int64(value.Sign()), 2))
	return new(big.Int).Quo(scaled.Num(), scaled.Denom())
}

// position places whole numbers as an integer column does, and others by their
// fraction in lowest terms, so that the column's precision and scale do not matter.
func (n *number) position(units *big.Int) position {
	value := n.value(units)
	switch whole := value.Num(); {
	case value.IsInt() && whole.IsInt64():
		return signedPosition(whole.Int64())
	case value.IsInt() && whole.IsUint64():
		return position{bits: whole.Uint64()}
	}
	return bytesPosition([]byte(value.String()))
}

// readNumber returns the number that MySQL sees in v.
func readNumber(v any) (*big.Rat, bool) {
	switch x := v.(type) {
	case int64:
		return new(big.Rat).SetInt64(x), true
	case uint64:
		return new(big.Rat).SetUint64(x), true
	case float64:
		return new(big.Rat).SetString(strconv.FormatFloat(x, 'e', -1, 64))
	case Decimal:
		return leadingNumber(string(x))
	case string:
		return leadingNumber(x)
	case []byte:
		return leadingNumber(string(x))
	case Hex:
		// MariaDB stores X'31' as 1 and 0x31 as 49. From 2^63 on, the sign is in doubt.
		value := new(big.Int).SetBytes(x)
		asText, ok := leadingNumber(string(x))
		doubtful := ok && asText.Sign() != 0 || strings.HasPrefix(string(x), "0")
		return new(big.Rat).SetInt(value), len(x) <= 8 && value.IsInt64() && !doubtful
	}
	return nil, false
}

var numberPrefix = regexp.MustCompile(`^[ \t]*([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?)(\d*))?`)

// leadingNumber reads s as MySQL does: up to the first character that cannot be
// part of a number, and as 0 if that is the first.
func leadingNumber(s string) (*big.Rat, bool) {
	m := numberPrefix.FindStringSubmatch(s)
	if m == nil {
		// Which other characters count as leading space depends on the server and the type.
		rest := strings.TrimLeft(s, " \t+-")
		return new(big.Rat), rest == "" || rest[0] > ' ' && rest[0] < 0x7F && !strings.ContainsAny(rest[:1], ".0123456789")
	}
	if strings.HasPrefix(s[len(m[0]):], ".") { // MariaDB stores '.5.' as 5
		return nil, false
	}
	digits, sign, exponent := m[1], m[2], m[3]
	hasExponent := strings.ContainsAny(m[0], "eE")
	if len(digits) > maxNumberLength || hasExponent && (exponent == "" || len(exponent) > maxExponentDigits || len(digits) > 19) {
		return nil, false
	}
	return new(big.Rat).SetString(digits + "e" + sign + "0" + exponent)
}

// numberText returns the string that a string column makes of a number.
func numberText(v any, room int64) (string, bool) {
	switch x := v.(type) {
	case int64:
		return strconv.FormatInt(x, 10), true
	case uint64:
		return strconv.FormatUint(x, 10), true
	case Decimal:
		value, ok := leadingNumber(string(x))
		if !ok || value.Sign() == 0 && strings.HasPrefix(string(x), "-") {
			return "", false
		}
		_, fraction, _ := strings.Cut(string(x), ".")
		return value.FloatString(len(fraction)), true
	case float64:
		// The notation of other floats depends on the server and the room.
		s := strconv.FormatFloat(x, 'f', -1, 64)
		return s, x == math.Trunc(x) && s != "-0" && !math.IsInf(x, 0) && int64(len(s)) <= min(room, doubleDigits)
	}
	return "", false
}
