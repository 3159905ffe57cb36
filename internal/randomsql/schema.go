package randomsql

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// A kind is a family of types whose values are compared with each other.
type kind int

const (
	integer kind = iota
	text
	decimal
	float
	huge // BIGINT UNSIGNED, on which arithmetic would overflow
	date
	moment
	duration
	enum
	set
	bit
	year
	bytes
	document
)

// A value is an expression.
type value struct {
	sql  string
	kind kind
	// loose is set if two of its values can be equal and yet look different.
	loose bool
}

// literals is few, so that rows tie and join. The floats add up exactly.
func literals(k kind, loose bool) []string {
	if loose {
		return []string{"'a'", "'A'", "'a '", "'é'", "'E'", "'a\t'", "'b'", "'B'", "''", "' '", "'Z'"}
	}
	return [][]string{
		integer:  {"1", "2", "3", "0", "4", "5", "7", "-1"},
		text:     {"'a'", "'B'", "'é'", "'aB'", "'Z'", "''", "'a''Z'"},
		decimal:  {"1.00", "2.50", "-0.25", "10.10", "3.00", "0.07"},
		float:    {"1", "0.5", "-2.25", "1024.125", "3"},
		huge:     {"1", "2", "9223372036854775807", "9223372036854775808", "18446744073709551614"},
		date:     {"'2024-02-29'", "'2024-03-01'", "'1999-12-31'", "'2031-01-01'"},
		moment:   {"'2024-02-29 00:00:00'", "'2024-02-29 10:00:00.5'", "'1999-12-31 23:59:59'", "'2031-01-01 00:00:01'"},
		duration: {"'01:00:00'", "'-01:30:00'", "'100:00:00'", "'-00:00:00.5'", "'20:00:00.25'"},
		enum:     {"'new'", "'paid'", "'done'", "'Z'"},
		set:      {"'x'", "'b'", "'x,b'", "''", "'b,m'"},
		bit:      {"1", "0", "2", "300"},
		year:     {"2024", "1999", "2155"},
		bytes:    {"0x61", "0x41", "0x6100", "0xff", "0x6120"},
		document: {"'1'", "'10'", "'2.5'", `'"a"'`, `'"B"'`, "'true'"},
	}[k]
}

type table struct {
	name    string
	columns []value
}

// Schema is tables, their rows and the rules that shard them.
type Schema struct {
	Rules   string   // what a config has under "tables:"
	Setup   []string // creates and fills the tables
	tables  []table
	mariaDB bool
}

// NewSchema makes the schema of a seed, for MySQL or MariaDB.
func NewSchema(seed uint64, mariaDB bool) *Schema {
	d, s := &dice{source: rand.NewPCG(seed, 0)}, &Schema{mariaDB: mariaDB}
	collations := []string{"utf8mb4_general_ci", "utf8mb4_bin", "utf8mb4_unicode_ci", "latin1_swedish_ci", "utf8mb4_0900_ai_ci", "utf8mb4_0900_as_cs"}
	if mariaDB {
		collations = append(collations[:4], "utf8mb4_general_nopad_ci", "utf8mb4_uca1400_as_cs")
	}
	collation, shards := pick(d, collations...), 2+d.below(4)
	alike := fmt.Sprintf("{key: k, by: %s, shards: %d, id: none}", pick(d, "mod", "hash"), shards)
	key := pick(d, "id", "k", "s", "w")
	if strings.HasPrefix(collation, "latin1") { // a World looks keys up as bytes of UTF-8
		key = "id"
	}
	other := fmt.Sprintf("{key: %s, shards: %d, id: none}", key, 1+d.below(5))
	for i, rule := range []string{alike, alike, other, pick(d, "{broadcast: true}", "", other)} {
		name := "t" + strconv.Itoa(i)
		if rule != "" {
			s.Rules += name + ": " + rule + "\n"
		}
		s.addTable(d, name, collation)
	}
	return s
}

func (s *Schema) addTable(d *dice, name, collation string) {
	t := table{name: name, columns: []value{{sql: "id"}}}
	definitions := []string{"id INT PRIMARY KEY"}
	add := func(column value, types ...string) {
		t.columns, definitions = append(t.columns, column), append(definitions, column.sql+" "+pick(d, types...))
	}
	add(value{sql: "k"}, "INT", "BIGINT")
	add(value{sql: "n"}, "INT", "TINYINT", "SMALLINT")
	add(value{sql: "s", kind: text}, "VARCHAR(8) COLLATE "+collation)
	add(value{sql: "w", kind: text, loose: true}, "VARCHAR(8) COLLATE "+collation)
	add(value{sql: "d", kind: decimal}, "DECIMAL(8,2)", "DECIMAL(20,5)")
	for k, types := range [][]string{
		text:  {"TEXT COLLATE " + collation, "CHAR(6) COLLATE " + collation, "VARCHAR(300) COLLATE utf8mb4_bin"},
		float: {"DOUBLE", "FLOAT"}, huge: {"BIGINT UNSIGNED"}, date: {"DATE"}, moment: {"DATETIME(3)", "TIMESTAMP(2) NULL"},
		duration: {"TIME(2)"}, enum: {"ENUM('new','paid','Z','done') COLLATE " + collation}, set: {"SET('x','b','m') COLLATE " + collation},
		bit: {"BIT(9)"}, year: {"YEAR"}, bytes: {"VARBINARY(4)", "BLOB"}, document: {"JSON"},
	} {
		if types != nil && d.oneIn(3) {
			add(value{sql: "c" + strconv.Itoa(k), kind: kind(k)}, types...)
		}
	}
	for _, column := range []string{"k", "n", "w"} {
		// MySQL itself misses rows when it joins a padded collation through an index of one that is not.
		if d.oneIn(3) && (column != "w" || !strings.Contains(collation, "0900")) {
			definitions = append(definitions, "KEY ("+column+")")
		}
	}
	rows := make([]string, 3+d.below(9))
	for i := range rows {
		cells := []string{strconv.Itoa(i + 1)}
		for _, c := range t.columns[1:] {
			cells = append(cells, pick(d, slices.Concat(literals(c.kind, c.loose), []string{"NULL"})...))
		}
		rows[i] = "(" + strings.Join(cells, ",") + ")"
	}
	s.tables = append(s.tables, t)
	s.Setup = append(s.Setup, "CREATE TABLE "+name+" ("+strings.Join(definitions, ", ")+")", "INSERT INTO "+name+" VALUES "+strings.Join(rows, ","))
}
