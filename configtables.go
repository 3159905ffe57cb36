package shardmysql

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/ids"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/router"
)

// RuleFunc returns the shard, from 0 to shards-1, of a key as its column stores
// it: a string, an int64, or a uint64 if it is too large for that. NULL is in
// shard 0. It is called from many goroutines at once.
type RuleFunc = router.Func

// Table says how a table is spread.
type Table struct {
	// Key is the column that picks a row's shard.
	Key string
	// By is "hash", the default, "mod", "range", "time", another tool's rule (see
	// [router.Methods]), or an entry of [Config.Rules].
	By string
	// Shards is the number of shards, up to 4,096.
	Shards int
	// Databases lists aliases: shard i is in Databases[i%len]. The default is "home".
	Databases []string
	// Locations makes Databases hold blocks of shards: so many in the first, then
	// so many in the second, and so on.
	Locations []int
	// Places lists every shard as "alias.table", instead of Shards, Databases and Name.
	Places []string
	// Name is the pattern of the shards' names, such as "orders_%04d". The
	// default is the table's name followed by _%d. By time it is like "events_%Y%m".
	Name string
	// Bounds are the integers or dates at which the second and later shards begin, by range.
	Bounds []string
	// Period is "day", "month" or "year", by time.
	Period string
	// Zone is where periods begin at midnight, such as "Europe/Paris". Without it a
	// DATETIME counts as it is written, and a TIMESTAMP or Unix time in UTC.
	Zone string
	// StoredIn is the zone of a DATETIME key's values if Zone is set. The default is the DSN's loc.
	StoredIn string
	// JavaType is the class of the key, such as "Long", by "shardingsphere-hash-mod".
	JavaType string
	// Broadcast keeps a full copy in every database, instead of shards.
	Broadcast bool
	// ID names the generator of IDs: one of [idgen.Types], an entry of [Config.IDs],
	// or "none". The default is snowflake if the table has an AUTO_INCREMENT column
	// or a sole BIGINT primary key.
	ID string
	// Unique is "checked", the default, or "trusted" if the application itself
	// guarantees the unique keys that do not include Key.
	Unique string
	// ForeignKeys is "enforced", the default, or "unenforced".
	ForeignKeys string
}

// resolveTables fills in the layout's tables.
func (c Config) resolveTables(l *layout.Layout, aliases []string) error {
	for name, f := range c.Rules {
		if f == nil || !idNameSyntax.MatchString(name) || slices.Contains(router.Methods(), name) {
			return fmt.Errorf("shardmysql: rule %s: give it a function, and a name of lower-case letters, digits, dots, dashes and underscores that no built-in rule has", shown(name))
		}
	}
	owners := map[place]string{}
	for name := range c.Tables {
		key := place{table: strings.ToLower(name)}
		owners[key] = max(owners[key], name)
	}
	names := slices.Sorted(maps.Keys(c.Tables))
	for _, name := range names {
		t, err := c.resolveTable(name, aliases, l.Options.Loc.String())
		if err == nil {
			err = claimNames(&t.Rule, owners)
		}
		if err != nil {
			return c.errorAt(entry{tableEntry, name}, err)
		}
		l.Tables[name] = t
	}
	for _, name := range names {
		if err := checkPeriodNames(&l.Tables[name].Rule, owners); err != nil {
			return c.errorAt(entry{tableEntry, name}, err)
		}
	}
	return nil
}

func (c Config) resolveTable(name string, aliases []string, loc string) (*layout.Table, error) {
	t := c.Tables[name]
	rule := router.Rule{
		Table: name, Key: t.Key, By: t.By, Shards: t.Shards, Databases: slices.Clone(t.Databases), Name: t.Name, Broadcast: t.Broadcast,
		Bounds: slices.Clone(t.Bounds), JavaType: t.JavaType, Func: c.Rules[strings.ToLower(t.By)], Unit: t.Period, Zone: t.Zone, StoredIn: t.StoredIn,
	}
	if err := cmp.Or(c.checkTable(name), t.spellOut(&rule), checkAliases(rule.Databases, aliases)); err != nil {
		return nil, fmt.Errorf("table %s: %w", shown(name), err)
	}
	if t.Broadcast {
		rule.Databases = slices.Clone(aliases)
	}
	if t.Zone != "" {
		rule.StoredIn = cmp.Or(t.StoredIn, loc)
	}
	resolved := &layout.Table{
		Rule: rule, ID: strings.ToLower(t.ID),
		TrustUnique:           strings.EqualFold(t.Unique, "trusted"),
		UnenforcedForeignKeys: strings.EqualFold(t.ForeignKeys, "unenforced"),
	}
	return resolved, resolved.Normalize()
}

