package shardmysql_test

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// TestQualifiedNames has what no case can say, since each side's database has a
// name of its own.
func TestQualifiedNames(t *testing.T) {
	spec := mysqltest.ReadSpec(t, "testdata/reads")
	spec.Layout, spec.Params = mysqltest.Servers, "columnsWithAlias=true"
	w := mysqltest.NewWorld(t, spec)
	answer := func(db *sql.DB, query string) []int {
		return column[int](t, db, strings.ReplaceAll(query, "$", column[string](t, db, "SELECT DATABASE()")[0]))
	}
	for _, query := range []string{
		"SELECT $.parts.id FROM $.parts WHERE $.parts.k IN (1, 2) ORDER BY $.parts.qty, 1",
		"SELECT SUM($.parts.qty) FROM parts GROUP BY $.parts.size ORDER BY 1",
		"SELECT $.notes.id FROM $.parts JOIN $.notes ON $.notes.k = $.parts.qty JOIN $.plain ON $.plain.k = parts.k ORDER BY 1",
		"SELECT COUNT($.copies.label) FROM $.parts JOIN $.copies ON $.copies.k = $.parts.k",
		"SELECT d.id FROM (SELECT $.parts.* FROM $.parts ORDER BY id LIMIT 3) d ORDER BY 1",
	} {
		equal(t, query, answer(w.Sharded, query), answer(w.Plain, query))
	}
	w.Check(t,
		mysqltest.SQL("SELECT * FROM parts p ORDER BY size, id"),
		mysqltest.SQL("SELECT size, COUNT(*) FROM parts GROUP BY size"),
		mysqltest.SQL("SELECT p.id, notes.* FROM parts p JOIN notes ON notes.k = p.qty"),
	)
}
