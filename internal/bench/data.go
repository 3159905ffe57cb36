package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

const (
	orderColumns  = "user_id, product_id, ref, amount, status, created_at"
	orderMarks    = "?, ?, ?, ?, ?, ?"
	ordersPerUser = 10
	batchSize     = 1000
)

// A dataset is the tables of one database, which are loaded on first need.
type dataset struct {
	rows, shards     int
	loaded           map[string]error
	created          []string
	singles, batched []order // by how they were inserted
}

type order struct {
	id   int64
	user int
}

func pick(orders []order) order { return orders[rand.IntN(len(orders))] }

func (d *dataset) users() int       { return d.rows / ordersPerUser }
func (d *dataset) anyUser() int     { return rand.IntN(d.users()) }
func (d *dataset) anyRef() int      { return rand.IntN(d.rows) }
func (d *dataset) userOf(n int) int { return n % d.users() }

// order returns the values of the n-th order, which are the same on every side.
func (d *dataset) order(n int) []any {
	product := (n*7 + n/d.users()) % d.users()
	created := time.Date(2026, 1, 1, 0, 0, n, 0, time.UTC)
	return []any{d.userOf(n), product, n, n % 500, []string{"new", "paid", "shipped", "done", "cancelled"}[n/7%5], created}
}

func (d *dataset) orders(first, count int) (values []any) {
	for n := range count {
		values = append(values, d.order(first+n)...)
	}
	return values
}

func insertOrders(count int) string { return insert("orders", orderColumns, orderMarks, count) }

func insert(table, columns, marks string, count int) string {
	return "INSERT INTO " + table + " (" + columns + ") VALUES " + strings.Repeat("("+marks+"), ", count-1) + "(" + marks + ")"
}

// rules is the shard config for the tables that load makes. settings is not sharded.
func rules(shards int, databases string) string {
	return fmt.Sprintf(`tables:
  orders:   {key: user_id, %[1]s}
  accounts: {key: user_id, %[1]s}
  users:    {key: id, %[1]s}
  products: {key: id, %[1]s}
`, fmt.Sprintf("by: mod, shards: %d, databases: [%s]", shards, databases))
}

// need loads a table unless that has been tried.
func (c *client) need(table string) error {
	if _, tried := c.loaded[table]; !tried {
		c.loaded[table] = c.load(table)
	}
	if err := c.loaded[table]; err != nil {
		return fmt.Errorf("loading %s: %w", table, err)
	}
	return nil
}

func (c *client) load(table string) error {
	definition, columns := "id BIGINT PRIMARY KEY, name VARCHAR(40) NOT NULL", "id, name"
	switch table {
	case "orders":
		definition = `id BIGINT PRIMARY KEY AUTO_INCREMENT, user_id BIGINT NOT NULL, product_id BIGINT NOT NULL,
			ref BIGINT NOT NULL, amount DECIMAL(10,2) NOT NULL, qty INT NOT NULL DEFAULT 1, status VARCHAR(12) NOT NULL,
			created_at DATETIME NOT NULL, KEY (user_id), KEY (ref), KEY (created_at)`
	case "accounts":
		definition, columns = `id BIGINT PRIMARY KEY AUTO_INCREMENT, user_id BIGINT NOT NULL, email VARCHAR(40) NOT NULL,
			balance BIGINT NOT NULL DEFAULT 0, KEY (user_id), UNIQUE KEY (email)`, "user_id, email"
	}
	if _, err := c.db.Exec("CREATE TABLE " + table + " (" + definition + ")"); err != nil {
		return err
	}
	c.created = append(c.created, table)
	if table == "orders" {
		return c.loadOrders()
	}
	for first := 0; first < c.users(); first += batchSize {
		var values []any
		count := min(batchSize, c.users()-first)
		for n := range count {
			values = append(values, first+n, fmt.Sprint("name ", first+n))
		}
		if err := c.write(insert(table, columns, "?, ?", count), values...); err != nil {
			return err
		}
	}
	return nil
}

// loadOrders inserts the last rows one at a time, as an application does.
func (c *client) loadOrders() error {
	inBatches := c.rows - min(2000, c.rows/10)
	for n := 0; n < c.rows; {
		count, list := min(batchSize, inBatches-n), &c.batched
		if n >= inBatches {
			count, list = 1, &c.singles
		}
		id, err := c.exec(nil, insertOrders(count), c.orders(n, count)...)
		if err != nil {
			return err
		}
		for i := range count {
			*list = append(*list, order{id + int64(i), c.userOf(n + i)})
		}
		n += count
	}
	return nil
}
