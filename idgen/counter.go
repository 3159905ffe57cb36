package idgen

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/shardmysql/shardmysql/internal/token"
)

// longestName is the room for a name in the table of counters, less a prefix.
const longestName = 200

// counters is the table of named counters. Each row holds its next free value.
type counters struct{ table }

func newCounters(db *sql.DB, database string) counters {
	name := "`_shardmysql_counters`"
	if database != "" {
		name = token.QuoteName(database) + "." + name
	}
	return counters{table{db, name, "name VARBINARY(255) NOT NULL PRIMARY KEY, next_value BIGINT NOT NULL"}}
}

// reserve takes the n values from first on, in one committed statement. first is
// at least floor, an SQL expression. If first+n would pass limit, it takes
// nothing and ok is false.
func (c counters) reserve(ctx context.Context, name, floor string, n, limit int64) (first int64, ok bool, err error) {
	// LAST_INSERT_ID(x) returns x and sends it back as the insert ID. The sum is
	// unsigned so that it cannot overflow before it is compared.
	update := fmt.Sprintf("UPDATE %s SET next_value = IF(LAST_INSERT_ID(CAST(GREATEST(next_value, %s) AS UNSIGNED) + %d) <= %d, LAST_INSERT_ID(), next_value) WHERE name = x'%x'",
		c.name, floor, n, limit, name)
	end, err := c.advance(ctx, fmt.Sprintf("(x'%x', 0)", name), update)
	return end - n, end > 0 && end <= limit, err
}

// giveBack frees the values [first, end), unless later ones have been reserved.
func (c counters) giveBack(ctx context.Context, name string, first, end int64) error {
	_, _, err := c.exec(ctx, fmt.Sprintf("UPDATE %s SET next_value = %d WHERE name = x'%x' AND next_value = %d", c.name, first, name, end))
	return err
}
