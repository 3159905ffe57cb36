package reshard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/reshard"
)

// churn changes rows before each step of a run, also from shard to shard and between unique keys.
func (s *shop) churn() {
	n := 0
	s.beforeSaying = func(string) {
		n++
		s.both(fmt.Sprintf("INSERT INTO orders VALUES (%d, %d, 'n%[1]d', 0)", 1000+n, n%12),
			fmt.Sprintf("UPDATE orders SET user_id = %d WHERE id = %d", (n+5)%12, n),
			fmt.Sprintf("UPDATE orders SET code = 'was%d' WHERE id = 50", n),
			fmt.Sprintf("UPDATE orders SET code = 'was%d' WHERE id = 51", n-1),
			fmt.Sprintf("DELETE FROM orders WHERE id = %d", 999+n))
		s.same(allOrders)
	}
}

func TestFromOneTableAndBack(t *testing.T) {
	s := newShop(t, "", createOrders, someOrders())
	s.churn()
	for _, to := range []string{twoShards, "orders: {key: id, shards: 3, databases: [a, b]}", ""} {
		s.must(s.reshard(to))
		s.placed()
		for _, config := range []string{"", twoShards, to} {
			s.equal("a new process with "+config, s.rows(mysqltest.Open(t, "shardmysql", s.dsn(s.network, config)), allOrders), s.rows(s.oracle, allOrders))
		}
		_, err := rowsOf(t.Context(), mysqltest.Open(t, "shardmysql", s.dsn(s.network, threeShards)), allOrders)
		s.refused(err, "table orders")
	}
	s.equal("the plain table", s.rows(s.physical("home"), allOrders), s.rows(s.oracle, allOrders))
	s.same("SHOW CREATE TABLE orders")
	s.equal("old tables", s.objects("b", "orders"), []string{"_shardmysql_old3_orders_1"})
	dropped, err := reshard.DropOld(t.Context(), s.options(""))
	if s.must(err); dropped != 8 {
		t.Errorf("dropped %d tables, want the first one, 5 shards and 2 shapes", dropped)
	}
	s.equal("what is left", s.objects("home", "orders|"+scaffolding), []string{"orders"})
}

func TestEveryTypeArrivesExactly(t *testing.T) {
	columns := [][]string{
		{"TINYINT(1)", "-128", "127"},
		{"BIGINT UNSIGNED", "18446744073709551615", "0"},
		{"INT(8) ZEROFILL", "7", "0"},
		{"DECIMAL(65,30)", "-99999999999999999999999999999999999.999999999999999999999999999999", "0.000000000000000000000000000001"},
		{"FLOAT", "16777217", "1.17549435e-38"},
		{"DOUBLE", "0.1e0 + 0.2e0", "-1.7976931348623157e308"},
		{"FLOAT(7,3)", "1234.567", "0"},
		{"BIT(64)", "~0", "b'1'"},
		{"YEAR", "0", "2155"},
		{"DATE", "'0000-00-00'", "'2024-02-31'"},
		{"TIME(6)", "'-838:59:59'", "'00:00:00.000001'"},
		{"DATETIME(6)", "'9999-12-31 23:59:59.999999'", "'2024-00-00'"},
		{"TIMESTAMP(3) NULL", "0", "'2024-10-27 02:30:00.5'"},
		{"CHAR(5)", "' a '", "''"},
		{"VARCHAR(9) CHARSET latin1", "X'81e9ff'", "''"},
		{"VARCHAR(9) CHARSET utf16", "'😀 '", "'a'"},
		{"TEXT CHARSET sjis", "X'835c'", "''"},
		{"BINARY(4)", "X'00ff'", "''"},
		{"LONGBLOB", "REPEAT(X'00ff5c27', 400000)", "''"},
		{"ENUM('2','1','')", "'no such'", "'1'"},
		{"SET('a','é') CHARSET latin1", "'a,é'", "''"},
		{"JSON", `'{"a": [1, 1.5, 1e300, "😀", null], "b": 18446744073709551615}'`, "'null'"},
		{"GEOMETRY", "ST_GeomFromText('POINT(1 2)', 4326)", "ST_GeomFromText('LINESTRING(0 0,1.1 1)')"},
	}
	if mysqltest.Shared(t, 0).MariaDB() {
		columns = append(columns, []string{"UUID", "'123e4567-e89b-12d3-a456-426614174000'", "NULL"}, []string{"INET6", "'::1'", "'::'"})
	}
	definitions, first, second, read := "", "", "", "id, kind, name, twice"
	for i, c := range columns {
		definitions, first, second = definitions+fmt.Sprintf(", c%d %s", i, c[0]), first+", "+c[1], second+", "+c[2]
		if read += fmt.Sprintf(", MD5(CAST(c%d AS BINARY))", i); strings.HasPrefix(c[0], "FLOAT") || strings.HasPrefix(c[0], "ENUM") {
			read += fmt.Sprintf(", c%d + 0e0", i)
		}
	}
	s := newShop(t, "")
	s.app.SetMaxOpenConns(1)
	s.oracle.SetMaxOpenConns(1)
	s.both("SET sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO', time_zone = '+05:30'",
		"CREATE TABLE `thé things` (id INT, kind ENUM('z','a'), name VARCHAR(9) CHARSET latin1"+definitions+", twice INT AS (id * 2) STORED, PRIMARY KEY (kind, name, id))",
		"INSERT INTO `thé things` VALUES (0, 'z', 'é'"+first+", DEFAULT), (1, 'a', 'É'"+second+", DEFAULT)",
		"INSERT INTO `thé things` (id, kind, name) VALUES (2, 'z', 'b'), (3, 'z', 'B'), (4, 'a', '')")
	s.beforeSaying = func(step string) {
		if step == "Comparing" {
			s.both("UPDATE `thé things` SET kind = 'a', name = 'ü' WHERE id IN (0, 2)")
		}
	}
	options := s.options("thé things: {key: name, shards: 3, databases: [home, b]}")
	options.Rate = 10 // a row a chunk
	_, err := reshard.Run(t.Context(), options)
	s.must(err)
	s.same("SELECT "+read+" FROM `thé things`", "SELECT id FROM `thé things` WHERE name = 'Ü'")
}

