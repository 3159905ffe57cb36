package merge

import (
	"database/sql/driver"
	"reflect"
	"slices"
)

// Description is the names and types of a result's columns. It implements the
// optional methods of driver.Rows that report them.
type Description struct {
	names    []string
	types    []columnType
	booleans []int
}

type columnType struct {
	name                  string
	scan                  reflect.Type
	precision, scale      int64
	nullable              bool
	hasNullable, hasScale bool
}

// Typed is rows that report their types, as those of a physical connection do.
type Typed interface {
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeScanType
	driver.RowsColumnTypeNullable
	driver.RowsColumnTypePrecisionScale
}

// Describe copies the description of all columns but the last helpers.
func Describe(rows Typed, helpers int) *Description {
	names := rows.Columns()
	d := &Description{names: slices.Clone(names[:len(names)-helpers])}
	for i := range d.names {
		t := typeOf(rows, i)
		if d.types = append(d.types, t); t.name == "BOOLEAN" {
			d.booleans = append(d.booleans, i)
		}
	}
	return d
}

func typeOf(rows Typed, i int) columnType {
	t := columnType{name: rows.ColumnTypeDatabaseTypeName(i), scan: rows.ColumnTypeScanType(i)}
	t.nullable, t.hasNullable = rows.ColumnTypeNullable(i)
	t.precision, t.scale, t.hasScale = rows.ColumnTypePrecisionScale(i)
	return t
}

// AgreeingWith is the description with the types of the rows where a temporary table has
// changed what kind of value they hold: it can make an integer of a BIT, and a DOUBLE of a FLOAT.
func (d *Description) AgreeingWith(rows Typed) *Description {
	agreed := d
	for i, t := range d.types {
		if t.name != "BIT" && t.name != "FLOAT" && t.name != "DOUBLE" || t.name == rows.ColumnTypeDatabaseTypeName(i) {
			continue
		}
		if agreed == d {
			agreed = &Description{names: d.names, types: slices.Clone(d.types), booleans: d.booleans}
		}
		agreed.types[i] = typeOf(rows, i)
	}
	return agreed
}

// Columns gives each caller a slice of its own, because database/sql hands it on.
func (d *Description) Columns() []string { return slices.Clone(d.names) }

// Width is the number of columns.
func (d *Description) Width() int { return len(d.names) }

// ColumnTypeDatabaseTypeName implements its interface in package driver.
func (d *Description) ColumnTypeDatabaseTypeName(i int) string { return d.types[i].name }

// ColumnTypeScanType implements its interface in package driver.
func (d *Description) ColumnTypeScanType(i int) reflect.Type { return d.types[i].scan }

// ColumnTypeNullable implements its interface in package driver.
func (d *Description) ColumnTypeNullable(i int) (nullable, ok bool) {
	return d.types[i].nullable, d.types[i].hasNullable
}

// ColumnTypePrecisionScale implements its interface in package driver.
func (d *Description) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	return d.types[i].precision, d.types[i].scale, d.types[i].hasScale
}
