package router

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Home is the alias of the DSN's own database.
const Home = "home"

const (
	byHash  = "hash"
	byMod   = "mod"
	byRange = "range"
	byTime  = "time"

	// MaxShards is the most shards or periods that a table can have.
	MaxShards     = 4096
	maxNameLength = 64
)

// Rule says how one table is spread. Call [Rule.Normalize] before anything else.
// Its JSON form is stored, and has all of it but Func.
type Rule struct {
	Table string `json:"table"`
	Key   string `json:"key,omitempty"`
	// By is one of [Methods], "hash" by default, or the name of Func.
	By     string `json:"by,omitempty"`
	Shards int    `json:"shards"`
	// Databases lists aliases: shard i is in Databases[i%len]. The default is
	// home. A broadcast table has one shard, a full copy, in each.
	Databases []string `json:"databases"`
	// Name is the pattern of the shards' table names. It has %d, or a form like
	// %04d, for the shard's number, or neither if no database holds two shards.
	// The default is the table's name followed by _%d, or what the tool that By
	// names would use. By time it has %Y, %m and %d for the parts of a date.
	Name string `json:"name,omitempty"`
	// Names has each shard's table name, in place of Name.
	Names     []string `json:"names,omitempty"`
	Broadcast bool     `json:"broadcast,omitempty"`

	// Bounds are the integers or dates at which the second and later ranges begin.
	Bounds []string `json:"bounds,omitempty"`
	// JavaType is the class whose hashCode ShardingSphere's HASH_MOD was given.
	JavaType string `json:"javaType,omitempty"`
	// Func is a rule supplied from Go.
	Func Func `json:"-"`

	// Unit is the length of a period: "day", "month" or "year".
	Unit string `json:"unit,omitempty"`
	// Zone is where periods begin at midnight, and StoredIn the zone of a
	// DATETIME key's values. Both are UTC by default.
	Zone     string `json:"zone,omitempty"`
	StoredIn string `json:"storedIn,omitempty"`
	// Periods is set by [Rule.WithPeriods].
	Periods []Period `json:"-"`
}

// Func returns the shard, from 0 to shards-1, of a key as its column stores it:
// a string, an int64, or a uint64 if it is too large for that.
type Func func(key any, shards int) int

var namePattern = regexp.MustCompile(`^(?:[^%]|%%)*(%d|%0[1-9]d)?(?:[^%]|%%)*$`)

// Normalize fills in the defaults and checks the rule. A second call changes nothing.
func (r *Rule) Normalize() error {
	if len(r.Databases) == 0 {
		r.Databases = []string{Home}
	}
	err := checkName(r.Table)
	switch {
	case err != nil:
	case r.Broadcast:
		err = r.normalizeBroadcast()
	default:
		err = r.normalizeSharded()
	}
	if err != nil {
		return fmt.Errorf("table %q: %w", r.Table, err)
	}
	return nil
}

func (r *Rule) normalizeBroadcast() error {
	if r.Key != "" || r.By != "" || r.Name != "" || r.Shards != 0 && r.Shards != len(r.Databases) ||
		len(r.Names)+len(r.Bounds) > 0 || r.JavaType+r.Unit+r.Zone+r.StoredIn != "" {
		return errors.New("a broadcast table is copied whole; remove key, by, shards and name, or remove broadcast")
	}
	r.Shards = len(r.Databases)
	return nil
}

func (r *Rule) normalizeSharded() error {
	if r.By = strings.ToLower(r.By); r.By == "" {
		r.By = byHash
	}
	switch {
	case r.Key == "":
		return errors.New("no key; set key to the column that picks the shard, or set broadcast: true")
	case strings.Contains(r.Key, ","):
		return fmt.Errorf("key %q lists several columns; choose one", r.Key)
	case r.Func == nil && !slices.Contains(Methods(), r.By):
		return fmt.Errorf("by is %q; use hash or mod, another of %s, or the name of a rule in Config.Rules", r.By, strings.Join(Methods()[2:], ", "))
	case r.Func != nil && slices.Contains(Methods(), r.By):
		return fmt.Errorf("the rule %q is built in; give the one from Go another name", r.By)
	case r.By != byRange && len(r.Bounds) > 0:
		return errors.New("bounds are for by: range; set that, or remove them")
	case r.By != byTime && r.Unit+r.Zone+r.StoredIn != "":
		return errors.New("period, zone and storedIn are for by: time; set that, or remove them")
	}
	if err := checkName(r.Key); err != nil {
		return fmt.Errorf("key: %w", err)
	}
	if err := cmp.Or(r.normalizeJavaType(), r.normalizeBounds()); err != nil {
		return err
	}
	if r.By == byTime {
		return r.normalizeTime()
	}
	if r.suffix() == "" { // the tool has one table a database
		r.Shards = cmp.Or(r.Shards, len(r.Names), len(r.Databases))
	}
	if r.Shards = cmp.Or(r.Shards, len(r.Names)); r.Shards < 1 || r.Shards > MaxShards {
		return fmt.Errorf("shards is %d; set it to a number from 1 to %d", r.Shards, MaxShards)
	}
	return r.normalizeNames()
}

