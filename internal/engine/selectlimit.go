package engine

import (
	"context"
	"errors"
	"math"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/backend"
)

// withoutSelectLimit runs a write without the session's sql_select_limit. MySQL's writes
// ignore it, and it would cut the queries by which ours find their rows.
func withoutSelectLimit[P any](x *execution, p P, write func(*execution, P) (outcome, error)) (outcome, error) {
	limit := x.conn.Session().SelectLimit
	if limit == math.MaxUint64 {
		return write(x, p)
	}
	if err := x.setSelectLimit(x.ctx, math.MaxUint64); err != nil {
		return outcome{}, err
	}
	out, err := write(x, p)
	x.sent++ // the SET clears the write's warnings
	if failed := x.setSelectLimit(context.WithoutCancel(x.ctx), limit); failed != nil && err == nil {
		return outcome{}, errors.Join(errors.New("shardmysql: the write is done, but sql_select_limit could not be set again"), failed)
	}
	return out, err
}

func (x *execution) setSelectLimit(ctx context.Context, limit uint64) error {
	_, err := x.conn.Set(ctx, backend.Call{SQL: "SET sql_select_limit = " + strconv.FormatUint(limit, 10)}, []string{"sql_select_limit"})
	return err
}
