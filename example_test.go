package shardmysql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"

	"github.com/shardmysql/shardmysql"
)

func Example() {
	db, err := sql.Open("shardmysql", "app:pw@tcp(db1:3306)/shop?parseTime=true&shard=orders:user_id:16")
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()

	// The row goes to one of orders_0 to orders_15, with an ID that is unique in all.
	result, err := db.Exec("INSERT INTO orders (user_id, amount) VALUES (?, ?)", 42, 1999)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(result.LastInsertId())
}

func ExampleNewConnector() {
	connector, err := shardmysql.NewConnector(shardmysql.Config{
		DSN:       "app:pw@tcp(db1:3306)/shop?parseTime=true",
		Databases: map[string]shardmysql.Database{"east": {DSN: "app:pw@tcp(db2:3306)/shop"}},
		Tables: map[string]shardmysql.Table{
			"orders":  {Key: "user_id", Shards: 16, Databases: []string{"home", "east"}},
			"regions": {Broadcast: true},
		},
	})
	if err != nil {
		log.Panic(err)
	}
	db := sql.OpenDB(connector)
	defer db.Close()
}

func ExampleOnShard() {
	var db *sql.DB // opened with shard=orders:user_id:16

	// Each shard's DELETE is a transaction of its own, and so holds its locks briefly.
	for shard := range 16 {
		ctx := shardmysql.OnShard(context.Background(), "orders", shard)
		if _, err := db.ExecContext(ctx, "DELETE FROM orders WHERE created_at < '2020-01-01' LIMIT 1000"); err != nil {
			log.Panic(err)
		}
	}
}

func ExampleRefusedError() {
	var db *sql.DB

	_, err := db.Exec("SELECT MATCH (body) AGAINST ('kettle') FROM reviews")
	if refused, ok := errors.AsType[*shardmysql.RefusedError](err); ok {
		fmt.Println(refused.Cause, "-", refused.WayOut)
	}
}