// checkTable covers what the router's rule does not know of.
func (c Config) checkTable(name string) error {
	t := c.Tables[name]
	generator, _ := ids.Entry(strings.ToLower(t.ID), c.IDs)
	switch {
	case slices.ContainsFunc(append([]string{name, t.Key, t.By, t.Name}, t.Places...), mayHoldPassword):
		return errors.New("a name, key or by looks like a DSN; DSNs go under databases")
	case mayHoldPassword(t.Zone + t.StoredIn):
		return errors.New("a zone is given by its name, such as UTC or Asia/Tokyo, not by its offset")
	case strings.Contains(name, "."):
		return errors.New("write the name without its database; logical tables are in home")
	case t.Broadcast && (len(t.Databases) > 0 || t.Shards != 0):
		return errors.New("a broadcast table is copied whole to every database; remove shards and databases, or remove broadcast")
	case strings.EqualFold(t.By, "time") && generator.Type == "instagram":
		return errors.New("an instagram ID holds its shard's number, which for a period changes; use id: snowflake")
	}
	return cmp.Or(
		checkID(t.ID, c.IDs),
		checkChoice("unique", t.Unique, "checked", "trusted"),
		checkChoice("foreignKeys", t.ForeignKeys, "enforced", "unenforced"),
	)
}

func checkAliases(used, known []string) error {
	for _, alias := range used {
		if !slices.Contains(known, alias) {
			return fmt.Errorf("unknown database %s; add it under databases, or %s", shown(alias), suggest(alias, known))
		}
	}
	return nil
}

// spellOut turns Places or Locations into a database for each of the rule's shards.
func (t Table) spellOut(rule *router.Rule) error {
	switch {
	case len(t.Places) > 0 && len(t.Databases)+len(t.Locations) > 0:
		return errors.New("places gives each shard's database; remove databases and locations")
	case len(t.Locations) > 0 && len(t.Locations) != len(t.Databases):
		return fmt.Errorf("locations has %d counts for %d databases; give each database its number of shards", len(t.Locations), len(t.Databases))
	case len(t.Locations) > 0:
		rule.Databases = nil
	}
	for _, p := range t.Places {
		dot := strings.LastIndexByte(p, '.')
		if dot < 0 {
			return fmt.Errorf("place %s has no database; write it like home.orders_0", shown(p))
		}
		rule.Databases, rule.Names = append(rule.Databases, p[:dot]), append(rule.Names, p[dot+1:])
	}
	for i, count := range t.Locations {
		if count < 1 || count > router.MaxShards {
			return fmt.Errorf("locations has %d; give each database from 1 to %d shards", count, router.MaxShards)
		}
		rule.Databases = append(rule.Databases, slices.Repeat(t.Databases[i:i+1], count)...)
	}
	if len(t.Locations) > 0 {
		if rule.Shards = cmp.Or(t.Shards, len(rule.Databases)); rule.Shards != len(rule.Databases) {
			return fmt.Errorf("locations add up to %d shards, not %d; remove shards", len(rule.Databases), t.Shards)
		}
	}
	return nil
}

// A place is a table name in a database or, with no database, a logical name.
// It is in lower case, because some servers ignore the case of table names.
type place struct{ database, table string }

// claimNames records the rule's table names in owners, unless another table has one.
func claimNames(rule *router.Rule, owners map[place]string) error {
	if other := owners[place{table: strings.ToLower(rule.Table)}]; other != rule.Table {
		return fmt.Errorf("table %q differs from table %s only in case; remove one", rule.Table, shown(other))
	}
	for shard := range rule.Shards {
		database, table := rule.Place(shard)
		lower := strings.ToLower(table)
		if strings.HasPrefix(lower, "_shardmysql_") {
			return fmt.Errorf("table %q: names that start with _shardmysql_ are the driver's own; choose another", rule.Table)
		}
		for _, p := range []place{{table: lower}, {database, lower}} {
			if other, taken := owners[p]; taken && other != rule.Table {
				return fmt.Errorf("table %q: %q, its name in database %q, is taken by table %s; set name to another pattern", rule.Table, table, database, shown(other))
			}
		}
		owners[place{database, lower}] = rule.Table
	}
	return nil
}

// checkPeriodNames looks for another table that has a name which a period may take.
func checkPeriodNames(rule *router.Rule, owners map[place]string) error {
	if !rule.Timed() {
		return nil
	}
	for p, other := range owners {
		if _, clashes := rule.PeriodNamed(p.table); clashes && other != rule.Table {
			return fmt.Errorf("table %q: %q, the name of one of its periods, is taken by table %s; set name to another pattern", rule.Table, p.table, shown(other))
		}
	}
	return nil
}
