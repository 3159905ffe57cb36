package engine

import (
	"database/sql/driver"
	"errors"
	"math"

	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/plan"
)

var errNotSettled = errors.New("the first rows do not settle the query")

// hoping answers ORDER BY ... LIMIT n by asking each shard for little more than its
// share of n, since most of the work is in the rows that do not make it. It returns
// nil if a shard may have had more to give.
func (s *scatter) hoping() (*merge.Rows, error) {
	reach := s.window.reach()
	mean := float64(reach) / float64(s.shards())
	share := max(3, uint64(mean+3*math.Sqrt(mean)+2.3)) // rarely too few for rows that are spread at random
	if len(s.Keys) == 0 || s.Lock != "" || s.described == nil || s.conn.explaining || reach > 2000 || 3*share > 2*reach || !s.plan.Spread.Worth() {
		return nil, nil
	}
	b, err := s.first(reach, share)
	s.plan.Spread.Score(b != nil)
	return s.buffered(b), err
}

// first reads the query's first n rows into memory, with at most perShard from a
// shard. It returns nil if they are too large, or if that limit may have held one back.
func (s *scatter) first(n, perShard uint64) (*merge.Buffer, error) {
	order, err := s.sorting(len(s.groups) > 1)
	if order == nil {
		return nil, err
	}
	marked := *s
	marked.marked = true
	order.helpers = append(order.helpers, plan.Gap(plan.Cell, 0).Wrap(", ", " AS "+plan.Helper("shard", 0)))
	rows, source, err := marked.unions(order, window{count: n}, perShard)
	if err != nil {
		return nil, err
	}
	b, given, width := &merge.Buffer{}, map[driver.Value]uint64{}, len(rows.Columns())
	err = merge.Each(source, width, func(row []driver.Value) error {
		given[row[width-1]]++
		if b.Add(row[:width-len(order.helpers)]); b.Size > pagesBytes || given[row[width-1]] == perShard && perShard < n {
			return errNotSettled
		}
		return nil
	})
	if errors.Is(err, errNotSettled) || err == nil && width-len(order.helpers) != s.described.Width() {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return b, nil
}

// buffered presents what first has read, or returns nil for nothing.
func (s *scatter) buffered(b *merge.Buffer) *merge.Rows {
	if b == nil {
		return nil
	}
	return merge.NewRows(s.described, merge.Limit(b, s.window.offset, s.window.count), 0)
}
