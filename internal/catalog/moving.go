package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/shardmysql/shardmysql/internal/layout"
)

// The table of the records, and that of those which a reshard is about to put in their place.
const (
	RecordsTable     = OwnPrefix + "layouts"
	NextRecordsTable = RecordsTable + "_next"
)

// Stem is a table's name, cut to leave room for a prefix of ours.
func Stem(table string) string { return shorten(table, maxTableStem) }

// PlainSite is a plain table of home.
func (c *Catalog) PlainSite(name string) Site {
	t := &layout.Table{}
	t.Table, t.Broadcast, t.Shards, t.Databases = name, true, 1, []string{c.layout.Servers[home].Alias}
	return c.Site(t, 0)
}

// Alternate is the name of a constraint or trigger while the table that this
// site replaces has the one that Constraint gives. LogicalConstraint undoes it too.
func (s Site) Alternate(logical string) string {
	stem := shorten(logical, maxConstraintStem)
	if s.Shard < 0 {
		return stem + ShapeMark
	}
	return stem + "__s0" + strings.TrimPrefix(s.mark, "__s")
}

// StageRecords fills NextRecordsTable with the records as they will be after a
// reshard. A nil record is that of a table that becomes plain.
func (e *Editor) StageRecords(ctx context.Context, changes map[string]*Record) error {
	statements := []string{
		createRecords,
		"CREATE TABLE IF NOT EXISTS " + NextRecordsTable + " LIKE " + RecordsTable,
		"DELETE FROM " + NextRecordsTable,
		"INSERT INTO " + NextRecordsTable + " SELECT * FROM " + RecordsTable,
	}
	for name, r := range changes {
		if r == nil {
			statements = append(statements, fmt.Sprintf("DELETE FROM %s WHERE table_name = X'%x'", NextRecordsTable, name))
			continue
		}
		if r.Moving = true; e.records[name] != nil {
			r.Generation = e.records[name].Generation + 1
		}
		text, err := json.Marshal(r)
		if err != nil {
			return err
		}
		statements = append(statements, fmt.Sprintf("INSERT INTO %s VALUES (X'%x', %d, X'%x')", NextRecordsTable, name, r.Generation, text))
	}
	for _, statement := range statements {
		if err := e.Home.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
