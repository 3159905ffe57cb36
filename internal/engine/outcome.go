package engine

import (
	"database/sql/driver"
	"errors"

	"github.com/shardmysql/shardmysql/internal/merge"
)

// An outcome is what a statement or a part of one has done.
type outcome struct {
	affected, id int64
	idErr        error
	generated    []driver.Value // the IDs of ours that were inserted
	native       driver.Result  // the server's own, if the above are just its numbers

	rows driver.Rows
	// What RETURNING gave.
	described *merge.Description
	returned  [][]driver.Value
}

func outcomeOf(result driver.Result, rows driver.Rows) outcome {
	out := outcome{native: result, rows: rows}
	if result != nil {
		// The MySQL driver's results have no errors.
		out.affected, _ = result.RowsAffected()
		out.id, _ = result.LastInsertId()
	}
	return out
}

// add counts in another part.
func (o *outcome) add(part outcome) {
	o.affected, o.native = o.affected+part.affected, nil
	if part.id != 0 {
		o.id = part.id
	}
	if part.described != nil {
		o.described, o.returned = part.described, append(o.returned, part.returned...)
	}
}

func (o *outcome) asRows() driver.Rows {
	switch {
	case o.rows != nil:
		return o.rows
	case o.described != nil:
		return merge.NewRows(o.described, &merge.Buffer{Rows: o.returned}, 0)
	}
	return merge.NewRows(&merge.Description{}, &merge.Buffer{}, 0)
}

func (o *outcome) result() (driver.Result, error) {
	switch {
	case o.rows != nil:
		// Reading them all is what shows an error that the server meets on the way.
		return &result{}, merge.Each(o.rows, len(o.rows.Columns()), func([]driver.Value) error { return nil })
	case o.described != nil:
		return &result{}, nil
	case o.native != nil:
		return o.native, nil
	}
	return &result{affected: o.affected, id: o.id, idErr: o.idErr}, nil
}

var errScatteredIDs = errors.New("shardmysql: the IDs that this statement generated are not consecutive, so LastInsertId cannot stand for them; " +
	"read them with shardmysql.WithGeneratedIDs, or insert one row at a time")

// result implements mysql.Result.
type result struct {
	affected, id int64
	idErr        error
	earlier      []outcome // of the statements before it in the same text
}

func (r *result) LastInsertId() (int64, error) { return r.id, r.idErr }
func (r *result) RowsAffected() (int64, error) { return r.affected, nil }

func (r *result) AllRowsAffected() (all []int64) {
	for _, o := range r.earlier {
		all = append(all, o.affected)
	}
	return append(all, r.affected)
}

func (r *result) AllLastInsertIds() (all []int64) { //nolint:revive // the name is the MySQL driver's
	for _, o := range r.earlier {
		all = append(all, o.id)
	}
	return append(all, r.id)
}
