package idgen

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/go-sql-driver/mysql"
)

const (
	// serverMicros is the server's clock as Unix microseconds, whatever the session's time zone.
	serverMicros = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6))"

	// giveBackTimeout bounds Close, which has no context.
	giveBackTimeout = 2 * time.Second

	errNoSuchTable = 1146
	errDeadlock    = 1213
)

// A table is one of this package's state tables. Statements on it carry their
// values as integer or hex literals: placeholders would cost two round trips.
type table struct {
	db      *sql.DB
	name    string // quoted
	columns string
}

// run calls f, again after making the table if it is missing, and again after
// a deadlock, which has rolled f's statement back.
func (t table) run(ctx context.Context, f func() error) error {
	const attempts = 10
	for attempt := 1; ; attempt++ {
		err := f()
		failure, ok := errors.AsType[*mysql.MySQLError](err)
		switch {
		case err == nil:
			return nil
		case ok && attempt < attempts && failure.Number == errDeadlock:
		case ok && attempt < attempts && failure.Number == errNoSuchTable:
			if _, err := t.db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+t.name+" ("+t.columns+") ENGINE=InnoDB"); err != nil {
				return fmt.Errorf("idgen: making %s: %w", t.name, err)
			}
		default:
			return fmt.Errorf("idgen: %s: %w", t.name, err)
		}
	}
}

// exec runs a statement on the table and returns its row count and insert ID.
func (t table) exec(ctx context.Context, statement string) (rows, insertID int64, err error) {
	err = t.run(ctx, func() error {
		result, err := t.db.ExecContext(ctx, statement)
		if err != nil {
			return err
		}
		if rows, err = result.RowsAffected(); err != nil {
			return err
		}
		insertID, err = result.LastInsertId()
		return err
	})
	return rows, insertID, err
}

// advance runs a statement that changes one row and passes its new value, never
// 0, to LAST_INSERT_ID. It returns that value, and inserts the row if it is missing.
func (t table) advance(ctx context.Context, firstRow, statement string) (int64, error) {
	if _, value, err := t.exec(ctx, statement); value != 0 || err != nil {
		return value, err
	}
	if _, _, err := t.exec(ctx, "INSERT IGNORE INTO "+t.name+" VALUES "+firstRow); err != nil {
		return 0, err
	}
	_, value, err := t.exec(ctx, statement)
	if value == 0 && err == nil {
		err = fmt.Errorf("idgen: %s: the server sent no insert ID: connect to MySQL or MariaDB directly", t.name)
	}
	return value, err
}

// A turn lets one caller at a time go to the database, while the others can
// still be cancelled. Its capacity is 1.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) give() { <-t }
