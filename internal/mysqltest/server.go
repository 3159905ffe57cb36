package mysqltest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

// A Server is a throwaway MySQL or MariaDB process on loopback, where root has
// no password. It dies with the process that started it.
type Server struct {
	program program
	flags   []string
	dir     string
	addr    string
	admin   *sql.DB

	process *os.Process
	exited  chan struct{}
}

// Launch starts a server outside a test; the caller must Close it. The flags
// override the defaults: "--log-bin" turns the binary log on.
func Launch(flags ...string) (*Server, error) {
	p, err := findProgram()
	if err != nil {
		return nil, err
	}
	template, err := p.template()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "mysqltest-")
	if err != nil {
		return nil, err
	}
	s := &Server{program: p, flags: flags, dir: dir}
	if err = os.CopyFS(filepath.Join(dir, "data"), os.DirFS(template)); err == nil {
		// MySQL then makes a new UUID, without which servers cannot replicate each other.
		_ = os.Remove(filepath.Join(dir, "data", "auto.cnf")) // MariaDB has none
		// Another process may take the port before the server binds it.
		for range 3 {
			if err = s.startOnFreePort(); err == nil {
				return s, nil
			}
		}
	}
	return nil, errors.Join(err, os.RemoveAll(dir))
}

func (s *Server) startOnFreePort() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.addr = listener.Addr().String()
	listener.Close()
	cfg := mysql.NewConfig()
	cfg.User, cfg.Net, cfg.Addr, cfg.Logger = "root", "tcp", s.addr, &mysql.NopLogger{}
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return err
	}
	s.admin = sql.OpenDB(connector)
	s.admin.SetMaxIdleConns(0) // tests count the server's connections and their own goroutines
	if err = s.start(); err != nil {
		s.admin.Close()
	}
	return err
}

func (s *Server) commandLine() []string {
	host, port, _ := net.SplitHostPort(s.addr)
	flags := []string{
		"--no-defaults", "--datadir=" + filepath.Join(s.dir, "data"), "--tmpdir=" + s.dir,
		"--bind-address=" + host, "--port=" + port, "--socket=mysqld.sock",
		"--skip-log-bin", "--server-id=" + port, "--performance-schema=OFF", "--max-connections=500",
		"--table-open-cache=8000", "--table-definition-cache=8000", "--table-open-cache-instances=2",
		"--innodb-file-per-table=OFF", "--innodb-buffer-pool-load-at-startup=OFF", "--character-set-server=utf8mb4",
	}
	if !s.program.mariaDB() {
		flags = append(flags, "--loose-mysqlx=OFF")
	}
	return slices.Concat(flags, s.program.storageFlags(), s.flags)
}

func (s *Server) start() error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	server := exec.Command(s.program.path, s.commandLine()...)
	server.Stdout, server.Stderr = log, log
	if err := server.Start(); err != nil {
		return err
	}
	dismiss, err := watch(server.Process.Pid, s.dir)
	if err != nil {
		return errors.Join(err, server.Process.Kill(), server.Wait())
	}
	exited := make(chan struct{})
	s.process, s.exited = server.Process, exited
	go func() {
		_ = server.Wait() // it only ever ends by failing or by Kill
		dismiss()
		close(exited)
	}()
	if err := s.awaitReady(); err != nil {
		s.Kill()
		text, _ := os.ReadFile(log.Name())
		return fmt.Errorf("starting %s: %w\n%s", s.program.path, err, text)
	}
	return nil
}

func (s *Server) awaitReady() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for {
		// The directory tells this server from another that took its port.
		var dir string
		err := s.admin.QueryRowContext(ctx, "SELECT @@datadir").Scan(&dir)
		if err == nil && strings.Contains(dir, filepath.Base(s.dir)) {
			return nil
		}
		select {
		case <-s.exited:
			return errors.New("the server exited")
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Kill ends the server as kill -9 does, and waits until it is gone.
func (s *Server) Kill() {
	_ = s.process.Kill() // it may be dead already
	<-s.exited
}

// Restart kills the server if it runs, and starts it on the same port and data.
// It panics if the server does not come back.
func (s *Server) Restart() {
	s.Kill()
	if err := s.start(); err != nil {
		panic(err)
	}
}

// Close kills the server and removes its data.
func (s *Server) Close() error {
	s.Kill()
	return errors.Join(s.admin.Close(), os.RemoveAll(s.dir))
}

// DSN names the server and no database: it ends in "/".
func (s *Server) DSN() string { return "root@tcp(" + s.addr + ")/" }

// MariaDB reports whether the server is MariaDB rather than MySQL.
func (s *Server) MariaDB() bool { return s.program.mariaDB() }

// CreateDatabase makes an empty utf8mb4 database that lasts as long as the
// server, and returns its DSN, which has no parameters.
func (s *Server) CreateDatabase() (dsn string, err error) {
	name := "db_" + strings.ToLower(rand.Text()[:10])
	_, err = s.admin.Exec("CREATE DATABASE " + name + " CHARACTER SET utf8mb4")
	return s.DSN() + name, err
}
