package engine

import (
	"bytes"
	"database/sql/driver"
	"math"
	"slices"
	"sync"

	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/plan"
)

const (
	// A server sorts a UNION in a temporary table, which past this many rows a
	// shard costs more than merging pages of each shard's index.
	pagedFrom  = 200
	pagesBytes = 8 << 20 // of all shards' pages together
)

// paged reads a long ordered result by merging the shards' own index orders. One
// connection cannot stream several shards at once, so each is read in pages
// within one snapshot. It returns nil where that is impossible or does not pay.
func (s *scatter) paged() (*merge.Rows, error) {
	if !s.Indexed || s.conn.explaining || s.described == nil || s.window.reach() <= pagedFrom || !s.canShareSnapshot() || s.Charset != "utf8mb4" ||
		!slices.ContainsFunc(s.groups, func(g group) bool { return len(g.shards) > 1 }) {
		return nil, nil
	}
	order, err := s.sorting(true)
	if order == nil {
		return nil, err
	}
	if s.Filtered {
		// The filter may leave only a few rows.
		if b, err := s.first(pagedFrom+1, pagedFrom+1); err != nil || b != nil && len(b.Rows) <= pagedFrom {
			return s.buffered(b), err
		}
	}
	if err := s.shareSnapshot(); err != nil {
		return nil, err
	}
	// The caller may reuse its arguments before the last page is read.
	s.Args = slices.Clone(s.Args)
	for i, arg := range s.Args {
		if b, ok := arg.Value.([]byte); ok {
			s.Args[i].Value = bytes.Clone(b)
		}
	}
	limit, starts := s.window, map[int][]any{}
	if limit.offset > pagedFrom {
		if starts, err = s.skip(); err != nil {
			return nil, err
		}
		limit.offset = 0
	}
	width := s.described.Width() + len(order.helpers)
	pagers, err := s.pagers(order, width, limit.reach(), starts)
	if err != nil {
		return nil, err
	}
	return merge.NewRows(s.described, merge.Limit(order.merge(iterators(pagers), width), limit.offset, limit.count), width), nil
}

// skip passes the rows before OFFSET by their keys alone, and returns the last that
// it passed in each shard.
func (s *scatter) skip() (map[int][]any, error) {
	keysOnly := *s
	keysOnly.Scatter = &plan.Scatter{Items: plan.SQL(" 1"), From: s.From, Order: s.Order, Keys: slices.Clone(s.Keys)}
	for i := range keysOnly.Keys {
		keysOnly.Keys[i].Item = -1
	}
	order, err := keysOnly.sorting(true)
	if err != nil {
		return nil, err
	}
	width := 1 + len(order.helpers)
	pagers, err := keysOnly.pagers(order, width, s.window.offset+1, nil)
	if err != nil {
		return nil, err
	}
	// Asking for one row more makes every pager's current row one that is not passed.
	err = merge.Each(merge.Limit(order.merge(iterators(pagers), width), s.window.offset, 1), width, func([]driver.Value) error { return nil })
	starts := map[int][]any{}
	for _, p := range pagers {
		starts[p.shard] = p.passed()
	}
	return starts, err
}

// pagers starts one for each shard, so that an error is Query's own and each
// server has its snapshot.
func (s *scatter) pagers(order *sorting, width int, reach uint64, starts map[int][]any) (pagers []*pager, err error) {
	shards, rows := s.shards(), 100
	if reach < math.MaxInt32 {
		rows = min(int(reach)/shards*9/8+20, 2000) // a shard's likely share
	}
	for _, g := range s.groups {
		turn := &sync.Mutex{}
		for _, shard := range g.shards {
			p := &pager{scatter: s, order: order, shard: shard, width: width, turn: turn, rows: rows, bytes: pagesBytes / shards, left: reach}
			if p.page, err = p.read(starts[shard]); err != nil {
				return nil, err
			}
			pagers = append(pagers, p)
		}
	}
	s.sent += shards
	return pagers, nil
}

func iterators(pagers []*pager) []merge.Iterator {
	all := make([]merge.Iterator, len(pagers))
	for i, p := range pagers {
		all[i] = p
	}
	return all
}
