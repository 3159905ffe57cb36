// Package plan is what the planner makes and the engine runs: immutable trees
// of SQL templates that do not depend on argument values, and the binding that
// fills them. It does no I/O.
package plan

import (
	"database/sql/driver"

	"github.com/shardmysql/shardmysql/internal/token"
)

// Statement is one planned statement.
type Statement struct {
	Plan   Plan
	Params int
	Uses   Uses
}

// Uses is the connection state that a statement's text reads.
type Uses struct {
	Clock     bool     // NOW() and its kin
	LastID    bool     // LAST_INSERT_ID()
	SetsID    bool     // LAST_INSERT_ID(expr)
	FoundRows bool     // FOUND_ROWS()
	Variables []string // user variables
	Stateful  bool     // it locks, assigns, or calls a function of this very connection
}

// Plan is one of the pointer types of this package that embed kind.
type Plan interface{ isPlan() }

type kind struct{}

func (kind) isPlan() {}

// Effect is what a statement that passes through may do.
type Effect uint8

// The effects.
const (
	Reads    Effect = iota
	Writes          // rows, in the transaction
	Aside           // nothing in the transaction
	Commits         // commits implicitly
	Defines         // commits implicitly and may change a table's definition
	Warnings        // reads the previous statement's diagnostics
)

// Home passes a statement to the home database.
type Home struct {
	kind
	Effect Effect
	SQL    Template // nil: the user's text as it is
}

// Unread is a statement that has the name of a configured table in it and a
// form that the planner does not know. Home tells whether it is valid at all.
type Unread struct {
	kind
	Refusal error
	// Harmless is set if running it on home can do nothing but fail where it
	// needs a sharded table, because none exists there under its own name.
	Harmless bool
}

// Definition is DDL or table maintenance on a configured table.
type Definition struct {
	kind
	Stream *token.Stream
}

// Inspection reads the schema, which has to look logical.
type Inspection struct {
	kind
	Stream *token.Stream
}

// Script is several statements in one text.
type Script struct {
	kind
	Statements []string
	Params     []int // how many arguments each takes
}

// Dynamic is PREPARE, EXECUTE or DEALLOCATE as SQL text.
type Dynamic struct {
	kind
	Name     string
	Text     Template // an expression for the statement, if one is given
	Using    Template // a list of its arguments
	Executes bool
}

// Action is a step in the life of a transaction.
type Action uint8

// The actions.
const (
	Begin Action = iota
	BeginSnapshot
	Commit
	Rollback
	Savepoint
	RollbackTo
	Release
	SetNext
)

// Control is a transaction statement.
type Control struct {
	kind
	Action    Action
	Name      string // of a savepoint
	Chain     bool
	ReadOnly  *bool
	Isolation driver.IsolationLevel
}

// Set assigns session variables.
type Set struct {
	kind
	SQL       Template // nil: the user's text as it is
	Variables []string // the system variables among them
	Query     *Select  // does it instead, if the values come from shards
}
