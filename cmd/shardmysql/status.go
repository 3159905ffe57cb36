package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/shardmysql/shardmysql/internal/admin"
	"github.com/shardmysql/shardmysql/internal/engine"
)

// mostLines is the number of shards above which a table is drawn as a grid.
const mostLines = 32

func newStatusCommand(global *globalFlags) *cobra.Command {
	var asJSON, all, exact bool
	cmd := &cobra.Command{
		Use:   "status [TABLE...]",
		Short: "Show rows and bytes per shard, worker leases and unresolved transactions",
		Long: `Show rows and bytes per shard, skew, the leases of ID workers and unresolved
transactions. The rows of large tables are the server's estimates, marked ~.
A server that is down is named, the rest is shown, and the exit code is 2.`,
		Example: `  shardmysql status
  shardmysql status orders --exact --all
  shardmysql status --json | jq '.tables[] | select(.skewed) | .name'`,
		RunE: func(cmd *cobra.Command, tables []string) error {
			return global.withEngine(cmd, func(e *engine.Engine) error {
				status, err := admin.ReadStatus(cmd.Context(), e, tables, exact)
				if err != nil {
					return err
				}
				err = printReport(cmd, asJSON, status, func(w io.Writer) { printStatus(w, status, all) })
				return errors.Join(err, incomplete(status.Errors))
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, fmt.Sprintf("give every shard a line, also of more than %d", mostLines))
	cmd.Flags().BoolVar(&exact, "exact", false, "count the rows of large tables too")
	jsonFlag(cmd, &asJSON)
	return cmd
}

func printStatus(w io.Writer, status *admin.Status, all bool) {
	for _, t := range status.Tables {
		printTable(w, t, all)
		fmt.Fprintln(w)
	}
	none := "none"
	if len(status.Errors) > 0 {
		none = "none seen"
	}
	if len(status.Leases) == 0 {
		fmt.Fprintln(w, "Worker leases:", none)
	} else {
		fmt.Fprintln(w, "Worker leases")
		printLeases(w, status.Leases)
		fmt.Fprintln(w)
	}
	if len(status.Unresolved) == 0 {
		fmt.Fprintln(w, "Unresolved transactions:", none)
		return
	}
	fmt.Fprintln(w, "Unresolved transactions (if they stay, run shardmysql recover)")
	printBranches(w, status.Unresolved)
}

// printLeases gives one line to a run of workers, as a large batch of IDs leases.
func printLeases(w io.Writer, leases []admin.Lease) {
	rows := [][]string{{"worker", "until", "layout"}}
	for len(leases) > 0 {
		first, n := leases[0], 1
		for n < len(leases) && leases[n] == (admin.Lease{Layout: first.Layout, Worker: first.Worker + int64(n), Until: first.Until}) {
			n++
		}
		workers := fmt.Sprint(first.Worker)
		if n > 1 {
			workers += fmt.Sprint("-", leases[n-1].Worker)
		}
		rows, leases = append(rows, []string{workers, first.Until.Format(time.DateTime) + " UTC", first.Layout}), leases[n:]
	}
	printColumns(w, "rll", rows)
}

func printTable(w io.Writer, t *admin.TableStatus, all bool) {
	rule := fmt.Sprintf("%s by %s of %s", plural(len(t.Shards), "shard"), t.By, t.Key)
	if t.Broadcast {
		rule = plural(len(t.Shards), "copy")
	}
	fullest := t.ByRows()
	unread := ""
	if len(fullest) < len(t.Shards) {
		unread = fmt.Sprintf(" in the %d that could be read", len(fullest))
	}
	fmt.Fprintf(w, "%s: %s, %s%s, %s%s\n", t.Name, rule, estimateMark(t.Size), plural(t.Rows, "row"), byteSize(t.Bytes), unread)
	var top admin.Size
	for _, s := range fullest {
		top.Rows, top.Bytes = max(top.Rows, s.Rows), max(top.Bytes, s.Bytes)
	}
	if all || len(t.Shards) <= mostLines {
		printShards(w, t.Shards, top)
	} else {
		printGrid(w, t.Shards, top.Rows)
		printDatabases(w, t.Shards)
		if most, least := 5, 2; len(fullest) > most+least {
			fmt.Fprintln(w, "\n  Fullest and emptiest")
			fullest = slices.Concat(fullest[:most], fullest[len(fullest)-least:])
		}
		printShards(w, fullest, top)
	}
	if t.Skewed {
		fmt.Fprintf(w, "  Skew: %s has %.1f times the rows of the average shard.\n", fullest[0].Table, t.Skew)
	}
}

func printShards(w io.Writer, shards []admin.ShardStatus, top admin.Size) {
	var rows [][]string
	for _, s := range shards {
		row := []string{s.Table, s.Database, string(s.State)}
		if s.State == admin.Present {
			row = append(row[:2], bar(s.Rows, top.Rows, 24), estimateMark(s.Size)+number(s.Rows), bar(s.Bytes, top.Bytes, 12), byteSize(s.Bytes))
		}
		rows = append(rows, row)
	}
	printColumns(w, "lllrlr", rows)
}

// printGrid draws each shard as one character, as high as its rows.
func printGrid(w io.Writer, shards []admin.ShardStatus, top int64) {
	const perLine = 64
	heights := []rune("·▁▂▃▄▅▆▇█")
	var rows [][]string
	for line := range slices.Chunk(shards, perLine) {
		var cells []rune
		for _, s := range line {
			if s.State == admin.Present {
				cells = append(cells, heights[scale(s.Rows, top, len(heights)-1)])
			} else {
				cells = append(cells, '?')
			}
		}
		rows = append(rows, []string{fmt.Sprint(line[0].Shard), string(cells)})
	}
	printColumns(w, "rl", rows)
}

func printDatabases(w io.Writer, shards []admin.ShardStatus) {
	sizes, states := map[string]admin.Size{}, map[string]map[admin.State]int{}
	for _, s := range shards {
		size := sizes[s.Database]
		size.Add(s.Size)
		if sizes[s.Database] = size; states[s.Database] == nil {
			states[s.Database] = map[admin.State]int{}
		}
		states[s.Database][s.State]++
	}
	var rows [][]string
	for _, alias := range slices.Sorted(maps.Keys(sizes)) {
		size, notes := sizes[alias], ""
		for _, state := range []admin.State{admin.Absent, admin.Unreachable} {
			if n := states[alias][state]; n > 0 {
				notes += fmt.Sprintf("%d %s  ", n, state)
			}
		}
		rows = append(rows, []string{alias, plural(states[alias][admin.Present], "shard"), estimateMark(size) + plural(size.Rows, "row"), byteSize(size.Bytes), notes})
	}
	fmt.Fprintln(w)
	printColumns(w, "lrrrl", rows)
}

// scale maps 0..top to 0..steps, and nothing but 0 to 0.
func scale(n, top int64, steps int) int {
	if n == 0 {
		return 0
	}
	return max(1, int(math.Round(float64(n)/float64(top)*float64(steps))))
}

func bar(n, top int64, width int) string {
	eighths := scale(n, top, 8*width)
	drawn := strings.Repeat("█", eighths/8)
	if eighths%8 > 0 {
		drawn += string([]rune(" ▏▎▍▌▋▊▉")[eighths%8])
	}
	return pad(drawn, width, false)
}

func estimateMark(s admin.Size) string {
	if s.Estimated {
		return "~"
	}
	return ""
}

func byteSize(n int64) string {
	return units.CustomSize("%.1f %s", float64(n), 1024, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"})
}
