// Package shardmysql is a database/sql driver that spreads MySQL tables over
// shards and answers like one MySQL that holds them all.
//
//	db, err := sql.Open("shardmysql", "app:pw@tcp(db1:3306)/shop?parseTime=true&shard=orders:user_id:16")
//
// The DSN is that of github.com/go-sql-driver/mysql, with all its parameters and
// one more: shard=table:key:shards, or shardConfig= with the path of a YAML file
// that can also place shards on other servers. [NewConnector] takes the same
// settings from Go.
//
// A statement gives the rows, order, column names and types, counts and error
// numbers of one server, or it changes nothing and fails with a [*RefusedError].
// Statements and transactions are atomic across tables, databases and servers.
// A missing primary key is filled with a snowflake ID. Statements on tables that
// the configuration does not name pass through to the DSN's own database.
//
// Errors of a server are returned as a bare *mysql.MySQLError.
package shardmysql
