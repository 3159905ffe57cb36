package mysqltest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A Step is a statement, or one of the database/sql calls "@begin",
// "@readonly", "@commit" and "@rollback".
type Step struct {
	SQL  string
	Args []any
	// Refusal, if set, is text that the driver's error must contain. The plain
	// side then leaves the step out, so it must change nothing.
	Refusal string
	// AnyOrder ignores the order of rows, for an ORDER BY that has ties.
	AnyOrder bool
}

// LastID is an argument that stands for its side's latest LastInsertId.
type LastID struct{}

// SQL returns a step that runs text with args.
func SQL(text string, args ...any) Step { return Step{SQL: text, Args: args} }

var (
	opaque    = regexp.MustCompile(`(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` + "`[^`]*`" + `|/\*.*?\*/|(?:--\s|#)[^\n]*`)
	innermost = regexp.MustCompile(`\([^()]*\)`)
	orderBy   = regexp.MustCompile(`(?i)\border\s+by\b`)
	returning = regexp.MustCompile(`(?i)\breturning\b`)
	firstWord = regexp.MustCompile(`@?\w+`)
	verbOfCTE = regexp.MustCompile(`(?i)\b(select|update|delete)\b`)
)

// code is the statement without its strings, quoted names and comments.
func (s Step) code() string { return opaque.ReplaceAllString(s.SQL, " ") }

// outline is the code outside all parentheses, or inside those that wrap it whole.
func (s Step) outline() string {
	for text := s.code(); ; {
		outer := innermost.ReplaceAllString(text, " ")
		if outer == text || !firstWord.MatchString(outer) {
			return text
		}
		text = outer
	}
}

func (s Step) verb() string {
	verb := strings.ToLower(firstWord.FindString(s.code()))
	if verb == "with" {
		if main := verbOfCTE.FindString(s.outline()); main != "" {
			return strings.ToLower(main)
		}
	}
	return verb
}

func (s Step) onlyReads() bool {
	switch s.verb() {
	case "select", "with", "table", "values", "show", "describe", "desc", "explain":
		return true
	}
	return false
}

func (s Step) isDDL() bool {
	switch s.verb() {
	case "create", "alter", "drop", "truncate", "rename":
		return true
	}
	return false
}

func (s Step) returnsRows() bool { return s.onlyReads() || returning.MatchString(s.code()) }

func (s Step) ordered() bool { return !s.AnyOrder && orderBy.MatchString(s.outline()) }

// Steps parses one line of a .cases file (see [RunSuite]). It panics on bad arguments.
func Steps(line string) []Step {
	steps, err := parseSteps(line)
	if err != nil {
		panic(err)
	}
	return steps
}

func parseSteps(line string) (steps []Step, err error) {
	for text := range strings.SplitSeq(line, " ;; ") {
		var step Step
		text, step.Refusal, _ = strings.Cut(text, " !! ")
		text, list, hasArgs := strings.Cut(text, " <- ")
		if step.SQL = text; hasArgs {
			if step.Args, err = parseArgs(list); err != nil {
				return nil, fmt.Errorf("the arguments %s: %w", list, err)
			}
		}
		steps = append(steps, step)
	}
	return steps, nil
}

func parseArgs(list string) ([]any, error) {
	var items []json.RawMessage
	err := json.Unmarshal([]byte(list), &items)
	args := make([]any, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		args[i], err = parseArg(items[i])
	}
	return args, err
}

func parseArg(item json.RawMessage) (arg any, err error) {
	if n, err := strconv.ParseInt(string(item), 10, 64); err == nil {
		return n, nil
	}
	err = json.Unmarshal(item, &arg)
	text, _ := arg.(string)
	switch kind, value, _ := strings.Cut(text, ":"); kind {
	case "$id":
		return LastID{}, nil
	case "$bytes":
		return []byte(value), nil
	case "$uint":
		return strconv.ParseUint(value, 10, 64)
	case "$time":
		return time.Parse(time.RFC3339, value)
	}
	return arg, err
}
