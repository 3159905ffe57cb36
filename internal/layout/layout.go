// Package layout holds a checked configuration: which servers there are, which
// databases are on them, and how each table is spread. It is never changed once built.
package layout

import (
	"cmp"
	"database/sql/driver"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/idgen"
	"github.com/shardmysql/shardmysql/router"
)

// DialTimeout is the default for servers other than home. It lets a statement fail
// quickly on one that is gone, and outlasts two lost attempts to open a TCP connection.
const DialTimeout = 5 * time.Second

// Layout is a configuration with its defaults filled in.
type Layout struct {
	Servers     []Server            // Servers[0] is home's
	Databases   map[string]Database // by alias, home included
	Tables      map[string]*Table   // by logical name
	GatherLimit int64               // bytes
	// IDs are the named generators, for ids.NewSet.
	IDs map[string]idgen.Spec
	// Replicas serve the reads that ask for them, by their database's alias.
	Replicas map[string][]driver.Connector
	// RefuseScatter refuses statements that would touch every shard of a table.
	RefuseScatter bool
	// Options is home's parsed DSN, or the MySQL driver's defaults.
	Options *mysql.Config
	// TimeTruncate is the DSN's timeTruncate, which Options keeps private.
	TimeTruncate time.Duration
}

// Server is one way to connect, shared by all databases that it reaches.
type Server struct {
	// Alias is that of its first database, the connection's default database.
	Alias     string
	Connector driver.Connector
	// Options is the DSN that Connector dials, and nil for a user's own.
	Options *mysql.Config
}

// Database is a database on a server.
type Database struct {
	Alias  string
	Server int // index in Layout.Servers
	// Name is empty when a user's Connector hides it. The database is then that
	// connection's default one.
	Name string
}

// Table is a sharded or broadcast table. Its JSON form is stored.
type Table struct {
	router.Rule
	// ID names the generator. Empty means snowflake if the table has a column for it.
	ID                    string `json:"id,omitempty"`
	TrustUnique           bool   `json:"trustUnique,omitempty"`
	UnenforcedForeignKeys bool   `json:"unenforcedForeignKeys,omitempty"`
	// Interim has the names of the shards that a reshard has yet to rename.
	Interim map[int]string `json:"-"`
}

// Place returns the database's alias and the table's name for a shard.
func (t *Table) Place(shard int) (database, table string) {
	database, table = t.Rule.Place(shard)
	return database, cmp.Or(t.Interim[shard], table)
}
