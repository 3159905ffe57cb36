package engine

import (
	"slices"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// A sorting is how the rows of several shards are put in a query's order, by a
// server over a UNION and by the driver over streams.
type sorting struct {
	helpers []plan.Template // further select items
	terms   []string        // of the UNION's ORDER BY
	// Columns are counted from the first helper, or if negative as ^item.
	keys   []merge.Key
	values []int // where each key's own value is
}

// keyTypes finds the types of sort keys, asking a server for those of expressions.
func (r *read) keyTypes(keys []plan.SortKey) ([]*schema.Column, error) {
	s := r.plan.Scatter
	types := make([]*schema.Column, len(keys))
	for i, key := range keys {
		types[i] = key.Column
	}
	if !slices.Contains(types, nil) {
		return types, nil
	}
	return learn(r.plan, &s.Items[0], func() ([]*schema.Column, error) {
		list := []plan.Template{s.Items}
		for _, key := range keys {
			list = append(list, key.SQL)
		}
		rows, err := r.probe(plan.Concat(plan.SQL("SELECT"), plan.Gap(plan.Hint, 0), plan.Join(list, ", "), s.From, plan.SQL(" LIMIT 0")), r.plan.Grouped)
		if err != nil {
			return nil, err
		}
		for i, key := range keys {
			if name := rows.ColumnTypeDatabaseTypeName(len(rows.Columns()) - len(keys) + i); key.Column == nil {
				if types[i] = carry.TypeOf(name, 0, "", r.worstCollation(key.SQL)); name == "ENUM" || name == "SET" {
					types[i].DataType = "" // whether it sorts by number or by text depends on the expression
				}
			}
		}
		return types, rows.Close()
	})
}

// worstCollation stands in for the collation of an expression, which only a row
// could tell: one that cannot be merged, if the statement has any such.
func (r *read) worstCollation(sql plan.Template) string {
	for _, part := range sql {
		if !mergeable(part.Text) {
			return part.Text
		}
	}
	for _, ref := range r.plan.Refs {
		if i := slices.IndexFunc(ref.Table.Columns, func(c *schema.Column) bool { return !mergeable(c.Collation) }); i >= 0 {
			return ref.Table.Columns[i].Collation
		}
	}
	return ""
}

// mergeable is false for MariaDB's collations that have several levels of weights,
// each of which would need padding of its own.
func mergeable(collation string) bool {
	collation = strings.ToLower(collation)
	return !strings.Contains(collation, "_w2") && (!strings.Contains(collation, "uca1400") || strings.HasSuffix(collation, "_ai_ci"))
}

// newSorting returns nil if the keys cannot be compared where they have to be.
func newSorting(keys []plan.SortKey, types []*schema.Column, inDriver bool) *sorting {
	s := &sorting{}
	helper := func(sql plan.Template, name string) int {
		s.helpers = append(s.helpers, sql.Wrap(", ", " AS "+name))
		return len(s.helpers) - 1
	}
	for i, key := range keys {
		sql, kind, asItIs := key.SQL.Wrap("(", ")"), merge.Number, false
		switch class := types[i].Class(); class {
		case schema.Integer:
			// The driver may turn a TINYINT(1) into a bool.
			if asItIs = types[i].DataType != "tinyint"; !asItIs {
				sql = sql.Wrap("", "+0")
			}
		case schema.Decimal:
			asItIs = true
		case schema.Float:
			if asItIs = !inDriver; inDriver {
				sql = sql.Wrap("", "+0e0") // as text, distinct FLOATs can look alike
			}
		case schema.Bit, schema.Year, schema.Enum:
			sql = sql.Wrap("CAST(", "+0 AS UNSIGNED)")
		case schema.Time:
			sql = sql.Wrap("", "+0")
		case schema.Timestamp:
			sql = sql.Wrap("UNIX_TIMESTAMP(", ")")
		case schema.Date:
			if kind, asItIs = merge.Bytes, !inDriver; inDriver {
				sql = sql.Wrap("CAST(", " AS CHAR)")
			}
		case schema.Bytes:
			kind, asItIs = merge.Bytes, true
		case schema.Text:
			if kind, asItIs = merge.Weight, true; inDriver && !mergeable(types[i].Collation) {
				return nil
			}
		default:
			if asItIs = true; inDriver || types[i].DataType == "" {
				return nil
			}
		}
		column, term := ^key.Item, strconv.Itoa(key.Item+1)
		if !asItIs || key.Item < 0 {
			term = plan.Helper("key", i)
			column = helper(sql, term)
		}
		s.values = append(s.values, column)
		if key.Descending {
			term += " DESC"
		}
		s.terms = append(s.terms, term)
		if !inDriver {
			continue
		}
		if kind == merge.Weight {
			space := sql.Wrap("CONCAT(LEFT(", ", 0), ' ')")
			column = helper(sql.Wrap("WEIGHT_STRING(", ")"), plan.Helper("weight", i))
			helper(plan.Concat(space.Wrap("IF(", " = '', "), space.Wrap("WEIGHT_STRING(", "), '')")), plan.Helper("space", i))
		}
		s.keys = append(s.keys, merge.Key{Column: column, Kind: kind, Descending: key.Descending})
	}
	return s
}

// at is the position of a column of the sorting in rows of a width.
func (s *sorting) at(column, width int) int {
	if column < 0 {
		return ^column
	}
	return width - len(s.helpers) + column
}

func (s *sorting) merge(sources []merge.Iterator, width int) merge.Iterator {
	keys := slices.Clone(s.keys)
	for i := range keys {
		keys[i].Column = s.at(keys[i].Column, width)
	}
	return merge.Ordered(sources, keys, width)
}
