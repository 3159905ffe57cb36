package reshard

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/cutover"
	"github.com/shardmysql/shardmysql/internal/schema"
)

const (
	chunkRows = 16384

	progressTable   = cutover.StateTable + "_progress"
	progressColumns = "(table_name VARBINARY(256) NOT NULL, shard INT NOT NULL, position LONGBLOB NOT NULL, PRIMARY KEY (table_name, shard)) ENGINE=InnoDB"
)

// A position is how far an old table has been copied.
type position struct {
	After key   `json:"after,omitempty"`
	Rows  int64 `json:"rows"`
	Done  bool  `json:"done,omitempty"`
}

// literal is what a key may hold. Others can write to home, and must not make this login run their SQL.
var literal = regexp.MustCompile(`^(_\w+ X'[0-9a-f]*'|-?[0-9.]+(e[-+]\d+)?)$`)

func (j *job) position(ctx context.Context, m *move, source catalog.Site) (at position, err error) {
	home := j.home()
	text, err := home.admin.value(ctx, fmt.Sprintf("SELECT position FROM %s WHERE table_name = X'%x' AND shard = %d", home.sql(progressTable), m.name, source.Shard))
	if err != nil || text == "" {
		return at, err
	}
	err = json.Unmarshal([]byte(text), &at)
	if err != nil || len(at.After) > len(m.codec.primary) || slices.ContainsFunc(at.After, func(value string) bool { return !literal.MatchString(value) }) {
		return at, fmt.Errorf("shardmysql: table %s: its row in %s is damaged; run with --abort, then start again", m.name, progressTable)
	}
	return at, nil
}

func (j *job) savePosition(ctx context.Context, m *move, source catalog.Site, at position) error {
	text, err := json.Marshal(at)
	if err != nil {
		return err
	}
	home := j.home()
	return home.admin.exec(ctx, fmt.Sprintf("REPLACE INTO %s VALUES (X'%x', %d, X'%x')", home.sql(progressTable), m.name, source.Shard, text))
}

// copy copies the rows that are not yet copied. It takes no locks in the old
// tables: a row that changes meanwhile is in the log.
func (j *job) copy(ctx context.Context) error {
	var total, copied int64
	positions := map[catalog.Site]position{}
	for _, m := range j.moves {
		total += m.rows
		for _, source := range m.sources {
			at, err := j.position(ctx, m, source)
			if err != nil {
				return err
			}
			positions[source], copied = at, copied+at.Rows
		}
	}
	start, before := time.Now(), copied
	j.Progress(copied, max(total, copied))
	pace := func(rows int64) error {
		copied += rows
		j.Progress(copied, max(total, copied))
		if j.Rate == 0 {
			return nil
		}
		return sleep(ctx, time.Until(start.Add(time.Duration(float64(copied-before)/float64(j.Rate)*float64(time.Second)))))
	}
	for _, m := range j.moves {
		for _, source := range m.sources {
			into := &sink{fleet: j.fleet, move: m}
			if err := into.finish(ctx, j.copyTable(ctx, into, source, positions[source], pace)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *job) copyTable(ctx context.Context, into *sink, source catalog.Site, at position, pace func(rows int64) error) error {
	m, limit := into.move, int64(chunkRows)
	if j.Rate > 0 {
		limit = min(limit, max(j.Rate/10, 1))
	}
	for !at.Done {
		clause := fmt.Sprintf("ORDER BY %s LIMIT %d", schema.ColumnList(m.codec.primary), limit)
		if at.After != nil {
			clause = "WHERE " + m.codec.after(at.After) + " " + clause
		}
		rows := int64(0)
		err := into.pour(ctx, j.of(source), source.Table, clause, func(primary []driver.Value) {
			if rows++; rows == limit {
				at.After = m.codec.key(primary)
			}
		})
		if err != nil {
			return err
		}
		at.Rows, at.Done = at.Rows+rows, rows < limit
		reached := at
		if err := into.flush(ctx, func() error { return j.savePosition(ctx, m, source, reached) }); err != nil {
			return err
		}
		if err := pace(rows); err != nil {
			return err
		}
	}
	return nil
}
