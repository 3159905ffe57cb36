package shardmysql

import (
	"flag"

	"github.com/shardmysql/shardmysql/internal/glogflags"
)

// RegisterGlogFlags defines the flags of github.com/golang/glog in set, except
// those whose names are taken. The SQL parser links glog, and this package keeps
// its flags, such as -v, off the command line. A program that logs with glog
// calls RegisterGlogFlags(flag.CommandLine) before flag.Parse.
func RegisterGlogFlags(set *flag.FlagSet) { glogflags.Register(set) }
