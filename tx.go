package shardmysql

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/engine"
)

// tx ends a transaction. database/sql gives it no context; the commit protocol
// has a deadline of its own.
type tx struct{ logical *engine.Conn }

func (t tx) Commit() error   { return t.logical.Commit(context.Background()) }
func (t tx) Rollback() error { return t.logical.Rollback(context.Background()) }
