package shardmysql

import (
	"database/sql"

	"github.com/shardmysql/shardmysql/internal/engine"
)

// Trace is one statement of the application, as Config.Trace gets it: its SQL and
// Args, Start and Duration, Err, the Shards that it read or wrote, and the Calls
// that were sent for it.
type Trace = engine.Trace

// Shard is one physical table: the logical Table, its Index, the alias of its
// Database and its Name.
type Shard = engine.Shard

// Call is one statement that was sent to a server: the alias of the Server, SQL
// and Args, Start and Duration, and Err.
type Call = engine.Call

// Stats counts what a connector has done since it was made: PlanHits and
// PlanMisses, StatementHits and StatementMisses, Scatters, Gathers, Commits,
// CrossServerCommits, FailedCommits, ReplicaReads and ReplicaFallbacks.
type Stats = engine.Stats

// StatsOf reads the counters of a database. It returns false if that was opened
// with another driver.
func StatsOf(db *sql.DB) (Stats, bool) {
	d, ok := db.Driver().(openedDriver)
	if !ok {
		return Stats{}, false
	}
	return d.engine.Stats(), true
}
