package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

var (
	reshardRows    = flag.Int("reshard-rows", 100_000, "the size of BenchmarkReshard's table")
	reshardClients = flag.String("reshard-clients", "", "the folder of mysqldump and mysql (default PATH)")
)

// BenchmarkReshard times a whole split into 16 shards, with its comparison and switch,
// and mysqldump | mysql of the same table into another database of the same server.
func BenchmarkReshard(b *testing.B) {
	server := mysqltest.Start(b, "--innodb-buffer-pool-size=1G", "--loose-innodb-redo-log-capacity=1G", "--innodb-log-file-size=512M")
	var dumping, resharding time.Duration
	for b.Loop() {
		home, copied := server.NewDatabase(b), server.NewDatabase(b)
		fillOrders(b, home)

		start := time.Now()
		dump, load := client(b, "mysqldump", home, "--single-transaction", "orders"), client(b, "mysql", copied)
		var err error
		if load.Stdin, err = dump.StdoutPipe(); err == nil {
			err = errors.Join(dump.Start(), load.Run(), dump.Wait())
		}
		if dumping += time.Since(start); err != nil {
			b.Fatal(err)
		}

		command := exec.CommandContext(b.Context(), os.Args[0], "reshard", "--to", writeConfig(b, "tables: {orders: {key: user_id, shards: 16}}"))
		command.Env = append(os.Environ(), beCommand+"=1", dsnVariable+"="+home)
		steps, err := command.StderrPipe()
		if start = time.Now(); err != nil || command.Start() != nil {
			b.Fatal("the command did not start: ", err)
		}
		for lines := bufio.NewScanner(steps); lines.Scan(); {
			b.Logf("%6.1f s  %s", time.Since(start).Seconds(), lines.Text())
		}
		if err := command.Wait(); err != nil {
			b.Fatal(err)
		}
		resharding += time.Since(start)
		b.Logf("the command took %v of CPU", command.ProcessState.UserTime()+command.ProcessState.SystemTime())
	}
	rows := float64(b.N * *reshardRows)
	b.ReportMetric(rows/dumping.Seconds(), "dump-rows/s")
	b.ReportMetric(rows/resharding.Seconds(), "reshard-rows/s")
	b.ReportMetric(dumping.Seconds()/resharding.Seconds(), "times-as-fast")
}

func client(b *testing.B, program, dsn string, args ...string) *exec.Cmd {
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		b.Fatal(err)
	}
	host, port, _ := net.SplitHostPort(config.Addr)
	login := []string{"--no-defaults", "--host=" + host, "--port=" + port, "--user=" + config.User, config.DBName}
	command := exec.CommandContext(b.Context(), filepath.Join(*reshardClients, program), append(login, args...)...)
	command.Stderr = b.Output()
	return command
}

func fillOrders(b *testing.B, dsn string) {
	statements := []string{
		`CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, user_id BIGINT NOT NULL, status VARCHAR(12) NOT NULL,
			total DECIMAL(10,2) NOT NULL, note VARCHAR(100), created_at DATETIME NOT NULL, KEY (user_id), KEY (status, created_at))`,
		"INSERT INTO orders VALUES (1, 1, 'new', 1, NULL, '2026-01-01')",
	}
	for have := 1; have < *reshardRows; have *= 2 {
		statements = append(statements, fmt.Sprintf(`INSERT INTO orders SELECT id + %d, CRC32(id + %[1]d) %% %d, ELT(1 + id %% 3, 'new', 'paid', 'sent'), id %% 99999 / 100,
			MD5(id), '2026-01-01' + INTERVAL id + %[1]d SECOND FROM orders WHERE id <= %[3]d`, have, *reshardRows/10+1, *reshardRows-have))
	}
	db := mysqltest.Open(b, "mysql", dsn)
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			b.Fatal(err)
		}
	}
}
