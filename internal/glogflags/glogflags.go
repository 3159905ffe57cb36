// Package glogflags keeps glog, which Vitess links, off the program's command
// line: a program with a -v flag of its own would panic as it starts. Every
// package that imports Vitess imports this one.
package glogflags

import (
	"flag"

	_ "github.com/golang/glog" // must have defined its flags before init runs

	"github.com/shardmysql/shardmysql/internal/glogflags/early"
)

var withheld []*flag.Flag

func init() {
	standIn := flag.CommandLine
	flag.CommandLine = early.CommandLine
	standIn.VisitAll(func(f *flag.Flag) {
		switch f.Name {
		case "v", "vmodule", "logtostderr", "alsologtostderr", "stderrthreshold", "log_dir", "log_link", "logbuflevel", "log_backtrace_at":
			withheld = append(withheld, f)
		default:
			flag.Var(f.Value, f.Name, f.Usage)
		}
	})
}

// Register defines glog's flags in set, except those whose names are taken.
func Register(set *flag.FlagSet) {
	for _, f := range withheld {
		if set.Lookup(f.Name) == nil {
			set.Var(f.Value, f.Name, f.Usage)
		}
	}
}
