package merge

import (
	"database/sql/driver"
	"errors"
	"io"
)

// Page is rows in memory that one goroutine fills and another reads. Unlike a
// Buffer's they lie flat and without pointers: following those from another core,
// and tracing them in every collection, cost more than reading the rows did.
type Page struct {
	width  int
	cells  []cell
	bytes  []byte
	others []driver.Value // NULL apart, whatever is neither an int64 nor bytes
}

type cell struct {
	n      int64 // the value, or where it begins
	length int32
	kind   cellKind
}

type cellKind uint8

const (
	nullCell cellKind = iota
	intCell
	bytesCell
	otherCell
)

// Len is the number of rows.
func (p *Page) Len() int { return len(p.cells) / max(p.width, 1) }

// Size is roughly the rows' bytes.
func (p *Page) Size() int { return 16*len(p.cells) + len(p.bytes) + 40*len(p.others) }

// Fill overwrites the page with the rows of a source, and closes that. It stops
// short, and says so, once the page has grown past size.
func (p *Page) Fill(source Iterator, width, size int) (cut bool, err error) {
	*p = Page{width: width, cells: p.cells[:0], bytes: p.bytes[:0], others: p.others[:0]}
	row := make([]driver.Value, width)
	for err == nil && p.Size() <= size {
		if err = source.Next(row); err == nil {
			p.add(row)
		}
	}
	if closeErr := source.Close(); err == nil || errors.Is(err, io.EOF) {
		return err == nil, closeErr
	}
	return false, err
}

func (p *Page) add(row []driver.Value) {
	for _, value := range row {
		var c cell
		switch v := value.(type) {
		case nil:
		case int64:
			c = cell{kind: intCell, n: v}
		case []byte:
			c = cell{kind: bytesCell, n: int64(len(p.bytes)), length: int32(len(v))}
			p.bytes = append(p.bytes, v...)
		default:
			c = cell{kind: otherCell, n: int64(len(p.others))}
			p.others = append(p.others, value)
		}
		p.cells = append(p.cells, c)
	}
}

// Row reads row i. Its bytes last until the page is filled again.
func (p *Page) Row(i int, row []driver.Value) {
	for n, c := range p.cells[i*p.width : (i+1)*p.width] {
		switch c.kind {
		case nullCell:
			row[n] = nil
		case intCell:
			row[n] = c.n
		case bytesCell:
			if end := c.n + int64(c.length); end > 0 {
				row[n] = p.bytes[c.n:end:end]
			} else {
				row[n] = []byte{} // and not nil, which would be NULL
			}
		case otherCell:
			row[n] = p.others[c.n]
		}
	}
}
