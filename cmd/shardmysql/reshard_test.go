package main

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

var reshardRounds = flag.Int("reshard-rounds", 2, "how many layouts TestReshardUnderLoad goes through")

const (
	// beApplication makes the test binary an application. Its value is a number and the oracle's DSN.
	beApplication = "SHARDMYSQL_TEST_BE_APPLICATION"

	createLedger = "CREATE TABLE ledger (id BIGINT PRIMARY KEY, account INT NOT NULL, code VARCHAR(20) UNIQUE, amount INT NOT NULL, KEY (account))"
	readLedger   = "SELECT CONCAT_WS(' ', id, account, code, amount) FROM ledger "
	idsPerClient = 200
)

func init() {
	number, oracle, ok := strings.Cut(os.Getenv(beApplication), " ")
	if !ok {
		return
	}
	n, _ := strconv.Atoi(number)
	if err := application(n, os.Getenv(dsnVariable), oracle); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	os.Exit(0)
}

// application works until its input ends. Each of its clients has IDs of its own,
// so that the oracle, which gets the same calls, must give the same answers.
func application(number int, dsn, oracleDSN string) error {
	db, err := sql.Open("shardmysql", dsn)
	if err != nil {
		return err
	}
	oracle, err := sql.Open("mysql", oracleDSN)
	if err != nil {
		return err
	}
	working, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	var mu sync.Mutex
	var calls int
	var longest time.Duration
	clients, working := errgroup.WithContext(working)
	for client := 2 * number; client < 2*number+2; client++ {
		random := rand.New(rand.NewPCG(1, uint64(client)))
		clients.Go(func() error {
			for working.Err() == nil {
				statements := someStatements(random, client*idsPerClient)
				start := time.Now()
				got, err := perform(db, statements)
				mu.Lock()
				calls, longest = calls+1, max(longest, time.Since(start))
				mu.Unlock()
				if want, oracleErr := perform(oracle, statements); err != nil || oracleErr != nil || got != want {
					return fmt.Errorf("%q: got %q, %w; the oracle has %q, %w", statements, got, err, want, oracleErr)
				}
				time.Sleep(10 * time.Millisecond)
			}
			return nil
		})
	}
	if err = clients.Wait(); err == nil && calls == 0 {
		err = errors.New("made no call")
	}
	fmt.Printf("%d calls and transactions, the longest in %v\n", calls, longest)
	return err
}

func someStatements(random *rand.Rand, firstID int) []string {
	id, other, account := firstID+random.IntN(idsPerClient), firstID+random.IntN(idsPerClient), random.IntN(50)
	all := fmt.Sprintf("%sWHERE id BETWEEN %d AND %d ", readLedger, firstID, firstID+idsPerClient-1)
	switch random.IntN(7) {
	case 0, 1:
		return []string{fmt.Sprintf("DELETE FROM ledger WHERE id = %d", id), fmt.Sprintf("INSERT INTO ledger VALUES (%d, %d, 'c%d', 100)", id, account, random.Int64())}
	case 2:
		return []string{fmt.Sprintf("UPDATE ledger SET account = %d WHERE id = %d", account, id)}
	case 3:
		return []string{fmt.Sprintf("DELETE FROM ledger WHERE id = %d", id)}
	case 4:
		return []string{fmt.Sprintf("%sAND account = %d ORDER BY id", all, account)}
	case 5:
		return []string{fmt.Sprintf("UPDATE ledger SET amount = amount + 1 WHERE id = %d", id)}
	}
	return []string{fmt.Sprintf("UPDATE ledger SET amount = amount - 5 WHERE id = %d", id), all + "ORDER BY id", fmt.Sprintf("UPDATE ledger SET amount = amount + 5 WHERE id = %d", other)}
}

