package reshard

import (
	"context"
	"fmt"
	"math/big"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardmysql/shardmysql/internal/cutover"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// A tally sums up rows, so that those of shards can be added.
type tally struct {
	sync.Mutex
	rows, checksum big.Int
}

func (t *tally) add(ctx context.Context, s *session, query string) error {
	rows, err := s.table(ctx, query)
	if err != nil {
		return err
	}
	t.Lock()
	defer t.Unlock()
	for i, sum := range []*big.Int{&t.rows, &t.checksum} {
		n, ok := new(big.Int).SetString(rows[0][i], 10)
		if !ok {
			return s.blame(fmt.Errorf("the checksum %q is no number", rows[0][i]))
		}
		sum.Add(sum, n)
	}
	return nil
}

func (t *tally) String() string { return fmt.Sprintf("%s rows with checksum %s", &t.rows, &t.checksum) }

// tallyQuery is computed by the servers from what they store, and so shares no step with the copy.
func (m *move) tallyQuery(table string) string {
	var parts []string
	for _, column := range m.table.Columns {
		// A stored generated value is computed anew, and may depend on the session that wrote its row.
		if column.Generated != "" && !strings.Contains(m.def.Column(column.Name).SQL, ") STORED") {
			continue
		}
		c := carried(column)
		part := c.Quoted()
		switch c.Class() {
		case schema.Integer, schema.Decimal, schema.Year, schema.Date, schema.Timestamp, schema.Time:
		case schema.Float, schema.Bit:
			part = readColumn(c)
		case schema.Text, schema.Bytes, schema.JSON:
			part = "CRC32(" + part + ")"
		default:
			part = "CRC32(CAST(" + part + " AS BINARY))"
		}
		if parts = append(parts, part); c.Nullable {
			parts = append(parts, "''") // CONCAT_WS leaves a NULL out, with its comma
		}
	}
	return "SELECT COUNT(*), IFNULL(SUM(CRC32(CONCAT_WS(',', " + strings.Join(parts, ", ") + "))), 0) FROM " + table
}

// verify brings the new tables to a snapshot of the old ones, and compares them.
// The application goes on writing, and nothing else writes to the new tables.
func (j *job) verify(ctx context.Context) error {
	onReaders := func(statement string) error {
		return j.eachHost(func(h *host) error { return h.reader.exec(ctx, statement) })
	}
	for _, m := range j.moves {
		var err error
		if m.compared, err = j.storage(ctx, m); err != nil {
			return err
		}
	}
	// The snapshots of two servers can each have a row that is moving between them.
	for tries := 10; ; tries-- {
		if err := j.catchUp(ctx); err != nil {
			return err
		}
		if err := onReaders("START TRANSACTION WITH CONSISTENT SNAPSHOT"); err != nil {
			return err
		}
		stuck, err := j.drain(ctx, time.Time{})
		for _, m := range j.moves {
			if err == nil && stuck == nil {
				err = j.compare(ctx, m)
			}
		}
		if err == nil {
			err = onReaders("COMMIT")
		}
		if err != nil || stuck == nil {
			return err
		} else if tries == 0 {
			return errDuplicates(stuck)
		}
	}
}

func (j *job) compare(ctx context.Context, m *move) error {
	var old tally
	var all errgroup.Group
	all.Go(func() error {
		return j.eachHost(func(h *host) error {
			for _, source := range m.sources {
				if d := j.of(source); d.host == h {
					if err := old.add(ctx, h.reader, m.tallyQuery(d.sql(source.Table))); err != nil {
						return err
					}
				}
			}
			return nil
		})
	})
	copies := []*tally{{}}
	for i, target := range m.targets {
		if i > 0 && m.table.Broadcast() {
			copies = append(copies, &tally{})
		}
		d, sum := j.of(target), copies[len(copies)-1]
		all.Go(func() error {
			return d.write(func(w *session) error { return sum.add(ctx, w, m.tallyQuery(d.sql(cutover.Staged(target.Table)))) })
		})
	}
	if err := all.Wait(); err != nil {
		return err
	}
	for _, sum := range copies {
		if sum.String() != old.String() {
			return refusal.New(m.name, fmt.Sprintf("the old tables have %s and the new ones %s, so nothing was switched", &old, sum),
				"look for duplicate keys with shardmysql check, for a TRUNCATE during the run, and for a stored generated column that depends on the time zone; then run with --abort and start again")
		}
	}
	j.Say(fmt.Sprintf("%s: %s on both sides", m.name, &old))
	return nil
}
