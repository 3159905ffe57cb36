package shardmysql

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/engine"
)

// tx ends a transaction. The context of its beginning is only for the trace: a
// commit outlives cancellation and has a deadline of its own.
type tx struct {
	logical *engine.Conn
	ctx     context.Context // database/sql gives Commit none
}

func (t tx) Commit() error   { return t.logical.End(t.ctx, true) }
func (t tx) Rollback() error { return t.logical.End(t.ctx, false) }
