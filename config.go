package shardmysql

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/shardmysql/shardmysql/idgen"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/router"
)

// Config says which tables are sharded and where their shards are. [ParseDSN]
// makes one from a DSN; docs/config.md is the reference.
type Config struct {
	// DSN is the go-sql-driver/mysql DSN of home, the database that holds every
	// table that Tables does not name.
	DSN string
	// Connector, if set, is used instead of dialing DSN, which may then be empty
	// or give only the name and parameters that Connector uses: "/shop?loc=Local".
	Connector driver.Connector
	// Databases are the databases besides home, by alias.
	Databases map[string]Database
	// Tables are the sharded and broadcast tables, by name.
	Tables map[string]Table
	// IDs are ID generators with settings, or your own, by the lower-case name that
	// a table's ID gives. One named after a scheme replaces that scheme's defaults.
	IDs map[string]idgen.Spec
	// GatherLimit bounds the bytes that one statement may carry from some servers
	// to another. The default is 64 MiB.
	GatherLimit int64
	// Trace, if set, is called once for each statement, on the caller's goroutine
	// or on the one that closes its rows.
	Trace func(context.Context, Trace)
	// TraceArguments keeps arguments and literals in traces. Without it each is a ?.
	TraceArguments bool

	// sources has the file and line of each entry that was read from a file.
	sources map[entry]string
}

// Database is a database that holds shards.
type Database struct {
	// DSN inherits home's timeouts and the parameters that affect results.
	DSN string
	// Connector, if set, is used instead of dialing DSN. It inherits nothing.
	Connector driver.Connector
}

// Table says how a table is spread.
type Table struct {
	// Key is the column that picks a row's shard.
	Key string
	// By is "hash", the default, or "mod".
	By string
	// Shards is the number of shards, up to 4,096.
	Shards int
	// Databases lists aliases: shard i is in Databases[i%len]. The default is "home".
	Databases []string
	// Name is the pattern of the shards' names, such as "orders_%04d". The
	// default is the table's name followed by _%d.
	Name string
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

// An entry is a table, database or ID generator of a Config.
type entry struct{ kind, name string }

const (
	tableEntry    = "table"
	databaseEntry = "database"
	idEntry       = "id"

	defaultGatherLimit = 64 << 20
)

// resolve checks c and returns a layout that shares no memory with it. It does no I/O.
func (c Config) resolve() (*layout.Layout, error) {
	if c.GatherLimit < 0 {
		return nil, errors.New("shardmysql: GatherLimit is negative; give a number of bytes, or 0 for the default")
	}
	l := &layout.Layout{
		Databases:   map[string]layout.Database{},
		Tables:      map[string]*layout.Table{},
		GatherLimit: cmp.Or(c.GatherLimit, defaultGatherLimit),
	}
	aliases := append([]string{router.Home}, slices.Sorted(maps.Keys(c.Databases))...)
	if err := c.resolveDatabases(l, aliases); err != nil {
		return nil, err
	}
	var err error
	if l.IDs, err = c.resolveIDs(); err != nil {
		return nil, err
	}
	owners := map[place]string{}
	for name := range c.Tables {
		key := place{table: strings.ToLower(name)}
		owners[key] = max(owners[key], name)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Tables)) {
		t, err := c.Tables[name].resolve(name, aliases, c.IDs)
		if err == nil {
			err = claimNames(&t.Rule, owners)
		}
		if err != nil {
			return nil, c.errorAt(entry{tableEntry, name}, err)
		}
		l.Tables[name] = t
	}
	return l, nil
}

func (c Config) errorAt(e entry, err error) error {
	if source, ok := c.sources[e]; ok {
		return fmt.Errorf("shardmysql: %s: %w", source, err)
	}
	return fmt.Errorf("shardmysql: %w", err)
}

func (t Table) resolve(name string, aliases []string, named map[string]idgen.Spec) (*layout.Table, error) {
	resolved := &layout.Table{Rule: router.Rule{
		Table: name, Key: t.Key, By: t.By, Shards: t.Shards,
		Databases: slices.Clone(t.Databases), Name: t.Name, Broadcast: t.Broadcast,
	}}
	if err := t.check(name, aliases, named); err != nil {
		return nil, fmt.Errorf("table %s: %w", shown(name), err)
	}
	if t.Broadcast {
		resolved.Databases = slices.Clone(aliases)
	}
	resolved.ID = strings.ToLower(t.ID)
	resolved.TrustUnique = strings.EqualFold(t.Unique, "trusted")
	resolved.UnenforcedForeignKeys = strings.EqualFold(t.ForeignKeys, "unenforced")
	return resolved, resolved.Normalize()
}

// check covers what the router's rule does not know of.
func (t Table) check(name string, aliases []string, named map[string]idgen.Spec) error {
	switch {
	case slices.ContainsFunc([]string{name, t.Key, t.By, t.Name}, mayHoldPassword):
		return errors.New("a name, key or by looks like a DSN; DSNs go under databases")
	case strings.Contains(name, "."):
		return errors.New("write the name without its database; logical tables are in home")
	case t.Broadcast && (len(t.Databases) > 0 || t.Shards != 0):
		return errors.New("a broadcast table is copied whole to every database; remove shards and databases, or remove broadcast")
	}
	for _, alias := range t.Databases {
		if !slices.Contains(aliases, alias) {
			return fmt.Errorf("unknown database %s; add it under databases, or %s", shown(alias), suggest(alias, aliases))
		}
	}
	return cmp.Or(
		checkID(t.ID, named),
		checkChoice("unique", t.Unique, "checked", "trusted"),
		checkChoice("foreignKeys", t.ForeignKeys, "enforced", "unenforced"),
	)
}

func checkChoice(field, value string, choices ...string) error {
	if value == "" || slices.Contains(choices, strings.ToLower(value)) {
		return nil
	}
	return fmt.Errorf("%s is %s; %s", field, shown(value), suggest(value, choices))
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

var aliasSyntax = regexp.MustCompile(`^[\pL\pN_.-]{1,64}$`)

func checkAlias(alias string) error {
	if strings.EqualFold(alias, router.Home) {
		return errors.New("home always means the DSN's own database; remove this entry or give it another alias")
	}
	if !aliasSyntax.MatchString(alias) {
		return errors.New("an alias is up to 64 letters, digits, dots, dashes and underscores; rename it")
	}
	return nil
}

func mayHoldPassword(s string) bool { return strings.ContainsAny(s, ":@") }

// shown quotes a user's text for a message, unless it may be part of a misplaced DSN.
func shown(s string) string {
	if mayHoldPassword(s) {
		return "(not shown: it may hold a password)"
	}
	return strconv.Quote(s)
}

// suggest ends a message about a word that is not one of the choices.
func suggest(word string, choices []string) string {
	distance := func(choice string) int {
		return levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(choice))
	}
	advice := "use one of: " + strings.Join(choices, ", ")
	nearest := slices.MinFunc(choices, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= min(2, len(nearest)/2) {
		advice += fmt.Sprintf(" (did you mean %q?)", nearest)
	}
	return advice
}
