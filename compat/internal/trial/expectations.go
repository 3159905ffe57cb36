package trial

import (
	"fmt"
	"regexp"
	"strconv"
)

// On the plain side each table counts in a range of its own, from 13 digits up.
const idsPerTable = 1_000_000_000

var generatedID = regexp.MustCompile(`\b\d{13,}\b`)

// expectations hold what the plain side saw. A generated ID has a twin on the
// other side: the one that first appears in the same place.
type expectations struct {
	steps  map[string][]string
	twins  map[shardedID]string
	paired map[string]bool // the values of twins
}

// A shardedID needs its table, since two tables may be given the same ID.
type shardedID struct {
	table uint64
	id    string
}

func newExpectations() *expectations {
	return &expectations{map[string][]string{}, map[shardedID]string{}, map[string]bool{}}
}

// check reports the first line in which a step differs on the sharded side.
func (e *expectations) check(step string, sharded []string) error {
	plain := e.steps[step]
	for i := range max(len(plain), len(sharded)) {
		want := lineAt(plain, i)
		if got := e.translate(lineAt(sharded, i), want); got != want {
			return fmt.Errorf("observation %d differs\n  plain: %s\nsharded: %s", i+1, want, got)
		}
	}
	return nil
}

func lineAt(lines []string, i int) string {
	if i < len(lines) {
		return lines[i]
	}
	return "(nothing)"
}

// translate replaces the IDs in a sharded side's line with their twins.
func (e *expectations) translate(sharded, plain string) string {
	candidates := generatedID.FindAllString(plain, -1)
	return generatedID.ReplaceAllStringFunc(sharded, func(id string) string {
		if len(candidates) == 0 {
			return id
		}
		candidate := candidates[0]
		candidates = candidates[1:]
		number, _ := strconv.ParseUint(candidate, 10, 64)
		key := shardedID{number / idsPerTable, id}
		if e.twins[key] == "" {
			if e.paired[candidate] {
				return id
			}
			e.twins[key], e.paired[candidate] = candidate, true
		}
		return e.twins[key]
	})
}
