package main

import (
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

func TestMain(m *testing.M) { mysqltest.Main(m) }

func TestSpansShowTheShard(t *testing.T) {
	var out strings.Builder
	err := run(t.Context(), &out, mysqltest.Shared(t, 0).NewDatabase(t)+"?shard=orders:user_id:4",
		[]string{"CREATE TABLE orders (user_id INT PRIMARY KEY)", "SELECT * FROM orders WHERE user_id = 0"})
	if err != nil || !strings.Contains(out.String(), "FROM `orders_0` AS `orders` WHERE user_id = ?") {
		t.Fatalf("error %v after\n%s", err, &out)
	}
}
