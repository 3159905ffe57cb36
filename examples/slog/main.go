// Command slog logs each statement with the shards that it used.
//
//	SHARDMYSQL_DSN='user:password@tcp(localhost:3306)/test?shard=orders:user_id:4' go run ./examples/slog 'SELECT COUNT(*) FROM orders'
package main

import (
	"context"
	"database/sql"
	"log"
	"log/slog"
	"os"

	"github.com/shardmysql/shardmysql"
)

func main() {
	if err := run(os.Getenv("SHARDMYSQL_DSN"), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(dsn string, statements []string) error {
	config, err := shardmysql.ParseDSN(dsn)
	if err != nil {
		return err
	}
	config.Trace = logStatement
	connector, err := shardmysql.NewConnector(config)
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	defer db.Close()

	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			return err
		}
	}
	stats, _ := shardmysql.StatsOf(db)
	slog.Info("done", "scatters", stats.Scatters, "gathers", stats.Gathers, "commits", stats.Commits)
	return nil
}

func logStatement(ctx context.Context, t shardmysql.Trace) {
	level := slog.LevelInfo
	if t.Err != nil {
		level = slog.LevelError
	}
	shards := make([]string, len(t.Shards))
	for i, shard := range t.Shards {
		shards[i] = shard.Database + "." + shard.Name
	}
	slog.Log(ctx, level, "statement", "sql", t.SQL, "shards", shards, "calls", len(t.Calls), "took", t.Duration, "error", t.Err)
}
