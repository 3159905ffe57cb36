package mysqltest

import (
	"context"
	"database/sql"
	"fmt"
)

// Answer is the columns and rows or the error of a step on a connection, as the text that
// [World.Compare] goes by.
func Answer(ctx context.Context, conn *sql.Conn, step Step) (columns, rows string) {
	r := (&player{conn: conn}).play(ctx, step)
	if number := errorNumber(r.err); number != 0 {
		return "", fmt.Sprint("error ", number)
	}
	return fmt.Sprint(r.columns), fmt.Sprint(r.rows, r.err)
}
