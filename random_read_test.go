package shardmysql_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
	"github.com/shardmysql/shardmysql/internal/randomsql"
)

var (
	queryCount = flag.Int("queries", 400, "how many random queries TestRandomReads runs")
	querySeed  = flag.Uint64("seed", 0, "the seed of its first query; the others count up from it")
)

// The verdicts that are no fault of the driver's.
const (
	invalid  mysqltest.Verdict = "invalid"  // both sides gave the same error
	unstable mysqltest.Verdict = "unstable" // one MySQL's own answer depends on its plan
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
	var mu sync.Mutex
	t.Run("schema", func(t *testing.T) {
		for _, schema := range slices.Sorted(maps.Keys(seeds)) {
			t.Run(fmt.Sprint(schema), func(t *testing.T) {
				t.Parallel()
				compareRandomReads(t, schema, layouts[schema%3], seeds[schema], func(verdict mysqltest.Verdict) {
					mu.Lock()
					defer mu.Unlock()
					totals[verdict]++
				})
			})
		}
	})
	t.Logf("same %d, wrong %d, labels %d, refused %d, invalid %d, unstable %d", totals[mysqltest.Same], totals[mysqltest.Wrong],
		totals[mysqltest.Labels], totals[mysqltest.Refused], totals[invalid], totals[unstable])
	if totals[invalid] > 5+*queryCount/10 {
		t.Error("too few of the queries are valid to prove much")
	}
}

func compareRandomReads(t *testing.T, schemaSeed uint64, layout mysqltest.Layout, seeds []uint64, count func(mysqltest.Verdict)) {
	schema := randomsql.NewSchema(schemaSeed, mysqltest.Shared(t, 0).MariaDB())
	spec := mysqltest.Spec{
		Layout: layout,
		Params: []string{"parseTime=true", "interpolateParams=true"}[schemaSeed%2],
		Rules:  schema.Rules,
		Setup:  schema.Setup,
	}
	w := mysqltest.NewWorld(t, spec)
	compare := func(q randomsql.Query) mysqltest.Outcome {
		outcome := w.Compare(mysqltest.SQL(q.SQL, q.Args...))
		if outcome.Verdict != mysqltest.Same {
			for _, alias := range []string{"home", "a", "b"} {
				if (alias == "home" || layout != mysqltest.Tables) && w.Physical(alias).PingContext(t.Context()) != nil {
					t.Fatalf("the server of %s crashed: %s %v", alias, q.SQL, q.Args)
				}
			}
		}
		if outcome.Verdict == mysqltest.Same && outcome.Err != nil {
			outcome.Verdict = invalid
		} else if outcome.Verdict == mysqltest.Wrong && dependsOnPlan(t, w, q) {
			outcome.Verdict = unstable
		}
		return outcome
	}
	for _, seed := range seeds {
		q := schema.Query(seed)
		verdict := compare(q).Verdict
		if count(verdict); verdict == mysqltest.Same || verdict == invalid || verdict == unstable {
			continue
		}
		q = schema.Shrink(q, func(simpler randomsql.Query) bool { return compare(simpler).Verdict == verdict })
		t.Errorf("-seed %d -queries 1 (%s, %s)\n%v: %s %v\n%s", seed, spec.Layout, spec.Params, verdict, q.SQL, q.Args, compare(q).Detail)
	}
	if t.Failed() {
		t.Logf("the schema:\n%s%s", schema.Rules, strings.Join(schema.Setup, ";\n"))
	}
}

// dependsOnPlan reports whether the plain database contradicts itself when it is
// denied optimizations, none of which may change an answer.
func dependsOnPlan(t *testing.T, w *mysqltest.World, q randomsql.Query) bool {
	conn, err := w.Plain.Conn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	var answers []string
	for _, setting := range []string{
		"optimizer_switch = 'derived_merge=off'", "optimizer_switch = 'semijoin=off'", "optimizer_switch = 'materialization=off'",
		"optimizer_switch = DEFAULT, big_tables = ON", "big_tables = DEFAULT",
	} {
		if _, err := conn.ExecContext(t.Context(), "SET "+setting); err != nil {
			t.Fatal(err)
		}
		answers = append(answers, mysqltest.Answer(t.Context(), conn, mysqltest.SQL(q.SQL, q.Args...)))
	}
	return len(slices.Compact(answers)) > 1
}
