package shardmysql_test

import (
	"database/sql"
	"testing"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// One MySQL can be wrong about these queries itself, so the driver's rows are
// compared with the server's for another query that means the same.
func TestReadsAvoidServerBugs(t *testing.T) {
	spec := mysqltest.ReadSpec(t, "testdata/reads")
	spec.Layout = mysqltest.Servers
	w := mysqltest.NewWorld(t, spec)
	ours, plain := reserveConn(t, w.Sharded), reserveConn(t, w.Plain)
	const groups = "SELECT CONCAT(GROUP_CONCAT(qty ORDER BY qty), '!') AS list FROM parts GROUP BY size, kind_id ORDER BY 1 DESC LIMIT 2, 4"
	for _, c := range []struct {
		query, same string
		lateral     bool
	}{
		{
			query:   "SELECT p.id, l.qty FROM parts p LEFT JOIN LATERAL (SELECT p.qty, p.k, n.id FROM notes n) l ON p.id = l.k WHERE p.qty = l.qty",
			same:    "SELECT p.id, p.qty FROM parts p, notes WHERE p.id = p.k",
			lateral: true,
		},
		{
			query:   "SELECT p.id, l.x FROM parts p JOIN LATERAL (SELECT p.id AS x FROM notes EXCEPT SELECT 99 FROM notes) l",
			same:    "SELECT id, id FROM parts",
			lateral: true,
		},
		{
			query:   "SELECT p.id FROM parts p JOIN LATERAL (SELECT n.id FROM notes n WHERE n.k = p.qty ORDER BY n.id LIMIT 1) l ORDER BY p.id LIMIT 2",
			same:    "SELECT id FROM parts WHERE qty IN (SELECT k FROM notes) ORDER BY id LIMIT 2",
			lateral: true,
		},
		{
			query:   "SELECT n.id, l.c FROM notes n JOIN LATERAL (SELECT COUNT(*) AS c FROM parts p WHERE p.k = n.k GROUP BY p.qty + p.qty) l",
			same:    "SELECT n.id, COUNT(*) FROM notes n JOIN parts p ON p.k = n.k GROUP BY n.id, p.qty",
			lateral: true,
		},
		{
			query: "SELECT n.id, (SELECT COUNT(*) FROM parts p WHERE p.k = n.k GROUP BY p.qty + p.qty ORDER BY 1 DESC LIMIT 1) FROM notes n",
			same:  "SELECT n.id, (SELECT MAX(c) FROM (SELECT k, COUNT(*) AS c FROM parts GROUP BY k, qty) p WHERE p.k = n.k) FROM notes n",
		},
		{
			query: "SELECT id, (SELECT SUM(DISTINCT n.parent) FROM notes n WHERE n.k = p.k HAVING MIN(n.tag) IS NULL) FROM parts p",
			same:  "SELECT id, NULL FROM parts",
		},
		{
			query: "SELECT id FROM parts p WHERE (NULL, 0) IN (SELECT MAX(n.tag), COUNT(DISTINCT n.id) FROM notes n WHERE n.k = p.k) IS NULL",
			same:  "SELECT id FROM parts p WHERE NOT EXISTS (SELECT 1 FROM notes n WHERE n.k = p.k)",
		},
		{
			query: "SELECT DISTINCT MIN(qty) + 0 FROM parts GROUP BY kind_id, size HAVING AVG(k) = 5",
			same:  "SELECT DISTINCT least FROM (SELECT MIN(qty) AS least FROM parts GROUP BY kind_id, size HAVING AVG(k) = 5) g",
		},
		{query: "SELECT 'first' UNION ALL (" + groups + ")", same: "SELECT 'first' UNION ALL SELECT * FROM (" + groups + ") g"},
	} {
		if c.lateral && w.Server("home").MariaDB() {
			continue // it has no LATERAL
		}
		_, got := mysqltest.Answer(t.Context(), ours, mysqltest.SQL(c.query))
		if columns, want := mysqltest.Answer(t.Context(), plain, mysqltest.SQL(c.same)); got != want || columns == "" {
			t.Errorf("%s\nwant %s\n got %s", c.query, want, got)
		}
	}
}

func reserveConn(t *testing.T, db *sql.DB) *sql.Conn {
	conn, err := db.Conn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}
