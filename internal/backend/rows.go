package backend

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
)

// A Watcher follows a result that is being read.
type Watcher interface {
	// RowsFailed sees an error met while reading, and returns the one to report.
	RowsFailed(error) error
	// RowsClosed is called once, when the connection is free again.
	RowsClosed()
}

type rows struct {
	driver.Rows
	conn    *Conn // nil once closed
	watcher Watcher
}

func (c *Conn) watch(result driver.Rows, w Watcher) *rows {
	if len(c.spare) == 0 {
		c.spare = make([]rows, 32)
	}
	r := &c.spare[0]
	c.spare = c.spare[1:]
	*r = rows{result, c, w}
	return r
}

func (r *rows) Next(dest []driver.Value) error {
	if r.conn == nil {
		return io.EOF
	}
	return r.report(r.Rows.Next(dest))
}

func (r *rows) Close() error {
	c := r.conn
	if c == nil {
		return nil
	}
	err := r.Rows.Close()
	c.mu.Lock()
	c.reading = false
	err = c.note(err)
	c.tidy()
	c.mu.Unlock()
	r.conn = nil
	if r.watcher != nil {
		if err != nil {
			err = r.watcher.RowsFailed(err)
		}
		r.watcher.RowsClosed()
	}
	return err
}

func (r *rows) report(err error) error {
	if err == nil || err == io.EOF || r.conn == nil { //nolint:errorlint // database/sql compares in the same way
		return err
	}
	r.conn.mu.Lock()
	err = r.conn.note(err)
	r.conn.mu.Unlock()
	if r.watcher != nil {
		return r.watcher.RowsFailed(err)
	}
	return err
}

// A Field is one value of a row that was read for the driver's own use.
type Field struct {
	Type string // as ColumnTypeDatabaseTypeName gives it
	Text string
	Null bool
}

// Row evaluates a select list of n expressions.
func (c *Conn) Row(ctx context.Context, list string, n int) (_ []Field, err error) {
	// The LIMIT overrides the session's sql_select_limit.
	result, err := c.Query(ctx, Call{SQL: "SELECT " + list + " LIMIT 1"}, nil)
	if err != nil {
		return nil, err
	}
	defer func() {
		if closed := result.Close(); err == nil {
			err = closed
		}
	}()
	if got := len(result.Columns()); got != n {
		return nil, fmt.Errorf("shardmysql: SELECT %s gave %d columns instead of %d", list, got, n)
	}
	row := make([]driver.Value, n)
	if err := result.Next(row); errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("shardmysql: SELECT %s gave no row", list)
	} else if err != nil {
		return nil, err
	}
	fields := make([]Field, n)
	for i, v := range row {
		fields[i].Type = result.(*rows).ColumnTypeDatabaseTypeName(i)
		switch v := v.(type) {
		case nil:
			fields[i].Null = true
		case []byte:
			fields[i].Text = string(v)
		default:
			fields[i].Text = fmt.Sprint(v)
		}
	}
	return fields, nil
}
