package router

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Home is the alias of the DSN's own database.
const Home = "home"

const (
	byHash = "hash"
	byMod  = "mod"

	maxShards     = 4096
	maxNameLength = 64
)

// Rule says how one table is spread. Call [Rule.Normalize] before anything else.
type Rule struct {
	Table, Key string
	By         string // "hash", the default, or "mod"
	Shards     int
	// Databases lists aliases: shard i is in Databases[i%len]. The default is
	// home. A broadcast table has one shard, a full copy, in each.
	Databases []string
	// Name is the pattern of the shards' table names. It has %d, or a form like
	// %04d, for the shard's number, or neither if no database holds two shards.
	// The default is the table's name followed by _%d.
	Name      string
	Broadcast bool
}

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
	if r.Key != "" || r.By != "" || r.Name != "" || r.Shards != 0 && r.Shards != len(r.Databases) {
		return errors.New("a broadcast table is copied whole; remove key, by, shards and name, or remove broadcast")
	}
	r.Shards = len(r.Databases)
	return nil
}

func (r *Rule) normalizeSharded() error {
	if r.By = strings.ToLower(r.By); r.By == "" {
		r.By = byHash
	}
	if r.Name == "" {
		r.Name = strings.ReplaceAll(r.Table, "%", "%%") + "_%d"
	}
	switch {
	case r.Key == "":
		return errors.New("no key; set key to the column that picks the shard, or set broadcast: true")
	case strings.Contains(r.Key, ","):
		return fmt.Errorf("key %q lists several columns; choose one", r.Key)
	case r.By != byHash && r.By != byMod:
		return fmt.Errorf("by is %q; use hash or mod", r.By)
	case r.Shards < 1 || r.Shards > maxShards:
		return fmt.Errorf("shards is %d; set it to a number from 1 to %d", r.Shards, maxShards)
	case !namePattern.MatchString(r.Name) || strings.ContainsAny(r.Name, "{}") && !r.numbered():
		return fmt.Errorf("name %q is not a pattern; write the shard's number once, as %%d or, padded with zeros, as %%04d", r.Name)
	}
	if err := checkName(r.Key); err != nil {
		return fmt.Errorf("key: %w", err)
	}
	if _, longest := r.Place(r.Shards - 1); checkName(longest) != nil {
		return fmt.Errorf("%w; set name to another pattern", checkName(longest))
	}
	if r.numbered() {
		return nil
	}
	used := map[string]bool{}
	for shard := range r.Shards {
		database, _ := r.Place(shard)
		if used[database] {
			return fmt.Errorf("name %q gives two shards in database %q one name; add %%d to it, or list a database for each shard", r.Name, database)
		}
		used[database] = true
	}
	return nil
}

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
	case r.numbered():
		table = fmt.Sprintf(r.Name, shard)
	default:
		table = strings.ReplaceAll(r.Name, "%%", "%")
	}
	return r.database(shard), table
}

func (r *Rule) database(shard int) string { return r.Databases[shard%len(r.Databases)] }

// Fingerprint is the text of all that decides where rows are. It is stored, so it never changes.
func (r *Rule) Fingerprint() string {
	databases := strings.Join(r.Databases[:min(r.Shards, len(r.Databases))], ",")
	if r.Broadcast {
		return "broadcast databases=" + databases
	}
	return fmt.Sprintf("key=%s by=%s shards=%d databases=%s name=%s", strings.ToLower(r.Key), r.By, r.Shards, databases, r.Name)
}
