package mysqltest

import (
	"database/sql"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	counterOption = regexp.MustCompile(` AUTO_INCREMENT=\d+`)
	plainInsert   = regexp.MustCompile("(?is)^INSERT INTO `?(\\w+)`? ?(\\([^()]*\\))? ?VALUES")
	entangled     = regexp.MustCompile(`(?i)\b(REFERENCES|TRIGGER)\b`)
)

// Reset brings both sides back to where Setup left them. It reloads only the
// tables that changed. Where that is not enough it starts over in new
// databases, and Plain, Sharded and DSN change.
func (w *World) Reset() {
	w.t.Helper()
	_ = w.checkStored() // for the tables that changed, whether they agree or not
	w.restore()
}

// restore is Reset right after checkStored.
func (w *World) restore() {
	w.t.Helper()
	if w.ranDDL && !w.dropNewTables() || !w.reloadChanged() {
		w.Sharded.Close()
		w.Plain.Close()
		for _, s := range w.stores {
			s.db.Close()
		}
		w.build()
	}
}

// dropNewTables reports whether that alone brought the schema back.
func (w *World) dropNewTables() bool {
	now := w.definitions()
	for table := range now {
		if _, ok := w.schema[table]; !ok {
			if w.exec([]string{"DROP TABLE " + quote(table)}) != nil {
				return false
			}
			delete(now, table)
		}
	}
	w.ranDDL = false
	return maps.Equal(now, w.schema) && w.checkStored() == nil
}

func (w *World) definitions() map[string]string {
	tables, err := tableNames(w.Plain)
	must(w.t, err)
	definitions := map[string]string{}
	for _, table := range tables {
		var text string
		must(w.t, w.Plain.QueryRow("SHOW CREATE TABLE "+quote(table)).Scan(new(string), &text))
		definitions[table] = counterOption.ReplaceAllString(text, "")
	}
	return definitions
}

// reloadChanged empties the changed tables and repeats the Setup's inserts into
// them. It reports false if that failed, or if Setup does more than such inserts.
func (w *World) reloadChanged() bool {
	if len(w.changed) == 0 {
		return true
	}
	var deletes, inserts []string
	for table := range w.changed {
		deletes = append(deletes, "DELETE FROM "+quote(table))
	}
	for _, statement := range w.spec.Setup {
		match := plainInsert.FindStringSubmatch(statement)
		switch step := SQL(statement); {
		case match == nil && (!step.isDDL() || entangled.MatchString(step.code())):
			return false
		case match != nil && w.changed[match[1]]:
			inserts = append(inserts, statement)
		}
	}
	if w.exec(slices.Concat(deletes, inserts)) != nil {
		return false
	}
	for table := range w.changed {
		if rows, err := readTable(w.Plain, table); err != nil || !slices.Equal(rows, w.baseline[table]) {
			return false // an AUTO_INCREMENT or a default gave other values this time
		}
	}
	must(w.t, w.raiseCounters(strings.Join(deletes, " ")))
	clear(w.changed)
	return true
}

func (w *World) exec(statements []string) error {
	var steps []Step
	for _, statement := range statements {
		steps = append(steps, SQL(statement))
	}
	for side, db := range []*sql.DB{w.Plain, w.Sharded} {
		for i, r := range w.play(db, steps) {
			if r.err != nil {
				return fmt.Errorf("%s: %.200s: %w", []string{"plain MySQL", "the driver"}[side], statements[i], r.err)
			}
		}
	}
	return nil
}
