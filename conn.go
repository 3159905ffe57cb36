package shardmysql

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/shardmysql/shardmysql/internal/engine"
)

// conn adapts a logical connection to database/sql.
type conn struct {
	logical *engine.Conn
	owned   *Connector // set if no other connection uses it
}

var (
	_ driver.ExecerContext      = (*conn)(nil)
	_ driver.QueryerContext     = (*conn)(nil)
	_ driver.ConnPrepareContext = (*conn)(nil)
	_ driver.ConnBeginTx        = (*conn)(nil)
	_ driver.NamedValueChecker  = (*conn)(nil)
	_ driver.Pinger             = (*conn)(nil)
	_ driver.SessionResetter    = (*conn)(nil)
	_ driver.Validator          = (*conn)(nil)
)

var errNamedArgument = errors.New("shardmysql: MySQL has no named parameters; use ?")

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return c.logical.Exec(ctx, engine.Request{SQL: query, Args: args})
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return c.logical.Query(ctx, engine.Request{SQL: query, Args: args})
}

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	params, err := c.logical.Prepare(ctx, query)
	if err != nil {
		return nil, err
	}
	return &stmt{logical: c.logical, query: query, params: params}, nil
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if err := c.logical.BeginTx(ctx, options); err != nil {
		return nil, err
	}
	return tx{c.logical, ctx}, nil
}

func (c *conn) CheckNamedValue(arg *driver.NamedValue) error {
	if arg.Name != "" {
		return errNamedArgument
	}
	return c.logical.Convert(arg)
}

func (c *conn) Ping(ctx context.Context) error         { return c.logical.Ping(ctx) }
func (c *conn) ResetSession(ctx context.Context) error { return c.logical.Reset(ctx) }
func (c *conn) IsValid() bool                          { return c.logical.Valid() }

func (c *conn) Close() error {
	err := c.logical.Close()
	if c.owned != nil {
		err = errors.Join(err, c.owned.Close())
	}
	return err
}
