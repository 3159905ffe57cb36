package router

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Day is a date as the number YYYYMMDD.
type Day int

// Undated stands for the period of NULL and the zero date, which is shard 0.
const Undated Day = 0

func dayOf(year int, month time.Month, day int) Day { return Day(year*10000 + int(month)*100 + day) }

func (d Day) parts() (year int, month time.Month, day int) {
	return int(d / 10000), time.Month(d / 100 % 100), int(d % 100)
}

func (d Day) midnight() time.Time {
	year, month, day := d.parts()
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

func (d Day) String() string {
	year, month, day := d.parts()
	return fmt.Sprintf("%04d-%02d-%02d", year, month, day)
}

// A Period is a shard of a table that is spread by time.
type Period struct {
	Start    Day
	Database string // its alias
	// Serial tells its table from the rule's others, whatever is added or dropped.
	Serial int
	// Closed is set while it may be read but not yet written.
	Closed bool
}

const (
	unitDay   = "day"
	unitMonth = "month"
	unitYear  = "year"
)

// Timed reports whether the shards are periods, which come and go.
func (r *Rule) Timed() bool { return r.By == byTime }

// WithPeriods is the rule with the periods that exist now as its shards. They
// are in order, from [Undated] on. A rule without them has that one alone.
func (r *Rule) WithPeriods(periods []Period) Rule {
	with := *r
	with.Periods, with.Shards = periods, max(1, len(periods))
	return with
}

func (r *Rule) period(shard int) Period {
	if shard < len(r.Periods) {
		return r.Periods[shard]
	}
	return Period{Database: r.Databases[0]}
}

var datePart = regexp.MustCompile(`%.?`)

func (r *Rule) normalizeTime() error {
	r.Unit = strings.ToLower(r.Unit)
	parts, known := map[string]string{unitYear: "%Y", unitMonth: "%Y%m", unitDay: "%Y%m%d"}[r.Unit]
	switch {
	case !known:
		return errors.New("by: time needs the length of a period; set period to day, month or year")
	case r.Shards > max(1, len(r.Periods)) || len(r.Names) > 0:
		return errors.New("by: time makes a shard for each period; remove shards and places")
	case r.Zone == "" && r.StoredIn != "":
		return errors.New("storedIn needs the zone in which periods begin; set zone too")
	}
	r.Shards, r.Name = max(1, r.Shards), cmp.Or(r.Name, r.stem()+"_"+parts)
	r.Zone, r.StoredIn = cmp.Or(r.Zone, "UTC"), cmp.Or(r.StoredIn, "UTC")
	if _, _, err := r.zones(); err != nil {
		return err
	}
	given := slices.DeleteFunc(datePart.FindAllString(r.Name, -1), func(part string) bool { return part == "%%" })
	if !slices.Equal(slices.Sorted(slices.Values(given)), slices.Sorted(slices.Values(datePart.FindAllString(parts, -1)))) {
		return fmt.Errorf("name %q is not a pattern for a %s; write each part of %s once", r.Name, r.Unit, parts)
	}
	if err := checkName(r.PeriodName(Undated)); err != nil {
		return fmt.Errorf("%w; set name to another pattern", err)
	}
	return nil
}

func (r *Rule) zones() (zone, storedIn *time.Location, err error) {
	if r.Zone == "Local" || r.StoredIn == "Local" {
		return nil, nil, errors.New("the zone Local differs between machines; set zone and storedIn to names such as UTC or Europe/Paris")
	}
	if zone, err = time.LoadLocation(r.Zone); err == nil {
		storedIn, err = time.LoadLocation(r.StoredIn)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%w; write a name such as UTC or Europe/Paris, and import time/tzdata if the machine has no zone files", err)
	}
	return zone, storedIn, nil
}

// PeriodOf is the start of the period that has the date which t shows.
func (r *Rule) PeriodOf(t time.Time) Day {
	year, month, day := t.Date()
	switch r.Unit {
	case unitYear:
		return dayOf(year, time.January, 1)
	case unitMonth:
		return dayOf(year, month, 1)
	}
	return dayOf(year, month, day)
}

// PeriodAt is the start of the period that has an instant.
func (r *Rule) PeriodAt(t time.Time) (Day, error) {
	zone, _, err := r.zones()
	if err != nil {
		return Undated, err
	}
	return r.PeriodOf(t.In(zone)), nil
}

// DatabaseFor is where a new period goes: the databases take turns.
func (r *Rule) DatabaseFor(start Day) string {
	year, month, _ := start.parts()
	turn := int64(year)
	switch {
	case start == Undated:
	case r.Unit == unitMonth:
		turn = turn*12 + int64(month-time.January)
	case r.Unit == unitDay:
		turn = start.midnight().Unix() / int64(day/time.Second)
	}
	return r.Databases[signedPosition(turn).remainder(len(r.Databases))]
}

// PeriodName is the name of a period's table. That of [Undated] has zeros for the date.
func (r *Rule) PeriodName(start Day) string {
	text := start.String()
	return strings.NewReplacer("%%", "%", "%Y", text[:4], "%m", text[5:7], "%d", text[8:]).Replace(r.Name)
}

// PeriodNamed undoes PeriodName.
func (r *Rule) PeriodNamed(table string) (start Day, ok bool) {
	if len(table) != len(r.PeriodName(Undated)) {
		return Undated, false
	}
	// Parts are as wide in the name as in this mask, in which no other byte is a control.
	mask := strings.NewReplacer("%%", "%", "%Y", "\x01\x01\x01\x01", "%m", "\x02\x02", "%d", "\x03\x03").Replace(r.Name)
	part := func(mark string, width int) int {
		at := strings.Index(mask, mark)
		if at < 0 {
			return 1
		}
		n, _ := strconv.ParseUint(table[at:at+width], 10, 16) // what is no number fails the comparison below
		return int(n)
	}
	if year := part("\x01", 4); year > 0 {
		start = dayOf(year, time.Month(part("\x02", 2)), part("\x03", 2))
	}
	return start, (start == Undated || r.PeriodOf(start.midnight()) == start) && strings.EqualFold(r.PeriodName(start), table)
}