// perform runs one statement alone, or several in a transaction, and returns their counts and rows.
func perform(db *sql.DB, statements []string) (answer string, err error) {
	exec, query := db.Exec, db.Query
	if len(statements) > 1 {
		// Without gap locks, clients with different IDs never wait for each other.
		tx, beginErr := db.BeginTx(context.Background(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		if beginErr != nil {
			return "", beginErr
		}
		exec, query = tx.Exec, tx.Query
		defer func() {
			if err == nil {
				err = tx.Commit()
			}
		}()
	}
	for _, statement := range statements {
		if !strings.HasPrefix(statement, "SELECT") {
			result, err := exec(statement)
			if err != nil {
				return "", err
			}
			affected, _ := result.RowsAffected()
			answer += fmt.Sprint(affected, ";")
			continue
		}
		rows, err := query(statement)
		if err != nil {
			return "", err
		}
		for row := ""; rows.Next(); answer += row + ";" {
			if err := rows.Scan(&row); err != nil {
				return "", err
			}
		}
		if err := rows.Err(); err != nil {
			return "", err
		}
	}
	return answer, nil
}

func writeConfig(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "shards.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReshardUnderLoad(t *testing.T) {
	near, far := mysqltest.Shared(t, 0), mysqltest.Shared(t, 1)
	home, b, oracleDSN := near.NewDatabase(t), far.NewDatabase(t), near.NewDatabase(t)
	oracle := mysqltest.Open(t, "mysql", oracleDSN)
	var rows []string
	for id := range 6 * idsPerClient {
		rows = append(rows, fmt.Sprintf("(%d, %d, 'c%[1]d', 100)", id, id%50))
	}
	for _, db := range []*sql.DB{oracle, mysqltest.Open(t, "mysql", home)} {
		if _, err := perform(db, []string{createLedger, "INSERT INTO ledger VALUES " + strings.Join(rows, ",")}); err != nil {
			t.Fatal(err)
		}
	}
	var applications []*exec.Cmd
	var inputs []io.Closer
	for n := range 3 {
		app := exec.CommandContext(t.Context(), os.Args[0])
		app.Env, app.Stdout = append(os.Environ(), fmt.Sprint(beApplication, "=", n, " ", oracleDSN), dsnVariable+"="+home), t.Output()
		input, err := app.StdinPipe()
		if err == nil {
			err = app.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		applications, inputs = append(applications, app), append(inputs, input)
	}

	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	var config string
	goals := []string{
		"ledger: {key: account, shards: 2, databases: [home, b], id: none}",
		"ledger: {key: id, by: mod, shards: 4, databases: [home, b], id: none}",
		"ledger: {key: account, shards: 16, databases: [b, home], id: none}",
		"",
	}
	steps := []string{"Creating", "Starting", "Copying", "Comparing", "Switching", "Switching", "Switching", "Tidying"}
	for round := range *reshardRounds {
		config = writeConfig(t, fmt.Sprintf("databases: {b: %q}\ntables: {%s}", b, goals[round%len(goals)]))
		for run, finished := 0, false; !finished; run++ {
			step := steps[random.IntN(len(steps))]
			if run == 3 {
				step = "never"
			}
			finished = reshardUntil(t, process(t, home, "reshard", "--to", config, "--rate", "5000"), step, time.Duration(random.IntN(300))*time.Millisecond)
		}
	}

	for i, app := range applications {
		if err := errors.Join(inputs[i].Close(), app.Wait()); err != nil {
			t.Errorf("application %d: %v", i, err)
		}
	}
	all := []string{readLedger + "ORDER BY id"}
	got, err := perform(mysqltest.Open(t, "shardmysql", home+"?shardConfig="+url.QueryEscape(config)), all)
	if want, oracleErr := perform(oracle, all); err != nil || oracleErr != nil || got != want {
		t.Errorf("got %s, %v\nwant %s, %v", got, err, want, oracleErr)
	}
	commands := [][]string{{"check"}, {"reshard", "--drop-old"}}
	if *reshardRounds%len(goals) == 0 { // there are no shards to check
		commands = commands[1:]
	}
	for _, args := range commands {
		if out, err := process(t, home, args...).CombinedOutput(); err != nil {
			t.Errorf("%s: %v: %s", args, err, out)
		}
	}
}

// reshardUntil kills the command some time after it has announced a step. It must not fail by itself.
func reshardUntil(t *testing.T, command *exec.Cmd, step string, delay time.Duration) (finished bool) {
	stderr, err := command.StderrPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	var said []string
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if said = append(said, lines.Text()); strings.HasPrefix(lines.Text(), step) {
			time.AfterFunc(delay, func() { _ = command.Process.Kill() })
		}
	}
	err = command.Wait()
	t.Logf("%q: %v", said, err)
	if status, _ := command.ProcessState.Sys().(syscall.WaitStatus); err != nil && !status.Signaled() {
		t.FailNow()
	}
	return err == nil
}

func TestReshardDryRun(t *testing.T) {
	home := mysqltest.Shared(t, 0).NewDatabase(t)
	if _, err := mysqltest.Open(t, "mysql", home).Exec(createLedger); err != nil {
		t.Fatal(err)
	}
	out, err := process(t, home, "reshard", "--dry-run", "--to", writeConfig(t, "tables: {ledger: {key: account, shards: 16}}")).CombinedOutput()
	const want = "ledger: about 0 rows\n  from one table in home\n  to   key=account by=hash shards=16 databases=home name=ledger_%d\n"
	if err != nil || string(out) != want {
		t.Errorf("%v: %s", err, out)
	}
}
