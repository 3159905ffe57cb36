// Package schema describes tables as the planner needs them. Values are
// immutable once the catalog has published them.
package schema

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/router"
)

// Table is a logical table: sharded, broadcast, or a plain one in home.
type Table struct {
	Name    string
	Config  *layout.Table // nil for a plain table
	Columns []*Column     // in ordinal order
	Indexes []*Index      // unique ones first, in the order in which the server checks them

	Key    *Column        // the shard key; nil unless sharded
	Router *router.Router // nil unless sharded
	ID     *Column        // the column that the generator fills, if any

	// Places has one entry a shard; for a broadcast table one a copy, home
	// first; for a plain table, home alone.
	Places []Place
	// Shape is the quoted name of an empty table in home with the definition
	// of the shards, or "" if there is none.
	Shape string

	Triggers Events       // the events that fire a trigger
	Children []ForeignKey // the enforced keys that refer to this table
}

// Place is where one physical table is.
type Place struct {
	Server   int
	Database string // its alias in the config
	Name     string // quoted, and qualified unless it is in the connection's default database
}

// Events is a set of kinds of write.
type Events struct{ Insert, Update, Delete bool }

// ForeignKey is a reference from a child table, in logical names.
type ForeignKey struct {
	Name, Child                 string
	ChildColumns, ParentColumns []string
	OnUpdate, OnDelete          string // CASCADE, SET NULL, RESTRICT or NO ACTION
}

// Index is a key of a table.
type Index struct {
	Name    string // PRIMARY for the primary key
	Unique  bool
	Ordered bool // a visible B-tree, which can be read in order
	Parts   []Part
}

// Part is a column of an index, a prefix of one, or an expression.
type Part struct {
	Column     *Column // nil for an expression
	Expression string  // as SQL, with backslash escapes
	Prefix     int
	Descending bool
}

// Sharded reports whether the table's rows are spread by a key.
func (t *Table) Sharded() bool { return t.Router != nil }

// Broadcast reports whether the table has a copy in every database.
func (t *Table) Broadcast() bool { return t.Config != nil && t.Config.Broadcast }

// Column finds a column in any letter case, or returns nil.
func (t *Table) Column(name string) *Column {
	for _, c := range t.Columns {
		if strings.EqualFold(c.Name, name) {
			return c
		}
	}
	return nil
}

// Visible is the columns that * stands for.
func (t *Table) Visible() []*Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c *Column) bool { return c.Invisible })
}

// Identity is the columns that tell rows apart: those of the primary key or
// else of a unique key without NULLs. It is nil if the table has neither.
func (t *Table) Identity() []*Column {
	for _, index := range t.Indexes {
		if !index.Unique || slices.ContainsFunc(index.Parts, func(p Part) bool { return p.Column == nil || p.Column.Nullable }) {
			continue
		}
		columns := make([]*Column, len(index.Parts))
		for i, part := range index.Parts {
			columns[i] = part.Column
		}
		return columns
	}
	return nil
}

// Spanning is the unique keys that no single shard can enforce and that the
// driver must check.
func (t *Table) Spanning() []*Index {
	if !t.Sharded() || len(t.Places) == 1 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(t.Indexes), func(index *Index) bool { return !index.Unique || !t.Spans(index.Has(t.Key)) })
}

// Spans reports whether the driver must check a unique key of a sharded table,
// given whether the shard key is a part of it.
func (t *Table) Spans(hasKey bool) bool {
	if hasKey {
		return !t.Router.Cohesive()
	}
	return !t.Config.TrustUnique
}

// UnopenedError is the error of a write that needs periods which have no table yet, or
// which missed a new one. It can run again once the catalog has opened them.
type UnopenedError struct {
	Table   string
	Periods []router.Day
}

func (u *UnopenedError) Error() string {
	return "shardmysql: table " + u.Table + ": its periods changed each time that the statement ran; run it again"
}

// CheckOpen returns an *UnopenedError if rows with some of the keys need that.
func (t *Table) CheckOpen(keys ...any) error {
	var periods []router.Day
	for _, key := range keys {
		if start, ok := t.Router.Unopened(key); ok {
			periods = append(periods, start)
		}
	}
	if periods == nil {
		return nil
	}
	slices.Sort(periods)
	return &UnopenedError{t.Name, slices.Compact(periods)}
}

// Has reports whether the whole of the column is a part of the index.
func (x *Index) Has(c *Column) bool {
	return slices.ContainsFunc(x.Parts, func(p Part) bool { return p.Column == c && p.Prefix == 0 })
}

// CopyOn is the place of a table on a server, if it has one there.
func (t *Table) CopyOn(server int) (Place, bool) {
	for _, place := range t.Places {
		if place.Server == server {
			return place, true
		}
	}
	return Place{}, false
}

// Specimen names a table on the server that has this table's definition, to
// be asked for types and errors but not for rows. It is "" if there is none.
func (t *Table) Specimen(server int) string {
	if place, ok := t.CopyOn(server); ok {
		return place.Name
	}
	if server == 0 {
		return t.Shape
	}
	return ""
}
