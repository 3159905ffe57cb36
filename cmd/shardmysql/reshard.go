package main

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/engine"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/reshard"
)

type reshardFlags struct {
	to                     string
	rate                   int64
	dryRun, abort, dropOld bool
}

func newReshardCommand(global *globalFlags) *cobra.Command {
	var flags reshardFlags
	cmd := &cobra.Command{
		Use:   "reshard",
		Short: "Move tables to another layout while the application runs",
		Long: `Move tables to another layout while the application runs.

The DSN has the config that the application runs with, and --to the whole new one.
If the command is stopped or killed, run it again.`,
		Example: `  shardmysql reshard --to new.yaml --dry-run
  shardmysql reshard --to new.yaml --rate 20000
  shardmysql reshard --drop-old`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return flags.run(cmd, global) },
	}
	cmd.Flags().StringVar(&flags.to, "to", "", "the file with the new config")
	cmd.Flags().Int64Var(&flags.rate, "rate", 0, "the most rows to copy in a second (default no limit)")
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "print what would move")
	cmd.Flags().BoolVar(&flags.abort, "abort", false, "undo a run that has not switched")
	cmd.Flags().BoolVar(&flags.dropOld, "drop-old", false, "drop the tables that earlier runs have replaced")
	cmd.MarkFlagsOneRequired("to", "abort", "drop-old")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "abort", "drop-old")
	return cmd
}

func (f reshardFlags) run(cmd *cobra.Command, global *globalFlags) error {
	if f.rate < 0 {
		return errors.New("--rate is negative; give rows a second, or leave it out")
	}
	options, err := f.options(cmd, global)
	if err != nil {
		return err
	}
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	switch {
	case f.abort:
		tables, err := reshard.Abort(ctx, options)
		if err == nil && tables == nil {
			fmt.Fprintln(out, "No reshard is under way.")
		} else if err == nil {
			fmt.Fprintf(out, "Undid the reshard of %s.\n", strings.Join(tables, ", "))
		}
		return err
	case f.dropOld:
		dropped, err := reshard.DropOld(ctx, options)
		if err == nil {
			fmt.Fprintf(out, "Dropped %d old tables.\n", dropped)
		}
		return err
	case f.dryRun:
		return printMoves(cmd, options)
	}
	moved, err := reshard.Run(ctx, options)
	switch {
	case ctx.Err() != nil:
		return errors.New("stopped; the application is unharmed. Run the same command to go on, or --abort to undo it")
	case err == nil && moved == nil:
		fmt.Fprintln(out, nothingToMove)
	case err == nil:
		fmt.Fprintf(out, "Moved %s. Deploy %s when it suits you, and then run shardmysql reshard --drop-old.\n", strings.Join(moved, ", "), f.to)
	}
	return err
}

const nothingToMove = "Nothing to move: the tables have this layout."

func printMoves(cmd *cobra.Command, options reshard.Options) error {
	moves, err := reshard.Preview(cmd.Context(), options)
	out := cmd.OutOrStdout()
	if err == nil && moves == nil {
		fmt.Fprintln(out, nothingToMove)
	}
	for _, m := range moves {
		const plain = "one table in home"
		fmt.Fprintf(out, "%s: about %d rows\n", m.Table, m.Rows)
		if m.Because != "" {
			fmt.Fprintf(out, "  copied as it is, since a foreign key ties it to %s\n", m.Because)
		} else {
			fmt.Fprintf(out, "  from %s\n  to   %s\n", cmp.Or(m.From, plain), cmp.Or(m.To, plain))
		}
	}
	return err
}

func (f reshardFlags) options(cmd *cobra.Command, global *globalFlags) (o reshard.Options, err error) {
	from, err := global.config()
	if err != nil {
		return o, err
	}
	if o.From, err = layoutOf(cmd, from); err != nil {
		return o, err
	}
	if f.to != "" {
		to, err := shardmysql.ParseDSN("/?shardConfig=" + url.QueryEscape(f.to))
		if err != nil {
			return o, err
		}
		to.DSN = from.DSN
		if o.To, err = layoutOf(cmd, to); err != nil {
			return o, err
		}
	}
	var bar *progressbar.ProgressBar
	o.Rate = f.rate
	o.Say = func(text string) {
		if bar != nil && !bar.IsFinished() {
			_ = bar.Finish() // it only draws
		}
		fmt.Fprintln(cmd.ErrOrStderr(), text)
	}
	o.Progress = func(copied, estimate int64) {
		if bar == nil {
			bar = newProgressBar(cmd, estimate+1, "rows")
			progressbar.OptionShowIts()(bar)
			progressbar.OptionShowCount()(bar)
			progressbar.OptionSetItsString("rows")(bar)
		}
		bar.ChangeMax64(estimate + 1) // or it would end when it meets a low estimate
		_ = bar.Set64(copied)
	}
	return o, nil
}

// layoutOf is a config as it is written, whatever home has on record.
func layoutOf(cmd *cobra.Command, config shardmysql.Config) (*layout.Layout, error) {
	connector, err := shardmysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	e, err := engine.Behind(cmd.Context(), db)
	if err != nil {
		return nil, err
	}
	return e.Layout(), nil
}
