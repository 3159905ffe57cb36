// Command quickstart shards a table four ways, writes and reads it as one
// table, and shows where the rows went.
//
//	SHARDMYSQL_DSN='user:password@tcp(localhost:3306)/test' go run ./examples/quickstart
//
// It drops the table that it made, and stops if one of that name exists already.
package main

import (
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/go-sql-driver/mysql"

	_ "github.com/shardmysql/shardmysql"
)

func main() {
	log.SetFlags(0)
	cfg, err := mysql.ParseDSN(os.Getenv("SHARDMYSQL_DSN"))
	if err != nil || cfg.DBName == "" {
		log.Fatal("set SHARDMYSQL_DSN to a database, as in user:password@tcp(localhost:3306)/test, or run `make demo`")
	}
	cfg.Params = nil // any shard rules of your own
	plainDSN := cfg.FormatDSN()
	cfg.Params = map[string]string{"shard": "demo_orders:user_id:4"} // table:key:shards
	if err := run(cfg.FormatDSN(), plainDSN); err != nil {
		log.Fatal(err)
	}
}

func run(dsn, plainDSN string) (err error) {
	db, err := sql.Open("shardmysql", dsn)
	if err != nil {
		return err
	}
	defer db.Close()

	// One statement makes demo_orders_0 to demo_orders_3.
	_, err = db.Exec(`CREATE TABLE demo_orders (
		id      BIGINT PRIMARY KEY AUTO_INCREMENT,
		user_id BIGINT NOT NULL,
		item    VARCHAR(40) NOT NULL)`)
	if err != nil {
		return err
	}
	defer func() {
		_, dropErr := db.Exec("DROP TABLE demo_orders")
		err = errors.Join(err, dropErr)
	}()

	// Each row goes to its user's shard, with an ID that is unique in all of them.
	_, err = db.Exec(`INSERT INTO demo_orders (user_id, item) VALUES
		(1, 'kettle'), (2, 'lamp'), (3, 'bicycle'), (4, 'teapot'), (5, 'atlas'), (6, 'violin'), (1, 'mug')`)
	if err != nil {
		return err
	}

	fmt.Println("One user's orders, from one shard:")
	if err := show(db, "  ", "SELECT * FROM demo_orders WHERE user_id = ? ORDER BY id", 1); err != nil {
		return err
	}
	fmt.Println("The first three by name, from all shards:")
	if err := show(db, "  ", "SELECT * FROM demo_orders ORDER BY item LIMIT 3"); err != nil {
		return err
	}
	fmt.Println("Where the rows are, as the plain MySQL driver sees them:")
	return showShards(plainDSN)
}

func showShards(dsn string) error {
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	for shard := range 4 {
		table := fmt.Sprintf("demo_orders_%d", shard)
		if err := show(db, "  "+table+"  ", "SELECT * FROM "+table); err != nil {
			return err
		}
	}
	return nil
}

func show(db *sql.DB, prefix, query string, args ...any) error {
	rows, err := db.Query(query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var id, user int64
		var item string
		if err := rows.Scan(&id, &user, &item); err != nil {
			return err
		}
		fmt.Printf("%sid %d  user %d  %s\n", prefix, id, user, item)
	}
	return rows.Err()
}
