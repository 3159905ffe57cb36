package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// beCommand makes the test binary run main, so that tests can start real processes.
const beCommand = "SHARDMYSQL_TEST_BE_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(beCommand) != "" {
		main()
		return
	}
	mysqltest.Main(m)
}

// process returns the command with its DSN, which may be empty, in the environment.
func process(t *testing.T, dsn string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), beCommand+"=1", dsnVariable+"="+dsn, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// run runs a command line, split at spaces, in this process and returns its
// output or its error. It leaves the environment's DSN out.
func run(t *testing.T, line string) string {
	t.Setenv(dsnVariable, "")
	var out strings.Builder
	root := newRootCommand()
	root.SetArgs(append([]string{}, strings.Fields(line)...))
	root.SetOut(&out)
	if err := root.ExecuteContext(t.Context()); err != nil {
		return "Error: " + err.Error()
	}
	return out.String()
}

func TestHelpHidesTheDSN(t *testing.T) {
	out, err := process(t, "app:secret@/shop", "id", "new", "--help").CombinedOutput()
	if text := string(out); err != nil || !strings.Contains(text, "Examples:") || strings.Contains(text, "secret") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestErrorsHideAMisplacedDSN(t *testing.T) {
	const dsn = `app:se"cr@t/@tcp(db1:3306)/shop`
	for _, args := range [][]string{{dsn, "status"}, {"status", "-dsn=" + dsn}, {"id", "new", "--type", dsn}} {
		if out, _ := process(t, "", args...).CombinedOutput(); !strings.Contains(string(out), "app:***@tcp(db1:3306)/shop") {
			t.Errorf("%q printed %s", args, out)
		}
	}
}

func TestFailureSetsTheExitCode(t *testing.T) {
	cmd := process(t, "", "id", "nwe")
	if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), `unknown command "nwe"`) {
		t.Errorf("%v: %s", cmd.ProcessState, out)
	}
}
