// Package layout holds a checked configuration: which servers there are, which
// databases are on them, and how each table is spread. It is never changed once built.
package layout

import (
	"database/sql/driver"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/idgen"
	"github.com/shardmysql/shardmysql/router"
)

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
}

// Database is a database on a server.
type Database struct {
	Alias  string
	Server int // index in Layout.Servers
	// Name is empty when a user's Connector hides it. The database is then that
	// connection's default one.
	Name string
}

// Table is a sharded or broadcast table.
type Table struct {
	router.Rule
	// ID names the generator. Empty means snowflake if the table has a column for it.
	ID                    string
	TrustUnique           bool
	UnenforcedForeignKeys bool
}
