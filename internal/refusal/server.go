package refusal

import (
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"
)

// The server's error numbers that several packages act on.
const (
	Syntax      = 1064
	NoSuchTable = 1146
	LockTimeout = 1205 // also MariaDB's answer to NOWAIT
	Deadlock    = 1213
)

// AsServer is the error that one MySQL would give in the same place.
func AsServer(number uint16, sqlState, format string, args ...any) error {
	err := &mysql.MySQLError{Number: number, Message: fmt.Sprintf(format, args...)}
	copy(err.SQLState[:], sqlState)
	return err
}

// Number is the server's error number, or 0 for any other error.
func Number(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return e.Number
	}
	return 0
}
