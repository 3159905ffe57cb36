package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/shardmysql/shardmysql/idgen"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// idsDSN returns a DSN whose config has two ticket servers and a pattern.
func idsDSN(t *testing.T) string {
	server, path := mysqltest.Shared(t, 0), filepath.Join(t.TempDir(), "shards.yaml")
	config := fmt.Sprintf(`
databases: {even: %q}
ids:
  ticket: {servers: [home, even]}
  pattern: {pattern: "P{YY}-{n:6}"}
  short: {type: sequence, start: 100, step: 5}
`, server.NewDatabase(t))
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return server.NewDatabase(t) + "?autocommit=0&shardConfig=" + path
}

func wantDistinct(t *testing.T, ids []string, n int) {
	t.Helper()
	if distinct := len(slices.Compact(slices.Sorted(slices.Values(ids)))); distinct != n || len(ids) != n {
		t.Errorf("got %d IDs of which %d are distinct, want %d", len(ids), distinct, n)
	}
}

func TestIDCommands(t *testing.T) {
	dsn := " --dsn " + idsDSN(t)
	for _, c := range [][2]string{
		{"id new --type uuidv7 -n 2", `^([0-9a-f-]{36}\n){2}$`},
		{"id new --type objectid", `^[0-9a-f]{24}\n$`},
		{"id new --type hibernate", `^[0-9a-f]{32}\n$`},
		{"id new --worker 3", `^\d{19}\n$`},
		{"id new --type short -n 2" + dsn, `^100\n105\n$`},
		{"id new --type short" + dsn, `^110\n$`},
		{"id new --type sequence --name short" + dsn, `^115\n$`},
		{"id new --type ticket -n 2" + dsn, `^1\n3\n$`},
		{"id decode 1212092628029698048", `^time: 2019-12-31T19:26:16.771Z\nworker: 327\nsequence: 0\n$`},
		{"id decode --epoch 2015-01-01 --datacenter-bits 5 175928847299117063", `^time: 2016-04-30T11:18:25.796Z\ndatacenter: 1\nworker: 0\nsequence: 7\n$`},
		{"id decode --type uuidv7 0x017F22E279B07CC398C4DC0C0C07398F", `^time: 2022-02-22T19:22:22Z`},
		{"id decode --type objectid 0x507F1F77BCF86CD799439011", `^time: 2012-10-17T21:13:27Z`},
		{"id decode --type pattern P27-000012" + dsn, `counter: 12\n$`},

		{"id new", `^Error: snowflake IDs are kept unique by MySQL: give a database with --dsn or SHARDMYSQL_DSN`},
		{"id new --type ulid", `^Error: .*unknown type "ulid": use one of snowflake`},
		{"id new --type uuidv4 -n 0", `^Error: -n is 0`},
		{"id new --type uuidv4 --step 2", `^Error: .*uuidv4 has no setting step`},
		{"id new --type short --step 2" + dsn, `^Error: short has its settings in the config`},
		{"id new --type ticket --server nowhere", `^Error: .*server 1 is not a DSN`},
		{"id new --workers 1", `^Error: unknown flag: --workers; see shardmysql id new --help`},
		{"id decode --type uuidv4 7", `^Error: .*cannot decode "7" as uuidv4`},
		{"id serve --type uuidv4 --max-batch 0", `^Error: .*must be at least 1`},
		{"id serve --help", `--listen string .*"127\.0\.0\.1:8080"`},
	} {
		if got := run(t, c[0]); !regexp.MustCompile(c[1]).MatchString(got) {
			t.Errorf("%s: got %q, want %s", c[0], got, c[1])
		}
	}
	wantDistinct(t, strings.Fields(run(t, "id new -n 70000"+dsn)), 70000)
}

func TestIDsAreUniqueAcrossProcesses(t *testing.T) {
	dsn := idsDSN(t)
	for _, name := range idgen.Types() {
		t.Run(name, func(t *testing.T) {
			outputs := make([]string, 3)
			var wg sync.WaitGroup
			for i := range outputs {
				wg.Go(func() {
					out, err := process(t, dsn, "id", "new", "--type", name, "-n", "5000").CombinedOutput()
					if outputs[i] = string(out); err != nil {
						t.Errorf("%v: %s", err, out)
					}
				})
			}
			wg.Wait()
			wantDistinct(t, strings.Fields(strings.Join(outputs, "")), 15000)
		})
	}
}

func TestIDServicesSideBySide(t *testing.T) {
	dsn, types := idsDSN(t), []string{"snowflake", "short", "ticket", "instagram", "pattern"}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	ids := map[string][]string{}
	serve := func() *exec.Cmd {
		cmd := process(t, dsn, "id", "serve", "--listen", "127.0.0.1:0", "--type", strings.Join(types, ","))
		cmd.Stderr = t.Output()
		out, err := cmd.StdoutPipe()
		if err != nil || cmd.Start() != nil {
			t.Fatalf("cannot start the service: %v", err)
		}
		line, err := bufio.NewReader(out).ReadString('\n')
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range types {
			response, err := client.Get(strings.TrimSpace(strings.TrimPrefix(line, "Serving IDs on ")) + "?n=50&type=" + name)
			if err != nil {
				t.Fatal(err)
			}
			var body struct{ IDs []string }
			if err := json.NewDecoder(response.Body).Decode(&body); err != nil {
				t.Error(err)
			}
			response.Body.Close()
			ids[name] = append(ids[name], body.IDs...)
		}
		return cmd
	}
	first, crashed := serve(), serve()
	if err := crashed.Process.Kill(); err != nil || crashed.Wait() == nil {
		t.Fatalf("the service outlived its kill: %v", err)
	}
	for _, cmd := range []*exec.Cmd{serve(), first} {
		if err := cmd.Process.Signal(syscall.SIGTERM); err != nil || cmd.Wait() != nil {
			t.Errorf("no clean exit: %v, %v", err, cmd.ProcessState)
		}
	}
	for _, name := range types {
		wantDistinct(t, ids[name], 150)
	}
}
