package mysqltest

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// The two sides generate different IDs, so each side's must be told from other
// numbers: the plain side counts from firstPlainID, and a snowflake holds the time.
const (
	firstPlainID   = 1_000_000_000_000
	plainIDs       = 1_000_000_000
	snowflakeEpoch = 1288834974657
	snowflakeShift = 22
)

var startsCounter = regexp.MustCompile(`(?i)^\s*(CREATE\s+TABLE|TRUNCATE)\b`)

func generated(n uint64) bool {
	made := time.UnixMilli(int64(n>>snowflakeShift) + snowflakeEpoch)
	return n-firstPlainID < plainIDs || time.Since(made).Abs() < 24*time.Hour
}

// raiseCounters makes the plain side count from firstPlainID in each table
// that is named in text and gets its IDs from the driver.
func (w *World) raiseCounters(text string) error {
	for table, r := range w.rules {
		if r.Broadcast || r.ID == "none" || !strings.Contains(text, table) {
			continue
		}
		var counters int
		err := w.Plain.QueryRow(`SELECT COUNT(*) FROM information_schema.columns
			WHERE table_schema = DATABASE() AND table_name = ? AND data_type = 'bigint' AND extra LIKE '%auto_increment%'`,
			table).Scan(&counters)
		if err == nil && counters > 0 {
			_, err = w.Plain.Exec(fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT = %d", quote(table), firstPlainID))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
