package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardmysql/shardmysql/internal/engine"
)

// explanation is the JSON of explain.
type explanation struct {
	Shards     []engine.Shard `json:"shards"`
	Statements []physical     `json:"statements"`
	Steps      []string       `json:"steps"`
}

type physical struct {
	Database string `json:"database"`
	SQL      string `json:"sql"`
	Args     []any  `json:"args"`
}

func newExplainCommand(global *globalFlags) *cobra.Command {
	var asJSON, all bool
	cmd := &cobra.Command{
		Use:   "explain SQL [ARG...]",
		Short: "Show a statement's shards, the SQL they get and how results are combined",
		Long: `Show a statement's shards, the SQL that each database gets and how the results
are combined. It changes no row.

` + argumentHelp,
		Example: `  shardmysql explain 'SELECT * FROM orders WHERE user_id = ?' 7
  shardmysql explain 'SELECT status, COUNT(*) FROM orders GROUP BY status' --json`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, words []string) error {
			return global.withEngine(cmd, func(e *engine.Engine) error {
				found, err := e.Explain(cmd.Context(), words[0], arguments(words[1:]))
				if err != nil {
					return err
				}
				x := explanation{Shards: append([]engine.Shard{}, found.Shards...), Statements: []physical{}, Steps: found.Steps}
				for _, call := range found.Statements {
					x.Statements = append(x.Statements, physical{call.Server, call.SQL, append([]any{}, call.Args...)})
				}
				return printReport(cmd, asJSON, x, func(w io.Writer) { x.print(w, all) })
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "shorten nothing, however many shards there are")
	jsonFlag(cmd, &asJSON)
	return cmd
}

func (x explanation) print(w io.Writer, all bool) {
	if len(x.Shards) > 0 {
		fmt.Fprintln(w, "Shards")
		x.printShards(w, all)
		fmt.Fprintln(w)
	}
	for _, s := range x.Statements {
		fmt.Fprintln(w, "SQL for", s.Database)
		// Each branch of a union, which is mostly one shard's, starts a line.
		lines := strings.Split(strings.ReplaceAll(printable(s.SQL), " UNION ALL ", "\nUNION ALL "), "\n")
		fmt.Fprintln(w, "  "+strings.Join(shorten(lines, 20, all), "\n  "))
		if len(s.Args) > 0 {
			args := make([]string, len(s.Args))
			for i, arg := range s.Args {
				args[i] = argumentText(arg)
			}
			fmt.Fprintln(w, "  -- arguments:", strings.Join(shorten(args, 20, all), ", "))
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintln(w, "How it runs")
	for _, step := range x.Steps {
		fmt.Fprintln(w, "  "+step)
	}
}

func (x explanation) printShards(w io.Writer, all bool) {
	type group struct{ table, database string }
	var groups []group
	names := map[group][]string{}
	for _, s := range x.Shards {
		g := group{s.Table, s.Database}
		if names[g] == nil {
			groups = append(groups, g)
		}
		names[g] = append(names[g], s.Name)
	}
	var rows [][]string
	for _, g := range groups {
		rows = append(rows, []string{g.table, plural(len(names[g]), "shard") + " in " + g.database, strings.Join(shorten(names[g], 8, all), ", ")})
	}
	printColumns(w, "lll", rows)
}

// shorten keeps the first few items and the last, of more than most.
func shorten(items []string, most int, all bool) []string {
	const first = 3
	if all || len(items) <= most {
		return items
	}
	return slices.Concat(items[:first], []string{fmt.Sprintf("… %s more …", number(int64(len(items)-first-1)))}, items[len(items)-1:])
}

func argumentText(arg any) string {
	switch v := arg.(type) {
	case nil:
		return "NULL"
	case string:
		return strconv.Quote(v)
	case []byte:
		return strconv.Quote(string(v))
	}
	return fmt.Sprint(arg)
}
