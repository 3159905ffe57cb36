package shardmysql_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// TestImportsGoOneWay holds the layers: a package imports only those before it.
func TestImportsGoOneWay(t *testing.T) {
	t.Parallel()
	const module = "github.com/shardmysql/shardmysql"
	layers := strings.Fields(`
		internal/glogflags internal/refusal internal/token internal/merge idgen router internal/layout internal/schema
		internal/carry internal/plan rewrite
		internal/backend internal/xa internal/txn internal/ids internal/catalog internal/cutover internal/ddl internal/introspect
		internal/engine .
		internal/idservice internal/admin internal/reshard cmd
		internal/mysqltest internal/randomsql internal/bench examples`)
	pure := slices.Index(layers, "rewrite")
	layer := func(path string) int {
		name := strings.TrimPrefix(strings.TrimPrefix(path, module), "/")
		i := slices.IndexFunc(layers, func(l string) bool { return name == l || strings.HasPrefix(name, l+"/") || name == "" && l == "." })
		if i < 0 {
			t.Fatalf("%s is in no layer", path)
		}
		return i
	}
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	must(t, err)
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		own := layer(paths[0])
		for _, path := range paths[1:] {
			switch {
			case strings.HasPrefix(path, module) && layer(path) > own,
				strings.HasSuffix(path, "/sqlparser") && layers[own] != "rewrite",
				path == "net" && own <= pure && layers[own] != "idgen":
				t.Errorf("%s must not import %s", paths[0], path)
			}
		}
	}
}
