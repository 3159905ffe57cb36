// Package cutover is what a reshard and the running processes agree on: the
// state in home, the names of the tables involved, and the layout that follows.
//
// A process trusts what it has read for a [Lease]. To change tables that are in
// use, a reshard announces a hold, under which no transaction starts, and
// outwaits the lease and the open transactions. A hold is a named lock, so it
// ends with the command. One RENAME in home publishes the new tables there, the
// records and the next state; that alone decides the switch.
//
// Clocks only keep calls from failing. What keeps a late write out of the wrong
// table is a trigger, which compares the session's mark with the table's.
package cutover

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/layout"
)

// The protocol between processes. None of it may change.
const (
	Lease = 200 * time.Millisecond

	// StateTable is in home, and has one row.
	StateTable   = catalog.OwnPrefix + "reshard"
	StateColumns = "(id TINYINT NOT NULL PRIMARY KEY, attempt BIGINT NOT NULL, state LONGBLOB NOT NULL) ENGINE=InnoDB"
	// HoldLock is the name of the lock, in a statement where attempt has a value.
	HoldLock = "CONCAT('shardmysql.hold.', HEX(CRC32(DATABASE())), '.', attempt)"

	// FenceTable is in every database that a reshard has touched. Each row holds a mark.
	FenceTable   = catalog.OwnPrefix + "fence"
	FenceColumns = "(id TINYINT NOT NULL PRIMARY KEY, mark BIGINT NOT NULL) ENGINE=InnoDB"
	// RowFence is the lowest mark that may write to the tables that are being replaced.
	RowFence = 1
	// RowDrained is set when the new tables have all rows, so a snapshot that sees it sees them.
	RowDrained = 2
	// RowRenamed is set when they have their names, so a replica that has it has them.
	RowRenamed = 3

	// FencedState is the SQLSTATE of a write whose mark is too low.
	FencedState = "45SHM"
)

// Mark orders what processes know: first by switches made, then by holds that are over.
func Mark(epoch int, attempt int64) int64 { return int64(epoch)<<32 + attempt }

// State is the history of a home's layouts, and the reshard under way.
type State struct {
	// Attempt counts holds. Held says that the last one is still in force.
	Attempt int64 `json:"-"`
	Held    bool  `json:"-"`

	Epoch     int                  `json:"epoch"` // counts switches
	Tables    map[string]*History  `json:"tables"`
	Databases map[string]*Database `json:"databases"` // by alias
	Run       *Run                 `json:"run,omitempty"`
}

// History is the layouts of a table that has been moved.
type History struct {
	Current *layout.Table `json:"current"`          // nil for a plain table
	Former  []string      `json:"former,omitempty"` // as [Fingerprint] gives them
}

// Database says where a database is. It never has a login.
type Database struct {
	Name   string `json:"name,omitempty"`
	Net    string `json:"net,omitempty"`
	Addr   string `json:"addr,omitempty"`
	Beside string `json:"beside,omitempty"` // an older alias on the same server

	Switched int64    `json:"switched,omitempty"` // the mark of the last switch that touched it
	Gone     bool     `json:"gone,omitempty"`     // the layout no longer has it
	Retired  []string `json:"retired,omitempty"`  // old tables, not yet dropped
}

// Run is a reshard that has begun and not ended.
type Run struct {
	Digest string   `json:"digest"` // of its goal and of the tables' definitions
	Tables []string `json:"tables"`
	// Old and New are the physical tables under their proper names, by alias.
	Old      map[string][]string `json:"old"`
	New      map[string][]string `json:"new"`
	Switched bool                `json:"switched,omitempty"`
	Aborting bool                `json:"aborting,omitempty"`
}

// Read returns the state of the pool's database, which is empty before the first reshard.
func Read(ctx context.Context, home *sql.DB) (*State, error) {
	const query = "SELECT attempt, IS_USED_LOCK(" + HoldLock + ") IS NOT NULL, state FROM " + StateTable + " WHERE id = 1"
	s := &State{Tables: map[string]*History{}, Databases: map[string]*Database{}}
	var text []byte
	switch err := home.QueryRowContext(ctx, query).Scan(&s.Attempt, &s.Held, &text); {
	case errors.Is(err, sql.ErrNoRows), catalog.Unreadable(err):
		return s, nil
	case err != nil:
		return nil, err
	}
	if err := json.Unmarshal(text, s); err != nil {
		return nil, fmt.Errorf("shardmysql: the row in %s is damaged: %w", StateTable, err)
	}
	return s, nil
}

// Mark is what the sessions of a process that follows this state declare.
func (s *State) Mark() int64 {
	if s.Held {
		return Mark(s.Epoch, s.Attempt-1)
	}
	return Mark(s.Epoch, s.Attempt)
}

// Fenced reports whether a write was turned away for its session's mark.
func Fenced(err error) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && string(e.SQLState[:]) == FencedState
}

// Fingerprint is a table's rule as text, and "" for a plain table.
func Fingerprint(t *layout.Table) string {
	if t == nil {
		return ""
	}
	return t.Fingerprint()
}

// StagedPrefix starts the names of new tables until they are published.
const StagedPrefix = catalog.OwnPrefix + "new_"

// Staged is the name of a new table until it is published.
func Staged(table string) string { return StagedPrefix + catalog.Stem(table) }

// Retired is the name of an old table after the switch to an epoch.
func Retired(table string, epoch int) string {
	return fmt.Sprintf("%sold%d_%s", catalog.OwnPrefix, epoch, catalog.Stem(table))
}
