package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/router"
)

// The stored format. A table's layout is its row of the highest generation.
const (
	createVersion = "CREATE TABLE IF NOT EXISTS _shardmysql_schema (id TINYINT NOT NULL PRIMARY KEY, version BIGINT NOT NULL) ENGINE=InnoDB"
	readVersion   = "SELECT version FROM _shardmysql_schema WHERE id = 1"

	createRecords = "CREATE TABLE IF NOT EXISTS _shardmysql_layouts (table_name VARBINARY(256) NOT NULL, " +
		"generation INT NOT NULL, record LONGBLOB NOT NULL, PRIMARY KEY (table_name, generation)) ENGINE=InnoDB"
)

// A Record is what home knows of a sharded or broadcast table.
type Record struct {
	Generation int               `json:"-"`
	Rule       string            `json:"rule"`                // the rule's fingerprint
	Layout     *router.Rule      `json:"layout,omitempty"`    // the rule itself
	Databases  map[string]string `json:"databases,omitempty"` // names by alias, without home's, which a restore may change
	Key        *KeyType          `json:"key,omitempty"`
	// Definition is the digest of the first shard when the shape last matched it.
	Definition string   `json:"definition,omitempty"`
	Pending    *Pending `json:"pending,omitempty"`
	// Periods is in the order of the serials.
	Periods []PeriodTable `json:"periods,omitempty"`
	// Moving is set from the switch of a reshard until it has tidied up.
	Moving bool `json:"moving,omitempty"`
}

// KeyType is the shard key's type, on which placement depends.
type KeyType struct {
	Name       string `json:"name"`
	DataType   string `json:"dataType"`
	ColumnType string `json:"columnType"`
	Charset    string `json:"charset,omitempty"`
	Collation  string `json:"collation,omitempty"`
	Length     int64  `json:"length,omitempty"`
	Precision  int    `json:"precision,omitempty"`
	Scale      int    `json:"scale,omitempty"`
}

// Pending is DDL that has begun and not ended.
type Pending struct {
	Verb      string `json:"verb"` // CREATE, ALTER or DROP
	Statement []byte `json:"statement"`
	// The rest is for ALTER.
	Shape      []byte `json:"shape,omitempty"` // the logical definition before it
	ShapeFirst bool   `json:"shapeFirst,omitempty"`
	Clock      string `json:"clock,omitempty"` // @@timestamp, for the defaults of new columns
	Undoing    bool   `json:"undoing,omitempty"`
	Done       int    `json:"done,omitempty"` // of its steps
	// Before is the digest that the next step's table had before that step. If
	// it has another now, the step was taken.
	Before string `json:"before,omitempty"`
}

// Unfinished reports whether DDL with this verb has begun and not ended.
func (r *Record) Unfinished(verb string) bool {
	return r != nil && r.Pending != nil && r.Pending.Verb == verb
}

// absent reports whether the table is only partly made or partly dropped. A
// DROP takes effect when the shape goes.
func (r *Record) absent(shaped bool) bool {
	return r.Unfinished("CREATE") || r.Unfinished("DROP") && !shaped
}

// NewRecord describes a table as it is configured. The key is nil for a broadcast table.
func (c *Catalog) NewRecord(t *layout.Table, key *router.Column) *Record {
	r := &Record{Generation: 1, Rule: t.Fingerprint(), Layout: new(t.Rule), Databases: map[string]string{}, Key: (*KeyType)(key)}
	if t.Timed() {
		*r.Layout = t.WithPeriods(nil)
	}
	for _, alias := range t.Used() {
		if name := c.layout.Databases[alias].Name; alias != router.Home && name != "" {
			r.Databases[alias] = name
		}
	}
	return r
}

const moveByHand = "if the rows were moved by other means, delete the table's row from _shardmysql_layouts"

// checkRule compares the configuration with a record, which may be nil.
func (c *Catalog) checkRule(t *layout.Table, r *Record) error {
	if r == nil {
		return nil
	}
	if rule := t.Fingerprint(); rule != r.Rule {
		return refusal.New(t.Table, fmt.Sprintf("its rows are laid out by %q, but the config says %q", r.Rule, rule),
			"restore the config, and move the rows with shardmysql reshard; or "+moveByHand)
	}
	for alias, recorded := range r.Databases {
		if name := c.layout.Databases[alias].Name; name != "" && name != recorded {
			return refusal.New(t.Table, fmt.Sprintf("its rows were laid out with %q as database %s, but the config says %q", recorded, alias, name),
				"restore the config, or "+moveByHand)
		}
	}
	return nil
}

// Holds reports whether rows placed under the recorded key are still in their
// shards under this one.
func (r *Record) Holds(t *layout.Table, key router.Column) bool {
	if r == nil || r.Key == nil || router.Column(*r.Key) == key {
		return true
	}
	recorded, err := router.New(&t.Rule, router.Column(*r.Key))
	return err == nil && recorded.SamePlacement(key)
}

func (k KeyType) String() string {
	if k.Collation == "" {
		return k.ColumnType
	}
	return k.ColumnType + " COLLATE " + k.Collation
}

// Unconfigured is the error for a name that home has on record as sharded or
// broadcast while the config does not. For any other name it is nil.
func (s *Snapshot) Unconfigured(name string) error {
	if r := s.records[name]; r != nil && s.catalog.layout.Tables[name] == nil {
		return refusal.New(name, fmt.Sprintf("its rows are laid out by %q, but the config does not name it", r.Rule),
			"add it to the config, or "+moveByHand)
	}
	return nil
}

// A querier is a pool or one of its connections.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func readRecords(ctx context.Context, q querier) (map[string]*Record, error) {
	records := map[string]*Record{}
	err := each(ctx, q, "SELECT table_name, generation, record FROM _shardmysql_layouts ORDER BY generation", nil, func(rows *sql.Rows) error {
		var name, text string
		r := &Record{}
		if err := rows.Scan(&name, &r.Generation, &text); err != nil {
			return err
		}
		if err := json.Unmarshal([]byte(text), r); err != nil {
			return fmt.Errorf("the row of table %s in _shardmysql_layouts is damaged: %w", name, err)
		}
		records[name] = r
		return nil
	})
	if Unreadable(err) {
		err = nil
	}
	return records, err
}

func writeRecord(ctx context.Context, q querier, table string, r *Record) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return execOrCreate(ctx, q, createRecords, fmt.Sprintf("REPLACE INTO _shardmysql_layouts VALUES (X'%x', %d, X'%x')", table, r.Generation, text))
}

// bumpVersion picks a random version, which unlike a counter does not come
// again after home is dropped or restored.
func bumpVersion(ctx context.Context, q querier) error {
	return execOrCreate(ctx, q, createVersion, fmt.Sprintf("REPLACE INTO _shardmysql_schema VALUES (1, %d)", rand.Int64()|1)) //nolint:gosec // no secret
}

func execOrCreate(ctx context.Context, q querier, create, statement string) error {
	_, err := q.ExecContext(ctx, statement)
	if !Missing(err) {
		return err
	}
	if _, err = q.ExecContext(ctx, create); err == nil {
		_, err = q.ExecContext(ctx, statement)
	}
	return err
}

func each(ctx context.Context, q querier, query string, args []any, scan func(*sql.Rows) error) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
