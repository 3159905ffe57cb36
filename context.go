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

// AllowScatter returns a context under which statements may touch every shard,
// although the configuration's scatter setting refuses that.
func AllowScatter(ctx context.Context) context.Context {
	return engine.Steer(ctx, func(s *engine.Steering) { s.AllowScatter = true })
}

// OnShard returns a context under which SELECT, UPDATE and DELETE on a table see
// only one of its shards, and the same shard of the tables that are placed like it.
// It suits jobs that work through a table a shard at a time. INSERT and DDL are refused.
func OnShard(ctx context.Context, table string, shard int) context.Context {
	return engine.Steer(ctx, func(s *engine.Steering) { s.OnShard, s.Table, s.Shard = true, table, shard })
}

// FromReplica returns a context under which reads go to replicas, which may lag.
// The primary still serves reads in a transaction, locking reads, those that
// depend on the connection's state, and any that a replica fails.
func FromReplica(ctx context.Context) context.Context {
	return engine.Steer(ctx, func(s *engine.Steering) { s.Replica = true })
}
