// Package listing holds a short result, such as that of SHOW, in memory, where
// the names in it can be changed.
package listing

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
)

// Rows is a result that has been read, with the column types it came with.
type Rows struct {
	Names  []string
	Values [][]driver.Value

	types []columnType
}

type columnType struct {
	name              string
	scan              reflect.Type
	nullable, isKnown bool
	precision, scale  int64
	isSized           bool
}

// Read reads and closes rows.
func Read(rows driver.Rows) (*Rows, error) {
	r := &Rows{Names: slices.Clone(rows.Columns())}
	for i := range r.Names {
		r.types = append(r.types, typeOf(rows, i))
	}
	for {
		row := make([]driver.Value, len(r.Names))
		if err := rows.Next(row); errors.Is(err, io.EOF) {
			return r, rows.Close()
		} else if err != nil {
			return nil, cmp.Or(err, rows.Close())
		}
		for i, value := range row {
			if b, ok := value.([]byte); ok {
				row[i] = bytes.Clone(b)
			}
		}
		r.Values = append(r.Values, row)
	}
}

func typeOf(rows driver.Rows, i int) columnType {
	t := columnType{scan: reflect.TypeFor[any]()}
	if r, ok := rows.(driver.RowsColumnTypeDatabaseTypeName); ok {
		t.name = r.ColumnTypeDatabaseTypeName(i)
	}
	if r, ok := rows.(driver.RowsColumnTypeScanType); ok {
		t.scan = r.ColumnTypeScanType(i)
	}
	if r, ok := rows.(driver.RowsColumnTypeNullable); ok {
		t.nullable, t.isKnown = r.ColumnTypeNullable(i)
	}
	if r, ok := rows.(driver.RowsColumnTypePrecisionScale); ok {
		t.precision, t.scale, t.isSized = r.ColumnTypePrecisionScale(i)
	}
	return t
}

// Text is a value as text, and "" for NULL.
func Text(v driver.Value) string {
	switch v := v.(type) {
	case nil:
		return ""
	case []byte:
		return string(v)
	}
	return fmt.Sprint(v)
}

// Columns implements driver.Rows.
func (r *Rows) Columns() []string { return r.Names }

// Close implements driver.Rows.
func (r *Rows) Close() error { return nil }

// Next implements driver.Rows.
func (r *Rows) Next(dest []driver.Value) error {
	if len(r.Values) == 0 {
		return io.EOF
	}
	copy(dest, r.Values[0])
	r.Values = r.Values[1:]
	return nil
}

// ColumnTypeDatabaseTypeName implements driver.RowsColumnTypeDatabaseTypeName.
func (r *Rows) ColumnTypeDatabaseTypeName(i int) string { return r.types[i].name }

// ColumnTypeScanType implements driver.RowsColumnTypeScanType.
func (r *Rows) ColumnTypeScanType(i int) reflect.Type { return r.types[i].scan }

// ColumnTypeNullable implements driver.RowsColumnTypeNullable.
func (r *Rows) ColumnTypeNullable(i int) (nullable, ok bool) {
	return r.types[i].nullable, r.types[i].isKnown
}

// ColumnTypePrecisionScale implements driver.RowsColumnTypePrecisionScale.
func (r *Rows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	return r.types[i].precision, r.types[i].scale, r.types[i].isSized
}
