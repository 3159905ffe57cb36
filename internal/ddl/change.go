package ddl

import (
	"slices"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
)

// A change is what a statement makes of a definition.
type change struct {
	before, after *tabledef.Table
	// fate has the new name of a column that a clause names, or "" if it is
	// dropped, by its old name in lower case.
	fate map[string]string
}

func (c change) none() bool {
	return catalog.Digest(c.before) == catalog.Digest(c.after) && len(c.fate) == 0
}

// origin is the column whose values the named one has afterwards, or nil if it is new.
func (c change) origin(name string) *tabledef.Column {
	for i, old := range c.before.Columns {
		now, named := c.fate[strings.ToLower(old.Name)]
		if !named {
			now = old.Name
		}
		if strings.EqualFold(now, name) {
			return &c.before.Columns[i]
		}
	}
	return nil
}

// keeps reports whether a column is sure to hold the values that it held, and
// to compare them as before, but for NULLs that become something else.
func (c change) keeps(column tabledef.Column) bool {
	old := c.origin(column.Name)
	return old != nil && old.Collation == column.Collation && old.Generated == column.Generated &&
		(old.AutoIncrement || !column.AutoIncrement) && holds(column.Type, old.Type) &&
		(column.Generated == "" || c.keepsStored())
}

// keepsStored reports whether the columns that expressions read stay as they are.
func (c change) keepsStored() bool {
	return !slices.ContainsFunc(c.after.Columns, func(column tabledef.Column) bool {
		old := c.origin(column.Name)
		return old != nil && column.Generated == "" && (!c.keeps(column) || column.NotNull && !old.NotNull || old.Name != column.Name)
	})
}

// holds reports whether every value of the old type is one of the new.
func holds(newType, oldType string) bool {
	newName, newSize, _ := strings.Cut(newType, "(")
	oldName, oldSize, _ := strings.Cut(oldType, "(")
	rank := func(name string) int {
		return slices.Index([]string{"tinyint", "smallint", "mediumint", "int", "bigint"}, strings.Fields(name)[0])
	}
	switch {
	case newType == oldType:
		return true
	case rank(oldName) >= 0:
		return rank(newName) >= rank(oldName) && strings.Contains(newType, "unsigned") == strings.Contains(oldType, "unsigned")
	case newName != oldName:
		return false
	case newName == "varchar" || newName == "varbinary":
		newLength, _ := strconv.Atoi(strings.TrimSuffix(newSize, ")"))
		oldLength, _ := strconv.Atoi(strings.TrimSuffix(oldSize, ")"))
		return newLength >= oldLength
	}
	return (newName == "enum" || newName == "set") && strings.HasPrefix(newSize, strings.TrimSuffix(oldSize, ")")+",")
}

// newUnique lists the unique keys that the rows are not yet known to satisfy.
func (c change) newUnique() []tabledef.Index {
	samePart := func(old, now tabledef.Part) bool {
		if now.Column == "" {
			return old.Expression == now.Expression && c.keepsStored()
		}
		column, origin := *c.after.Column(now.Column), c.origin(now.Column)
		return c.keeps(column) && origin.Name == old.Column && old.Prefix == now.Prefix && (origin.NotNull || !column.NotNull)
	}
	return slices.DeleteFunc(slices.Clone(c.after.Indexes), func(x tabledef.Index) bool {
		return !x.Unique() || slices.ContainsFunc(c.before.Indexes, func(old tabledef.Index) bool {
			return old.Unique() && slices.EqualFunc(old.Parts, x.Parts, samePart)
		})
	})
}

// risky reports whether the rows of one shard could make the change fail, for
// another cause than a new foreign key.
func (c change) risky() bool {
	for _, column := range c.after.Columns {
		old := c.origin(column.Name)
		switch {
		case old == nil:
			// The implicit default of a date is one that strict mode rejects.
			dated := column.NotNull && column.Constant == nil && (strings.Contains(column.Type, "date") || strings.Contains(column.Type, "timestamp"))
			if dated || column.Computed != "" || column.Generated != "" || strings.Contains(column.SQL, "CHECK (") {
				return true
			}
		case !c.keeps(column) || column.NotNull && !old.NotNull || strings.Contains(column.SQL, "CHECK (") && column.SQL != old.SQL:
			return true
		}
	}
	_, checks := differing(c.before.Checks, c.after.Checks)
	_, indexes := differing(c.before.Indexes, c.after.Indexes)
	computed := func(x tabledef.Index) bool {
		return slices.ContainsFunc(x.Parts, func(p tabledef.Part) bool { return p.Column == "" })
	}
	repartitioned := c.before.Options != c.after.Options && strings.Contains(c.after.Options, "PARTITION BY")
	return len(checks) > 0 || len(c.newUnique()) > 0 || slices.ContainsFunc(indexes, computed) || repartitioned
}

// reversible reports whether the old definition would bring back the old rows.
// Only a strict session fails on NULLs instead of replacing them.
func (c change) reversible(strict bool) bool {
	surviving := slices.DeleteFunc(slices.Clone(c.after.Columns), func(column tabledef.Column) bool { return c.origin(column.Name) == nil })
	return c.before.Options == c.after.Options && slices.EqualFunc(c.before.Columns, surviving, func(old, now tabledef.Column) bool {
		replacesNulls := now.NotNull && !old.NotNull && (!strict || strings.HasPrefix(now.Type, "timestamp"))
		return old.Name == now.Name && c.origin(now.Name).Name == old.Name && c.keeps(now) && !replacesNulls
	})
}

// addsComputed reports whether existing rows get a computed default.
func (c change) addsComputed() bool {
	return slices.ContainsFunc(c.after.Columns, func(column tabledef.Column) bool {
		old := c.origin(column.Name)
		return old == nil && column.Computed != "" || strings.HasPrefix(column.Type, "timestamp") && column.NotNull && (old == nil || !old.NotNull)
	})
}

type clauser interface{ Clause() string }

// differing is what only the one list has, and what only the other.
func differing[T clauser](from, to []T) (gone, come []T) {
	without := func(list, others []T) []T {
		return slices.DeleteFunc(slices.Clone(list), func(item T) bool {
			return slices.ContainsFunc(others, func(other T) bool { return other.Clause() == item.Clause() })
		})
	}
	return without(from, to), without(to, from)
}

func clausesOf[T any](items []T, clause func(T) string) []string {
	clauses := make([]string, len(items))
	for i, item := range items {
		clauses[i] = clause(item)
	}
	return clauses
}

func addClause[T clauser](item T) string { return "ADD " + item.Clause() }
