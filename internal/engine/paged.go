package engine

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/txn"
	"github.com/shardmysql/shardmysql/router"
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
	order := newSorting(s.Paging, types, len(s.Keys), true)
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
	width := s.described.Width() + len(order.helpers)
	var pagers []merge.Iterator
	for _, g := range s.groups {
		for _, shard := range g.shards {
			pagers = append(pagers, &pager{scatter: s, order: order, shard: shard, width: width, left: s.window.reach()})
		}
	}
	for _, p := range pagers {
		// All start now, so that an error is Query's and each server has its snapshot.
		if err := p.(*pager).start(len(pagers)); err != nil { //nolint:errcheck // made above
			return nil, err
		}
	}
	s.sent += len(pagers)
	return merge.NewRows(s.described, merge.Limit(order.merge(pagers, width), s.window.offset, s.window.count), width), nil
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

// A pager reads one shard in order, each page from after the last row of the one before.
type pager struct {
	*scatter
	order        *sorting
	shard, width int
	page         *merge.Buffer
	rows, bytes  int    // what the next page may hold
	left         uint64 // rows that LIMIT can still reach
	ended        bool
}

func (p *pager) start(shards int) error {
	p.bytes, p.rows = pagesBytes/shards, 100
	if p.left < math.MaxInt32 {
		p.rows = min(int(p.left)/shards*9/8+20, 1000) // its likely share
	}
	return p.read(nil)
}

func (p *pager) Next(row []driver.Value) error {
	err := p.page.Next(row)
	if err == nil || p.ended {
		return err
	}
	if err := p.read(p.page.Rows[len(p.page.Rows)-1]); err != nil {
		return err
	}
	return p.page.Next(row)
}

func (p *pager) Close() error { return nil }

func (p *pager) read(after []driver.Value) error {
	asked := min(uint64(p.rows), p.left)
	scope := p.scope(p.shard)
	if after != nil {
		scope.Filter = func(w *plan.Writer) { p.writeAfter(w, after, scope) }
	}
	rows, err := p.open(scope.Server, txn.Read, p.call(func(w *plan.Writer) {
		p.writeSelect(w, p.order, scope)
		w.SQL(" ORDER BY ")
		for i, key := range p.Paging {
			w.Comma(i)
			if w.Template(key.SQL, scope); key.Descending {
				w.SQL(" DESC")
			}
		}
		writeLimit(w, window{count: asked})
	}))
	if err != nil {
		return err
	}
	if len(rows.Columns()) != p.width {
		_ = rows.Close() // the change is the cause
		return errors.New("shardmysql: table " + p.table.Name + " was altered during the query; run it again")
	}
	p.page = &merge.Buffer{}
	err = merge.Each(rows, p.width, func(row []driver.Value) error {
		if p.page.Add(row); p.page.Size > 2*p.bytes {
			return errPageFull
		}
		return nil
	})
	got := len(p.page.Rows)
	p.left -= uint64(got)
	if p.ended = p.left == 0 || err == nil && uint64(got) < asked; got > 0 {
		p.rows = max(1, min(p.bytes/(p.page.Size/got), 16*p.rows))
		if p.window.count < math.MaxInt32 {
			p.rows = min(p.rows, 2*got)
		}
	}
	if errors.Is(err, errPageFull) || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// writeAfter writes the condition for the rows that follow one in the order. It is
// spelled out with OR, which the server turns into ranges of the index.
func (p *pager) writeAfter(w *plan.Writer, row []driver.Value, scope *plan.Scope) {
	compare := func(i int, operator string) {
		key := p.Paging[i]
		value := row[p.order.at(p.order.values[i], p.width)]
		if text, ok := value.([]byte); ok {
			switch key.Column.Class() {
			case schema.Integer, schema.Decimal:
				value = router.Decimal(text)
			case schema.Bytes:
				value = router.Hex(text)
			default:
				value = string(text)
			}
		}
		w.SQL("(")
		w.Template(key.SQL, scope)
		switch {
		case value != nil:
			w.SQL(operator)
			if w.Computed(value); operator == " < " && key.Column.Nullable {
				w.SQL(" OR ")
				w.Template(key.SQL, scope)
				w.SQL(" <=> NULL")
			}
		case operator == " < ":
			w.SQL(" < NULL") // nothing comes before NULL
		case operator == " > ":
			w.SQL(" IS NOT NULL")
		default:
			w.SQL(" <=> NULL")
		}
		w.SQL(")")
	}
	w.SQL("(FALSE")
	for last, key := range p.Paging {
		w.SQL(" OR ")
		for i := range last {
			compare(i, " = ")
			w.SQL(" AND ")
		}
		if key.Descending {
			compare(last, " < ")
		} else {
			compare(last, " > ")
		}
	}
	w.SQL(")")
}
