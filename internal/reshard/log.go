package reshard

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/cutover"
	"github.com/shardmysql/shardmysql/internal/refusal"
)

const (
	logPrefix = catalog.OwnPrefix + "log_"
	// logEntry numbers a log's rows, by UUID_SHORT. An AUTO_INCREMENT column would
	// lock the whole log for the length of an UPDATE, and so deadlock the application.
	logEntry = catalog.OwnPrefix + "entry"
	logBatch = 500 // MariaDB turns a list of 1,000 into a subquery
)

// logName is the table, beside a logical table's old ones, that lists the primary keys of changed rows.
func logName(table string) string { return logPrefix + catalog.Stem(table) }

func (m *move) createLog(d *database) string {
	columns := []string{logEntry + " BIGINT UNSIGNED NOT NULL PRIMARY KEY"}
	for _, c := range m.codec.primary {
		column := c.Quoted() + " " + c.ColumnType
		if c.DataType == "timestamp" {
			column = c.Quoted() + " DECIMAL(17,6)"
		} else if c.Collation != "" {
			column += " CHARACTER SET " + c.Charset + " COLLATE " + c.Collation
		}
		columns = append(columns, column+" NULL")
	}
	return "CREATE TABLE IF NOT EXISTS " + d.sql(logName(m.name)) + " (" + strings.Join(columns, ", ") + ") ENGINE=InnoDB"
}

// logged lists the databases that have a log of the move.
func (j *job) logged(m *move) (databases []*database) {
	for _, source := range m.sources {
		if d := j.of(source); !slices.Contains(databases, d) {
			databases = append(databases, d)
		}
	}
	return databases
}

// replay goes through the logs once, and makes each row that they name what the
// readers see of it. So the order of entries, and of commits, does not matter.
// Entries whose rows met a taken unique key stay, and stuck is their table.
// It gives up with errBusy at the deadline, unless that is zero.
func (j *job) replay(ctx context.Context, deadline time.Time) (entries int, stuck *move, err error) {
	for _, m := range j.moves {
		for _, d := range j.logged(m) {
			for after, full := "0", true; full; {
				numbers, keys, err := m.readLog(ctx, d, after)
				if err != nil {
					return 0, nil, err
				} else if len(numbers) == 0 {
					break
				}
				if entries += len(numbers); entries > logBatch && !deadline.IsZero() && time.Now().After(deadline) {
					return 0, nil, errBusy
				}
				after, full = numbers[len(numbers)-1], len(numbers) == logBatch
				whole, err := j.refresh(ctx, m, keys)
				if err == nil && whole {
					// A scan would wait for the entries of open transactions.
					err = d.admin.exec(ctx, fmt.Sprintf("DELETE l FROM %s AS l FORCE INDEX (PRIMARY) WHERE %s IN (%s)", d.sql(logName(m.name)), logEntry, strings.Join(numbers, ",")))
				} else {
					stuck = m
				}
				if err != nil {
					return 0, nil, err
				}
			}
		}
	}
	return entries, stuck, nil
}

func (m *move) readLog(ctx context.Context, d *database, after string) (numbers []string, keys []key, err error) {
	list := []string{"CAST(" + logEntry + " AS BINARY)"}
	for _, c := range m.codec.primary {
		if c.DataType == "timestamp" {
			list = append(list, fmt.Sprintf("IF(%s > 0, CAST(FROM_UNIXTIME(%[1]s) AS CHAR), '0000-00-00 00:00:00')", c.Quoted()))
		} else {
			list = append(list, readColumn(c))
		}
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s > %s ORDER BY %[3]s LIMIT %[5]d", strings.Join(list, ", "), d.sql(logName(m.name)), logEntry, after, logBatch)
	err = d.reader.each(ctx, backend.Call{SQL: query, Prepared: true}, func(row []driver.Value) error {
		numbers, keys = append(numbers, fmt.Sprintf("%s", row[0])), append(keys, m.codec.key(row[1:]))
		return nil
	})
	return numbers, keys, err
}

// refresh copies rows again. It looks in every shard on both sides, since a row may
// have changed its old key or its new one.
func (j *job) refresh(ctx context.Context, m *move, keys []key) (whole bool, err error) {
	where := "WHERE " + m.codec.among(keys)
	var targets errgroup.Group
	for _, target := range m.targets {
		d := j.of(target)
		targets.Go(func() error {
			return d.write(func(w *session) error {
				return w.exec(ctx, "DELETE FROM "+d.sql(cutover.Staged(target.Table))+" "+where)
			})
		})
	}
	if err := targets.Wait(); err != nil {
		return false, err
	}
	into := &sink{fleet: j.fleet, move: m}
	for _, source := range m.sources {
		if err = into.pour(ctx, j.of(source), source.Table, where, nil); err != nil {
			break
		}
	}
	err = into.finish(ctx, err)
	return into.skipped.Load() == 0, err
}

// catchUp replays until little is left.
func (j *job) catchUp(ctx context.Context) error {
	for last := -1; ; {
		entries, stuck, err := j.replay(ctx, time.Time{})
		if err != nil || entries < logBatch || stuck != nil && last >= 0 && entries >= last {
			return err
		}
		last = entries
	}
}

// drain replays logs that no longer change, as the readers see them. After one pass
// no outdated row is left to hold a unique key, so what sticks in a second is a duplicate.
func (j *job) drain(ctx context.Context, deadline time.Time) (stuck *move, err error) {
	if _, stuck, err = j.replay(ctx, deadline); err == nil && stuck != nil {
		_, stuck, err = j.replay(ctx, deadline)
	}
	return stuck, err
}

func errDuplicates(m *move) error {
	return refusal.New(m.name, "rows of different old shards have the same unique key, or fail a constraint",
		"find them with shardmysql check and mend them, then run this again")
}
