package cutover

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/router"
)

const stored = `{"epoch":2,"tables":{"orders":{"current":{"table":"orders","key":"user_id","by":"mod","shards":4,"databases":["b","c"],"name":"orders_%d","id":"none"},` +
	`"former":["","key=user_id by=hash shards=2 databases=a name=orders_%d"]}},"databases":{"a":{"name":"a","net":"tcp","addr":"db2:3306","gone":true,"retired":["_shardmysql_old2_orders_0"]},` +
	`"b":{"name":"b","net":"tcp","addr":"db3:3306","switched":4294967299},"c":{"name":"c","net":"tcp","addr":"db1:3306","beside":"home"}},` +
	`"run":{"digest":"1f","tables":["orders"],"old":{"a":["orders_0"]},"new":{"b":["orders_0"]},"switched":true}}`

func storedState(t *testing.T) *State {
	s := &State{}
	if err := json.Unmarshal([]byte(stored), s); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestStoredFormats(t *testing.T) {
	text, err := json.Marshal(storedState(t))
	if err != nil || string(text) != stored {
		t.Errorf("got %s, %v", text, err)
	}
	got := fmt.Sprintln(StateTable, FenceTable, Staged("orders_3"), Retired("orders_3", 2), Mark(1, 3), (&State{Epoch: 1, Attempt: 3, Held: true}).Mark())
	if want := "_shardmysql_reshard _shardmysql_fence _shardmysql_new_orders_3 _shardmysql_old2_orders_3 4294967299 4294967298\n"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestFollowDropsOldServersAndLendsHomesLogin(t *testing.T) {
	home := &mysql.Config{User: "app", Passwd: "secret", Net: "tcp", Addr: "proxy:3306", DBName: "shop"}
	l, err := storedState(t).Follow(&layout.Layout{
		Options:   home,
		Servers:   []layout.Server{{Alias: router.Home, Options: home}, {Alias: "a"}},
		Databases: map[string]layout.Database{router.Home: {Alias: router.Home, Name: "shop"}, "a": {Alias: "a", Server: 1, Name: "a"}},
		Tables:    map[string]*layout.Table{},
	})
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(l.Databases, " ", len(l.Servers), " ", l.Servers[1].Options.User, "@", l.Servers[1].Options.Addr, " ", l.Tables["orders"].Shards)
	if want := "map[b:{b 1 b} c:{c 0 c} home:{home 0 shop}] 2 app@db3:3306 4"; got != want {
		t.Errorf("got %s", got)
	}
}
