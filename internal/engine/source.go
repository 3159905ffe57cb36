package engine

import (
	"database/sql/driver"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// source runs a query that stands for a part of a write. Unless lenient, it fails
// as that write would in strict mode for what a query only warns of.
func (x *execution) source(s *plan.Select, table string, lenient bool) (*buffered, error) {
	sent := x.sent
	b, err := x.fetch(s, table)
	if err != nil || lenient || !x.strict() || x.sent == sent {
		return b, err
	}
	servers := []int{x.server}
	if s.Scatter != nil && s.ByID == nil && x.sent > sent+1 {
		ref := &s.Refs[s.Scatter.Ref]
		if groups := byServer(ref.Table, x.Shards(ref)); len(groups) == x.sent-sent {
			servers = nil
			for _, g := range groups {
				servers = append(servers, g.server)
			}
		}
	}
	states := map[uint64]string{1292: "22007", 1365: "22012", 1411: "HY000", 1441: "22008"}
	for _, server := range servers {
		if err := x.each(server, backend.Call{SQL: "SHOW WARNINGS"}, func(row []driver.Value) error {
			if number, _ := plan.Whole(row[1]); states[number] != "" && idText(row[0]) == "Warning" {
				return refusal.AsServer(uint16(number), states[number], "%s", row[2])
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// leadWithHome makes home the transaction's first server, if it has none yet, before
// a write to a plain table. Later ones run in XA, where MySQL allows no temporary table.
func (x *execution) leadWithHome(target *schema.Table) (err error) {
	if target.Config == nil && len(x.conn.engine.layout.Servers) > 1 {
		_, err = x.execServer(0, txn.Read, backend.Call{SQL: "DO 0"})
	}
	return err
}

// convertible refuses the items, from one on, that their columns would store
// differently after they have passed through the client.
func convertible(b *buffered, from int, table string, columns []*schema.Column) error {
	for i, c := range columns {
		if kind := b.ColumnTypeDatabaseTypeName(from + i); c != nil && !carry.Converts(kind, c) {
			return refusal.New(table, "column "+c.Name+" is given a value of type "+kind+", which would arrive as text",
				"CAST it to the column's type, or for a number add + 0")
		}
	}
	return nil
}

// storable is computed for values that go into columns, which may be of any type.
func (x *execution) storable(b *buffered, row, from, to int) []any {
	values := b.computed(row, from, to)
	for i, value := range values {
		switch v := value.(type) {
		case time.Time:
			_, scale, _ := b.ColumnTypePrecisionScale(from + i)
			values[i] = carry.Printed(v, b.ColumnTypeDatabaseTypeName(from+i), int(scale))
		case string:
			if !x.Mode.MariaDB && x.UTF8 && strings.Contains(v, ".") && b.ColumnTypeDatabaseTypeName(from+i) == "JSON" {
				if sql := carry.Restored(v, carry.Leaves(v)); sql != "" {
					values[i] = plan.Raw(sql)
				}
			}
		}
	}
	return values
}
