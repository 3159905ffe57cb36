// Package refusal is the error for a statement that cannot be given one
// MySQL's answer.
package refusal

import "fmt"

// Error says that a statement was refused and changed nothing.
type Error struct {
	Table  string // the logical table, where one is the cause
	Cause  string
	WayOut string
}

// New refuses a statement for a cause, with what the user can do instead.
func New(table, cause, wayOut string) error {
	return &Error{Table: table, Cause: cause, WayOut: wayOut}
}

func (e *Error) Error() string {
	if e.Table == "" {
		return fmt.Sprintf("shardmysql: %s; %s", e.Cause, e.WayOut)
	}
	return fmt.Sprintf("shardmysql: table %s: %s; %s", e.Table, e.Cause, e.WayOut)
}
