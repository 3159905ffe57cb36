package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardmysql/shardmysql/internal/engine"
)

func newDropPeriodsCommand(global *globalFlags) *cobra.Command {
	var before string
	var yes bool
	cmd := &cobra.Command{
		Use:   "drop-periods TABLE --before DATE",
		Short: "Drop the old periods of a table that is spread by time",
		Long: `Drop the periods that ended before a date, with their rows. The period that has the date stays.
Applications may keep running. Without --yes, the tables are only listed.`,
		Example: `  shardmysql drop-periods events --before 2024-01-01
  shardmysql drop-periods events --before 2024-01-01 --yes`,
		Args: cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&before, "before", "", "the first day to keep, as YYYY-MM-DD in the table's zone")
	cmd.Flags().BoolVar(&yes, "yes", false, "drop them; this cannot be undone")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		day, err := time.Parse(time.DateOnly, before)
		if err != nil {
			return errors.New("give the first day to keep, as in --before 2024-01-01")
		}
		return global.withEngine(cmd, func(e *engine.Engine) error {
			old, err := e.Catalog().OldPeriods(cmd.Context(), args[0], day, yes)
			if err != nil {
				return err
			}
			verb, summary := "dropped", ""
			if len(old) == 0 {
				summary = "No period of " + args[0] + " ended before " + before + ".\n"
			} else if !yes {
				verb, summary = "would drop", "Nothing was dropped. Add --yes to do it.\n"
			}
			var report strings.Builder
			for _, site := range old {
				fmt.Fprintln(&report, verb, site)
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), report.String()+summary)
			return err
		})
	}
	return cmd
}
