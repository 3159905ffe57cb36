package plan

import (
	"sync/atomic"

	"github.com/shardmysql/shardmysql/internal/schema"
)

// Conflict is what an INSERT does with a row whose unique key is taken.
type Conflict uint8

// The ways.
const (
	Fail Conflict = iota
	Skip          // INSERT IGNORE
	Replace
	Update // ON DUPLICATE KEY UPDATE
)

// Insert is INSERT or REPLACE, split by shard.
type Insert struct {
	kind
	Refs     []Ref // the target comes first
	Conflict Conflict
	Ignore   bool
	Head     Template // up to the first row; it names every column of Columns
	Tail     Template // after the last row
	// Columns is the user's, and after them those that the driver has to know
	// or fill, which take DEFAULT.
	Columns []*schema.Column
	Rows    [][]Input
	// Select yields the rows of INSERT ... SELECT, for the first Given columns.
	Select *Select
	Given  int
	Extra  int // items after those, for the Cell holes of Tail
	// Watch is what decides a row's shard and its conflicts. Watched has the
	// position in Columns of each of its columns.
	Watch   Watch
	Watched []int
	ID      int // the position of the generator's column, or -1
	// Evaluate lists the inputs that the server computes before rows are routed.
	Evaluate  []Evaluation
	Upsert    *Upsert // set if ON DUPLICATE KEY UPDATE assigns a watched column
	Returning bool
}

// Watch derives a row's key and unique values from those of some columns.
type Watch struct {
	Columns []*schema.Column
	Key     *Stored // nil if it is of no interest
	Uniques []Unique
}

// Unique is a unique key, in the order in which the server checks them.
type Unique struct {
	Index    *schema.Index
	Spanning bool
	Parts    []Stored
}

// Stored is the value that a column or index part gets.
type Stored struct {
	Plain int      // the column of the Watch that it is, or -1
	SQL   Template // computes it; Cell holes index the columns of the Watch
	Part  string   // reads it from a stored row
}

// Input is one value of a row of VALUES. Neither field is set for DEFAULT.
type Input struct {
	Value *Value
	SQL   Template
}

// Evaluation has the server compute inputs before the rows are routed.
type Evaluation struct {
	Select *Select
	Inputs [][2]int // the row and column of each item
}

// Upsert predicts what ON DUPLICATE KEY UPDATE makes of the row that it finds.
type Upsert struct {
	Outcome
	// Alias is the name under which Items read that row. Their Cell holes index
	// the watched columns of the new one.
	Alias string
	Items Template
	// Tame is set if the columns only take the new row's values, and each unique
	// key whole, so that checking the new row checks the result too.
	Tame bool
}

// Change is UPDATE or DELETE.
type Change struct {
	kind
	Route          // Direct is nil if only Rows can do it
	Target    int  // the reference that is written, or -1
	PerShard  bool // each shard can run Direct on its own
	Limited   bool
	Returning bool
	Guard     *Guard
	// Matches locks in one shard what the statement would, up to the first row
	// that it would write, and yields that. It lacks its SELECT list.
	Matches Template
	// Counted is a DELETE with a Reach hole in place of Limit, for a table whose
	// rows have no identity and so no order.
	Counted Template
	Limit   *Value
	Rows    *ByRows
	Refusal error // why Rows is nil
}

// Guard is an UPDATE that assigns plain values to the key or to unique columns,
// limited to rows that already have the latter.
type Guard struct {
	Direct *Direct
	Key    *Value
	// The guard holds only if each of Values suits its column as it is.
	Columns []*schema.Column
	Values  []Value
	Exact   bool // it adds no condition, so it also does if it changes no row
}

// ByRows finds and locks the rows with a query, then writes them by identity.
type ByRows struct {
	Select  *Select
	Check   Template // prepared, never run: it raises one MySQL's errors
	Checked atomic.Bool
	Targets []*Target
	Ignore  bool
	Lenient bool // a bad conversion is no error, even in strict mode
}

// Target is a table that ByRows writes. Its items in the query are its identity,
// its key if it is sharded, those of Outcome, and one for each of Cells. The Cell holes of
// Prefix count from the first of Outcome.
type Target struct {
	Table  *schema.Table
	Prefix Template         // the statement up to its condition, with Table hole 0
	Suffix Template         // the items of RETURNING
	Cells  []*schema.Column // those that the further items go into
	// InOrder is set if the rows can collide with each other on the way, so that
	// they have to be written one by one.
	InOrder bool
	Outcome
}

// Outcome describes the items that predict a changed row: for each column of the
// Watch its new value, and then one that is true if a unique key may have
// changed. There are none if the statement assigns no such column.
type Outcome struct {
	Watch
	Spanning []Unique // all of the table's, if the row may move; only to read them
}

// Width is the number of items.
func (o *Outcome) Width() int {
	if len(o.Columns) == 0 {
		return 0
	}
	return len(o.Columns) + 1
}

// Broadcast is a write to tables that have a copy in every database.
type Broadcast struct {
	kind
	Refs   []Ref
	Tables []*schema.Table
	// Replay gives each copy the same change. Where it is nil, First writes
	// home's copy and the difference that it made is applied to the others.
	Replay  Template
	First   Plan
	Refusal error // why the difference cannot be applied
	// AutoIDs is the AUTO_INCREMENT column of each row of an INSERT.
	AutoIDs   []Input
	Conflict  Conflict
	Returning bool
}

// Literal appends a value as a literal, whatever the protocol.
func (w *Writer) Literal(value any) { w.literal(value) }
