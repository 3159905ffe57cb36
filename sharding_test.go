package shardmysql_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/go-sql-driver/mysql"

	_ "github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

func TestMain(m *testing.M) {
	_ = mysql.SetLogger(&mysql.NopLogger{}) // fails only for nil
	if dsn := os.Getenv(tellerVariable); dsn != "" {
		serveAsTeller(dsn)
	}
	mysqltest.Main(m)
}

// TestCases compares the driver with one MySQL on every testdata/*/*.cases.
// Subtests are SUITE/LAYOUT/MODE/FILE/LINE, and an empty part of -run picks all:
//
//	go test -run 'TestCases/shop/tables//routed'
func TestCases(t *testing.T) {
	suites, err := filepath.Glob("testdata/*/setup.sql")
	if err != nil || len(suites) == 0 {
		t.Fatalf("no suite in testdata: %v", err)
	}
	modes := map[string]string{
		"prepared":     "parseTime=true",
		"interpolated": "parseTime=true&interpolateParams=true",
	}
	for _, setup := range suites {
		dir := filepath.Dir(setup)
		for _, layout := range mysqltest.Layouts() {
			for mode, params := range modes {
				t.Run(filepath.Base(dir)+"/"+string(layout)+"/"+mode, func(t *testing.T) {
					t.Parallel()
					spec := mysqltest.ReadSpec(t, dir)
					spec.Layout, spec.Params = layout, params
					mysqltest.RunSuite(t, dir, spec)
				})
			}
		}
	}
}