func (r *Rule) normalizeNames() error {
	if r.Name == "" && len(r.Names) == 0 {
		r.Name = r.stem() + r.suffix()
	}
	switch {
	case len(r.Names) > 0 && (r.Name != "" || len(r.Names) != r.Shards):
		return fmt.Errorf("places lists %d shards by name; remove name and shards, and give each shard one entry", len(r.Names))
	case !namePattern.MatchString(r.Name) || strings.ContainsAny(r.Name, "{}") && !r.numbered():
		return fmt.Errorf("name %q is not a pattern; write the shard's number once, as %%d or, padded with zeros, as %%04d", r.Name)
	}
	used := map[[2]string]bool{}
	for shard := r.Shards - 1; shard >= 0; shard-- {
		database, table := r.Place(shard)
		place := [2]string{database, strings.ToLower(table)}
		switch err := checkName(table); {
		case err != nil && len(r.Names) > 0:
			return fmt.Errorf("places: %w", err)
		case err != nil:
			return fmt.Errorf("%w; set name to another pattern", err)
		case used[place] && len(r.Names) > 0:
			return fmt.Errorf("places has %s.%s twice; give each shard a table of its own", database, table)
		case used[place]:
			return fmt.Errorf("name %q gives two shards in database %q one name; add %%d to it, or list a database for each shard", r.Name, database)
		}
		used[place] = true
	}
	return nil
}

// stem is the table's name as a part of a pattern.
func (r *Rule) stem() string { return strings.ReplaceAll(r.Table, "%", "%%") }

// Split reports whether the table's rows can be in more than one shard or copy.
func (r *Rule) Split() bool { return r.Shards > 1 || r.Timed() }

// checkName applies MySQL's limits on identifiers, and refuses what can only be a slip.
func checkName(name string) error {
	odd := func(c rune) bool { return unicode.IsControl(c) || c == '`' || c == utf8.RuneError || c > 0xFFFF }
	switch {
	case name == "":
		return errors.New("the name is empty")
	case utf8.RuneCountInString(name) > maxNameLength:
		return fmt.Errorf("the name %q is over MySQL's limit of %d characters", name, maxNameLength)
	case strings.ContainsFunc(name, odd) || name != strings.TrimSpace(name):
		return fmt.Errorf("the name %q has backticks, outer spaces or characters that cannot be in a name; write it bare", name)
	}
	return nil
}

func (r *Rule) numbered() bool {
	return strings.Contains(strings.ReplaceAll(r.Name, "%%", ""), "%")
}

// Place returns the database's alias and the table's name for a shard.
func (r *Rule) Place(shard int) (database, table string) {
	switch {
	case r.Broadcast:
		table = r.Table
	case r.Timed():
		table = r.PeriodName(r.period(shard).Start)
	case len(r.Names) > 0:
		table = r.Names[shard]
	case r.numbered():
		table = fmt.Sprintf(r.Name, shard)
	default:
		table = strings.ReplaceAll(r.Name, "%%", "%")
	}
	return r.database(shard), table
}

func (r *Rule) database(shard int) string {
	if r.Timed() {
		return r.period(shard).Database
	}
	return r.Databases[shard%len(r.Databases)]
}

// Used is the part of Databases that holds shards, or will.
func (r *Rule) Used() []string {
	if r.Timed() {
		return r.Databases
	}
	return r.Databases[:min(r.Shards, len(r.Databases))]
}

// method is By with its settings.
func (r *Rule) method() string {
	settings := slices.DeleteFunc(append([]string{r.JavaType, r.Unit, r.Zone, r.StoredIn}, r.Bounds...), func(s string) bool { return s == "" })
	if len(settings) == 0 {
		return r.By
	}
	return r.By + "(" + strings.Join(settings, ",") + ")"
}

// Fingerprint is the text of all that decides where rows are. It is stored, so it never changes.
func (r *Rule) Fingerprint() string {
	databases := strings.Join(r.Used(), ",")
	if r.Broadcast {
		return "broadcast databases=" + databases
	}
	shards := fmt.Sprint(" shards=", r.Shards)
	if r.Timed() {
		shards = ""
	}
	return fmt.Sprintf("key=%s by=%s%s databases=%s name=%s", strings.ToLower(r.Key), r.method(), shards, databases, r.Name+strings.Join(r.Names, "`"))
}

// Mirrors reports whether the rules differ in nothing but the names of tables.
func (r *Rule) Mirrors(o *Rule) bool {
	return r.Broadcast == o.Broadcast && strings.EqualFold(r.Key, o.Key) && r.method() == o.method() &&
		r.Shards == o.Shards && slices.Equal(r.Databases, o.Databases)
}
