package shardmysql

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/engine"
)

// WithGeneratedIDs returns a context under which each statement appends to ids
// the IDs that it generated and inserted, in the order of its rows. They are
// int64, string or []byte. Do not share ids between goroutines.
func WithGeneratedIDs(ctx context.Context, ids *[]any) context.Context {
	return engine.WithGeneratedIDs(ctx, ids)
}
