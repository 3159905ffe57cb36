package router

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// date is a DATE or DATETIME key. Its normal form is the whole seconds since 1970, as an integer.
type date struct {
	grain time.Duration // the step between the column's values
}

const day = 24 * time.Hour

func newDate(c Column) date {
	if c.DataType == "date" {
		return date{day}
	}
	return date{time.Second / time.Duration(powerOfTen(c.Scale).Int64())}
}

func (date) family() string { return "date" }

func (d date) fitsIn(wider domain) bool { return wider.(date).grain <= d.grain }

func (d date) find(v any) (position, bool) { return d.store(v) }

func (d date) store(v any) (position, bool) {
	s, ok := d.span(v, true)
	if s.from == zeroDate() {
		return position{}, ok
	}
	return s.from, ok && s.from == s.to
}

// zeroDate is where 0000-00-00 is among the seconds: before them all.
func zeroDate() position { return signedPosition(math.MinInt64) }

func (d date) span(v any, _ bool) (span, bool) {
	s, _ := stringOf(v)
	if x, ok := v.(int64); ok {
		s = strconv.FormatInt(x, 10)
	}
	if zero := "0000-00-00 00:00:00.000000"; len(s) >= len(time.DateOnly) && strings.HasPrefix(zero, s) {
		return span{from: zeroDate(), to: zeroDate()}, true
	}
	t, ok := parseDate(s)
	// MySQL rounds surplus digits, first to microseconds, and MariaDB cuts them.
	// sql_mode can make each do as the other.
	whole := max(d.grain, time.Second)
	cut, rounded := t.Truncate(whole), t.Round(time.Microsecond).Round(min(d.grain, time.Second)).Truncate(whole)
	// What is rounded into the year 10000 may be stored as the zero date.
	return span{signedPosition(cut.Unix()), signedPosition(rounded.Unix()), t.Equal(cut)}, ok && rounded.Year() < 10000
}

// orders leaves out numbers, with which a date may be compared as a number.
func (date) orders(v any) bool {
	_, ok := stringOf(v)
	return ok
}

func stringOf(v any) (string, bool) {
	if b, ok := v.([]byte); ok {
		return string(b), true
	}
	s, ok := v.(string)
	return s, ok
}

// parseDate reads the usual ways to write a valid date. MySQL accepts many more,
// some of them depending on sql_mode or the time zone.
func parseDate(s string) (time.Time, bool) {
	var layout string
	switch colons := strings.Count(s, ":"); {
	case strings.Trim(s, "0123456789") == "" && len(s) == len("20060102"):
		layout = "20060102"
	case strings.Trim(s, "0123456789") == "":
		layout = "20060102150405"
	case colons == 0:
		layout = "2006-1-2"
	case colons == 1:
		layout = "2006-1-2 15:4"
	case strings.Contains(s, "T"):
		layout = "2006-1-2T15:4:5"
	default:
		layout = "2006-1-2 15:4:5"
	}
	t, err := time.Parse(layout, s)
	complete := layout != "20060102150405" || len(s) == len(layout)
	return t, err == nil && complete && t.Year() > 0 && !strings.Contains(s, ",") && (s[0] != '0' || strings.Contains(s, "-"))
}
