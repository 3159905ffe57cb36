package shardmysql

import (
	"context"
	"database/sql/driver"

	"github.com/shardmysql/shardmysql/internal/engine"
)

// stmt is only a text. It is routed at each execution, and the physical
// connections keep the server-side statements.
type stmt struct {
	logical *engine.Conn
	query   string
	params  int
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.logical.Exec(ctx, engine.Request{SQL: s.query, Args: args, Prepared: true})
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.logical.Query(ctx, engine.Request{SQL: s.query, Args: args, Prepared: true})
}

func (s *stmt) Exec(args []driver.Value) (driver.Result, error) {
	return s.ExecContext(context.Background(), numbered(args))
}

func (s *stmt) Query(args []driver.Value) (driver.Rows, error) {
	return s.QueryContext(context.Background(), numbered(args))
}

func (s *stmt) NumInput() int { return s.params }
func (s *stmt) Close() error  { return nil }

func numbered(values []driver.Value) []driver.NamedValue {
	args := make([]driver.NamedValue, len(values))
	for i, value := range values {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: value}
	}
	return args
}
