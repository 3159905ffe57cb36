package idgen

import (
	"fmt"
	"testing"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// BenchmarkFill measures one caller, on a server that flushes each commit.
// A snowflake with a fixed worker has the cap of any one-worker generator.
func BenchmarkFill(b *testing.B) {
	server := mysqltest.Start(b, "--innodb-flush-log-at-trx-commit=1")
	run := func(name string, spec Spec) {
		for _, n := range []int{1, 1000} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				g := open(b, mysqltest.Open(b, "mysql", server.NewDatabase(b)), spec)
				ctx, ids := b.Context(), fill(b, g, n)
				b.ReportAllocs()
				for b.Loop() {
					if err := g.Fill(ctx, ids); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.N*n)/b.Elapsed().Seconds(), "IDs/s")
			})
		}
	}
	run("snowflake-fixed-worker", Spec{Worker: new(1)})
	for _, name := range Types() {
		spec := Spec{Type: name}
		if name == "pattern" {
			spec.Pattern = "ORD-{YYYY}{MM}{DD}-{n:12}"
		}
		run(name, spec)
	}
}
