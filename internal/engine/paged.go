package engine

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
)

const (
	// A server sorts a UNION in a temporary table, which past this many rows a
	// shard costs more than merging pages of each shard's index.
	pagedFrom  = 200
	pagesBytes = 8 << 20 // of all shards' pages together
)

var errPageFull = errors.New("the page is full")

// paged reads a long ordered result by merging the shards' own index orders. One
// connection cannot stream several shards at once, so each is read in pages
// within one snapshot. It returns nil where that is impossible or does not pay.
func (s *scatter) paged() (*merge.Rows, error) {
	if s.Paging == nil || s.conn.explaining || s.described == nil || s.window.reach() <= pagedFrom || !s.canShareSnapshot() || s.Charset != "utf8mb4" ||
		!slices.ContainsFunc(s.groups, func(g group) bool { return len(g.shards) > 1 }) {
		return nil, nil
	}
	types, _ := s.keyTypes(s.Paging) // all are columns
	order := newSorting(s.Paging, types, len(s.Paging), true)
	if order == nil {
		return nil, nil
	}
	if s.Filtered {
		if rows, err := s.few(); rows != nil || err != nil {
			return rows, err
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
		var err error
		if starts, err = s.skip(types); err != nil {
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
func (s *scatter) skip(types []*schema.Column) (map[int][]any, error) {
	keysOnly := *s
	keysOnly.Scatter = &plan.Scatter{Items: plan.SQL(" 1"), From: s.From, Paging: slices.Clone(s.Paging)}
	for i := range keysOnly.Paging {
		keysOnly.Paging[i].Item = -1
	}
	order := newSorting(keysOnly.Paging, types, len(s.Paging), true)
	width := 1 + len(order.helpers)
	pagers, err := keysOnly.pagers(order, width, s.window.offset+1, nil)
	if err != nil {
		return nil, err
	}
	// Asking for one row more makes every pager's current row one that is not passed.
	err = merge.Each(merge.Limit(order.merge(iterators(pagers), width), s.window.offset, 1), width, func([]driver.Value) error { return nil })
	starts := map[int][]any{}
	for _, p := range pagers {
		starts[p.shard] = p.position(p.previous)
	}
	return starts, err
}

// pagers starts one for each shard, so that an error is Query's own and each
// server has its snapshot.
func (s *scatter) pagers(order *sorting, width int, reach uint64, starts map[int][]any) (pagers []*pager, err error) {
	shards := 0
	for _, g := range s.groups {
		shards += len(g.shards)
	}
	rows := 100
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

// few returns the result if the filter leaves only a few rows.
func (s *scatter) few() (*merge.Rows, error) {
	rows, err := s.unions(window{count: pagedFrom + 1})
	if rows == nil {
		return nil, err
	}
	b := &merge.Buffer{}
	err = merge.Each(rows, rows.Width(), func(row []driver.Value) error {
		if b.Add(row); len(b.Rows) > pagedFrom || b.Size > pagesBytes {
			return errPageFull
		}
		return nil
	})
	if errors.Is(err, errPageFull) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return merge.NewRows(s.described, merge.Limit(b, s.window.offset, s.window.count), 0), nil
}

