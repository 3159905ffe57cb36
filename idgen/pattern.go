package idgen

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// A patternPart is literal text, a part of the date, or the counter.
type patternPart struct {
	text   string // the literal
	layout string // for package time
	digits int    // of the counter
}

// pattern makes serial numbers. Each text around the counter has a counter of
// its own in the database, so a date that comes again, by a clock step or the
// end of summer time, goes on where it stopped.
type pattern struct {
	parts    []patternPart
	digits   int
	zone     *time.Location
	start    int64
	counters counters
	now      func() time.Time
}

func parsePattern(s Spec) (*pattern, error) {
	const example = `such as "ORD-{YYYY}{MM}{DD}-{n:6}"`
	zone, err := time.LoadLocation(s.Zone)
	if err != nil {
		return nil, fmt.Errorf("zone: %w: give an IANA name, such as Europe/Berlin", err)
	}
	if len(s.Pattern) > longestName {
		return nil, fmt.Errorf("the pattern is longer than %d bytes", longestName)
	}
	layouts := map[string]string{"YYYY": "2006", "YY": "06", "MM": "01", "DD": "02", "hh": "15", "mm": "04", "ss": "05"}
	g := &pattern{zone: zone, start: cmp.Or(s.Start, 1), now: time.Now}
	counters := 0
	for rest := s.Pattern; rest != ""; {
		literal, after, opened := strings.Cut(rest, "{")
		field, after, closed := strings.Cut(after, "}")
		if opened != closed || strings.Contains(literal, "}") || !utf8.ValidString(literal) {
			return nil, fmt.Errorf("pattern %q has an unmatched brace or is not UTF-8", s.Pattern)
		}
		g.parts, rest = append(g.parts, patternPart{text: literal}), after
		width, isCounter := strings.CutPrefix(field, "n:")
		switch {
		case !opened:
		case layouts[field] != "":
			g.parts = append(g.parts, patternPart{layout: layouts[field]})
		case isCounter:
			if g.digits, err = strconv.Atoi(width); err != nil || g.digits < 1 || g.digits > 18 {
				return nil, fmt.Errorf("the counter {%s} must have 1 to 18 digits", field)
			}
			g.parts = append(g.parts, patternPart{digits: g.digits})
			counters++
		default:
			return nil, fmt.Errorf("unknown field {%s}: use {YYYY}, {YY}, {MM}, {DD}, {hh}, {mm}, {ss} or {n:DIGITS}", field)
		}
	}
	if counters != 1 {
		return nil, errors.New("give a pattern with exactly one counter, " + example)
	}
	if g.start >= g.limit() {
		return nil, fmt.Errorf("start %d does not fit the counter's %d digits", g.start, g.digits)
	}
	return g, nil
}

func checkPattern(s Spec) error {
	_, err := parsePattern(s)
	return err
}

func openPattern(db *sql.DB, s Spec) (Generator, error) {
	g, err := parsePattern(s)
	if err != nil {
		return nil, err
	}
	g.counters = newCounters(db, "")
	return g, nil
}

func (g *pattern) limit() int64 { return int64(math.Pow10(g.digits)) }

// around returns the text before and after the counter at a time.
func (g *pattern) around(t time.Time) (before, after string) {
	t = t.In(g.zone)
	for _, part := range g.parts {
		if after += part.text + t.Format(part.layout); part.digits > 0 {
			before, after = after, ""
		}
	}
	return before, after
}

func (g *pattern) Shape() Shape {
	before, after := g.around(g.now())
	return Shape{Chars: utf8.RuneCountInString(before+after) + g.digits}
}

func (*pattern) Close() error { return nil }

// Fill reserves nothing ahead, so numbers follow the order of the requests and
// a restart leaves no gap.
func (g *pattern) Fill(ctx context.Context, dst []ID) error {
	if len(dst) == 0 {
		return nil
	}
	before, after := g.around(g.now())
	name := fmt.Sprintf("%s{n:%d}%s", before, g.digits, after)
	first, ok, err := g.counters.reserve(ctx, "pattern/"+name, strconv.FormatInt(g.start, 10), int64(len(dst)), g.limit())
	if err != nil {
		return err
	}
	if !ok {
		return fmt.Errorf("%w: %s has %d numbers left and %d are needed: give the counter more digits",
			ErrExhausted, name, g.limit()-first, len(dst))
	}
	for i := range dst {
		dst[i] = ID{Text: fmt.Sprintf("%s%0*d%s", before, g.digits, first+int64(i), after)}
	}
	return nil
}

func decodePattern(s Spec, text string) ([]Field, error) {
	g, err := parsePattern(s)
	if err != nil {
		return nil, err
	}
	var expression strings.Builder
	for _, part := range g.parts {
		fmt.Fprintf(&expression, `%s(\d{%d})`, regexp.QuoteMeta(part.text), len(part.layout)+part.digits)
	}
	match := regexp.MustCompile("^" + expression.String() + "$").FindStringSubmatch(text)
	if match == nil {
		return nil, fmt.Errorf("it does not match %s", s.Pattern)
	}
	var layout, date string
	var counter int64
	for i, part := range g.parts {
		if part.digits > 0 {
			counter, err = parseInt(match[i+1], 63)
		} else if part.layout != "" {
			layout, date = layout+" "+part.layout, date+" "+match[i+1]
		}
	}
	if err != nil {
		return nil, err
	}
	start, err := time.ParseInLocation(layout, date, g.zone)
	if err != nil {
		return nil, fmt.Errorf("%q is no date", strings.TrimSpace(date))
	}
	if start.Year() == 0 { // the pattern has no year
		return []Field{intField("counter", counter)}, nil
	}
	return []Field{{"time", formatTime(start)}, {"date", start.Format(time.DateOnly)}, intField("counter", counter)}, nil
}
