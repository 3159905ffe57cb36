// Package tabledef reads and prints the text of SHOW CREATE TABLE, the only
// complete description that a server gives of a table: information_schema
// cuts binary defaults short, mangles expressions and loses the order of keys.
//
// All SQL in a Table has backslash escapes.
package tabledef

import (
	"slices"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/token"
)

// Table is the definition of one physical table.
type Table struct {
	Columns     []Column
	Indexes     []Index // in the server's order, which is the order of checking
	ForeignKeys []ForeignKey
	Checks      []Check
	Periods     []string
	// Options is what follows the columns, without the AUTO_INCREMENT counter.
	Options           string
	Engine, Collation string
	Comment           string // a string literal
}

// Column is a column's definition.
type Column struct {
	Name string
	SQL  string // all that follows the name
	Type string // such as varchar(20) or int unsigned
	// Collation is set for text, also where it is the table's.
	Collation              string
	NotNull, AutoIncrement bool
	// Constant is the stored value of a constant default other than NULL.
	Constant *string
	// Computed is any other default, and Generated a generated column's expression.
	Computed, Generated string
}

// Index is a key's definition.
type Index struct {
	Name    string // PRIMARY for the primary key
	Kind    string // UNIQUE, FULLTEXT, SPATIAL, VECTOR or ""
	Parts   []Part
	Options string
	Ordered bool // a visible B-tree
}

// Part is a column of an index, a prefix of one, or an expression.
type Part struct {
	Column, Expression string
	Prefix             int
	Descending         bool
}

// ForeignKey is a reference to a parent table.
type ForeignKey struct {
	Name                   string
	Columns, ParentColumns []string
	Database, Parent       string // Database is "" for the child's own
	OnUpdate, OnDelete     string // "" where none is shown
}

// Check is a CHECK constraint of the table. Those that MariaDB keeps with a
// column are in the column's SQL.
type Check struct {
	Name string
	SQL  string // from CHECK on
}

// Column finds a column in any letter case, or returns nil.
func (t *Table) Column(name string) *Column {
	return find(t.Columns, name, func(c Column) string { return c.Name })
}

// Index finds a key in any letter case, or returns nil.
func (t *Table) Index(name string) *Index {
	return find(t.Indexes, name, func(x Index) string { return x.Name })
}

// ForeignKey finds a foreign key in any letter case, or returns nil.
func (t *Table) ForeignKey(name string) *ForeignKey {
	return find(t.ForeignKeys, name, func(k ForeignKey) string { return k.Name })
}

// Check finds a CHECK constraint in any letter case, or returns nil.
func (t *Table) Check(name string) *Check {
	return find(t.Checks, name, func(c Check) string { return c.Name })
}

func find[T any](items []T, name string, nameOf func(T) string) *T {
	for i, item := range items {
		if strings.EqualFold(nameOf(item), name) {
			return &items[i]
		}
	}
	return nil
}

// Clone copies the table so that its lists and their elements can be changed.
func (t *Table) Clone() *Table {
	c := *t
	c.Columns, c.Indexes = slices.Clone(t.Columns), slices.Clone(t.Indexes)
	c.ForeignKeys, c.Checks = slices.Clone(t.ForeignKeys), slices.Clone(t.Checks)
	return &c
}

// Body is what follows the name in a CREATE TABLE of this definition.
func (t *Table) Body() string {
	items := slices.Concat(clauses(t.Columns), t.Periods, clauses(t.Indexes), clauses(t.ForeignKeys), clauses(t.Checks))
	return "(" + strings.Join(items, ", ") + ") " + t.Options
}

func clauses[T interface{ Clause() string }](items []T) []string {
	sql := make([]string, len(items))
	for i, item := range items {
		sql[i] = item.Clause()
	}
	return sql
}

// Clause is the column as CREATE TABLE or ADD takes it.
func (c Column) Clause() string { return token.QuoteName(c.Name) + " " + c.SQL }

// SetDefault replaces a default that is a string with a value and its literal.
func (c *Column) SetDefault(value, literal string) {
	s := token.Lex(c.SQL, token.Mode{})
	if i := s.Find(s.All(), "DEFAULT") + 1; s.Kind(i) == token.String {
		c.Constant, c.SQL = &value, c.SQL[:s.Tokens[i].Start]+literal+c.SQL[s.Tokens[i].End:]
	}
}

// Clause is the constraint as CREATE TABLE or ADD takes it.
func (c Check) Clause() string { return "CONSTRAINT " + token.QuoteName(c.Name) + " " + c.SQL }

// Clause is the key as CREATE TABLE or ADD takes it.
func (x Index) Clause() string {
	head := x.Kind + " KEY " + token.QuoteName(x.Name)
	if x.Name == "PRIMARY" {
		head = "PRIMARY KEY"
	}
	return strings.TrimSpace(head + " (" + strings.Join(clauses(x.Parts), ", ") + ") " + x.Options)
}

// Unique reports whether the key is the primary or a unique one.
func (x Index) Unique() bool { return x.Kind == "UNIQUE" }

// Has reports whether the whole of the column is a part of the key.
func (x Index) Has(column string) bool {
	return slices.ContainsFunc(x.Parts, func(p Part) bool { return p.Prefix == 0 && strings.EqualFold(p.Column, column) })
}

// Value is the column or the expression as SQL.
func (p Part) Value() string {
	if p.Column == "" {
		return "(" + p.Expression + ")"
	}
	return token.QuoteName(p.Column)
}

// Clause is the part as a key's definition takes it.
func (p Part) Clause() string {
	sql := p.Value()
	if p.Prefix > 0 {
		sql += "(" + strconv.Itoa(p.Prefix) + ")"
	}
	if p.Descending {
		sql += " DESC"
	}
	return sql
}

// Clause is the constraint as CREATE TABLE or ADD takes it.
func (k ForeignKey) Clause() string {
	sql := "CONSTRAINT " + token.QuoteName(k.Name) + " FOREIGN KEY (" + NameList(k.Columns) + ") REFERENCES " +
		Qualified(k.Database, k.Parent) + " (" + NameList(k.ParentColumns) + ")"
	if k.OnDelete != "" {
		sql += " ON DELETE " + k.OnDelete
	}
	if k.OnUpdate != "" {
		sql += " ON UPDATE " + k.OnUpdate
	}
	return sql
}

// NameList quotes names and joins them with commas.
func NameList(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = token.QuoteName(name)
	}
	return strings.Join(quoted, ", ")
}

// Qualified quotes a table's name, behind its database's unless that is "".
func Qualified(database, table string) string {
	if database == "" {
		return token.QuoteName(table)
	}
	return token.QuoteName(database) + "." + token.QuoteName(table)
}
