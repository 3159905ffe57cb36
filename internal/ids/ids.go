// Package ids holds the ID generators of one connector's tables.
package ids

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"

	"github.com/shardmysql/shardmysql/idgen"
)

// A Column is the column that receives the IDs.
type Column struct {
	Name     string
	DataType string // as in information_schema, lower case
	Unsigned bool
	Length   int64
}

// A Target is a table that needs IDs.
type Target struct {
	Table  string
	Scheme string // the table's id: setting; "" is snowflake
	Column Column
	Shards int
	IsKey  bool // the ID column is the shard key
	Place  func(shard int) (db *sql.DB, quotedDatabase, quotedTable string)
}

// A Set holds the generators of one connector's tables.
type Set struct{ snowflake *idgen.Snowflake }

// NewSet does no I/O.
func NewSet(home *sql.DB, _ map[string]idgen.Spec) *Set {
	g, _ := idgen.NewSnowflake(home, idgen.Spec{})
	return &Set{g}
}

// Check reports an unknown scheme or a generator that does not fit the column.
func (s *Set) Check(t Target) error {
	if t.Scheme != "" && t.Scheme != "snowflake" {
		return fmt.Errorf("table %s: unknown id %q: use snowflake", t.Table, t.Scheme)
	}
	if t.Column.DataType != "bigint" {
		return fmt.Errorf("table %s: column %s cannot hold snowflake IDs: make it BIGINT", t.Table, t.Column.Name)
	}
	return nil
}

// For returns the source of a table's IDs.
func (s *Set) For(t Target) (*Source, error) {
	if err := s.Check(t); err != nil {
		return nil, err
	}
	return &Source{t, s.snowflake}, nil
}

// Close gives leases back.
func (s *Set) Close() error { return s.snowflake.Close() }

// A Source makes the IDs of one table.
type Source struct {
	target    Target
	snowflake *idgen.Snowflake
}

// Fill makes one ID for each element of dst.
func (src *Source) Fill(ctx context.Context, dst []driver.Value, shards []int) (consecutive bool, err error) {
	var first int64
	if len(shards) == 1 {
		first, err = src.snowflake.NextHinting(ctx, shards[0], src.target.Shards)
	} else {
		first, err = src.snowflake.Block(ctx, len(dst))
	}
	for i := range dst {
		dst[i] = first + int64(i)
	}
	return err == nil, err
}

// Hint guesses the shard of the row with an ID.
func (src *Source) Hint(id int64) (shard int, ok bool) {
	return src.snowflake.Hint(id, src.target.Shards), !src.target.IsKey
}
