package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/engine"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/schema"
)

const (
	// countUpTo is the size of a table's share of a server up to which its rows
	// are counted, and not estimated.
	countUpTo = 1_000_000
	// skewLimit is the ratio of the fullest shard to the mean that is worth a remark.
	skewLimit = 1.5
)

// Status is the state of the shards, the ID workers and the commits.
type Status struct {
	Tables     []*TableStatus `json:"tables"`
	Leases     []Lease        `json:"leases"`
	Unresolved []Branch       `json:"unresolved"`
	// Errors say what could not be read.
	Errors []string `json:"errors"`
}

// TableStatus sums the shards that could be read.
type TableStatus struct {
	Name      string `json:"name"`
	Key       string `json:"key,omitempty"`
	By        string `json:"by,omitempty"`
	Broadcast bool   `json:"broadcast,omitempty"`
	Size
	// Skew is the rows of the fullest shard over the mean. Skewed says that this is
	// more than chance would give, under a rule that should spread rows evenly.
	Skew   float64       `json:"skew"`
	Skewed bool          `json:"skewed"`
	Shards []ShardStatus `json:"shards"`
}

// Size is the rows of a table, and the bytes of its data and indexes.
type Size struct {
	Rows      int64 `json:"rows"`
	Estimated bool  `json:"estimated"` // the rows; bytes always are
	Bytes     int64 `json:"bytes"`
}

// Add includes another size.
func (s *Size) Add(other Size) {
	s.Rows, s.Bytes, s.Estimated = s.Rows+other.Rows, s.Bytes+other.Bytes, s.Estimated || other.Estimated
}

// ShardStatus is one shard or copy.
type ShardStatus struct {
	Location
	State State `json:"state"`
	Size
}

// State says whether a shard could be measured.
type State string

// The states.
const (
	Present     State = "ok"
	Absent      State = "missing"
	Unreachable State = "unreachable"
)

// A Lease is a snowflake worker number that a process holds.
type Lease struct {
	Layout string    `json:"layout"` // epoch/machine bits/sequence bits
	Worker int64     `json:"worker"`
	Until  time.Time `json:"until"`
}

// ReadStatus measures the named tables, or all. With exact, it counts the rows of
// large tables too. What a server's failure hides is left out, and noted in Errors.
func ReadStatus(ctx context.Context, e *engine.Engine, names []string, exact bool) (*Status, error) {
	configs, err := pick(e.Layout(), names)
	if err != nil {
		return nil, err
	}
	status := &Status{Tables: []*TableStatus{}, Leases: []Lease{}}
	var periodsErr error
	for _, config := range configs {
		if periodsErr == nil {
			periodsErr = learnPeriods(ctx, e, config)
		}
		t := &TableStatus{Name: config.Table, Key: config.Key, By: config.By, Broadcast: config.Broadcast, Shards: []ShardStatus{}}
		for _, l := range locations(e, config) {
			t.Shards = append(t.Shards, ShardStatus{Location: l, State: Unreachable})
		}
		status.Tables = append(status.Tables, t)
	}
	errs := make([]error, len(e.Layout().Servers))
	var servers sync.WaitGroup
	for server := range errs {
		servers.Go(func() {
			own := newSessions(e)
			defer own.close()
			errs[server] = own.with(ctx, server, func(s *session) error { return status.read(ctx, e.Layout(), s, server, exact) })
		})
	}
	var unresolvedErr error
	status.Unresolved, unresolvedErr = unresolved(ctx, e)
	servers.Wait()
	for _, t := range status.Tables {
		t.sum()
	}
	status.Errors = messages(errors.Join(append(errs, periodsErr, unresolvedErr)...))
	return status, ctx.Err()
}

func learnPeriods(ctx context.Context, e *engine.Engine, config *layout.Table) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := e.Catalog().LearnPeriods(ctx, config); err != nil {
		return fmt.Errorf("the periods of %s are unknown: %w", config.Table, err)
	}
	return nil
}

