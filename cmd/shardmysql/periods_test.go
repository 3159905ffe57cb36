package main

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

func TestDropPeriods(t *testing.T) {
	file := filepath.Join(t.TempDir(), "shards.yaml")
	if err := os.WriteFile(file, []byte("tables: {events: {key: at, by: time, period: month}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	home := mysqltest.Shared(t, 0).NewDatabase(t)
	dsn := home + "?shardConfig=" + url.QueryEscape(file)
	app := mysqltest.Open(t, "shardmysql", dsn)
	for _, step := range []struct {
		sql, args, want string
		rows            int
	}{
		{"CREATE TABLE events (at DATE)", "events --before 2020-01-01 --yes", "No period of events ended", 0},
		{
			"INSERT INTO events VALUES (NULL), ('2020-01-31'), ('2020-02-01'), ('2020-03-01')", "events --before 2020-03-15",
			"would drop events_202001 in home\nwould drop events_202002 in home\nNothing was dropped", 4,
		},
		{"DO 0", "events --before 9999-01-01 --yes", "the current period would be dropped", 4},
		{"DO 0", "events --yes", "give the first day to keep", 4},
		{"DO 0", "orders --before 2020-03-15 --yes", "does not spread it by time", 4},
		{"DO 0", "events --before 2020-03-15 --yes", "dropped events_202001 in home\ndropped events_202002 in home\n", 2},
		{"INSERT INTO events VALUES ('2020-01-01')", "events --before 2020-03-15", "would drop events_202001 in home\nNothing", 3},
	} {
		if _, err := app.Exec(step.sql); err != nil {
			t.Fatal(err)
		}
		out := run(t, "drop-periods --dsn "+dsn+" "+step.args)
		var rows int
		if err := app.QueryRow("SELECT COUNT(*) FROM events").Scan(&rows); err != nil || rows != step.rows || !strings.Contains(out, step.want) {
			t.Fatalf("%s: %d rows are left (%v) after %q, want %d after %q", step.args, rows, err, out, step.rows, step.want)
		}
	}
	if _, err := mysqltest.Open(t, "mysql", home).Exec("DO (SELECT 1 FROM events_202002)"); err == nil {
		t.Error("the table of a dropped period is still there")
	}
	for _, command := range []string{"check", "status"} {
		if out := run(t, command+" --dsn "+dsn); strings.Contains(out, "Error") || !strings.Contains(out, "3") {
			t.Errorf("%s: %s", command, out)
		}
	}
}
