// Package early hides the program's flags just before glog defines its own.
// Package glogflags, its only importer, puts them back.
package early

import (
	"flag"
	// Go initializes the first package, by name, whose imports are ready. The last
	// that glog waits for is runtime/pprof, which waits for text/tabwriter. So
	// this package runs just ahead of those two, and glogflags just after glog.
	_ "text/tabwriter"
)

// CommandLine is the program's own flag set.
var CommandLine = flag.CommandLine

func init() { flag.CommandLine = flag.NewFlagSet("", flag.ContinueOnError) }
