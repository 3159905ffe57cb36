package trial

import (
	"cmp"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// Raising a counter also makes MySQL name the tablespace.
	counter       = regexp.MustCompile(` AUTO_INCREMENT=\d+| /\*!50100 TABLESPACE \S+ \*/`)
	raisedCounter = regexp.MustCompile(` AUTO_INCREMENT=\d{13}`)
	shardSuffix   = regexp.MustCompile(`_\d+$`)
)

// noteSchema records how the tables' definitions have changed for another process.
func (s *Side) noteSchema() {
	var schema []string
	for _, row := range s.read(s.db, "SHOW FULL TABLES WHERE Table_type = 'BASE TABLE'") {
		table := row[0]
		definition := s.read(s.db, "SHOW CREATE TABLE `"+table+"`")[0][1]
		if s.Driver == plainDriver && !raisedCounter.MatchString(definition) {
			s.raiseCounter(table)
		}
		for line := range strings.Lines(counter.ReplaceAllString(definition, "")) {
			schema = append(schema, table+": "+strings.Trim(line, " ,\n"))
		}
	}
	s.noteChanges(s.schema, schema)
	s.schema = schema
}

// raiseCounter gives a plain table whose twin is sharded a range of its
// own, so that an ID can be told from other numbers and from other tables' IDs.
func (s *Side) raiseCounter(table string) {
	if i := strings.Index("\n"+s.rules, "\n"+table+": {key:"); i >= 0 {
		s.Must(s.db.Exec(fmt.Sprintf("ALTER TABLE `%s` AUTO_INCREMENT = %d", table, int64(1000+i)*idsPerTable)))
	}
}

// noteStored records how the physical tables have changed, behind the driver's back.
func (s *Side) noteStored() {
	var rows [][]string
	copies := map[string][][]string{}
	for _, db := range s.stores {
		for _, row := range s.read(db, `SHOW FULL TABLES WHERE Table_type = 'BASE TABLE'`) {
			table := row[0]
			if strings.HasPrefix(table, "_shardmysql_") {
				continue
			}
			contents := s.read(db, fmt.Sprintf("SELECT '%s', t.* FROM `%s` t", shardSuffix.ReplaceAllString(table, ""), table))
			slices.SortFunc(contents, compareRows)
			if first, ok := copies[table]; !ok {
				copies[table], rows = contents, append(rows, contents...)
			} else if !slices.EqualFunc(first, contents, slices.Equal) {
				s.t.Errorf("the copies of %s differ: %q and %q", table, first, contents)
			}
		}
	}
	slices.SortFunc(rows, compareRows)
	stored := make([]string, len(rows))
	for i, row := range rows {
		stored[i] = timeless(fmt.Sprintf("%q", row))
	}
	s.noteChanges(s.stored, stored)
	s.stored = stored
}

// compareRows puts IDs in the order of their values.
func compareRows(a, b []string) int {
	return slices.CompareFunc(a, b, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
}

func (s *Side) noteChanges(before, after []string) {
	for _, line := range without(before, after) {
		s.note("- " + line)
	}
	for _, line := range without(after, before) {
		s.note("+ " + line)
	}
}

func (s *Side) read(db *sql.DB, query string) (all [][]string) {
	s.t.Helper()
	rows, err := db.Query(query)
	s.Must(err)
	defer rows.Close()
	columns, err := rows.Columns()
	s.Must(err)
	for rows.Next() {
		cells := make([]any, len(columns))
		for i := range cells {
			cells[i] = new(sql.NullString)
		}
		s.Must(rows.Scan(cells...))
		row := make([]string, len(cells))
		for i, cell := range cells {
			if row[i] = "NULL"; cell.(*sql.NullString).Valid {
				row[i] = cell.(*sql.NullString).String
			}
		}
		all = append(all, row)
	}
	s.Must(rows.Err())
	return all
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}
