package compat_test

import (
	"flag"
	"testing"

	_ "github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/compat/bunapp"
	"github.com/shardmysql/shardmysql/compat/entapp"
	"github.com/shardmysql/shardmysql/compat/gooseapp"
	"github.com/shardmysql/shardmysql/compat/gormapp"
	"github.com/shardmysql/shardmysql/compat/internal/trial"
	"github.com/shardmysql/shardmysql/compat/migrateapp"
	"github.com/shardmysql/shardmysql/compat/sqlcapp"
	"github.com/shardmysql/shardmysql/compat/sqlxapp"
	"github.com/shardmysql/shardmysql/compat/xormapp"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

var (
	layout = flag.String("layout", string(mysqltest.Servers), "where the shards are: tables, databases, servers or remote")
	params = flag.String("params", "parseTime=true", "DSN parameters for both sides")
)

func TestMain(m *testing.M) { mysqltest.Main(m) }

// Users and their orders are placed alike, so that foreign key is real.
const (
	shopRules = `
users: {key: id}
orders: {key: user_id}`
	itemRules = `
items: {key: order_id, foreignKeys: unenforced}`
	gormRules = shopRules + itemRules + `
profiles: {key: user_id}
order_tags: {key: order_id, foreignKeys: unenforced}
regions: {broadcast: true}`
)

// ent's orders refer to two users, and can be placed with only one of them.
func entRules(key string) string {
	return "users: {key: id, by: mod}\norders: {key: " + key + ", by: mod, foreignKeys: unenforced}"
}

func TestApplications(t *testing.T) {
	for _, app := range []struct {
		name          string
		run           func(*trial.Side)
		rules, params string
	}{
		{"gorm", gormapp.Run, gormRules, ""},
		{"gorm prepared", gormapp.RunPrepared, gormRules, ""},
		{"ent", entapp.Run, entRules("user_id"), ""},
		{"ent by an optional edge", entapp.Run, entRules("user_deliveries"), ""},
		{"bun", bunapp.Run, shopRules + itemRules, ""},
		{"xorm", xormapp.Run, shopRules, ""},
		{"sqlx", sqlxapp.Run, shopRules + itemRules, ""},
		{"sqlc", sqlcapp.Run, shopRules, "&multiStatements=true"},
		{"goose", gooseapp.Run, shopRules, ""},
		{"golang-migrate", migrateapp.Run, shopRules + itemRules, "&multiStatements=true"},
	} {
		t.Run(app.name, func(t *testing.T) {
			t.Parallel()
			trial.Run(t, mysqltest.Spec{Layout: mysqltest.Layout(*layout), Rules: app.rules, Params: *params + app.params}, app.run)
		})
	}
}
