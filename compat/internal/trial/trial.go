// Package trial runs an application twice, on one plain database and on shards,
// and fails unless it sees and stores the same after each of its steps.
package trial

import (
	"database/sql"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// A Side is the database of one run. Applications do not ask which one it is.
type Side struct {
	// Driver and DSN are the arguments for sql.Open.
	Driver, DSN string

	t        *testing.T // of the step under way
	network  *mysqltest.Network
	db       *sql.DB   // stands for another process: no DDL goes through it
	stores   []*sql.DB // the physical databases
	database string
	journal  []string // what the step under way has seen
	schema   []string // the definitions after the last step
	stored   []string // and the rows
	expected *expectations
	rules    string
}

const plainDriver = "mysql"

// Run compares app on a plain database and in a world of the given spec.
func Run(t *testing.T, spec mysqltest.Spec, app func(*Side)) {
	spec.Network = mysqltest.NewNetwork()
	expected := newExpectations()
	run := func(name, driver, dsn string, stores ...*sql.DB) bool {
		return t.Run(name, func(t *testing.T) {
			config, err := mysql.ParseDSN(dsn)
			if err != nil {
				t.Fatal(err)
			}
			app(&Side{
				Driver: driver, DSN: dsn, t: t, network: spec.Network, db: mysqltest.Open(t, driver, dsn), stores: stores,
				database: config.DBName, expected: expected, rules: spec.Rules,
			})
		})
	}
	plain := mysqltest.Shared(t, 0).NewDatabase(t) + "?" + spec.Params
	if !run("plain", plainDriver, spec.Network.DSN(plain), mysqltest.Open(t, plainDriver, plain)) {
		return
	}
	world := mysqltest.NewWorld(t, spec)
	stores := []*sql.DB{world.Physical("home")}
	if spec.Layout != mysqltest.Tables {
		stores = append(stores, world.Physical("a"), world.Physical("b"))
	}
	run("sharded", "shardmysql", world.DSN, stores...)
}

// Open is sql.Open for a handle that is closed when the run ends.
func (s *Side) Open() *sql.DB { return mysqltest.Open(s.t, s.Driver, s.DSN) }

// Step runs a part of the application as a subtest. It compares what f gives to
// [Side.See] and [Side.Fails], and how f changes the schema and the stored rows.
func (s *Side) Step(name string, f func()) { s.step(name, true, f) }

// StepWithoutDDL is a [Side.Step] that fails if any DDL reaches a server.
func (s *Side) StepWithoutDDL(name string, f func()) { s.step(name, false, f) }

var ddl = regexp.MustCompile(`(?im)^\s*(CREATE|ALTER|DROP|RENAME|TRUNCATE)\s`)

func (s *Side) step(name string, allowDDL bool, f func()) {
	outer := s.t
	defer func() { s.t = outer }()
	outer.Run(name, func(t *testing.T) {
		s.t, s.journal = t, nil
		sent := s.network.Record(f).SQL()
		if i := slices.IndexFunc(sent, ddl.MatchString); i >= 0 {
			if !allowDDL {
				t.Errorf("sent DDL: %s", sent[i])
			}
			s.noteSchema()
		}
		if slices.ContainsFunc(sent, func(statement string) bool { return !strings.HasPrefix(statement, "SELECT") }) {
			s.noteStored()
		}
		if s.Driver == plainDriver {
			s.expected.steps[name] = s.journal
		} else if err := s.expected.check(name, s.journal); err != nil {
			t.Error(err)
		}
	})
}
