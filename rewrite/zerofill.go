package rewrite

import (
	"strings"

	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// checkZerofill refuses to gather a ZEROFILL column whose padding could show,
// since a UNION drops it. The MySQL driver drops it too, from a plain integer.
func (g *gatherer) checkZerofill() error {
	for _, s := range g.sources {
		for _, f := range s.Fields {
			if f.Column != nil && strings.HasSuffix(f.Column.ColumnType, "zerofill") && (f.Column.Class() != schema.Integer || g.mayMakeText()) {
				return refusal.New(f.Table.Name, "column "+f.Column.Name+" would lose its ZEROFILL padding in a query across shards",
					"name the shard key, or drop ZEROFILL and pad with LPAD()")
			}
		}
	}
	return nil
}

// mayMakeText reports whether the final query has anything that could turn a
// number into text.
func (g *gatherer) mayMakeText() bool {
	for i := range g.Tokens {
		call := g.IsName(i) && g.At(i+1) == "(" && !g.Is(i, "COUNT", "SUM", "AVG", "MIN", "MAX", "RANK", "ROW_NUMBER", "OVER",
			"SELECT", "FROM", "JOIN", "ON", "USING", "WHERE", "AND", "OR", "NOT", "IN", "EXISTS", "AS")
		if !g.sent[i] && (call || g.Is(i, "LIKE", "REGEXP", "RLIKE", "CASE", "BINARY", "COLLATE", "||", "UNION", "EXCEPT", "INTERSECT")) {
			return true
		}
	}
	return false
}
