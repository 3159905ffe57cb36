package shardmysql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
	"github.com/shardmysql/shardmysql/internal/randomsql"
)

var (
	queryCount = flag.Int("queries", 400, "how many random queries TestRandomReads runs")
	querySeed  = flag.Uint64("seed", 0, "the seed of its first query; the others count up from it")
)

// The verdicts that are no fault of the driver's.
const (
	invalid   mysqltest.Verdict = "invalid"   // both sides gave the same error
	disproved mysqltest.Verdict = "disproved" // one MySQL gives other rows, but the driver's under its simplest plan
	unstable  mysqltest.Verdict = "unstable"  // one MySQL gives the driver's types too, under another plan
	fatal     mysqltest.Verdict = "fatal"     // one MySQL crashes on the query, or fails within
)

// Faults of the driver's that take too long to shrink.
const (
	crashed mysqltest.Verdict = "crashed" // only its form of the query crashes a server
	hung    mysqltest.Verdict = "hung"
)

// TestRandomReads compares the driver with one MySQL on random schemas and queries:
//
//	go test -run TestRandomReads -v -timeout 0 -queries 100000 -seed 1
func TestRandomReads(t *testing.T) {
	// Each run of seeds is dealt out to three schemas, one in each layout.
	const run = 1500
	layouts := []mysqltest.Layout{mysqltest.Servers, mysqltest.Tables, mysqltest.Remote}
	seeds, totals := map[uint64][]uint64{}, map[mysqltest.Verdict]int{}
	for seed := *querySeed; seed < *querySeed+uint64(*queryCount); seed++ {
		schema := seed/run*3 + seed%3
		seeds[schema] = append(seeds[schema], seed)
	}
	// One at a time, so that a server's crash has one query to blame.
	for _, schema := range slices.Sorted(maps.Keys(seeds)) {
		t.Run(fmt.Sprint("schema", schema), func(t *testing.T) {
			compareRandomReads(t, schema, layouts[schema%3], seeds[schema], totals)
		})
		t.Log("so far:", totals)
	}
	if totals[invalid] > 5+*queryCount/10 {
		t.Error("too few of the queries are valid to prove much")
	}
}

func compareRandomReads(t *testing.T, schemaSeed uint64, layout mysqltest.Layout, seeds []uint64, totals map[mysqltest.Verdict]int) {
	schema := randomsql.NewSchema(schemaSeed, mysqltest.Shared(t, 0).MariaDB())
	spec := mysqltest.Spec{
		Layout: layout,
		Params: []string{"parseTime=true", "interpolateParams=true"}[schemaSeed%2],
		Rules:  schema.Rules,
		Setup:  schema.Setup,
	}
	j := &judge{World: mysqltest.NewWorld(t, spec), t: t, schema: schema}
	j.copies = sync.OnceValue(func() []*sql.DB {
		return []*sql.DB{j.withoutIndexes(spec.Params, "id"), j.withoutIndexes(spec.Params, "id DESC")}
	})
	for _, seed := range seeds {
		q := schema.Query(seed)
		outcome := j.compare(q)
		verdict := outcome.Verdict
		switch totals[verdict]++; verdict {
		case mysqltest.Same, invalid:
			continue
		case disproved, unstable, fatal:
			t.Logf("-seed %d is the server's fault (%s): %s", seed, verdict, outcome.Detail)
			continue
		case mysqltest.Wrong, mysqltest.Refused, mysqltest.Labels:
			q = schema.Shrink(q, func(simpler randomsql.Query) bool { return j.compare(simpler).Verdict == verdict })
			outcome = j.compare(q)
		}
		t.Errorf("-seed %d -queries 1 (%s, %s)\n%v: %s %v\n%s", seed, spec.Layout, spec.Params, verdict, q.SQL, q.Args, outcome.Detail)
	}
	if t.Failed() {
		t.Logf("the schema:\n%s%s", schema.Rules, strings.Join(schema.Setup, ";\n"))
	}
}

// A judge compares the two answers to a query, and finds out whose fault a difference is.
type judge struct {
	*mysqltest.World
	t      *testing.T
	schema *randomsql.Schema
	copies func() []*sql.DB // of the plain rows, stored in other ways
}

