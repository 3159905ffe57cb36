package backend

import (
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/refusal"
)

const (
	errServerShutdown    = 1053
	errTooManyStatements = 1461
	errNeedsReprepare    = 1615
	errConnectionKilled  = 1927 // MariaDB
	errIdleTooLong       = 4031 // MySQL
)

// ErrRowsOpen means that nothing was sent, because the connection is still delivering a result.
var ErrRowsOpen = errors.New("shardmysql: the rows of an earlier query are still open on this connection; close them first")

// Blame names the database in a failure to reach it. The result never matches
// [driver.ErrBadConn], on which database/sql would run the statement again.
func Blame(alias string, err error) error {
	if errors.Is(err, driver.ErrBadConn) {
		err = mysql.ErrInvalidConn
	}
	return fmt.Errorf("shardmysql: database %q: %w", alias, err)
}

func endsConnection(err error) bool {
	switch refusal.Number(err) {
	case errServerShutdown, errConnectionKilled, errIdleTooLong:
		return true
	}
	return errors.Is(err, driver.ErrBadConn) || errors.Is(err, mysql.ErrInvalidConn)
}
