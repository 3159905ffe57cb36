package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestEveryWorkloadRuns(t *testing.T) {
	var out strings.Builder
	if err := report(&out, options{shards: 4, rows: 200, goroutines: 1, rounds: 1}); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, w := range workloads() {
		if !strings.Contains(out.String(), w.name) {
			t.Errorf("no row for %q in\n%s", w.name, &out)
		}
	}
}

func TestRowComparesRoundByRound(t *testing.T) {
	plain := &series{perCall: []float64{1000, 9000, 2000}}
	sharded := &series{perCall: []float64{500, 4500, 8000}}
	broken := &series{err: errors.New("no")}
	for goal, want := range map[float64]string{0.5: `"0.50 met"]`, 0.4: `"0.40 missed"]`} {
		got := fmt.Sprintf("%q", cells(workload{name: "w", goal: goal}, [4]*series{plain, sharded, nil, broken}))
		if want = `["w" "2 µs" "0.50" "" "failed" ` + want; got != want {
			t.Errorf("want %s, got %s", want, got)
		}
	}
}
