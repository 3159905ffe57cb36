package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/shardmysql/shardmysql/internal/admin"
	"github.com/shardmysql/shardmysql/internal/engine"
)

func newRecoverCommand(global *globalFlags) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Finish the commits that dead clients left half done",
		Long: `Commit or roll back, as was decided, the transactions that dead clients left
prepared. A running driver does the same by itself. The transactions of live
clients are left alone; if one remains, the exit code is 1.`,
		Example: `  shardmysql recover
  shardmysql recover --json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // cobra would repeat it, and it may be a DSN
				return errors.New("recover takes no arguments; give the database with --dsn")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return global.withEngine(cmd, func(e *engine.Engine) error {
				r, err := admin.Recover(cmd.Context(), e)
				if err != nil {
					return err
				}
				err = printReport(cmd, asJSON, r, func(w io.Writer) { printRecovery(w, r) })
				return cmp.Or(err, incomplete(r.Errors), findings(len(r.Remaining)))
			})
		},
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func printRecovery(w io.Writer, r *admin.Recovery) {
	if len(r.Resolved) > 0 {
		fmt.Fprintln(w, "Resolved")
		rows := [][]string{{"outcome", "prepared in", "decided in", "XID"}}
		for _, b := range r.Resolved {
			rows = append(rows, []string{b.Outcome, b.Database, b.DecidedBy, b.XID})
		}
		printColumns(w, "llll", rows)
	}
	if len(r.Remaining) > 0 {
		fmt.Fprintln(w, "Still unresolved, since the client is at work or a server did not answer")
		printBranches(w, r.Remaining)
	}
	if len(r.Resolved)+len(r.Remaining)+len(r.Errors) == 0 {
		fmt.Fprintln(w, "No unresolved transactions.")
	}
}

func printBranches(w io.Writer, branches []admin.Branch) {
	rows := [][]string{{"prepared in", "decided in", "XID"}}
	for _, b := range branches {
		rows = append(rows, []string{b.Database, b.DecidedBy, b.XID})
	}
	printColumns(w, "lll", rows)
}
