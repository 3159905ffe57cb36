package mysqltest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A result is what one step gave on one side, as text that can be compared.
type result struct {
	err     error
	columns []string
	rows    []string
}

// A runner is a *sql.DB, *sql.Conn or *sql.Tx.
type runner interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}

// A player runs steps on one connection.
type player struct {
	conn       *sql.Conn
	tx         *sql.Tx
	lastID     int64
	exactTypes bool
}

func writes(steps []Step) bool {
	return slices.ContainsFunc(steps, func(s Step) bool { return !s.onlyReads() })
}

// play runs the steps on one side. A step that hangs fails after a minute.
func (w *World) play(db *sql.DB, steps []Step) []result {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := db.Conn(ctx)
	if err != nil {
		return slices.Repeat([]result{{err: err}}, len(steps))
	}
	p := player{conn: conn, exactTypes: w.spec.ExactTypes}
	defer p.leave(writes(steps))
	results := make([]result, len(steps))
	for i, step := range steps {
		if db == w.Plain && step.Refusal != "" {
			continue
		}
		results[i] = p.play(ctx, step)
		w.ranDDL = w.ranDDL || step.isDDL()
		if db == w.Plain && results[i].err == nil && startsCounter.MatchString(step.SQL) {
			must(w.t, w.raiseCounters(step.SQL))
		}
	}
	return results
}

// leave ends the connection if steps may have left state in it for the next ones.
func (p *player) leave(used bool) {
	if p.tx != nil {
		p.tx.Rollback()
	}
	if used {
		// A closed connection's locks would outlast this call.
		_, _ = p.conn.ExecContext(context.Background(), "ROLLBACK")
		_ = p.conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	p.conn.Close()
}

func (p *player) play(ctx context.Context, step Step) (r result) {
	var on runner = p.conn
	if p.tx != nil {
		on = p.tx
	}
	args := slices.Clone(step.Args)
	for i, arg := range args {
		if _, ok := arg.(LastID); ok {
			args[i] = p.lastID
		}
	}
	switch call := step.SQL; {
	case p.tx == nil && (call == "@begin" || call == "@readonly"):
		p.tx, r.err = p.conn.BeginTx(ctx, &sql.TxOptions{ReadOnly: call == "@readonly"})
	case p.tx != nil && call == "@commit":
		r.err, p.tx = p.tx.Commit(), nil
	case p.tx != nil && call == "@rollback":
		r.err, p.tx = p.tx.Rollback(), nil
	case step.returnsRows():
		if r = query(ctx, on, p.exactTypes, step.SQL, args...); !step.ordered() {
			slices.Sort(r.rows)
		}
	default:
		r = p.exec(ctx, on, step.SQL, args)
	}
	return r
}

func (p *player) exec(ctx context.Context, on runner, text string, args []any) result {
	res, err := on.ExecContext(ctx, text, args...)
	if err != nil {
		return result{err: err}
	}
	affected, errAffected := res.RowsAffected()
	id, errID := res.LastInsertId()
	if id != 0 {
		p.lastID = id
	}
	return result{err: errors.Join(errAffected, errID), rows: []string{fmt.Sprintf("RowsAffected %d, LastInsertId %s", affected, render(id))}}
}

func query(ctx context.Context, on runner, exactTypes bool, text string, args ...any) (r result) {
	rows, err := on.QueryContext(ctx, text, args...)
	if err != nil {
		return result{err: err}
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return result{err: err}
	}
	values, targets := make([]any, len(columns)), make([]any, len(columns))
	for i, column := range columns {
		r.columns, targets[i] = append(r.columns, label(column, exactTypes)), &values[i]
	}
	cells := make([]string, len(columns))
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return result{err: err}
		}
		for i, value := range values {
			cells[i] = render(value)
		}
		r.rows = append(r.rows, strings.Join(cells, ", "))
	}
	r.err = rows.Err()
	return r
}

// label gives a column's name and type. Unless exact, types that scan alike are one.
func label(column *sql.ColumnType, exact bool) string {
	kind := column.DatabaseTypeName()
	endsIn := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(s string) bool { return strings.HasSuffix(kind, s) })
	}
	switch {
	case exact:
		nullable, _ := column.Nullable()
		length, _ := column.Length()
		precision, scale, _ := column.DecimalSize()
		kind += fmt.Sprintf(" (length %d, decimal %d.%d, nullable %t, %v)", length, precision, scale, nullable, column.ScanType())
	case endsIn("INT"):
		kind = "integer"
	case endsIn("CHAR", "TEXT", "ENUM", "SET"):
		kind = "text"
	case endsIn("BINARY", "BLOB"):
		kind = "bytes"
	}
	return column.Name() + " " + kind
}

func render(value any) string {
	switch v := value.(type) {
	case nil:
		return "NULL"
	case []byte:
		return fmt.Sprintf("%q", v)
	case float64:
		return fmt.Sprintf("%.11g", v) // a sum's last digits depend on the order of its rows
	case int64:
		if generated(uint64(v)) {
			return "<generated>"
		}
	case uint64:
		if generated(v) {
			return "<generated>"
		}
	}
	return fmt.Sprint(value)
}
