package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/shardmysql/shardmysql/internal/admin"
	"github.com/shardmysql/shardmysql/internal/engine"
)

func newCheckCommand(global *globalFlags) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check [TABLE...]",
		Short: "Find missing or drifted shards, misplaced rows, duplicates and differing copies",
		Long: `Read every row of the tables, or of all in the config, and find missing shards,
schema drift, misplaced rows, unique values in more than one shard, and broadcast
copies that differ. It changes no row and may run while the application does.

The exit code is 0 if all is well, 1 on a finding, and 2 if it could not finish.`,
		Example: `  shardmysql check
  shardmysql check orders users
  shardmysql check --json | jq '.findings[].message'`,
		RunE: func(cmd *cobra.Command, tables []string) error {
			return global.withEngine(cmd, func(e *engine.Engine) error {
				bar := stepBar{cmd: cmd}
				report, err := admin.Check(cmd.Context(), e, tables, bar.advance)
				if bar.finish(); err != nil {
					return err
				}
				err = printReport(cmd, asJSON, report, func(w io.Writer) { printCheck(w, report) })
				return cmp.Or(err, incomplete(report.Errors), findings(len(report.Findings)))
			})
		},
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func findings(n int) error {
	if n > 0 {
		return errFindings
	}
	return nil
}

// A stepBar is a progress bar that starts anew for each step. A failure to draw
// it is no reason to stop.
type stepBar struct {
	cmd  *cobra.Command
	bar  *progressbar.ProgressBar
	step string
	left int64
}

func (b *stepBar) advance(step string, rows, total int64) {
	if step != b.step {
		b.finish()
		// The total is an estimate, so the bar keeps back its end.
		b.step, b.left, b.bar = step, total, newProgressBar(b.cmd, total+1, printable(step))
		_ = b.bar.RenderBlank()
	}
	rows = min(rows, b.left)
	b.left -= rows
	_ = b.bar.Add64(rows)
}

func (b *stepBar) finish() {
	if b.bar != nil {
		_ = b.bar.Finish()
	}
}

func printCheck(w io.Writer, report *admin.Report) {
	for _, t := range report.Tables {
		var rows [][]string
		faults := 0
		for _, f := range report.Findings {
			if f.Table != t.Name {
				continue
			}
			faults++
			rows = append(rows, []string{string(f.Kind), printable(f.Message)})
			for _, detail := range f.Details {
				rows = append(rows, []string{"", "  " + printable(detail)})
			}
		}
		verdict, noun := plural(faults, "finding"), "shard"
		if !t.Complete {
			verdict += ", incomplete"
		} else if faults == 0 {
			verdict = "ok"
		}
		if t.Broadcast {
			noun = "copy"
		}
		fmt.Fprintf(w, "%s: %s (read %s in %s)\n", t.Name, verdict, plural(t.Rows, "row"), plural(t.Shards, noun))
		if printColumns(w, "ll", rows); faults > 0 {
			fmt.Fprintln(w)
		}
	}
	switch {
	case len(report.Findings) > 0:
		fmt.Fprintf(w, "%s in all.\n", plural(len(report.Findings), "finding"))
	case len(report.Errors) == 0:
		fmt.Fprintln(w, "No findings.")
	}
}
