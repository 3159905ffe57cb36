// Command bench times shardmysql against the plain MySQL driver on one table
// of the same rows, on throwaway servers, and prints the ratios with their goals.
package main

import (
	"errors"
	"flag"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"time"

	_ "github.com/shardmysql/shardmysql"
)

type options struct {
	run                      *regexp.Regexp
	shards, rows             int
	goroutines, rounds       int
	params, plainParams      string
	other                    string
	prepared                 bool
	latency, timePerWorkload time.Duration
}

func main() {
	log.SetFlags(0)
	var o options
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Func("run", "time only the rows whose name matches this `regexp`", func(text string) (err error) {
		o.run, err = regexp.Compile(text)
		return err
	})
	flags.IntVar(&o.shards, "shards", 16, "shards of each table")
	flags.IntVar(&o.rows, "rows", 160_000, "rows in the orders table")
	flags.IntVar(&o.goroutines, "goroutines", 1, "concurrent callers")
	flags.IntVar(&o.rounds, "rounds", 15, "turns that each side takes")
	flags.StringVar(&o.params, "params", "", "DSN parameters for shardmysql")
	flags.StringVar(&o.plainParams, "plain-params", "", "DSN parameters for the plain driver")
	flags.StringVar(&o.other, "other", "", "`DSN` of another endpoint to time; tables are created there and dropped")
	flags.BoolVar(&o.prepared, "prepared", false, "prepare each statement once, on every side")
	flags.DurationVar(&o.latency, "latency", 0, "time added to each round trip")
	flags.DurationVar(&o.timePerWorkload, "time", 3*time.Second, "time for each row of the report")
	profile := flags.String("cpuprofile", "", "write a CPU profile to this `file`; see pprof -tagfocus side=shardmysql")
	_ = flags.Parse(os.Args[1:]) // exits on error
	if min(o.shards, o.goroutines, o.rounds) < 1 || o.rows < 100 {
		log.Fatal("-shards, -goroutines and -rounds must be at least 1, and -rows at least 100")
	}
	if err := profiled(*profile, func() error { return report(os.Stdout, o) }); err != nil {
		log.Fatal(err)
	}
}

func profiled(path string, f func() error) error {
	if path == "" {
		return f()
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		err = f()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}
