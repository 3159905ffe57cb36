package mysqltest

import (
	"context"
	"database/sql"
	"fmt"
)

// Answer is the rows or the error of a step on a connection, as the text that
// [World.Compare] goes by.
func Answer(ctx context.Context, conn *sql.Conn, step Step) string {
	r := (&player{conn: conn}).play(ctx, step)
	return fmt.Sprint(r.rows, r.err)
}
