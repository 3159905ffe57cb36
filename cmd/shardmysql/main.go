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
	"regexp"
	"strconv"
	"strings"
	"syscall"
	_ "time/tzdata" // named zones must work in a container that has none

	"github.com/spf13/cobra"

	"github.com/shardmysql/shardmysql"
)

const dsnVariable = "SHARDMYSQL_DSN"

// errFindings ends a command that has run to its end and printed faults.
var errFindings = errors.New("faults were found")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	// As with diff, 1 is an answer and 2 is trouble.
	if err := newRootCommand().ExecuteContext(ctx); errors.Is(err, errFindings) {
		os.Exit(1)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", withoutPasswords(err.Error(), os.Args[1:]))
		os.Exit(2)
	}
}

var dsnPassword = regexp.MustCompile(`(?s)(:.+@)[^@]*/`)

// withoutPasswords masks a message, which may repeat a DSN that was given in the wrong place.
func withoutPasswords(message string, args []string) string {
	for _, arg := range args {
		if match := dsnPassword.FindStringSubmatch(arg); match != nil {
			quoted := strings.Trim(strconv.Quote(match[1]), `"`)
			message = strings.NewReplacer(match[1], ":***@", quoted, ":***@").Replace(message)
		}
	}
	return message
}

func newRootCommand() *cobra.Command {
	var global globalFlags
	root := newGroup("shardmysql", "Work with the sharded tables and the IDs of the shardmysql driver",
		newSQLCommand(&global),
		newExplainCommand(&global),
		newStatusCommand(&global),
		newCheckCommand(&global),
		newRecoverCommand(&global),
		newDropPeriodsCommand(&global),
		newReshardCommand(&global),
		newIDCommand(&global),
	)
	root.Example = `  export SHARDMYSQL_DSN='app:pw@tcp(db1:3306)/shop?shardConfig=shards.yaml'
  shardmysql sql --file schema.sql
  shardmysql explain 'SELECT * FROM orders WHERE user_id = ?' 7
  shardmysql status
  shardmysql check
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
