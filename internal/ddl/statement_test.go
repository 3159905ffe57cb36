package ddl

import (
	"testing"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/router"
)

func handles(sql string) bool {
	l := &layout.Layout{Tables: map[string]*layout.Table{
		"orders":  {Rule: router.Rule{Table: "orders", Databases: []string{"a"}}},
		"regions": {Rule: router.Rule{Table: "regions", Broadcast: true}},
	}}
	s := token.Lex(sql, token.Mode{})
	return !s.Malformed && Handles(s, l, "shop")
}

func samples() map[string]bool {
	return map[string]bool{
		"ALTER TABLE shop.`orders` ADD x INT":                                          true,
		"ALTER TABLE other.orders ADD x INT":                                           false,
		"ALTER TABLE p ADD orders INT, RENAME COLUMN x TO regions":                     false,
		"ALTER TABLE p ADD FOREIGN KEY (r) REFERENCES regions (id)":                    false,
		"ALTER TABLE p EXCHANGE PARTITION p0 WITH TABLE orders":                        true,
		"ALTER TABLE p RENAME AS orders":                                               true,
		"CREATE UNIQUE INDEX orders USING BTREE ON p (orders)":                         false,
		"CREATE DEFINER = event@localhost VIEW v AS SELECT 1 FROM (p, (shop.orders))":  true,
		"CREATE VIEW v AS SELECT a, orders FROM p JOIN q USING (orders) ORDER BY a, b": false,
		"CREATE VIEW v AS SELECT (SELECT 1 FROM p), orders FROM p WHERE a IN (orders)": false,
		"CREATE PROCEDURE f() INSERT INTO p SELECT * FROM regions":                     false,
		"CREATE PROCEDURE f() BEGIN IF a THEN DELETE FROM regions; END IF; END":        true,
		"CREATE PROCEDURE f() INSERT p VALUES (1) ON DUPLICATE KEY UPDATE orders = 1":  false,
		"CREATE TEMPORARY TABLE t LIKE orders":                                         true,
		"CREATE USER orders":                                                           false,
		"DROP TEMPORARY TABLE orders":                                                  false,
		"DROP TABLES IF EXISTS p, regions":                                             true,
		"DROP DATABASE shop":                                                           true,
		"DROP DATABASE other":                                                          false,
		"GRANT SELECT ON orders.* TO app":                                              false,
		"GRANT SELECT (id) ON TABLE shop.orders TO app":                                true,
		"FLUSH TABLES WITH READ LOCK":                                                  false,
		"OPTIMIZE LOCAL TABLE p, orders":                                               true,
		"RENAME USER orders TO regions":                                                false,
	}
}

func TestHandles(t *testing.T) {
	for sql, want := range samples() {
		if got := handles(sql); got != want {
			t.Errorf("%s: got %t", sql, got)
		}
	}
}

func FuzzHandles(f *testing.F) {
	for sql := range samples() {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		if handles(sql) != handles("/* orders */ "+sql) {
			t.Errorf("a comment decides on %q", sql)
		}
	})
}
