package shardmysql_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-sql-driver/mysql"

	_ "github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

var everyPair = flag.Bool("all", false, "run TestCases in both modes in every layout, and not in one")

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
//	go test -all -run 'TestCases/shop/tables//routed'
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
		for i, layout := range mysqltest.Layouts() {
			for mode, params := range modes {
				// The two servers take the modes in turn, so that between them every pair is run.
				if turn := i%2 == 0 != mysqltest.Shared(t, 0).MariaDB(); !*everyPair && turn != (mode == "prepared") {
					continue
				}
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