func TestForeignKeysAndTriggers(t *testing.T) {
	s := newShop(t, "",
		"CREATE TABLE regions (code CHAR(2) PRIMARY KEY)",
		"CREATE TABLE users (id BIGINT PRIMARY KEY, region CHAR(2), FOREIGN KEY (region) REFERENCES regions (code) ON DELETE SET NULL ON UPDATE CASCADE)",
		"CREATE TABLE orders (user_id BIGINT, n INT, total INT, PRIMARY KEY (user_id, n), CONSTRAINT positive CHECK (total > 0), CONSTRAINT buyer FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE)",
		"CREATE TABLE items (user_id BIGINT, n INT, sku INT, PRIMARY KEY (user_id, n, sku), CONSTRAINT part FOREIGN KEY (user_id, n) REFERENCES orders (user_id, n) ON DELETE CASCADE)",
		`CREATE TRIGGER tax BEFORE INSERT ON orders FOR EACH ROW SET NEW.total = NEW.total + LENGTH('it''s\\')`,
		"INSERT INTO regions VALUES ('a'), ('b'), ('c'), ('d')")
	for id := range 12 {
		s.both(fmt.Sprintf("INSERT INTO users VALUES (%d, '%c')", id+1, 'a'+id%4),
			fmt.Sprintf("INSERT INTO orders VALUES (%d, 1, 10), (%[1]d, 2, 20)", id+1), fmt.Sprintf("INSERT INTO items VALUES (%d, 1, 7), (%[1]d, 2, 8)", id+1))
	}
	layouts := func(rule string) string {
		return "regions: {broadcast: true}, users: {key: id, " + rule + "}, orders: {key: user_id, " + rule + "}, items: {key: user_id, " + rule + "}"
	}
	s.refused(s.reshard("orders: {key: user_id, shards: 2}"), "could not enforce its foreign key part")
	s.refused(s.reshard(strings.Replace(layouts("shards: 2"), "shards: 2", "shards: 3", 1)), "could not be enforced")
	for round, to := range []string{layouts("shards: 2"), layouts("shards: 3, databases: [home, b]")} {
		s.beforeSaying = func(step string) {
			if step == "Switching" { // after the comparison, so only the log can tell
				s.both(fmt.Sprint("DELETE FROM users WHERE id = ", round+1),
					fmt.Sprintf("DELETE FROM regions WHERE code = '%c'", 'a'+round), fmt.Sprintf("UPDATE regions SET code = UPPER(code) WHERE code = '%c'", 'c'+round))
			}
		}
		s.must(s.reshard(to))
		s.both(fmt.Sprintf("INSERT INTO orders VALUES (12, %d, 30)", 3+round), fmt.Sprint("DELETE FROM users WHERE id = ", round+5))
		s.same("SELECT * FROM regions", "SELECT * FROM users", "SELECT * FROM orders", "SELECT * FROM items", "SHOW CREATE TABLE orders",
			"SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = DATABASE()")
		_, err := s.app.Exec("INSERT INTO orders VALUES (99, 1, 1)")
		s.refused(err, "CONSTRAINT `buyer`")
		_, err = s.app.Exec("UPDATE orders SET total = 0")
		s.refused(err, "positive")
	}
	s.equal("the new copy", s.rows(s.physical("b"), "SELECT * FROM regions"), s.rows(s.oracle, "SELECT * FROM regions"))
	s.both("DROP TRIGGER tax", "ALTER TABLE orders DROP FOREIGN KEY buyer", "ALTER TABLE orders DROP CONSTRAINT positive", "INSERT INTO orders VALUES (99, 1, 0), (100, 1, 0), (101, 1, 0)")
	s.same("SELECT * FROM orders")
}