// locations is where a table is. Only its periods, if it has any, need home's word.
func locations(e *engine.Engine, config *layout.Table) (all []Location) {
	for i, site := range e.Catalog().Sites(config) {
		all = append(all, locate(i, schema.Place{Server: site.Server, Database: site.Alias, Name: site.SQL()}))
	}
	return all
}

// read fills in what one server knows.
func (status *Status) read(ctx context.Context, l *layout.Layout, s *session, server int, exact bool) error {
	sizes := estimates{layout: l, session: s}
	for _, t := range status.Tables {
		var own []*ShardStatus
		var total Size
		for i := range t.Shards {
			shard := &t.Shards[i]
			if shard.server != server {
				continue
			}
			size, exists, err := sizes.of(ctx, shard.Location)
			if err != nil {
				return err
			}
			if shard.State = Absent; exists {
				shard.State, shard.Size, own = Present, size, append(own, shard)
				total.Add(size)
			}
		}
		if total.Rows > countUpTo && !exact {
			continue
		}
		for _, shard := range own {
			if err := s.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+shard.quoted).Scan(&shard.Rows); err != nil {
				return err
			}
			shard.Estimated = false
		}
	}
	if server != home {
		return nil
	}
	return status.readLeases(ctx, s)
}

// estimates are one server's statistics, read a database at a time.
type estimates struct {
	layout  *layout.Layout
	session *session
	read    map[string]map[string]Size
}

func (e *estimates) of(ctx context.Context, l Location) (size Size, exists bool, err error) {
	tables := e.read[l.Database]
	if tables == nil {
		const query = "SELECT TABLE_NAME, IFNULL(TABLE_ROWS, 0), IFNULL(DATA_LENGTH + INDEX_LENGTH, 0) FROM information_schema.TABLES WHERE TABLE_SCHEMA = "
		database, args := e.layout.Databases[l.Database].Name, []any(nil)
		which := "DATABASE()"
		if database != "" {
			which, args = "?", []any{database}
		}
		var name string
		tables, size.Estimated = map[string]Size{}, true
		if err := e.session.each(ctx, query+which, args, []any{&name, &size.Rows, &size.Bytes}, func() { tables[name] = size }); err != nil {
			return Size{}, false, err
		}
		if e.read == nil {
			e.read = map[string]map[string]Size{}
		}
		e.read[l.Database] = tables
	}
	if size, exists = tables[l.Table]; !exists {
		size, exists = tables[strings.ToLower(l.Table)] // under lower_case_table_names = 1
	}
	return size, exists, nil
}

func (status *Status) readLeases(ctx context.Context, s *session) error {
	const query = "SELECT layout, worker, reserved_until FROM _shardmysql_workers WHERE reserved_until > UNIX_TIMESTAMP(NOW(3)) * 1000 ORDER BY layout, worker"
	var lease Lease
	var until int64
	err := s.each(ctx, query, nil, []any{&lease.Layout, &lease.Worker, &until}, func() {
		lease.Until = time.UnixMilli(until).UTC()
		status.Leases = append(status.Leases, lease)
	})
	if catalog.Missing(err) {
		return nil
	}
	return err
}

// ByRows lists the shards that could be read, fullest first.
func (t *TableStatus) ByRows() []ShardStatus {
	present := slices.DeleteFunc(slices.Clone(t.Shards), func(s ShardStatus) bool { return s.State != Present })
	slices.SortStableFunc(present, func(a, b ShardStatus) int { return cmp.Compare(b.Rows, a.Rows) })
	return present
}

func (t *TableStatus) sum() {
	present := t.ByRows()
	for _, shard := range present {
		if t.Add(shard.Size); t.Broadcast {
			return // one copy is the whole table
		}
	}
	if t.Rows == 0 {
		return
	}
	fullest, mean := float64(present[0].Rows), float64(t.Rows)/float64(len(present))
	t.Skew = math.Round(100*fullest/mean) / 100
	// By chance a shard's rows stray from the mean by about its square root.
	t.Skewed = t.By != "range" && t.By != "time" && t.Skew >= skewLimit && fullest-mean > 5*math.Sqrt(mean)+5
}
