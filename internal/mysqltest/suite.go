package mysqltest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// ReadSpec reads a suite's Rules from tables.yaml and its Setup from setup.sql,
// which has one statement a line.
func ReadSpec(t testing.TB, dir string) Spec {
	t.Helper()
	rules, err := os.ReadFile(filepath.Join(dir, "tables.yaml"))
	must(t, err)
	spec := Spec{Rules: string(rules)}
	for _, line := range readLines(t, filepath.Join(dir, "setup.sql")) {
		spec.Setup = append(spec.Setup, line.text)
	}
	return spec
}

// RunSuite checks every case of dir's .cases files in a World, as the subtests
// FILE/LINE. Each case starts from the rows that spec's Setup leaves.
//
// A case is one line, and lines that start with # are comments:
//
//	STEP ;; STEP           steps on one connection (see [Step])
//	STEP <- [7, "a"]       arguments, as JSON; "$id" is the last LastInsertId, and
//	                       "$bytes:", "$uint:" and "$time:" give other Go types
//	STEP !! some text      the driver must refuse, with this text in its error
//	@only mysql ;; STEP    only on mysql or mariadb, and in the layouts named, if any
func RunSuite(t *testing.T, dir string, spec Spec) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*.cases"))
	must(t, err)
	w := NewWorld(t, spec)
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".cases"), func(t *testing.T) {
			for _, line := range readLines(t, file) {
				t.Run(strconv.Itoa(line.number), func(t *testing.T) {
					w.runCase(t, fmt.Sprintf("%s:%d", file, line.number), line.text)
				})
			}
		})
	}
}

func (w *World) runCase(t *testing.T, place, text string) {
	steps, err := parseSteps(text)
	if err != nil {
		t.Fatalf("%s: %v", place, err)
	}
	if tags, ok := strings.CutPrefix(steps[0].SQL, "@only "); ok {
		applies, err := w.matches(strings.Fields(tags))
		if err != nil {
			t.Fatalf("%s: %v", place, err)
		}
		if steps = steps[1:]; !applies {
			t.Skipf("%s is only for %s", place, tags)
		}
	}
	outcome := w.Compare(steps...)
	if outcome.Verdict != Same {
		t.Errorf("%s: %v", place, outcome)
	}
	if writes(steps) {
		w.restore()
	}
}

// matches reports whether a case with these tags runs in w.
func (w *World) matches(tags []string) (bool, error) {
	var layouts []Layout
	for _, tag := range tags {
		switch {
		case slices.Contains(Layouts(), Layout(tag)):
			layouts = append(layouts, Layout(tag))
		case tag != "mysql" && tag != "mariadb":
			return false, fmt.Errorf("@only %s: want mysql, mariadb or one of %v", tag, Layouts())
		case (tag == "mariadb") != w.Server(home).MariaDB():
			return false, nil
		}
	}
	return layouts == nil || slices.Contains(layouts, w.spec.Layout), nil
}

type line struct {
	number int
	text   string
}

// readLines leaves out empty lines and comments.
func readLines(t testing.TB, path string) (lines []line) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	for i, text := range strings.Split(string(data), "\n") {
		if text = strings.TrimSpace(text); text != "" && text[0] != '#' {
			lines = append(lines, line{i + 1, text})
		}
	}
	return lines
}
