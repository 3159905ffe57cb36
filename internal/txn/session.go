package txn

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A Session describes the session on home. It is immutable.
type Session struct {
	SQLMode        string
	ClientCharset  string
	Version        string
	VersionNumber  int // 80402 for 8.4.2
	MariaDB        bool
	LowerCaseNames bool
	MaxPacket      int
	LockWait       time.Duration // innodb_lock_wait_timeout
	SelectLimit    uint64
	Database       string
	Changed        bool // some SET of a system variable has run
}

// state is the session that every server is brought up to.
type state struct {
	session       *Session
	autocommit    bool
	chains        bool // completion_type makes COMMIT do more than commit
	tablesLocked  bool
	movedDatabase bool // by USE, since session was read
	mode          mode
	next          nextMode

	variables []variable // oldest change first
	version   int

	pinned   bool // the user has SET timestamp
	freezes  int
	clocking sync.Mutex
	clock    string // under clocking; empty until a server has been asked
}

// Session returns a new pointer whenever the session has changed.
func (c *Conn) Session() *Session { return c.session }

var sessionFields = [...]string{
	"@@sql_mode", "@@character_set_client", "@@version", "@@lower_case_table_names", "@@max_allowed_packet",
	"@@innodb_lock_wait_timeout", "@@sql_select_limit", "DATABASE()", "@@autocommit + 0", "@@completion_type",
	"@@time_zone", "@@max_prepared_stmt_count",
	// Each server skips the other's comment.
	"/*!50720 @@transaction_isolation */ /*M! @@tx_isolation */",
	"/*!50720 @@transaction_read_only */ /*M! @@tx_read_only */ + 0",
}

// asBytes keeps character_set_results from converting a value.
func asBytes(expression string) string { return "CAST(" + expression + " AS BINARY)" }

func (c *Conn) refreshSession(ctx context.Context, changed bool) error {
	return c.links[home].do(ctx, inspect, func() error { return c.readSession(ctx, changed) })
}

func (c *Conn) readSession(ctx context.Context, changed bool) error {
	l := &c.links[home]
	var list []string
	for _, field := range sessionFields {
		list = append(list, asBytes(field))
	}
	row, err := l.conn.Row(ctx, strings.Join(list, ", "), len(list))
	if err != nil {
		return err
	}
	number := func(i int) uint64 {
		n, _ := strconv.ParseUint(row[i].Text, 10, 64)
		return n
	}
	var major, minor, patch int
	_, _ = fmt.Sscanf(row[2].Text, "%d.%d.%d", &major, &minor, &patch) // what is missing counts as 0
	s := Session{
		SQLMode:        row[0].Text,
		ClientCharset:  row[1].Text,
		Version:        row[2].Text,
		VersionNumber:  major*10000 + minor*100 + patch,
		MariaDB:        strings.Contains(row[2].Text, "MariaDB"),
		LowerCaseNames: number(3) != 0,
		MaxPacket:      int(number(4)),
		LockWait:       time.Duration(number(5)) * time.Second,
		SelectLimit:    number(6),
		Database:       row[7].Text,
		Changed:        changed,
	}
	if c.session == nil || *c.session != s {
		c.session = &s
	}
	c.movedDatabase = false
	c.autocommit, c.chains = number(8) != 0, row[9].Text != "NO_CHAIN"
	c.cluster.servers[home].SetStatementLimit(int(number(11)))
	c.mode = mode{strings.ReplaceAll(row[12].Text, "-", " "), number(13) != 0}
	l.mode = c.mode
	if c.version == 0 {
		// Servers with other defaults than home's would read one statement in different ways.
		c.assign("sql_mode", quote(s.SQLMode))
		c.assign("time_zone", quote(row[10].Text))
	}
	return nil
}
