package main

import (
	"crypto/rand"
	"fmt"
	"strings"
)

// A workload is one row of the report.
type workload struct {
	name       string
	goal       float64 // the highest ratio to the plain driver that we accept; 0 for none
	tables     string  // that it needs loaded, separated by spaces
	twoServers bool
	call       func(*client) error
	floor      func(*client) error // the same work as hand-written SQL on the shards
}

const (
	selectByKey = "SELECT * FROM orders WHERE user_id = ?"
	selectByID  = "SELECT * FROM orders WHERE id = ?"
	selectByRef = "SELECT * FROM orders WHERE ref = ?"
	newestFirst = " ORDER BY created_at DESC LIMIT 20"
	groupBy     = "SELECT status, COUNT(*), SUM(amount) FROM orders GROUP BY status"
	updateByID  = "UPDATE orders SET qty = qty + 1 WHERE id = ?"
)

// workloads lists reads before writes, so that every side reads the same rows.
func workloads() []workload {
	return []workload{
		{
			name: "select by key", goal: 0.70, tables: "orders",
			call:  func(c *client) error { return c.query(selectByKey, c.anyUser()) },
			floor: func(c *client) error { u := c.anyUser(); return c.query(c.onShard(selectByKey, u), u) },
		},
		{
			name: "select by generated ID", goal: 0.75, tables: "orders",
			call:  func(c *client) error { return c.query(selectByID, pick(c.singles).id) },
			floor: func(c *client) error { o := pick(c.singles); return c.query(c.onShard(selectByID, o.user), o.id) },
		},
		{
			name: "select by ID from a batch", tables: "orders",
			call:  func(c *client) error { return c.query(selectByID, pick(c.batched).id) },
			floor: func(c *client) error { o := pick(c.batched); return c.query(c.onShard(selectByID, o.user), o.id) },
		},
		{
			name: "select by another index", goal: 2.5, tables: "orders",
			call: func(c *client) error { return c.query(selectByRef, c.anyRef()) },
			floor: func(c *client) error {
				ref, refs := c.anyRef(), make([]any, c.shards)
				for i := range refs {
					refs[i] = ref
				}
				return c.query(c.onAllShards(selectByRef), refs...)
			},
		},
		{
			name: "top 20 of all shards", goal: 3.5, tables: "orders",
			call:  func(c *client) error { return c.query("SELECT * FROM orders ORDER BY created_at DESC LIMIT ?", 20) },
			floor: func(c *client) error { return c.query(c.onAllShards("SELECT * FROM orders"+newestFirst) + newestFirst) },
		},
		{
			name: "deep page", tables: "orders",
			call: func(c *client) error {
				return c.query("SELECT * FROM orders ORDER BY id LIMIT 20 OFFSET ?", c.rows/16)
			},
		},
		{
			name: "GROUP BY over all rows", goal: 1.05, tables: "orders",
			call: func(c *client) error { return c.query(groupBy) },
		},
		{
			name: "GROUP BY on two servers", goal: 0.6, tables: "orders", twoServers: true,
			call: func(c *client) error { return c.query(groupBy) },
		},
		{
			name: "read all rows in order", goal: 1.6, tables: "orders",
			call: func(c *client) error { return c.query("SELECT * FROM orders ORDER BY id") },
		},
		{
			name: "join within shards", tables: "orders users",
			call: func(c *client) error {
				return c.query("SELECT u.name, o.amount FROM users u JOIN orders o ON o.user_id = u.id WHERE u.id = ?", c.anyUser())
			},
		},
		{
			name: "join across servers", tables: "orders products", twoServers: true,
			call: func(c *client) error {
				return c.query("SELECT p.name, o.amount FROM orders o JOIN products p ON p.id = o.product_id WHERE o.user_id = ?", c.anyUser())
			},
		},
		{
			name: "select from an unsharded table", tables: "settings",
			call: func(c *client) error { return c.query("SELECT * FROM settings WHERE id = ?", c.anyUser()) },
		},
		{
			name: "update by generated ID", goal: 1.0, tables: "orders",
			call:  func(c *client) error { return c.write(updateByID, pick(c.singles).id) },
			floor: func(c *client) error { o := pick(c.singles); return c.write(c.onShard(updateByID, o.user), o.id) },
		},
		{name: "one-server transaction", goal: 1.0, tables: "accounts", call: transfer},
		{name: "two-server commit", tables: "accounts", twoServers: true, call: transfer},
		{
			name: "move a row to another shard", tables: "orders",
			call: func(c *client) error {
				return c.write("UPDATE orders SET user_id = user_id + 1 WHERE id = ?", pick(c.singles).id)
			},
		},
		{
			name: "insert with a checked unique key", tables: "accounts",
			call: func(c *client) error {
				return c.write("INSERT INTO accounts (user_id, email) VALUES (?, ?)", c.users()+c.anyUser(), rand.Text())
			},
		},
		{
			name: "insert one row", goal: 0.70, tables: "orders",
			call: func(c *client) error { return c.write(insertOrders(1), c.order(c.anyRef())...) },
			floor: func(c *client) error {
				const insert = "INSERT INTO orders (" + orderColumns + ", id) VALUES (" + orderMarks + ", ?)"
				n := c.anyRef()
				return c.write(c.onShard(insert, c.userOf(n)), append(c.order(n), c.ownID.Add(1))...)
			},
		},
		{
			name: "insert 1,000 rows", goal: 1.0, tables: "orders",
			call:  func(c *client) error { return c.write(insertOrders(1000), c.orders(c.anyRef(), 1000)...) },
			floor: insertByShard,
		},
	}
}

// insertByShard inserts 1,000 rows in one transaction, with a statement for each shard.
func insertByShard(c *client) error {
	values, first := make([][]any, c.shards), c.anyRef()
	for n := first; n < first+1000; n++ {
		shard := c.userOf(n) % c.shards
		values[shard] = append(append(values[shard], c.order(n)...), c.ownID.Add(1))
	}
	tx, err := c.db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback()
	for shard, args := range values {
		if rows := len(args) / (strings.Count(orderMarks, "?") + 1); rows > 0 {
			if _, err := c.exec(tx, c.onShard(insert("orders", orderColumns+", id", orderMarks+", ?", rows), shard), args...); err != nil {
				return err
			}
		}
	}
	return tx.Commit()
}

// transfer writes to shards 0 and 1, which two servers hold one each.
func transfer(c *client) error {
	from := c.anyUser() % (c.users() - 1) / c.shards * c.shards
	tx, err := c.db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback()
	for i, change := range []int{-1, 1} {
		if _, err := c.exec(tx, "UPDATE accounts SET balance = balance + ? WHERE user_id = ?", change, from+i); err != nil {
			return err
		}
	}
	return tx.Commit()
}

func (c *client) onShard(text string, user int) string {
	return strings.Replace(text, "orders", fmt.Sprint("orders_", user%c.shards), 1)
}

func (c *client) onAllShards(text string) string {
	branches := make([]string, c.shards)
	for shard := range branches {
		branches[shard] = "(" + c.onShard(text, shard) + ")"
	}
	return strings.Join(branches, " UNION ALL ")
}
