package shardmysql_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// TestDocumentedGrantsSuffice follows the table in docs/operations.md.
func TestDocumentedGrantsSuffice(t *testing.T) {
	t.Parallel()
	servers := []*mysqltest.Server{mysqltest.Shared(t, 0), mysqltest.Shared(t, 1)}
	dsns := []string{servers[0].NewDatabase(t), servers[1].NewDatabase(t)}
	open := func(user, grants string, commits bool) *sql.DB {
		var logins []string
		for i, server := range servers {
			admin, account := mysqltest.Open(t, "mysql", server.DSN()), "'"+user+"'@'127.0.0.1'"
			run(t, admin, "CREATE USER IF NOT EXISTS "+account, fmt.Sprintf("GRANT %s ON `%s`.* TO %s", grants, strings.TrimPrefix(dsns[i], server.DSN()), account))
			if commits && !server.MariaDB() {
				run(t, admin, "GRANT XA_RECOVER_ADMIN ON *.* TO "+account)
			}
			logins = append(logins, user+strings.TrimPrefix(dsns[i], "root"))
		}
		return mysqltest.Open(t, "shardmysql", configured(t, logins[0], fmt.Sprintf(`
databases: {b: %q}
tables:
  users: {key: id, by: mod, shards: 4, databases: [home, b]}
  orders: {key: user_id, by: mod, shards: 4, databases: [home, b]}
  kinds: {broadcast: true}`, logins[1])))
	}
	const writing = "SELECT, INSERT, UPDATE, DELETE, CREATE"
	run(t, open("migrator", writing+", ALTER, DROP, INDEX, REFERENCES, TRIGGER", false),
		"CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(20))",
		"CREATE TABLE kinds (id INT PRIMARY KEY AUTO_INCREMENT, name CHAR(36))",
		"CREATE TABLE orders (id BIGINT PRIMARY KEY AUTO_INCREMENT, user_id BIGINT, FOREIGN KEY (user_id) REFERENCES users (id))",
		"ALTER TABLE orders ADD status ENUM('new', 'done') DEFAULT 'new'", "CREATE UNIQUE INDEX by_email ON users (email)", "TRUNCATE orders")
	run(t, open("writer", writing, true),
		"INSERT INTO users VALUES (1, 'a'), (2, 'b'), (3, 'c')", "INSERT INTO orders (user_id) VALUES (1), (2), (2)",
		"INSERT INTO kinds (name) VALUES ('x')", "INSERT INTO kinds (name) VALUES (UUID())",
		"UPDATE orders SET user_id = 3, status = 'done' WHERE user_id = 2 ORDER BY id LIMIT 1", "UPDATE users SET email = CONCAT(email, NOW() > 0)",
		"INSERT INTO users VALUES (4, 'a1') ON DUPLICATE KEY UPDATE email = 'z'")
	reader := open("reader", "SELECT", false)
	equal(t, "a join", column[string](t, reader, "SELECT MAX(u.email) FROM orders o JOIN users u ON u.id = o.user_id + 0 GROUP BY o.status ORDER BY o.status"), []string{"z", "c1"})
	equal(t, "the tables", column[string](t, reader, "SHOW TABLES"), []string{"kinds", "orders", "users"})
}
