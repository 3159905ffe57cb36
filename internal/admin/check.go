package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/engine"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// Report is the outcome of [Check].
type Report struct {
	Tables   []TableReport `json:"tables"`
	Findings []Finding     `json:"findings"`
	// Errors say what could not be checked.
	Errors []string `json:"errors"`
}

// TableReport says how much of a table was read.
type TableReport struct {
	Name      string `json:"name"`
	Broadcast bool   `json:"broadcast,omitempty"`
	Shards    int    `json:"shards"`
	Rows      int64  `json:"rows"`
	Complete  bool   `json:"complete"` // no error kept a part from being checked
}

// A Finding is one fault.
type Finding struct {
	Kind    Kind       `json:"kind"`
	Table   string     `json:"table"`
	Where   []Location `json:"where,omitempty"`
	Rows    int64      `json:"rows,omitempty"` // that are misplaced
	Message string     `json:"message"`
	Details []string   `json:"details,omitempty"`
}

// Kind is the class of a finding.
type Kind string

// The kinds.
const (
	Config     Kind = "config"     // the config does not fit the table or its recorded layout
	Unfinished Kind = "unfinished" // DDL was cut short
	Missing    Kind = "missing"    // shards or copies do not exist
	Drift      Kind = "drift"      // some have another definition than the rest
	Misplaced  Kind = "misplaced"  // rows are not in the shard of their key
	Duplicate  Kind = "duplicate"  // several shards hold one value of a unique key
	Copies     Kind = "copies"     // the copies of a broadcast table differ in a row
)

// Progress is told which step is at work, and that it has read so many more rows
// of about total. Calls do not overlap.
type Progress func(step string, rows, total int64)

// Check looks for faults in the named tables, or in all. It changes no row, needs
// only the right to SELECT, and may run while the application writes.
func Check(ctx context.Context, e *engine.Engine, names []string, progress Progress) (*Report, error) {
	configs, err := pick(e.Layout(), names)
	if err != nil {
		return nil, err
	}
	if len(configs) == 0 {
		return nil, errNoTables
	}
	report := &Report{Findings: []Finding{}}
	var errs []error
	for _, config := range configs {
		c := &tableCheck{engine: e, config: config, progress: progress}
		err := c.run(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		report.Tables = append(report.Tables, TableReport{config.Table, config.Broadcast, len(c.sound), c.rows, err == nil})
		report.Findings, errs = append(report.Findings, c.findings...), append(errs, err)
	}
	report.Errors = messages(errors.Join(errs...))
	return report, nil
}

// A tableCheck is the check of one table.
type tableCheck struct {
	engine *engine.Engine
	config *layout.Table

	table    *schema.Table // as most of its shards are
	sound    []Location    // those that have its columns, so that their rows can be read
	rows     int64
	findings []Finding

	mu       sync.Mutex // for progress
	progress Progress
}

func (c *tableCheck) run(ctx context.Context) error {
	c.progress(c.config.Table+": definitions", 0, 0)
	errs := []error{c.checkDefinitions(ctx)}
	if len(c.sound) == 0 {
		return errs[0]
	}
	total, err := c.estimate(ctx)
	switch {
	case err != nil:
		errs = append(errs, err)
	case c.config.Broadcast:
		errs = append(errs, c.checkCopies(ctx, total))
	default:
		errs = append(errs, c.checkPlacement(ctx, total))
		for _, index := range c.unenforced() {
			errs = append(errs, c.checkUnique(ctx, index))
		}
	}
	return errors.Join(errs...)
}

func (c *tableCheck) estimate(ctx context.Context) (rows int64, err error) {
	all := newSessions(c.engine)
	defer all.close()
	for server, shards := range byServer(c.sound) {
		err := all.with(ctx, server, func(s *session) error {
			sizes := estimates{layout: c.engine.Layout(), session: s}
			for _, shard := range shards {
				size, _, err := sizes.of(ctx, shard)
				if err != nil {
					return err
				}
				rows += size.Rows
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	return rows, nil
}

func (c *tableCheck) report(f Finding) {
	f.Table = c.config.Table
	c.findings = append(c.findings, f)
}

// A meter counts one goroutine's rows, and passes them on in batches.
type meter struct {
	check       *tableCheck
	step        string
	rows, total int64
}

func (c *tableCheck) newMeter(step string, total int64) *meter {
	m := &meter{check: c, step: c.config.Table + ": " + step, total: total}
	m.flush()
	return m
}

func (m *meter) count() {
	if m.rows++; m.rows == 4096 {
		m.flush()
	}
}

func (m *meter) flush() {
	m.check.mu.Lock()
	defer m.check.mu.Unlock()
	m.check.progress(m.step, m.rows, m.total)
	m.rows = 0
}

// A term is a column, a prefix of one, or an expression.
type term struct {
	name, sql string
	typed     *schema.Column
}

func columnTerms(columns ...*schema.Column) (terms []term) {
	for _, c := range columns {
		terms = append(terms, term{c.Name, c.Quoted(), c})
	}
	return terms
}

// carried is SQL for the value in a form that equals takes back.
func (t term) carried() string { return strings.Join(carry.Read(t.typed), t.sql) }

func list(terms []term, sql func(term) string) []string {
	items := make([]string, len(terms))
	for i, t := range terms {
		items[i] = sql(t)
	}
	return items
}

// equals is a condition that holds where the terms have the carried values.
func equals(terms []term, values []any) string {
	conditions := make([]string, len(terms))
	for i, t := range terms {
		conditions[i] = t.sql + " = " + carry.Literal(t.typed, values[i])
	}
	return strings.Join(conditions, " AND ")
}

// describe words values for a person: id = 7, sku = 'kit'.
func describe(terms []term, values []any) string {
	const longest = 60
	parts := make([]string, len(terms))
	for i, t := range terms {
		text, isText := values[i].([]byte)
		class := t.typed.Class()
		switch {
		case !isText || slices.Contains([]schema.Class{schema.Integer, schema.Decimal, schema.Bit, schema.Year}, class):
			parts[i] = carry.Literal(t.typed, values[i])
		case class == schema.Bytes || !utf8.Valid(text):
			parts[i] = fmt.Sprintf("X'%X'", text)
		default:
			quoted := strconv.Quote(string(text))
			parts[i] = "'" + quoted[1:len(quoted)-1] + "'"
		}
		if runes := []rune(parts[i]); len(runes) > longest {
			parts[i] = string(runes[:longest]) + "…"
		}
		parts[i] = t.name + " = " + parts[i]
	}
	return strings.Join(parts, ", ")
}

// name lists the first few locations.
func name(locations []Location) string {
	const most = 4
	var names []string
	for _, l := range locations[:min(most, len(locations))] {
		names = append(names, l.String())
	}
	if len(locations) > most {
		names = append(names, fmt.Sprintf("and %d more", len(locations)-most))
	}
	return strings.Join(names, ", ")
}

func pointers(values []any) []any {
	targets := make([]any, len(values))
	for i := range values {
		targets[i] = &values[i]
	}
	return targets
}
