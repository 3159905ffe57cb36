package plan

import (
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/shardmysql/shardmysql/internal/schema"
)

// Route is what reads and writes share: their tables, and the form that serves
// when each of those comes down to one shard on one server.
type Route struct {
	Refs   []Ref
	Home   bool // only home's server can run it whole
	Direct *Direct
	ByID   *Lookup
}

// Select is a read. The engine takes the first form that the arguments allow:
// Direct, ByID, Scatter, Gather.
type Select struct {
	kind
	Route
	Locking bool
	Grouped bool // some block groups rows
	// Probe returns no row. It gives the columns, or the error, of one MySQL.
	Probe   Template
	Scatter *Scatter
	Gather  *Gather
	Refusal error // why Gather is nil

	// Varies is set if what the server says of types depends on the arguments.
	// Otherwise it is kept in Learned, by the template that was asked.
	Varies  bool
	Learned sync.Map
	// Spread is how often the first rows have come evenly from the shards.
	Spread Luck
}

// Luck is the record of a guess that costs time when it is wrong.
type Luck struct{ misses atomic.Int32 }

// Worth reports whether to guess. After a run of misses that is only now and then.
func (l *Luck) Worth() bool {
	const patience, retryEvery = 4, 16
	return l.misses.Load() < patience || l.misses.Add(1)%retryEvery == 0
}

// Score notes how a guess went.
func (l *Luck) Score(hit bool) {
	if !hit {
		l.misses.Add(1)
	} else if l.misses.Load() != 0 {
		l.misses.Store(0)
	}
}

// Scatter runs a query whole in each shard and combines the rows.
type Scatter struct {
	Ref   int      // the reference whose shards are asked
	Items Template // what follows SELECT
	From  Template // from FROM up to ORDER BY
	Order Template // the keys as the user wrote them, which lets a shard use an index
	Keys  []SortKey
	Limit *Limit
	Lock  string
	// Indexed is set if Keys is the whole of an index and the primary key, so that
	// each shard can be read in order a page at a time.
	Indexed bool
	// Filtered is set if there is a WHERE clause.
	Filtered bool
	// Queue is the primary key of the only table under LIMIT and SKIP LOCKED,
	// where no more rows may be locked than are returned.
	Queue []SortKey
}

// SortKey is a term of ORDER BY.
type SortKey struct {
	SQL        Template
	Descending bool
	Column     *schema.Column // nil for an expression
	Item       int            // its position in the select list from 0, or -1
}

// Limit is LIMIT and OFFSET.
type Limit struct{ Offset, Count *Value }

// Gather finishes a query on one server, over the rows that it needs of others.
type Gather struct {
	Final    Template
	Sources  []*Source
	Home     bool     // it must finish on home's server
	Settings []string // for Writer.With, on MySQL only
}

// Source is rows that each shard of a reference yields for Gather.
type Source struct {
	Ref     int // -1 for a table of home, which only a Reduction reads
	Fields  []Field
	From    Template // FROM and WHERE, with a Filter hole
	Tail    Template // GROUP BY, or ORDER BY and LIMIT
	Limit   *Limit   // fills Reach in Tail
	Lock    string
	Partial bool // its rows are partial aggregates: few, and costly to make
	Reduce  *Reduction
}

// Field is a column of a Source.
type Field struct {
	Name   string // quoted
	SQL    Template
	Column *schema.Column // nil for an aggregate, whose type the server is asked for
	Table  *schema.Table
}

// Reduction limits a source to the rows that can join those of another.
type Reduction struct {
	Origin *Source // with one field: the values to join
	Target Field
}

// Helper is the quoted name of a column that the driver adds to a query.
func Helper(role string, n int) string { return "`_shardmysql_" + role + strconv.Itoa(n) + "`" }
