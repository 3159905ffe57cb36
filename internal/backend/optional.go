package backend

// A user's Connector may wrap or imitate the MySQL driver. All probing for
// the optional interfaces of database/sql/driver is in this file.

import (
	"context"
	"database/sql/driver"
	"io"
	"reflect"

	"github.com/shardmysql/shardmysql/internal/refusal"
)

type rawConn struct {
	driver.Conn
	execer    driver.ExecerContext
	queryer   driver.QueryerContext
	validator driver.Validator
	resetter  driver.SessionResetter
	checker   driver.NamedValueChecker
}

func newRawConn(conn driver.Conn) rawConn {
	c := rawConn{Conn: conn}
	c.execer, _ = conn.(driver.ExecerContext)
	c.queryer, _ = conn.(driver.QueryerContext)
	c.validator, _ = conn.(driver.Validator)
	c.resetter, _ = conn.(driver.SessionResetter)
	c.checker, _ = conn.(driver.NamedValueChecker)
	return c
}

// Convert converts an argument as the connection's own driver does.
func (c *Conn) Convert(arg *driver.NamedValue) error {
	if c.raw.checker == nil {
		return driver.ErrSkip // database/sql then does
	}
	return c.raw.checker.CheckNamedValue(arg)
}

func (c *rawConn) exec(ctx context.Context, call Call) (driver.Result, error) {
	if c.execer == nil {
		return nil, driver.ErrSkip
	}
	return c.execer.ExecContext(ctx, call.SQL, call.Args)
}

func (c *rawConn) query(ctx context.Context, call Call) (driver.Rows, error) {
	if c.queryer == nil {
		return nil, driver.ErrSkip
	}
	return c.queryer.QueryContext(ctx, call.SQL, call.Args)
}

func (c *rawConn) prepare(ctx context.Context, sql string) (driver.Stmt, error) {
	if p, ok := c.Conn.(driver.ConnPrepareContext); ok {
		return p.PrepareContext(ctx, sql)
	}
	return c.Prepare(sql)
}

func (c *rawConn) ping(ctx context.Context) error {
	if p, ok := c.Conn.(driver.Pinger); ok {
		return p.Ping(ctx)
	}
	return nil
}

func (c *rawConn) reset(ctx context.Context) error {
	if c.resetter == nil {
		return nil
	}
	return c.resetter.ResetSession(ctx)
}

func (c *rawConn) valid() bool { return c.validator == nil || c.validator.IsValid() }

// survived reports whether the connection outlived err. Where it cannot be
// asked, only an answer from the server shows that it did.
func (c *rawConn) survived(err error) bool {
	if c.validator == nil {
		return refusal.Number(err) != 0
	}
	return c.validator.IsValid()
}

func (s *statement) exec(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	if e, ok := s.Stmt.(driver.StmtExecContext); ok {
		return e.ExecContext(ctx, args)
	}
	return s.Exec(values(args))
}

func (s *statement) query(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	if q, ok := s.Stmt.(driver.StmtQueryContext); ok {
		return q.QueryContext(ctx, args)
	}
	return s.Query(values(args))
}

func values(args []driver.NamedValue) []driver.Value {
	plain := make([]driver.Value, len(args))
	for i, arg := range args {
		plain[i] = arg.Value
	}
	return plain
}

func (r *rows) HasNextResultSet() bool {
	sets, ok := r.Rows.(driver.RowsNextResultSet)
	return ok && sets.HasNextResultSet()
}

func (r *rows) NextResultSet() error {
	if sets, ok := r.Rows.(driver.RowsNextResultSet); ok {
		return r.report(sets.NextResultSet())
	}
	return io.EOF
}

func (r *rows) ColumnTypeDatabaseTypeName(i int) string {
	if t, ok := r.Rows.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return t.ColumnTypeDatabaseTypeName(i)
	}
	return ""
}

func (r *rows) ColumnTypeLength(i int) (length int64, ok bool) {
	if t, ok := r.Rows.(driver.RowsColumnTypeLength); ok {
		return t.ColumnTypeLength(i)
	}
	return 0, false
}

func (r *rows) ColumnTypeNullable(i int) (nullable, ok bool) {
	if t, ok := r.Rows.(driver.RowsColumnTypeNullable); ok {
		return t.ColumnTypeNullable(i)
	}
	return false, false
}

func (r *rows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	if t, ok := r.Rows.(driver.RowsColumnTypePrecisionScale); ok {
		return t.ColumnTypePrecisionScale(i)
	}
	return 0, 0, false
}

func (r *rows) ColumnTypeScanType(i int) reflect.Type {
	if t, ok := r.Rows.(driver.RowsColumnTypeScanType); ok {
		return t.ColumnTypeScanType(i)
	}
	return reflect.TypeFor[any]()
}
