// Package merge combines streams of rows: it interleaves them, merges them in
// order and applies LIMIT. It evaluates no SQL.
package merge

import (
	"database/sql/driver"
	"errors"
	"io"
)

// Iterator is a stream of rows. As with a driver's, the bytes of a row last
// only until the next call.
type Iterator interface {
	Next(row []driver.Value) error
	Close() error
}

// Rows presents an iterator under a description.
type Rows struct {
	*Description
	source Iterator
	wide   []driver.Value // a row with its helper columns, if it has any
	// Done, if set, runs once when the rows have been closed.
	Done func() error
}

// NewRows shows the described columns of rows that are width wide.
func NewRows(d *Description, source Iterator, width int) *Rows {
	r := &Rows{Description: d, source: source}
	if width > len(d.names) {
		r.wide = make([]driver.Value, width)
	}
	return r
}

// Next implements driver.Rows.
func (r *Rows) Next(row []driver.Value) (err error) {
	if r.wide == nil {
		err = r.source.Next(row)
	} else {
		err = r.source.Next(r.wide)
		copy(row, r.wide)
	}
	for _, i := range r.booleans { // a UNION forgets that a TINYINT was TINYINT(1)
		if n, ok := row[i].(int64); ok {
			row[i] = n != 0
		}
	}
	return err
}

// Close implements driver.Rows.
func (r *Rows) Close() error {
	err := r.source.Close()
	if done := r.Done; done != nil {
		r.Done = nil
		if doneErr := done(); err == nil {
			err = doneErr
		}
	}
	return err
}

// Each calls f with every row and closes the rows.
func Each(rows Iterator, width int, f func(row []driver.Value) error) error {
	row := make([]driver.Value, width)
	for {
		err := rows.Next(row)
		if errors.Is(err, io.EOF) {
			return rows.Close()
		}
		if err == nil {
			err = f(row)
		}
		if err != nil {
			_ = rows.Close() // the first error is the cause
			return err
		}
	}
}

// CloseAll closes the iterators that are not nil, and returns the first error.
func CloseAll(sources []Iterator) (err error) {
	for _, s := range sources {
		if s == nil {
			continue
		}
		if closeErr := s.Close(); err == nil {
			err = closeErr
		}
	}
	return err
}
