// Command shardmysql works on the databases of the shardmysql driver from a
// shell. It holds flags and printing only, one file for each command.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // named zones must work in a container that has none

	"github.com/spf13/cobra"

	"github.com/shardmysql/shardmysql"
)

const dsnVariable = "SHARDMYSQL_DSN"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	var global globalFlags
	root := newGroup("shardmysql", "Work with the sharded tables and the IDs of the shardmysql driver",
		newIDCommand(&global),
	)
	root.Example = `  shardmysql id new --type uuidv7
  export SHARDMYSQL_DSN='app:pw@tcp(db1:3306)/shop?shardConfig=shards.yaml'
  shardmysql id new -n 3`
	root.SilenceUsage, root.SilenceErrors = true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	// The variable is not the flag's default, which --help would print with its password.
	root.PersistentFlags().StringVar(&global.dsn, "dsn", "", "the driver's DSN (default $"+dsnVariable+")")
	return root
}

// newGroup returns a command that only holds others. Left without RunE, it would
// answer a misspelt command with its help and success.
func newGroup(name, summary string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: name, Short: summary, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	group.AddCommand(commands...)
	return group
}

// globalFlags are the flags of every command.
type globalFlags struct{ dsn string }

var errNoDSN = errors.New("give a database with --dsn or " + dsnVariable + ", such as app:pw@tcp(db1:3306)/shop")

// config reads the DSN, or returns errNoDSN.
func (g *globalFlags) config() (shardmysql.Config, error) {
	dsn := cmp.Or(g.dsn, os.Getenv(dsnVariable))
	if dsn == "" {
		return shardmysql.Config{}, errNoDSN
	}
	return shardmysql.ParseDSN(dsn)
}