func TestPlainParentKeepsItsCounter(t *testing.T) {
	s := newShop(t, "", "CREATE TABLE users (id INT AUTO_INCREMENT PRIMARY KEY)", "INSERT INTO users VALUES (1), (2), (3)", "DELETE FROM users WHERE id = 3",
		"CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id INT, CONSTRAINT buyer FOREIGN KEY (user_id) REFERENCES users (id))", "INSERT INTO orders VALUES (1, 1), (2, 2)")
	moves, err := reshard.Preview(t.Context(), s.options(twoShards))
	if s.must(err); len(moves) != 2 || moves[1].Table != "users" || moves[1].Because != "orders" {
		t.Errorf("preview: %v", moves)
	}
	s.equal("after the preview", s.objects("home", "."), []string{"orders", "users"})
	s.beforeSaying = func(step string) {
		if step == "Switching" { // the copy of the order must not keep its user
			s.both("DELETE FROM orders WHERE id = 2", "DELETE FROM users WHERE id = 2")
		}
	}
	s.must(s.reshard(twoShards))
	s.both("INSERT INTO users VALUES ()")
	s.same("SELECT * FROM users", allOrders)
	if _, err := s.app.Exec("DELETE FROM users WHERE id = 1"); refusal.Number(err) != 1451 {
		t.Errorf("deleting a parent: %v", err)
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	s := newShop(t, "filled: {key: id, shards: 2}", createOrders, "CREATE TABLE orders_1 (n INT)", "CREATE TABLE keyless (n INT)",
		"CREATE TABLE small (id INT AUTO_INCREMENT PRIMARY KEY)", "CREATE TABLE seen (id BIGINT PRIMARY KEY)", "CREATE VIEW lens AS SELECT id FROM seen",
		"CREATE TABLE tree (id BIGINT PRIMARY KEY, up BIGINT, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE)",
		"CREATE TABLE audited (id BIGINT PRIMARY KEY)", "CREATE TRIGGER audit AFTER INSERT ON audited FOR EACH ROW INSERT INTO keyless VALUES (1)",
		"CREATE TABLE filled (id BIGINT PRIMARY KEY)")
	before := s.objects("home", ".")
	for to, want := range map[string]string{
		twoShards:                        "already a table orders_1",
		"orders: {key: nope, shards: 1}": "no column nope",
		"keyless: {key: n, shards: 2}":   "no primary key",
		"small: {key: id, shards: 2}":    "snowflake",
		"seen: {key: id, shards: 2}":     "view lens names it",
		"tree: {key: id, shards: 1}":     "cascades in a circle",
		"audited: {key: id, shards: 2}":  "reads or writes tables",
	} {
		s.refused(s.reshard(s.first+", "+to), want)
	}
	s.refused(s.reshard(""), "the driver fills its column id")
	s.equal("home", s.objects("home", "."), before)
}

func TestUnfinishedRun(t *testing.T) {
	s := newShop(t, twoServers, createOrders, someOrders())
	before := s.objects("b", ".")
	s.stopAt("Comparing", fourOnTwo)
	_, err := s.app.Exec("ALTER TABLE orders ADD note TEXT")
	s.refused(err, "being resharded")
	s.refused(s.reshard(threeShards), "another goal")

	s.exec(s.physical("b"), "DROP TRIGGER _shardmysql_g1bu_orders_1", "UPDATE _shardmysql_new_orders_1 SET total = -total LIMIT 1")
	s.beforeSaying = func(step string) {
		if step == "Copying" {
			s.refused(s.reshard(fourOnTwo), "another shardmysql reshard")
		}
	}
	s.refused(s.reshard(fourOnTwo), "nothing was switched")

	_, err = reshard.Abort(t.Context(), s.options(""))
	s.must(err)
	s.equal("b", s.objects("b", "."), before)
	s.equal("home", s.objects("home", scaffolding), nil)
	s.both("UPDATE orders SET total = total + 1", "ALTER TABLE orders ADD note TEXT")
	s.placed()
}

func TestNoLoginIsRecorded(t *testing.T) {
	s := newShop(t, "", createOrders, someOrders())
	admin := s.physical("b")
	s.exec(admin, "CREATE USER mover IDENTIFIED BY 'hunter2'", "GRANT ALL ON *.* TO mover")
	t.Cleanup(func() { _, _ = admin.Exec("DROP USER mover") })
	s.dsns["b"] = strings.Replace(s.dsns["b"], "root@", "mover:hunter2@", 1)
	s.must(s.reshard(twoServers))
	s.placed()
	recorded := s.rows(s.physical("home"), "SELECT state FROM _shardmysql_reshard UNION ALL SELECT record FROM _shardmysql_layouts")
	if text := strings.Join(recorded, ""); !strings.Contains(text, "127.0.0.1") || strings.Contains(text, "hunter2") || strings.Contains(text, "mover") {
		t.Errorf("home has %s", text)
	}
}

func TestTruncateAfterTheComparison(t *testing.T) {
	s := newShop(t, "", "CREATE TABLE `thé-t` (id BIGINT PRIMARY KEY)", "INSERT INTO `thé-t` VALUES (1), (2)")
	s.beforeSaying = func(step string) {
		if step == "Switching" {
			s.exec(s.physical("home"), "TRUNCATE `thé-t`")
		}
	}
	s.refused(s.reshard("thé-t: {key: id, shards: 2}"), "truncated")
	s.equal("rows", s.rows(s.app, "SELECT * FROM `thé-t`"), nil)
}

func TestSequenceSkipsDeletedIDs(t *testing.T) {
	s := newShop(t, "", createOrders, someOrders(), "DELETE FROM orders WHERE id > 57")
	s.must(s.reshard("orders: {key: user_id, shards: 2, id: sequence}"))
	s.both("INSERT INTO orders (user_id) VALUES (1)")
	s.same(allOrders)
}

func TestInexactCopiesAreRefused(t *testing.T) {
	s := newShop(t, "", "CREATE TABLE moods (id BIGINT PRIMARY KEY, mood ENUM('a', '😀')) CHARSET utf8mb4",
		"CREATE TABLE rates (id BIGINT PRIMARY KEY, exact FLOAT DEFAULT 0.1, rate FLOAT DEFAULT 1.2345678)")
	s.refused(s.reshard("moods: {key: id, shards: 2}"), "column mood")
	s.refused(s.reshard("rates: {key: id, shards: 2}"), "column rate")
	if mysqltest.Shared(t, 0).MariaDB() {
		return // the others are MySQL's own
	}
	s.app.SetMaxOpenConns(1)
	s.exec(s.app, "CREATE TABLE notes (id BIGINT PRIMARY KEY, note TEXT DEFAULT ('😀'))", "SET time_zone = '+05:30'",
		"CREATE TABLE visits (id BIGINT PRIMARY KEY, at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED)", "INSERT INTO visits (id, at) VALUES (1, '2024-01-02 01:00:00')")
	s.exec(s.app, "CREATE TABLE checked (id BIGINT PRIMARY KEY, note VARCHAR(9), CONSTRAINT sober CHECK (note <> '😀'))")
	s.refused(s.reshard("checked: {key: id, shards: 2}"), "constraint sober")
	s.refused(s.reshard("notes: {key: id, shards: 2}"), "column note")
	s.refused(s.reshard("visits: {key: id, shards: 2}"), "nothing was switched")
}

func TestTimestampKeysWhenClocksGoBack(t *testing.T) {
	s := newShop(t, "")
	s.app.SetMaxOpenConns(1)
	s.oracle.SetMaxOpenConns(1)
	// In this zone, 00:30 and 01:30 UTC of 2024-10-27 are both 02:30.
	s.exec(s.oracle, "REPLACE INTO mysql.time_zone VALUES (9001, 'N')", "REPLACE INTO mysql.time_zone_name VALUES ('Fold', 9001)",
		"REPLACE INTO mysql.time_zone_transition_type VALUES (9001, 0, 3600, 0, 'W'), (9001, 1, 7200, 1, 'S')",
		"REPLACE INTO mysql.time_zone_transition VALUES (9001, 1711846800, 1), (9001, 1729990800, 0)")
	s.both("SET time_zone = '+00:00', sql_mode = ''", "CREATE TABLE ticks (k INT, at TIMESTAMP(3) NOT NULL DEFAULT 0, n INT, PRIMARY KEY (k, at))",
		"INSERT INTO ticks VALUES (1, '2024-10-27 01:30:00.5', 0), (2, '2024-10-27 01:30:00', 0), (3, '2024-10-27 01:30:00', 0), (4, 0, 0)")
	s.beforeSaying = func(step string) {
		if step == "Switching" {
			s.both("SET time_zone = 'Fold'", "UPDATE ticks SET n = 1 WHERE k IN (1, 4)", "DELETE FROM ticks WHERE k = 2",
				"UPDATE ticks SET at = '2024-10-27 02:30:00' WHERE k = 3", "SET time_zone = '+00:00'")
		}
	}
	s.must(s.reshard("ticks: {key: k, shards: 2}"))
	s.same("SELECT * FROM ticks")
}
