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
	// Replicas are the DSNs of home's read replicas.
	Replicas []string
	// Databases are the databases besides home, by alias.
	Databases map[string]Database
	// Tables are the sharded and broadcast tables, by name.
	Tables map[string]Table
	// Rules are your own placement functions, by the lower-case name that a
	// table's By gives. Only the name is recorded, so a function may never change.
	Rules map[string]RuleFunc
	// IDs are ID generators with settings, or your own, by the lower-case name that
	// a table's ID gives. One named after a scheme replaces that scheme's defaults.
	IDs map[string]idgen.Spec
	// GatherLimit bounds the bytes that one statement may carry from some servers
	// to another. The default is 64 MiB.
	GatherLimit int64
	// Scatter is "allow", the default, or "refuse" to refuse statements that
	// would touch every shard of a table.
	Scatter string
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
	// Replicas are the DSNs of its read replicas. They inherit as DSN does.
	Replicas []string
}

// An entry is a table, database, ID generator or setting of a Config.
type entry struct{ kind, name string }

const (
	tableEntry    = "table"
	databaseEntry = "database"
	idEntry       = "id"
	scatterEntry  = "scatter"

	defaultGatherLimit = 64 << 20
)

// resolve checks c and returns a layout that shares no memory with it. It does no I/O.
func (c Config) resolve() (*layout.Layout, error) {
	if c.GatherLimit < 0 {
		return nil, errors.New("shardmysql: GatherLimit is negative; give a number of bytes, or 0 for the default")
	}
	if err := checkChoice("scatter", c.Scatter, "allow", "refuse"); err != nil {
		return nil, c.errorAt(entry{kind: scatterEntry}, err)
	}
	l := &layout.Layout{
		RefuseScatter: strings.EqualFold(c.Scatter, "refuse"),
		Databases:     map[string]layout.Database{},
		Tables:        map[string]*layout.Table{},
		GatherLimit:   cmp.Or(c.GatherLimit, defaultGatherLimit),
	}
	aliases := append([]string{router.Home}, slices.Sorted(maps.Keys(c.Databases))...)
	if err := c.resolveDatabases(l, aliases); err != nil {
		return nil, err
	}
	var err error
	if l.IDs, err = c.resolveIDs(); err != nil {
		return nil, err
	}
	if err := c.resolveTables(l, aliases); err != nil {
		return nil, err
	}
	return l, nil
}

func (c Config) errorAt(e entry, err error) error {
	if source, ok := c.sources[e]; ok {
		return fmt.Errorf("shardmysql: %s: %w", source, err)
	}
	return fmt.Errorf("shardmysql: %w", err)
}

func checkChoice(field, value string, choices ...string) error {
	if value == "" || slices.Contains(choices, strings.ToLower(value)) {
		return nil
	}
	return fmt.Errorf("%s is %s; %s", field, shown(value), suggest(value, choices))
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
