package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// report prints a Markdown table, a row as soon as it is measured. It fails at
// the end if a workload did. A missed goal is no failure: times vary by machine.
func report(out io.Writer, o options) (err error) {
	chosen := slices.DeleteFunc(workloads(), func(w workload) bool { return o.run != nil && !o.run.MatchString(w.name) })
	if len(chosen) == 0 {
		return fmt.Errorf("no row matches %s", o.run)
	}
	l := &lab{options: o}
	defer func() { err = errors.Join(err, l.close()) }()
	var version string
	if err := l.start(); err != nil {
		return err
	}
	if err := l.plain.db.QueryRow("SELECT VERSION()").Scan(&version); err != nil {
		return err
	}
	fmt.Fprintf(out, "Server %s, %d rows, %d shards, %d goroutines, %v added latency, prepared=%t, params %q.\n",
		version, o.rows, o.shards, o.goroutines, o.latency, o.prepared, o.params)
	fmt.Fprintf(out, "Time per call divided by the plain driver's on one table; medians of %d interleaved rounds.\n\n", o.rounds)
	printRow(out, "work", "plain", "shardmysql", "floor", "other", "goal")
	printRow(out, "---", "---:", "---:", "---:", "---:", "---")

	var failed []string
	for _, w := range chosen {
		sides, err := l.measure(w)
		if err != nil {
			return err
		}
		printRow(out, cells(w, sides)...)
		for _, s := range sides {
			if s != nil && s.err != nil {
				fmt.Fprintf(out, "    %s: %.300v\n", s.client.name, s.err)
				failed = append(failed, w.name)
			}
		}
	}
	if failed != nil {
		return fmt.Errorf("failed: %s", strings.Join(slices.Compact(failed), "; "))
	}
	return nil
}

func printRow(out io.Writer, cells ...any) {
	fmt.Fprintf(out, "| %-32s | %10s | %10s | %6s | %6s | %-11s |\n", cells...)
}

func cells(w workload, sides [4]*series) []any {
	plain, sharded := sides[0], sides[1]
	row := []any{w.name}
	for _, s := range sides {
		switch {
		case s != nil && s.err != nil:
			row = append(row, "failed")
		case s == nil || plain.err != nil:
			row = append(row, "")
		case s == plain:
			row = append(row, fmt.Sprintf("%.0f µs", median(s.perCall)/1000))
		default:
			row = append(row, fmt.Sprintf("%.2f", s.ratio(plain)))
		}
	}
	switch {
	case w.goal == 0:
		return append(row, "")
	case plain.err == nil && sharded.err == nil && sharded.ratio(plain) <= w.goal:
		return append(row, fmt.Sprintf("%.2f met", w.goal))
	}
	return append(row, fmt.Sprintf("%.2f missed", w.goal))
}
