package router

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// calendar places a key in the period of its date. Its positions are seconds since 1970.
type calendar struct {
	rule *Rule
	key  axis
	zone *time.Location
	// storedIn is the zone whose clock the key shows. It is nil if the key is an instant.
	storedIn *time.Location
}

func newCalendar(rule *Rule, c Column) (scheme, error) {
	zone, storedIn, err := rule.zones()
	s := &calendar{rule: rule, zone: zone}
	switch bits := integerBits(c.DataType); {
	case bits >= 32:
		s.key = newInteger(c, bits)
	case c.DataType == "timestamp":
		s.key = timestamp{newDate(c)}
	case c.DataType == "date", c.DataType == "datetime" && rule.Zone == rule.StoredIn:
		s.key, s.zone, s.storedIn = newDate(c), time.UTC, time.UTC
	case c.DataType == "datetime":
		s.key, s.storedIn = converted{newDate(c)}, storedIn
	default:
		return nil, fmt.Errorf("by: time needs a date, datetime or timestamp, or an int or bigint of Unix seconds, not %s", c.DataType)
	}
	return s, err
}

func (s *calendar) domain() domain { return s.key }
func (s *calendar) axis() axis     { return s.key }

// afterAll is the period of what is beyond the year 9999. It never has a table.
const afterAll Day = math.MaxInt32

func (s *calendar) periodAt(p position) Day {
	const year10000 = 253402300800
	switch {
	case p == zeroDate(), s.storedIn == nil && (p.negative || p.bits == 0):
		return Undated
	case !p.negative && p.bits >= year10000:
		return afterAll
	}
	t := s.instant(p).In(s.zone)
	switch {
	case t.Year() < 1:
		return Undated
	case t.Year() > 9999:
		return afterAll
	}
	return s.rule.PeriodOf(t)
}

func (s *calendar) instant(p position) time.Time {
	t := time.Unix(p.signed(), 0).UTC()
	if s.storedIn == nil || s.storedIn == time.UTC {
		return t
	}
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, s.storedIn)
}

func (s *calendar) periodOf(v any, storing bool) (Day, bool) {
	at, ok := s.key.span(v, storing)
	start := s.periodAt(at.from)
	return start, ok && (at.from == at.to || start == s.periodAt(at.to))
}

func (s *calendar) search(start Day) (shard int, exists bool) {
	shard, exists = slices.BinarySearchFunc(s.rule.Periods, start, func(p Period, start Day) int { return cmp.Compare(p.Start, start) })
	return shard, exists || start == Undated
}

func (s *calendar) shard(v any, storing bool) (int, bool) {
	start, ok := s.periodOf(v, storing)
	shard, exists := s.search(start)
	if !exists {
		return 0, ok && !storing // no row has the key, and any shard will say so
	}
	return shard, ok && (!storing || !s.rule.period(shard).Closed)
}

func (s *calendar) between(low, high *position) []int {
	first, below := 0, s.rule.Shards
	if low != nil {
		first, _ = s.search(s.periodAt(s.widen(*low, -1)))
	}
	if high != nil {
		var exists bool
		if below, exists = s.search(s.periodAt(s.widen(*high, 1))); exists {
			below++
		}
	}
	return sequence(first, below)
}

// widen moves the end of a range outward by a day if a zone's clocks are changed
// about then, which can give a later key an earlier date.
func (s *calendar) widen(p position, direction int64) position {
	if start := s.periodAt(p); start == Undated || start == afterAll {
		return p
	}
	t := s.instant(p)
	for _, zone := range []*time.Location{s.zone, cmp.Or(s.storedIn, time.UTC)} {
		_, before := t.Add(-day).In(zone).Zone()
		if _, after := t.Add(day).In(zone).Zone(); before != after {
			return signedPosition(p.signed() + direction*int64(day/time.Second))
		}
	}
	return p
}

// Unopened returns the period that has to be made, or opened for writing, before
// [Router.Store] can place v. If !ok, there is none.
func (r *Router) Unopened(v any) (start Day, ok bool) {
	s, timed := r.scheme.(*calendar)
	if !timed {
		return Undated, false
	}
	if _, placed := r.Store(v); placed {
		return Undated, false
	}
	if start, ok = s.periodOf(plain(v), true); !ok || start == afterAll {
		return Undated, false
	}
	return start, true
}

// converted is a DATETIME whose values are moved to another zone to find their
// date, so that it is not placed like a DATE.
type converted struct{ date }

func (converted) family() string { return "converted datetime" }

func (c converted) fitsIn(wider domain) bool { return c.date.fitsIn(wider.(converted).date) }

// InstantPrefix and a UNIX_TIMESTAMP make a string that a [Router] reads as that
// value of a TIMESTAMP key. Any other is in a session's zone, which it cannot know.
const InstantPrefix = "the instant "

// timestamp is a TIMESTAMP key.
type timestamp struct{ date }

func (timestamp) family() string { return "timestamp" }

func (t timestamp) fitsIn(wider domain) bool { return t.date.fitsIn(wider.(timestamp).date) }

// span gives up near the ends of the type's range, beyond which the servers differ.
func (t timestamp) span(v any, storing bool) (span, bool) {
	text, _ := stringOf(v)
	if seconds, ok := strings.CutPrefix(text, InstantPrefix); ok {
		whole, _, _ := strings.Cut(seconds, ".")
		n, err := strconv.ParseInt(whole, 10, 32)
		return span{from: signedPosition(n), to: signedPosition(n)}, err == nil
	}
	at, ok := t.date.span(v, storing)
	if !ok || at.from == zeroDate() {
		return at, ok
	}
	const widestOffset = 15 * 60 * 60
	from, to := at.from.signed()-widestOffset, at.to.signed()+widestOffset
	return span{from: signedPosition(from), to: signedPosition(to)}, !storing || from > 0 && to <= math.MaxInt32
}
