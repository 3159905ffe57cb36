package txn_test

import (
	"database/sql/driver"
	"fmt"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
	"github.com/shardmysql/shardmysql/internal/txn"
)

func TestSetReachesEveryServer(t *testing.T) {
	f := setUp(t, "")
	c := f.connect()
	first := c.Session()
	f.equal(first.MariaDB, mysqltest.Shared(t, 0).MariaDB())
	f.equal(first.VersionNumber > 80000 && first.MaxPacket > 0 && !first.Changed, true)
	f.equal(first.LockWait, "50s")
	c.read(1, "SELECT 1") // server 2 connects later

	names := []string{"character_set_client", "character_set_results", "character_set_connection", "collation_connection"}
	var all []string
	for _, step := range []struct {
		sql       string
		variables []string
	}{
		{"SET sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES,NO_BACKSLASH_ESCAPES')", []string{"sql_mode"}},
		{"SET NAMES latin1 COLLATE latin1_bin", names},
		{"SET foreign_key_checks = OFF, long_query_time = 0.25, time_zone = '-02:30'", []string{"foreign_key_checks", "long_query_time", "time_zone"}},
		{"SET character_set_results = NULL, sql_mode = '', lc_time_names = 'de_DE'", []string{"character_set_results", "sql_mode", "lc_time_names"}},
		{"SET character_set_connection = utf8mb4, sql_select_limit = 0", []string{"character_set_connection", "sql_select_limit"}},
		{"SET sql_select_limit = DEFAULT, optimizer_switch = 'index_merge=off'", []string{"sql_select_limit", "optimizer_switch"}},
	} {
		c.set(step.sql, step.variables...)
		all = append(all, step.variables...)
		query := "SELECT @@" + strings.Join(all, ", @@") + " LIMIT 1"
		f.equal(c.read(1, query), c.read(0, query))
	}
	query := "SELECT @@" + strings.Join(all, ", @@")
	f.equal(c.read(2, query), c.read(0, query))
	f.equal(c.Session().ClientCharset, "latin1")
	f.equal(c.Session() != first && c.Session().Changed, true)

	f.must(c.try(0, txn.Aside, "USE mysql"))
	f.equal(c.Session().Database, "mysql")
}

func TestSetDropsCachedStatements(t *testing.T) {
	f := setUp(t, "")
	c := f.connect()
	concatenates := func(server int) bool {
		rows, err := c.Query(f.ctx, server, txn.Read, backend.Call{SQL: "SELECT '1' || '2'", Prepared: true})
		f.must(err)
		defer rows.Close()
		row := make([]driver.Value, 1)
		f.must(rows.Next(row))
		return row[0] != int64(1)
	}
	f.equal(concatenates(0) || concatenates(1), false)
	c.set("SET sql_mode = 'PIPES_AS_CONCAT'", "sql_mode")
	f.equal(concatenates(0) && concatenates(1), true)
}

func TestShareUserVariables(t *testing.T) {
	f := setUp(t, "")
	c := f.connect()
	describe := func(server int) string {
		const v = "@`a ``b`"
		rows, err := c.Query(f.ctx, server, txn.Read, backend.Call{SQL: "SELECT " + v})
		f.must(err)
		typ := rows.(driver.RowsColumnTypeDatabaseTypeName).ColumnTypeDatabaseTypeName(0)
		f.must(rows.Close())
		return typ + " " + c.read(server, fmt.Sprintf("SELECT %s, HEX(%[1]s), COLLATION(%[1]s), CONCAT(%[1]s)", v))
	}
	for _, value := range []string{
		"-9223372036854775808", "18446744073709551615", "CAST(1 AS UNSIGNED)", "1.50", "-0.000000000000000000001",
		"CAST(7 AS DECIMAL(5))", "123456789012345678901234567890", "0.1e0 + 0.2e0", "1.7976931348623157e308", "3e0",
		`'it''s \\ é😀'`, "''", "_latin1 X'e9' COLLATE latin1_bin", "CONVERT('é' USING utf16)", "X'00ff'", "NOW(6)",
		"CAST(NULL AS SIGNED)", "CAST(NULL AS DOUBLE)",
	} {
		c.set("SET @`a ``b` = " + value)
		f.must(c.ShareUserVariables(f.ctx, []string{"A `b", "never_set"}))
		if got, want := describe(1), describe(0); got != want {
			t.Errorf("%s: got %q, want %q", value, got, want)
		}
	}
	f.equal(c.read(1, "SELECT @never_set IS NULL"), 1)
}

func TestFreezeClock(t *testing.T) {
	f := setUp(t, "")
	c := f.connect()
	now := func(server int) string { return c.read(server, "SELECT NOW(6)") }
	frozen := func() string {
		thaw, err := c.FreezeClock(f.ctx)
		f.must(err)
		defer thaw()
		first := now(1)
		inner, err := c.FreezeClock(f.ctx)
		f.must(err)
		inner()
		f.equal([]string{now(0), now(1), now(2)}, []string{first, first, first})
		return first
	}
	a, b := frozen(), frozen()
	f.equal(a < b && b < now(0) && b < now(1), true)

	c.set("SET time_zone = '+00:00', timestamp = 1000000000.25", "time_zone", "timestamp")
	const pinned = "2001-09-09 01:46:40.250000"
	f.equal([]string{frozen(), now(0), now(1)}, []string{pinned, pinned, pinned})
	c.set("SET timestamp = DEFAULT", "timestamp")
	earlier := now(1)
	f.equal(earlier > pinned && earlier < now(1), true)
}
