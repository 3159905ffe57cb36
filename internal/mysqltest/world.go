package mysqltest

import (
	"cmp"
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"go.yaml.in/yaml/v3"
)

// A Layout says where a World keeps its shards.
type Layout string

// The layouts. Home is always on the first shared server.
const (
	Tables    Layout = "tables"    // in home
	Databases Layout = "databases" // in two other databases of home's server
	Servers   Layout = "servers"   // on home's server and a second one
	Remote    Layout = "remote"    // on two servers, neither of them home's
)

// Layouts lists every layout.
func Layouts() []Layout { return []Layout{Tables, Databases, Servers, Remote} }

// servers numbers the shared servers that hold the databases a and b.
func (l Layout) servers() []int {
	return map[Layout][]int{Databases: {0, 0}, Servers: {0, 1}, Remote: {1, 2}}[l]
}

// A Spec describes a World.
type Spec struct {
	Layout Layout // Tables if empty
	// Rules is what a shard config has under "tables:", such as
	// "orders: {key: user_id, by: mod}". Where a rule leaves out shards or
	// databases, the World fills them in. A rule with other names than the
	// default ones, or by time, needs "placed:", SQL that computes from a row the
	// name of its table, or "alias.name". The driver does not see it.
	Rules      string
	Shards     int      // 4 if zero
	Params     string   // DSN parameters for both sides
	Setup      []string // statements that create and fill the tables
	ExactTypes bool     // compare all of sql.ColumnType, not only the type's family
	Network    *Network // if set, carries the driver's connections
}

// A World holds the same rows twice: in one plain database, and behind the
// driver. It is for one goroutine at a time.
type World struct {
	Plain   *sql.DB
	Sharded *sql.DB
	DSN     string // opens Sharded again, with the driver "shardmysql"

	t      testing.TB
	spec   Spec
	rules  map[string]*rule
	stores map[string]store // by alias

	baseline map[string]contents // the plain tables after Setup
	schema   map[string]string   // and their definitions
	changed  map[string]bool     // tables that differ from baseline on either side
	ranDDL   bool
}

type rule struct {
	Key       string         `yaml:"key,omitempty"`
	By        string         `yaml:"by,omitempty"`
	Shards    int            `yaml:"shards,omitempty"`
	Databases []string       `yaml:"databases,omitempty"`
	Broadcast bool           `yaml:"broadcast,omitempty"`
	ID        any            `yaml:"id,omitempty"`
	Placed    string         `yaml:"placed,omitempty"`
	Others    map[string]any `yaml:",inline"`
}

func (r *rule) fillIn(shards int, databases []string) {
	if r.Broadcast || r.Others["places"] != nil {
		return
	}
	if bounds, ok := r.Others["bounds"].([]any); ok {
		shards = len(bounds) + 1
	}
	if r.By != "time" && r.Others["locations"] == nil {
		r.Shards = cmp.Or(r.Shards, shards)
	}
	if r.Databases == nil {
		r.Databases = databases
	}
}

// A store is one of the databases behind the driver, opened directly.
type store struct {
	server *Server
	db     *sql.DB
}

const home = "home"

// NewWorld builds a world on the shared servers, and removes it when the test ends.
func NewWorld(t testing.TB, spec Spec) *World {
	t.Helper()
	spec.Layout = cmp.Or(spec.Layout, Tables)
	w := &World{t: t, spec: spec}
	w.build()
	return w
}

// build makes new databases and runs the Setup in them.
func (w *World) build() {
	w.t.Helper()
	w.open()
	w.Exec(w.spec.Setup...)
	var err error
	w.baseline, err = w.plainContents()
	must(w.t, err)
	w.schema, w.ranDDL = w.definitions(), false
	must(w.t, w.checkStored())
}

func (w *World) open() {
	t := w.t
	w.Plain = Open(t, "mysql", Shared(t, 0).NewDatabase(t)+"?"+w.spec.Params)
	w.stores = map[string]store{}
	homeDSN := w.addStore(home, Shared(t, 0))
	var config struct {
		Databases map[string]string `yaml:"databases,omitempty"`
		Tables    map[string]*rule  `yaml:"tables"`
	}
	var spread []string
	config.Databases = map[string]string{}
	for i, server := range w.spec.Layout.servers() {
		alias := string(rune('a' + i))
		config.Databases[alias] = w.addStore(alias, Shared(t, server))
		spread = append(spread, alias)
	}
	must(t, yaml.Unmarshal([]byte(w.spec.Rules), &config.Tables))
	w.rules = map[string]*rule{}
	for table, r := range config.Tables {
		r.fillIn(cmp.Or(w.spec.Shards, 4), spread)
		w.rules[table], r.Placed = new(*r), ""
	}

	text, err := yaml.Marshal(config)
	must(t, err)
	path := filepath.Join(t.TempDir(), "shards.yaml")
	must(t, os.WriteFile(path, text, 0o600))
	w.DSN = homeDSN + "?shardConfig=" + url.QueryEscape(path)
	if w.spec.Params != "" {
		w.DSN += "&" + w.spec.Params
	}
	w.Sharded = Open(t, "shardmysql", w.DSN)
}

// addStore returns the DSN by which the driver reaches the new database.
func (w *World) addStore(alias string, server *Server) string {
	dsn := server.NewDatabase(w.t)
	w.stores[alias] = store{server, Open(w.t, "mysql", dsn+"?"+w.spec.Params)}
	if w.spec.Network != nil {
		return w.spec.Network.DSN(dsn)
	}
	return dsn
}

// Physical opens the database "home", "a" or "b" behind the driver's back.
func (w *World) Physical(alias string) *sql.DB { return w.stores[alias].db }

// Server returns the server of the database "home", "a" or "b".
func (w *World) Server(alias string) *Server { return w.stores[alias].server }

// Exec runs statements on one connection of each side, and ends the test if one fails.
func (w *World) Exec(statements ...string) {
	w.t.Helper()
	must(w.t, w.exec(statements))
}