func (j *judge) compare(q randomsql.Query) mysqltest.Outcome {
	outcome := j.Compare(mysqltest.SQL(q.SQL, q.Args...))
	switch {
	case outcome.Verdict == mysqltest.Same:
		if outcome.Err != nil {
			outcome.Verdict = invalid
		}
	case errors.Is(outcome.Err, context.DeadlineExceeded):
		outcome.Verdict = hung
	case j.revive():
		outcome.Verdict = crashed
		if _, err := j.Plain.Exec(q.SQL, q.Args...); err != nil && j.revive() {
			outcome.Verdict = fatal
		}
	case outcome.Verdict != mysqltest.Refused:
		want, got := j.answer(j.Plain, "", q), j.answer(j.Sharded, "", q)
		switch {
		case outcome.Verdict == mysqltest.Wrong && (j.simplestPlanAgrees(q, got) || j.simplestPlanAgrees(j.schema.Restate(q), got)):
			outcome.Verdict = disproved
		case j.anotherPlanAgrees(q, want, got):
			outcome.Verdict = unstable
		case want.rows == "error 1022", want.rows == "error 1030": // about a temporary table of its own
			outcome.Verdict = fatal
		}
	}
	return outcome
}

// revive restarts the servers that have crashed, and reports whether there were any.
func (j *judge) revive() (found bool) {
	for _, alias := range []string{"home", "a", "b"} {
		if db := j.Physical(alias); db != nil && db.PingContext(j.t.Context()) != nil {
			j.Server(alias).Restart()
			found = true
		}
	}
	return found
}

// simplestPlanAgrees reports whether one server gives the driver's rows when it has no
// index and no optimization to go wrong with, whichever way round the rows are stored.
func (j *judge) simplestPlanAgrees(q randomsql.Query, got answer) bool {
	denied := "derived_merge=off,semijoin=off,materialization=off,"
	if j.Server("home").MariaDB() {
		denied += "subquery_cache=off,condition_pushdown_for_derived=off,split_materialized=off"
	} else {
		denied += "block_nested_loop=off,derived_condition_pushdown=off,hash_set_operations=off"
	}
	return !slices.ContainsFunc(j.copies(), func(db *sql.DB) bool {
		return j.answer(db, "optimizer_switch = '"+denied+"'", q).rows != got.rows
	})
}

// anotherPlanAgrees reports whether one server gives the driver's very answer with
// or without a temporary table, which can change the type and the look of a value.
func (j *judge) anotherPlanAgrees(q randomsql.Query, want, got answer) bool {
	return j.answer(j.Plain, "sql_buffer_result = ON", q) == got || want.columns != got.columns &&
		(j.answer(j.Plain, "optimizer_switch = 'derived_merge=off'", q) == got || j.answer(j.Plain, "big_tables = ON", q) == got ||
			j.answer(j.copies()[0], "", q) == got)
}

type answer struct{ columns, rows string }

func (j *judge) answer(db *sql.DB, setting string, q randomsql.Query) (a answer) {
	defer j.revive()
	conn, err := db.Conn(j.t.Context())
	if err != nil {
		j.t.Fatal(err)
	}
	defer conn.Close()
	if setting != "" {
		// The setting must not outlive this answer.
		defer conn.Raw(func(any) error { return driver.ErrBadConn }) //nolint:errcheck // it is that error
		if _, err := conn.ExecContext(j.t.Context(), "SET "+setting); err != nil {
			return answer{rows: err.Error()} // an older server has no such plan to offer
		}
	}
	ctx, cancel := context.WithTimeout(j.t.Context(), time.Minute)
	defer cancel()
	a.columns, a.rows = mysqltest.Answer(ctx, conn, mysqltest.SQL(q.SQL, q.Args...))
	return a
}

// withoutIndexes copies the plain tables into a new database, in an order of their rows.
func (j *judge) withoutIndexes(params, order string) *sql.DB {
	var plain string
	if err := j.Plain.QueryRow("SELECT DATABASE()").Scan(&plain); err != nil {
		j.t.Fatal(err)
	}
	db := mysqltest.Open(j.t, "mysql", j.Server("home").NewDatabase(j.t)+"?"+params)
	for i := range 4 {
		if _, err := db.Exec(fmt.Sprintf("CREATE TABLE t%d SELECT * FROM %s.t%[1]d ORDER BY %[3]s", i, plain, order)); err != nil {
			j.t.Fatal(err)
		}
	}
	return db
}
