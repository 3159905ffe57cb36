package engine

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"io"
	"math"
	"sync"
	"sync/atomic"

	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/txn"
	"github.com/shardmysql/shardmysql/router"
)

// A pager reads one shard in order, each page from after the last row of the one
// before. Of a long result it reads the next page while the caller takes this one.
type pager struct {
	*scatter
	order        *sorting
	shard, width int
	turn         *sync.Mutex // for the connection, which the server's pagers share

	page   page
	next   int       // the row of it that comes next
	before []any     // the position of the last row of the page before
	ahead  chan page // nil unless the next page is being read
	closed atomic.Bool

	// These belong to whoever reads a page.
	rows, bytes int           // what the next page may hold
	left        uint64        // rows that LIMIT can still reach
	pages       [2]merge.Page // used in turn
	filled      int
}

type page struct {
	*merge.Page
	last bool
	err  error // of one that was read ahead
}

func (p *pager) Next(row []driver.Value) error {
	if p.next == p.page.Len() && !p.page.last {
		if p.before = p.position(p.next - 1); p.ahead == nil {
			p.readAhead(p.before)
		}
		next := <-p.ahead
		if p.ahead = nil; next.err != nil {
			p.page.last = true
			return next.err
		}
		p.page, p.next = next, 0
	}
	if p.next >= p.page.Len() {
		p.next = p.page.Len() + 1
		return io.EOF
	}
	if p.ahead == nil && !p.page.last && p.next > 0 && p.left > math.MaxInt32 {
		p.readAhead(p.position(p.page.Len() - 1))
	}
	p.page.Row(p.next, row)
	p.next++
	return nil
}

// passed is the position of the row before the one that Next gave last.
func (p *pager) passed() []any {
	if p.next < 2 {
		return p.before
	}
	return p.position(p.next - 2)
}

func (p *pager) readAhead(after []any) {
	ahead := make(chan page, 1)
	p.ahead = ahead
	go func() {
		p.turn.Lock()
		defer p.turn.Unlock()
		var next page
		if !p.closed.Load() {
			var err error
			next, err = p.read(after)
			next.err = err
		}
		ahead <- next
	}()
}

func (p *pager) Close() error {
	if p.closed.Store(true); p.ahead != nil {
		<-p.ahead
		p.ahead, p.page.last = nil, true
	}
	return nil
}

// position is the values of a row's keys, as they are sent back.
func (p *pager) position(n int) []any {
	row := make([]driver.Value, p.width)
	p.page.Row(n, row)
	values := make([]any, len(p.Keys))
	for i, key := range p.Keys {
		values[i] = row[p.order.at(p.order.values[i], p.width)]
		if text, ok := values[i].([]byte); ok {
			switch key.Column.Class() {
			case schema.Integer, schema.Decimal:
				values[i] = router.Decimal(text)
			case schema.Bytes:
				values[i] = router.Hex(bytes.Clone(text))
			default:
				values[i] = string(text)
			}
		}
	}
	return values
}

func (p *pager) read(after []any) (page, error) {
	asked := min(uint64(p.rows), p.left)
	scope := p.scope(p.shard)
	if after != nil {
		scope.Filter = func(w *plan.Writer) { p.writeAfter(w, after, scope) }
	}
	rows, err := p.open(scope.Server, txn.Read, p.call(func(w *plan.Writer) {
		p.writeSelect(w, p.order, scope)
		w.SQL(" ORDER BY ")
		w.Template(p.Order, scope)
		writeLimit(w, window{count: asked})
	}))
	if err != nil {
		return page{}, err
	}
	if len(rows.Columns()) != p.width {
		_ = rows.Close() // the change is the cause
		return page{}, errors.New("shardmysql: table " + p.table.Name + " was altered during the query; run it again")
	}
	b := &p.pages[p.filled%2]
	p.filled++
	cut, err := b.Fill(rows, p.width, 2*p.bytes)
	if err != nil {
		return page{}, err
	}
	got := b.Len()
	if p.left -= uint64(got); got > 0 {
		growth := 16
		if p.left < math.MaxInt32 { // LIMIT may be reached at any row
			growth = 2
		}
		p.rows = max(1, min(p.bytes/(b.Size()/got), growth*p.rows))
	}
	return page{Page: b, last: p.left == 0 || !cut && uint64(got) < asked}, nil
}

// writeAfter writes the condition for the rows that follow a position. It is
// spelled out with OR, which the server turns into ranges of the index.
func (p *pager) writeAfter(w *plan.Writer, position []any, scope *plan.Scope) {
	compare := func(i int, operator string) {
		key, value := p.Keys[i], position[i]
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
	for last, key := range p.Keys {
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
