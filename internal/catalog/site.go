package catalog

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/router"
)

// These names are stored in users' databases, so they never change.
const (
	// OwnPrefix starts the name of every table that is the driver's own.
	OwnPrefix = "_shardmysql_"
	// ShapePrefix starts the name of a shape table.
	ShapePrefix = OwnPrefix + "shape_"
	// ShapeMark ends the name of a shape's constraint that an adopted shard also has.
	ShapeMark = "__shape"

	// The limits leave room for a prefix or mark within MySQL's 64 characters.
	maxTableStem      = 32
	maxConstraintStem = 56
)

// A Site is a physical table that stands for a logical one.
type Site struct {
	layout.Database
	Table  string
	Config *layout.Table
	// Shard is the number of the shard or copy, and -1 for a table of our own.
	Shard int
	mark  string // sets its constraints' names apart from those of its siblings
}

// Sites lists a table's shards, or the copies of a broadcast table.
func (c *Catalog) Sites(t *layout.Table) []Site {
	spread := c.spread(t)
	sites := make([]Site, spread.Shards)
	for i := range sites {
		sites[i] = c.Site(spread, i)
		sites[i].Config = t
	}
	return sites
}

// Site is one shard or copy.
func (c *Catalog) Site(t *layout.Table, shard int) Site {
	spread := c.spread(t)
	alias, table := spread.Place(shard)
	s := Site{Database: c.layout.Databases[alias], Table: table, Config: t, Shard: shard}
	if shard < len(spread.Periods) {
		s.mark = shardMark(spread.Periods[shard].Serial)
	} else if !t.Broadcast {
		s.mark = shardMark(shard)
	}
	return s
}

func shardMark(n int) string { return "__s" + strconv.Itoa(n) }

// Shape is the table in home that has the logical definition, with every
// constraint under its logical name. For a sharded table it is an empty one of
// our own, and for a broadcast table home's copy.
func (c *Catalog) Shape(t *layout.Table) Site {
	if t.Broadcast {
		return c.Site(t, 0)
	}
	return Site{Database: c.layout.Databases[router.Home], Table: ShapePrefix + shorten(t.Table, maxTableStem), Config: t, Shard: -1}
}

// Trial is the table in home on which DDL is tried first.
func (c *Catalog) Trial(t *layout.Table) Site {
	return scratch(c.layout.Databases[router.Home], t, "try")
}

// KeyCheck is the table in home that gathers the values of a new unique key.
func (c *Catalog) KeyCheck(t *layout.Table) Site {
	return scratch(c.layout.Databases[router.Home], t, "keys")
}

// Rehearsal is a table beside s, for a copy of its rows.
func (s Site) Rehearsal() Site { return scratch(s.Database, s.Config, "c"+strconv.Itoa(s.Shard)) }

func scratch(d layout.Database, t *layout.Table, purpose string) Site {
	return Site{Database: d, Table: OwnPrefix + purpose + "_" + shorten(t.Table, maxTableStem), Config: t, Shard: -1, mark: "__" + purpose}
}

// SQL is the site's quoted name.
func (s Site) SQL() string { return tabledef.Qualified(s.Name, s.Table) }

func (s Site) String() string { return fmt.Sprintf("%s in %s", s.Table, s.Alias) }

// The server names a constraint after its table, and renames it with the table.
var (
	serverSuffix = regexp.MustCompile(`_(ibfk|chk)_\d+$`)
	markSuffix   = regexp.MustCompile(`__(s\d+|c\d+|try|shape)$`)
)

// Constraint is the name at this site of a foreign key, CHECK constraint or
// trigger. Such names must be unique in a database.
func (s Site) Constraint(logical string) string {
	if suffix := serverSuffix.FindString(logical); suffix != "" && logical == s.Config.Table+suffix {
		return s.Table + suffix
	}
	if s.mark == "" {
		return logical
	}
	return shorten(logical, maxConstraintStem) + s.mark
}

// LogicalConstraint undoes Constraint, but for the shortening of a long name.
func (s Site) LogicalConstraint(physical string) string {
	if suffix := serverSuffix.FindString(physical); suffix != "" && physical == s.Table+suffix {
		return s.Config.Table + suffix
	}
	return markSuffix.ReplaceAllString(physical, "")
}

// Moved is one site's definition with the names that it takes at another.
func Moved(def *tabledef.Table, from, to Site, mariaDB bool) *tabledef.Table {
	def = def.Clone()
	rename := func(name string) string { return to.Constraint(from.LogicalConstraint(name)) }
	for i := range def.Checks {
		if !mariaDB {
			def.Checks[i].Name = rename(def.Checks[i].Name)
		}
	}
	for i, k := range slices.Clone(def.ForeignKeys) {
		def.ForeignKeys[i].Name = rename(k.Name)
		if k.Parent == from.Table && cmp.Or(k.Database, from.Name) == from.Name {
			def.ForeignKeys[i].Parent = to.Table
		}
	}
	return def
}

// shorten cuts a name to a number of characters and keeps it distinct.
func shorten(name string, limit int) string {
	runes := []rune(name)
	if len(runes) <= limit {
		return name
	}
	return fmt.Sprintf("%s_%08x", string(runes[:limit-9]), uint32(xxhash.Sum64String(name)))
}

func (c *Catalog) indexSites() map[string][]Site {
	index := map[string][]Site{}
	for _, t := range c.layout.Tables {
		for _, s := range append(c.Sites(t), c.Shape(t), c.Trial(t), c.KeyCheck(t)) {
			if !t.Timed() || s.Shard < 0 {
				index[s.Table] = append(index[s.Table], s)
			}
		}
	}
	return index
}

// owners lists the sites that have a physical name.
func (c *Catalog) owners(table string) []Site {
	return slices.Concat(c.index()[table], c.periodsNamed(table))
}

// Owner finds the site that a table of a database is, if it is one.
func (c *Catalog) Owner(d layout.Database, table string) (Site, bool) {
	for _, s := range c.owners(table) {
		if s.Server == d.Server && (s.Alias == d.Alias || s.Name == d.Name) {
			return s, true
		}
	}
	return Site{}, false
}

// Resolver finds the configured table that a name in a statement stands for.
type Resolver struct {
	Layout *layout.Layout
	Home   string // the name of the home database
	Fold   bool   // names match in any letter case
}

// InHome reports whether a name such as orders or shop.orders is in the home database.
func (r Resolver) InHome(path []string) bool {
	return len(path) == 1 || len(path) == 2 && (path[0] == r.Home || r.Fold && strings.EqualFold(path[0], r.Home))
}

// Table is the sharded or broadcast table of that name, or nil.
func (r Resolver) Table(path []string) *layout.Table {
	if !r.InHome(path) {
		return nil
	}
	name := path[len(path)-1]
	if t := r.Layout.Tables[name]; t != nil || !r.Fold {
		return t
	}
	for configured, t := range r.Layout.Tables {
		if strings.EqualFold(configured, name) {
			return t
		}
	}
	return nil
}
