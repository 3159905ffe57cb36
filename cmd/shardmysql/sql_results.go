package main

import (
	"bufio"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/shardmysql/shardmysql/internal/merge"
)

// eachRow gives f every row as nil, json.Number and string values.
func eachRow(rows merge.Typed, f func([]any) error) error {
	values := make([]driver.Value, len(rows.Columns()))
	for {
		if err := rows.Next(values); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		row := make([]any, len(values))
		for i, value := range values {
			_, digits, _ := rows.ColumnTypePrecisionScale(i)
			row[i] = cell(value, rows.ColumnTypeDatabaseTypeName(i), digits)
		}
		if err := f(row); err != nil {
			return err
		}
	}
}

// cell is the same whatever the protocol and the DSN's parseTime.
func cell(value any, typeName string, digits int64) any {
	switch v := value.(type) {
	case nil:
		return nil
	case bool:
		return map[bool]json.Number{false: "0", true: "1"}[v]
	case time.Time:
		layout := time.DateTime
		if typeName == "DATE" {
			layout = time.DateOnly
		} else if digits > 0 {
			layout += "." + strings.Repeat("0", int(min(digits, 6)))
		}
		if v.IsZero() {
			return "0000-00-00 00:00:00.000000"[:len(layout)]
		}
		return v.Format(layout)
	case []byte:
		switch {
		case typeName == "DECIMAL" || strings.HasSuffix(typeName, "BIGINT"):
			if json.Valid(v) { // as it is not with ZEROFILL
				return json.Number(v)
			}
		case strings.HasSuffix(typeName, "BINARY") || strings.HasSuffix(typeName, "BLOB") || typeName == "BIT" || typeName == "GEOMETRY" || !utf8.Valid(v):
			return fmt.Sprintf("0x%X", v)
		}
		return string(v)
	case string:
		return cell([]byte(v), typeName, digits)
	}
	text, _ := json.Marshal(value) // a finite number
	return json.Number(text)
}

func counts(result driver.Result) (affected, id int64) {
	// A statement that has no ID to tell may say so with an error.
	affected, _ = result.RowsAffected()
	id, _ = result.LastInsertId()
	return affected, id
}

// jsonResults prints one object a line.
type jsonResults struct{ out *bufio.Writer }

func (r jsonResults) Done(result driver.Result) error {
	var affected, id int64
	if result != nil {
		affected, id = counts(result)
	}
	fmt.Fprintf(r.out, "{\"rowsAffected\":%d,\"lastInsertId\":%d}\n", affected, id)
	return r.out.Flush()
}

func (r jsonResults) Rows(rows merge.Typed) error {
	columns := rows.Columns()
	names, _ := json.Marshal(columns)
	fmt.Fprintf(r.out, `{"columns":%s,"rows":[`, names)
	separator := ""
	err := eachRow(rows, func(row []any) error {
		text, err := json.Marshal(row)
		if err == nil {
			_, err = fmt.Fprintf(r.out, "%s%s", separator, text)
		}
		separator = ","
		return err
	})
	if err == nil { // or else the object stays open, so that no reader takes it for the whole
		fmt.Fprintln(r.out, "]}")
	}
	return errors.Join(err, r.out.Flush())
}

// textResults prints tables.
type textResults struct{ out *bufio.Writer }

func (r textResults) Done(result driver.Result) error {
	fmt.Fprint(r.out, "OK")
	if result != nil {
		affected, id := counts(result)
		if fmt.Fprintf(r.out, ", %s affected", plural(affected, "row")); id != 0 {
			fmt.Fprintf(r.out, ", insert ID %d", id)
		}
	}
	fmt.Fprintln(r.out)
	return r.out.Flush()
}

// Rows prints a table for each so many rows, since the widths need them all in memory.
func (r textResults) Rows(rows merge.Typed) error {
	const pageRows = 1000
	columns := rows.Columns()
	var page [][]any
	var total int64
	err := eachRow(rows, func(row []any) error {
		if total++; len(page) == pageRows {
			r.table(columns, page)
			page = page[:0]
			if err := r.out.Flush(); err != nil {
				return err
			}
		}
		page = append(page, row)
		return nil
	})
	if err != nil {
		return err
	}
	r.table(columns, page)
	fmt.Fprintln(r.out, plural(total, "row"))
	return r.out.Flush()
}

func (r textResults) table(columns []string, rows [][]any) {
	header := make([]any, len(columns))
	for i, name := range columns {
		header[i] = name
	}
	widths, numeric := make([]int, len(columns)), make([]bool, len(columns))
	var cells [][][]string // by row, column and line
	for _, row := range slices.Concat([][]any{header}, rows) {
		lines := make([][]string, len(row))
		for i, value := range row {
			if _, ok := value.(json.Number); ok {
				numeric[i] = true
			} else if value == nil {
				value = "NULL"
			}
			lines[i] = strings.Split(printable(fmt.Sprint(value)), "\n")
			for _, line := range lines[i] {
				widths[i] = max(widths[i], uniseg.StringWidth(line))
			}
		}
		cells = append(cells, lines)
	}
	rule := func(left, middle, right string) {
		parts := make([]string, len(widths))
		for i, width := range widths {
			parts[i] = strings.Repeat("─", width+2)
		}
		fmt.Fprintln(r.out, left+strings.Join(parts, middle)+right)
	}
	rule("┌", "┬", "┐")
	for n, row := range cells {
		if n == 1 {
			rule("├", "┼", "┤")
		}
		for line, more := 0, true; more; line++ {
			more = false
			for i, lines := range row {
				text := ""
				if line < len(lines) {
					text, more = lines[line], more || line+1 < len(lines)
				}
				fmt.Fprint(r.out, "│ ", pad(text, widths[i], numeric[i]), " ")
			}
			fmt.Fprintln(r.out, "│")
		}
	}
	rule("└", "┴", "┘")
}
