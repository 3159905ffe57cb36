package shardmysql

import (
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/xa"
)

// RefusedError reports a statement that the driver cannot give one MySQL's answer
// to. The statement has changed nothing. The fields are Table, Cause and WayOut.
type RefusedError = refusal.Error

// CommitUnknownError reports a commit that may or may not have happened, because
// the server that decides it was lost at that moment. The transaction ends up
// applied everywhere or nowhere. The fields are Database, an alias, and Err.
type CommitUnknownError = xa.UnknownError
