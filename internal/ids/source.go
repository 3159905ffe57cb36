package ids

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"

	"github.com/shardmysql/shardmysql/idgen"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A Source makes the IDs of one table. It is safe for concurrent use.
type Source struct {
	target    Target
	spec      idgen.Spec
	generator idgen.Generator
	encode    encoder
	skipped   atomic.Bool // a counter has been moved past the table's rows
}

// Fill sets each element of dst to a new ID in row order: an int64, string or
// []byte. shards[i] is row i's shard; shards is nil when the ID is the shard key.
// consecutive reports that the IDs are the integers first, first+1, ...
func (src *Source) Fill(ctx context.Context, dst []driver.Value, shards []int) (consecutive bool, err error) {
	if consecutive, err = src.fill(ctx, dst, shards); err != nil {
		return false, fmt.Errorf("shardmysql: table %s: making %s IDs: %w", src.target.Table, src.target.Scheme, err)
	}
	return consecutive, nil
}

func (src *Source) fill(ctx context.Context, dst []driver.Value, shards []int) (consecutive bool, err error) {
	standIn := ctx.Value(standInKey{}) != nil
	if snowflake, ok := src.generator.(*idgen.Snowflake); ok && len(shards) == 1 && !standIn {
		id, err := snowflake.NextHinting(ctx, shards[0], src.target.Shards)
		dst[0] = id
		return true, err
	}
	ids := make([]idgen.ID, len(dst))
	if standIn {
		err = src.fillStandIns(ctx, ids)
	} else if src.spec.Type == "instagram" {
		err = src.fillByShard(ctx, ids, shards)
	} else if err = src.skipExisting(ctx); err == nil {
		err = src.generator.Fill(ctx, ids)
	}
	if err != nil {
		return false, err
	}
	consecutive = true
	for i, id := range ids {
		if dst[i], err = src.encode(id); err != nil {
			return false, err
		}
		consecutive = consecutive && id.Text == "" && id.Int == ids[0].Int+int64(i)
	}
	return consecutive, nil
}

// fillByShard takes each row's instagram ID from its own shard. An ID that is the
// shard key is placed by the table's rule, so any logical shard will do for it.
func (src *Source) fillByShard(ctx context.Context, ids []idgen.ID, shards []int) error {
	if shards == nil {
		return src.fillFromShard(ctx, ids, rand.IntN(src.target.Shards))
	}
	rows := map[int][]int{}
	for row, shard := range shards {
		rows[shard] = append(rows[shard], row)
	}
	for shard, rows := range rows {
		made := make([]idgen.ID, len(rows))
		if err := src.fillFromShard(ctx, made, shard); err != nil {
			return err
		}
		for i, row := range rows {
			ids[row] = made[i]
		}
	}
	return nil
}

func (src *Source) fillFromShard(ctx context.Context, ids []idgen.ID, shard int) error {
	db, quoted, _ := src.target.Place(shard)
	spec := src.spec
	spec.Shard = shard
	if quoted != "" {
		spec.Database = strings.ReplaceAll(quoted[1:len(quoted)-1], "``", "`")
	}
	generator, err := idgen.New(db, spec)
	if err != nil {
		return err
	}
	defer generator.Close()
	return generator.Fill(ctx, ids)
}

// skipExisting moves a counter past the table's IDs before it gives its first.
func (src *Source) skipExisting(ctx context.Context) error {
	counter, ok := src.generator.(idgen.Counter)
	if !ok || src.skipped.Load() {
		return nil
	}
	highest, err := src.highest(ctx)
	if err == nil {
		counter.SkipPast(highest)
		src.skipped.Store(true)
	}
	return err
}

// highest reads the table's highest ID, which is 0 without a positive one.
func (src *Source) highest(ctx context.Context) (id int64, err error) {
	column := token.QuoteName(src.target.Column.Name)
	for shard := range src.target.Shards {
		db, database, table := src.target.Place(shard)
		if database != "" {
			table = database + "." + table
		}
		var highest sql.NullInt64
		// An unsigned ID beyond int64 is out of every counter's way.
		query := fmt.Sprintf("SELECT MAX(%s) FROM %s WHERE %[1]s <= %[3]d", column, table, int64(math.MaxInt64))
		if err := db.QueryRowContext(ctx, query).Scan(&highest); err != nil {
			return 0, fmt.Errorf("reading the highest ID of shard %d: %w", shard, err)
		}
		id = max(id, highest.Int64)
	}
	return id, nil
}

// Hint guesses the shard of the row with an ID. It is pure, and the same in
// every process.
func (src *Source) Hint(id int64) (shard int, ok bool) {
	if src.target.IsKey || id <= 0 {
		return 0, false
	}
	if snowflake, ok := src.generator.(*idgen.Snowflake); ok {
		return snowflake.Hint(id, src.target.Shards), true
	}
	if shard := idgen.InstagramShard(id); src.spec.Type == "instagram" && shard < src.target.Shards {
		return shard, true
	}
	return 0, false
}

// Observe tells a counter of an ID that the application inserts itself, so that
// later IDs of this process are greater, as under AUTO_INCREMENT. It does no I/O.
func (src *Source) Observe(id int64) {
	if counter, ok := src.generator.(idgen.Counter); ok {
		counter.SkipPast(id)
	}
}

// Predictable reports whether an application may well have inserted an ID that
// is generated later, so that even generated IDs must be checked across shards.
func (src *Source) Predictable() bool {
	_, counter := src.generator.(idgen.Counter)
	return counter || src.spec.Type == "pattern" || src.spec.Generator != nil
}
