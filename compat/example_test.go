package compat_test

import (
	"os/exec"
	"testing"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

func TestGORMExample(t *testing.T) {
	t.Parallel()
	command := exec.Command("go", "run", "./examples/gorm")
	command.Env = append(command.Environ(), "SHARDMYSQL_DSN="+mysqltest.Shared(t, 0).NewDatabase(t))
	output, err := command.CombinedOutput()
	if want := "ann@example.com 30\ncy@example.com 20\nbob@example.com 17\n"; err != nil || string(output) != want {
		t.Errorf("got %v and\n%s\nwant\n%s", err, output, want)
	}
}
