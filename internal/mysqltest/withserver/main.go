// Command withserver runs a command with SHARDMYSQL_DSN set to an empty
// database on a throwaway server.
package main

import (
	"errors"
	"log"
	"os"
	"os/exec"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: withserver COMMAND [ARGUMENT...]")
	}
	server, err := mysqltest.Launch()
	if err == nil {
		err = errors.Join(run(server, exec.Command(os.Args[1], os.Args[2:]...)), server.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(server *mysqltest.Server, command *exec.Cmd) error {
	dsn, err := server.CreateDatabase()
	if err != nil {
		return err
	}
	command.Env = append(os.Environ(), "SHARDMYSQL_DSN="+dsn)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	return command.Run()
}
