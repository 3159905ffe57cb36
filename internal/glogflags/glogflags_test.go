package glogflags

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// TestProgramKeepsItsFlag builds programs whose -v is defined by a package that
// does not import ours. That package's name decides when it is initialized.
func TestProgramKeepsItsFlag(t *testing.T) {
	const module = "github.com/shardmysql/shardmysql"
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"example.com/app", "github.com/half/way", "myapp", "zoo.example/app"} {
		dir := t.TempDir()
		for path, text := range map[string]string{
			"go.work":      "go 1.26.8\nuse (\n.\n./flags\n./main\n" + `"` + filepath.ToSlash(root) + "\"\n)",
			"go.mod":       "module scratch",
			"flags/go.mod": "module " + name,
			"flags/f.go":   `package flags; import "flag"; var V = flag.Bool("v", false, "")`,
			"main/go.mod":  "module " + module + "/program",
			"main/main.go": `package main; import ("flag"; f "` + name + `"; _ "` + module + `/internal/glogflags")
				func main() { flag.Parse(); print(*f.V, flag.Lookup("vmodule") == nil) }`,
		} {
			path = filepath.Join(dir, path)
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		run := exec.CommandContext(t.Context(), "go", "run", "./main", "-v")
		run.Dir, run.Env = dir, append(os.Environ(), "GOFLAGS=", "GOWORK="+filepath.Join(dir, "go.work"))
		if out, err := run.CombinedOutput(); err != nil || string(out) != "truetrue" {
			t.Errorf("%s: %v\n%s", name, err, out)
		}
	}
}

func TestRegister(t *testing.T) {
	set := flag.NewFlagSet("", flag.ContinueOnError)
	verbose := set.Bool("v", false, "")
	Register(set)
	if err := set.Parse([]string{"-v", "-logtostderr"}); err != nil || !*verbose {
		t.Errorf("verbose: %t, %v", *verbose, err)
	}
}
