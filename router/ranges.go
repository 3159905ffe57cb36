package router

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// An axis is a domain whose values are in the order of their positions.
type axis interface {
	domain
	// span is where the column's value is that equals v, or that v is stored as.
	span(v any, storing bool) (span, bool)
	// orders reports whether MySQL compares the column with v in that order.
	orders(v any) bool
}

// A span is the positions that a value may have, both ends included.
type span struct {
	from, to position
	sharp    bool // the value is not a fraction beyond them
}

func (n *number) span(v any, storing bool) (span, bool) {
	p, ok := locate(n, v, storing)
	_, rounded := v.(Decimal)
	return span{p, p, !rounded}, ok && !p.hashed
}

func (*number) orders(any) bool { return true }

// An ordered scheme keeps neighboring keys together.
type ordered interface {
	axis() axis
	// between lists the shards for the positions from low to high. A nil end is open.
	between(low, high *position) []int
}

// Between lists the shards, in order, that can hold keys from low to high, or
// with below up to just before high. A nil end is open. If !ok, any shard can.
func (r *Router) Between(low, high any, below bool) (shards []int, ok bool) {
	s, ok := r.scheme.(ordered)
	if !ok {
		return nil, false
	}
	var ends [2]*position
	for i, v := range [...]any{plain(low), plain(high)} {
		if v == nil {
			continue
		}
		at, ok := s.axis().span(v, false)
		// One inexact end of a BETWEEN has the other compared as a double too.
		if !ok || !s.axis().orders(v) || at.to != zeroDate() && at.to.magnitude() >= 1<<53 && (inexact(low) || inexact(high)) {
			return nil, false
		}
		switch {
		case i == 0:
			ends[i] = &at.from
		case below && at.sharp:
			ends[i] = new(at.to.previous())
		default:
			ends[i] = &at.to
		}
	}
	return s.between(ends[0], ends[1]), true
}

func inexact(v any) bool {
	switch v.(type) {
	case nil, int64, uint64, Decimal:
		return false
	}
	return true
}

// ranges gives a key the number of bounds that it has reached.
type ranges struct {
	key    axis
	bounds []position
}

func newRanges(rule *Rule, c Column) (scheme, error) {
	s, dates := &ranges{}, false
	for _, text := range rule.Bounds {
		bound, _ := parseBound(text)
		s.bounds, dates = append(s.bounds, bound.position), bound.isDate
	}
	switch bits := integerBits(c.DataType); {
	case bits > 0 && !dates:
		s.key = newInteger(c, bits)
	case dates && (c.DataType == "date" || c.DataType == "datetime"):
		s.key = newDate(c)
	default:
		return nil, fmt.Errorf("by: range needs an integer with integer bounds, or a date or datetime with dates as bounds, not %s with %s", c.DataType, rule.Bounds[0])
	}
	return s, nil
}

func (s *ranges) domain() domain { return s.key }
func (s *ranges) axis() axis     { return s.key }

func (s *ranges) shard(v any, storing bool) (int, bool) {
	at, ok := s.key.span(v, storing)
	shard := s.at(at.from)
	return shard, ok && (at.from == at.to || shard == s.at(at.to))
}

func (s *ranges) at(p position) int {
	i, reached := slices.BinarySearchFunc(s.bounds, p, position.compare)
	if reached {
		return i + 1
	}
	return i
}

func (s *ranges) between(low, high *position) []int {
	first, last := 0, len(s.bounds)
	if low != nil {
		first = s.at(*low)
	}
	if high != nil {
		last = s.at(*high)
	}
	return sequence(first, last+1)
}

func sequence(from, below int) (list []int) {
	for n := from; n < below; n++ {
		list = append(list, n)
	}
	return list
}

type bound struct {
	position
	isDate bool
}

func parseBound(text string) (b bound, ok bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return bound{position: signedPosition(n)}, true
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return bound{position: position{bits: n}}, true
	}
	t, ok := parseDate(text)
	return bound{signedPosition(t.Unix()), true}, ok && t.Nanosecond() == 0
}

// String spells a bound in one way, for the fingerprint.
func (b bound) String() string {
	if b.isDate {
		return time.Unix(b.signed(), 0).UTC().Format(time.DateTime)
	}
	return fmt.Sprint(b.integer())
}

func (r *Rule) normalizeBounds() error {
	switch {
	case r.By != byRange:
		return nil
	case len(r.Bounds) == 0:
		return errors.New("by: range needs bounds; list the keys at which the second and later shards begin, as in bounds: [1000, 2000]")
	case r.Shards != 0 && r.Shards != len(r.Bounds)+1:
		return fmt.Errorf("%d bounds make %d shards, not %d; remove shards", len(r.Bounds), len(r.Bounds)+1, r.Shards)
	}
	var last bound
	for i, text := range r.Bounds {
		b, ok := parseBound(text)
		switch {
		case !ok:
			return fmt.Errorf("bound %d is neither an integer nor a date; write it like 1000, 2024-01-31 or 2024-01-31 12:00:00", i+1)
		case i > 0 && (b.isDate != last.isDate || b.compare(last.position) <= 0):
			return fmt.Errorf("bound %s does not come after %s; list integers or dates, in rising order", b, last)
		}
		last, r.Bounds[i] = b, b.String()
	}
	r.Shards = len(r.Bounds) + 1
	return nil
}
