package main

import (
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
)

// A client is one side of the comparison.
type client struct {
	*dataset
	name       string
	db         *sql.DB
	prepared   bool
	statements sync.Map     // text to *sql.Stmt
	ownID      atomic.Int64 // for the floor, which has no generator
}

// errNoRows keeps a side that finds nothing from looking fast.
var errNoRows = errors.New("the statement found no row")

func (c *client) prepare(text string) (*sql.Stmt, error) {
	if stmt, ok := c.statements.Load(text); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := c.db.Prepare(text)
	if err == nil {
		c.statements.Store(text, stmt)
	}
	return stmt, err
}

func (c *client) open(text string, args []any) (*sql.Rows, error) {
	if !c.prepared {
		return c.db.Query(text, args...)
	}
	stmt, err := c.prepare(text)
	if err != nil {
		return nil, err
	}
	return stmt.Query(args...)
}

// query scans every row of the result.
func (c *client) query(text string, args ...any) error {
	rows, err := c.open(text, args)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	values, targets := make([]any, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	err = errNoRows
	for rows.Next() {
		if err = rows.Scan(targets...); err != nil {
			break
		}
	}
	if rows.Err() != nil {
		return rows.Err()
	}
	return err
}

func (c *client) write(text string, args ...any) error {
	_, err := c.exec(nil, text, args...)
	return err
}

// exec runs a write, in tx unless that is nil, and returns its LastInsertId.
func (c *client) exec(tx *sql.Tx, text string, args ...any) (int64, error) {
	result, err := c.send(tx, text, args)
	if err != nil {
		return 0, err
	}
	if n, _ := result.RowsAffected(); n == 0 {
		return 0, errNoRows
	}
	return result.LastInsertId()
}

func (c *client) send(tx *sql.Tx, text string, args []any) (sql.Result, error) {
	switch {
	case !c.prepared && tx == nil:
		return c.db.Exec(text, args...)
	case !c.prepared:
		return tx.Exec(text, args...)
	}
	stmt, err := c.prepare(text)
	if err != nil {
		return nil, err
	}
	if tx != nil {
		stmt = tx.Stmt(stmt)
	}
	return stmt.Exec(args...)
}
