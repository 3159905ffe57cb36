package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardmysql/shardmysql/internal/admin"
	"github.com/shardmysql/shardmysql/internal/engine"
)

const argumentHelp = `Each ARG fills a ?. A whole number is passed as a number, NULL as NULL, and
anything else as text; in single quotes ("'7'") it is always text. Put -- before
a negative number.`

func newSQLCommand(global *globalFlags) *cobra.Command {
	var file string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "sql [SQL [ARG...]]",
		Short: "Run SQL through the driver",
		Long: `Run the statements of SQL, a file or standard input through the driver, on one
connection, up to the first that fails. Stored programs need no DELIMITER.

` + argumentHelp,
		Example: `  shardmysql sql 'SELECT * FROM orders WHERE user_id = ?' 7
  shardmysql sql --file schema.sql
  shardmysql sql --json < report.sql`,
		RunE: func(cmd *cobra.Command, words []string) error {
			script, args := cmd.InOrStdin(), []any(nil)
			switch {
			case file != "" && len(words) > 0:
				return errors.New("give either SQL or --file, not both")
			case len(words) > 0:
				script, args = strings.NewReader(words[0]), arguments(words[1:])
			case file == "" && isTerminal(script):
				return errors.New("give SQL, --file or a redirected standard input; see shardmysql sql --help")
			case file != "" && file != "-":
				opened, err := os.Open(file)
				if err != nil {
					return err
				}
				defer opened.Close()
				script = opened
			}
			return global.withEngine(cmd, func(e *engine.Engine) error {
				return admin.Run(cmd.Context(), e, script, args, newResults(cmd.OutOrStdout(), asJSON))
			})
		},
	}
	cmd.Flags().StringVarP(&file, "file", "f", "", "read the statements from a file, or from standard input for -")
	jsonFlag(cmd, &asJSON)
	return cmd
}

func newResults(w io.Writer, asJSON bool) admin.Output {
	if asJSON {
		return jsonResults{bufio.NewWriter(w)}
	}
	return textResults{bufio.NewWriter(w)}
}

// arguments follows argumentHelp.
func arguments(words []string) []any {
	args := make([]any, len(words))
	for i, word := range words {
		signed, _ := strconv.ParseInt(word, 10, 64)
		unsigned, _ := strconv.ParseUint(word, 10, 64)
		switch {
		case word == fmt.Sprint(signed): // and not 007, which may be a code
			args[i] = signed
		case word == fmt.Sprint(unsigned):
			args[i] = unsigned
		case len(word) > 1 && word[0] == '\'' && word[len(word)-1] == '\'':
			args[i] = word[1 : len(word)-1]
		case word != "NULL":
			args[i] = word
		}
	}
	return args
}
