package txn

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A variable is a value that the other servers take over from home.
type variable struct {
	name    string // a system variable's, or a quoted user variable's with its @
	value   string // as SQL
	version int
}

// assign moves the variable to the end, since setting one can change another:
// character_set_connection resets collation_connection.
func (c *Conn) assign(name, value string) {
	c.variables = slices.DeleteFunc(c.variables, func(v variable) bool { return v.name == name })
	c.version++
	c.variables = append(c.variables, variable{name, value, c.version})
}

// staysOnHome reports whether a variable is not copied: we apply it ourselves,
// or it is used up by one statement.
func staysOnHome(name string) bool {
	switch name {
	case "autocommit", "completion_type", "transaction_isolation", "transaction_read_only", "tx_isolation", "tx_read_only",
		"last_insert_id", "identity", "insert_id", "rand_seed1", "rand_seed2", "pseudo_thread_id", "gtid_next":
		return true
	}
	return false
}

// sparesStatements reports whether a variable is known to have no bearing on
// how a statement is parsed and typed.
func sparesStatements(name string) bool {
	switch name {
	case "foreign_key_checks", "unique_checks", "timestamp", "innodb_lock_wait_timeout", "lock_wait_timeout",
		"max_execution_time", "max_statement_time", "wait_timeout":
		return true
	}
	return staysOnHome(name) || strings.HasPrefix(name, "@")
}

// catchUp brings the server's session up to date.
func (l *link) catchUp(ctx context.Context) error {
	c := l.owner
	if l.server != home && l.version != c.version {
		var list []string
		for _, v := range c.variables {
			if v.version <= l.version {
				continue
			}
			if !sparesStatements(v.name) {
				l.conn.Forget()
			}
			list = append(list, v.name+" = "+v.value)
			if v.name == "timestamp" {
				l.clock = ""
			}
		}
		if err := l.Run(ctx, "SET "+strings.Join(list, ", ")); err != nil {
			return err
		}
		l.version = c.version
	}
	if l.mode != c.mode && !l.joined {
		if err := l.Run(ctx, "SET SESSION TRANSACTION "+c.mode.sql()); err != nil {
			return err
		}
		l.mode = c.mode
	}
	if c.freezes > 0 || l.clock != "" {
		return l.setClock(ctx)
	}
	return nil
}

var systemName = regexp.MustCompile(`^\w+(\.\w+)?$`)

// Set runs a user's SET statement on home. The values that the named session
// system variables then have reach every other server before its next statement.
func (c *Conn) Set(ctx context.Context, call backend.Call, variables []string) (driver.Result, error) {
	for _, name := range variables {
		if !systemName.MatchString(name) {
			return nil, refusal.AsServer(errUnknownVariable, "HY000", "Unknown system variable '%s'", name)
		}
	}
	manual := !c.autocommit
	if manual && slices.Contains(variables, "autocommit") {
		if err := c.commitBeforeAutocommit(ctx, call.SQL); err != nil {
			return nil, err
		}
	}
	call.Once = true
	result, err := c.Exec(ctx, home, Aside, call)
	if err != nil || len(variables) == 0 {
		return result, err
	}
	l := &c.links[home]
	if slices.ContainsFunc(variables, func(name string) bool { return !sparesStatements(name) }) {
		l.conn.Forget()
	}
	// Home has changed, so the others must follow even if the caller gives up.
	read, cancel := detach(ctx)
	defer cancel()
	before := c.mode
	if err = c.readVariables(read, variables); err == nil {
		err = c.readSession(read, true)
	}
	if err != nil {
		l.Drop()
		err = l.failed(err, inspect)
		c.rollBackParts(ctx)
		return nil, err
	}
	if c.mode != before {
		c.next = nextMode{}
	}
	if manual && c.autocommit {
		err = c.Commit(ctx)
	}
	return result, err
}

func (c *Conn) readVariables(ctx context.Context, names []string) error {
	conn := c.links[home].conn
	names = slices.DeleteFunc(slices.Clone(names), staysOnHome)
	if len(names) == 0 {
		return nil
	}
	var list []string
	for _, name := range names {
		list = append(list, "@@SESSION."+name, asBytes("@@SESSION."+name))
	}
	row, err := conn.Row(ctx, strings.Join(list, ", "), len(list))
	if err != nil {
		return err
	}
	for i, name := range names {
		typed, bytes := row[2*i], row[2*i+1]
		value := quote(bytes.Text)
		switch {
		case name == "timestamp":
			if value, err = c.readPinnedClock(ctx); err != nil {
				return err
			}
		case typed.Null:
			value = "NULL"
		case strings.HasSuffix(typed.Type, "INT") || typed.Type == "DOUBLE" || typed.Type == "DECIMAL":
			value = typed.Text
		}
		c.assign(name, value)
	}
	return nil
}

var autocommitValue = regexp.MustCompile("(?i)\\bautocommit`?\\s*:?=\\s*['\"]?(@{0,2}[\\w.]+)['\"]?\\s*(?:[,;]|\\*/|$)")

// commitBeforeAutocommit commits if the SET statement turns autocommit on and
// would thereby commit home's part of the transaction without the others.
func (c *Conn) commitBeforeAutocommit(ctx context.Context, set string) error {
	l := &c.links[home]
	if !l.joined || len(c.parts()) == 1 {
		return nil
	}
	matches := autocommitValue.FindAllStringSubmatch(set, -1)
	if len(matches) != 1 {
		return errors.New("shardmysql: in a transaction on several servers, set autocommit to a literal or a variable, or COMMIT first")
	}
	value := strings.ToUpper(matches[0][1])
	if value == "DEFAULT" {
		value = "@@GLOBAL.autocommit"
	}
	if value[0] == '@' {
		row, err := l.row(ctx, asBytes(value), 1)
		if err != nil {
			return err
		}
		value = strings.ToUpper(row[0].Text)
	}
	if value == "1" || value == "ON" || value == "TRUE" {
		return c.Commit(ctx)
	}
	return nil
}

func (l *link) row(ctx context.Context, list string, n int) (row []backend.Field, err error) {
	err = l.do(ctx, inspect, func() (err error) {
		row, err = l.conn.Row(ctx, list, n)
		return err
	})
	return row, err
}

// ShareUserVariables reads user variables, named without their @, on home.
// Every other server gets them before its next statement.
func (c *Conn) ShareUserVariables(ctx context.Context, names []string) error {
	if len(names) == 0 || len(c.links) == 1 {
		return nil
	}
	var quoted, list []string
	for _, name := range names {
		v := "@" + token.QuoteName(strings.ToLower(name))
		quoted = append(quoted, v)
		list = append(list, v, asBytes(v), asBytes("CHARSET("+v+")"), asBytes("COLLATION("+v+")"))
	}
	row, err := c.links[home].row(ctx, strings.Join(list, ", "), len(list))
	if err != nil {
		return err
	}
	for i, name := range quoted {
		value := userValue(row[4*i], row[4*i+1].Text, row[4*i+2].Text, row[4*i+3].Text)
		if !slices.ContainsFunc(c.variables, func(v variable) bool { return v.name == name && v.value == value }) {
			c.assign(name, value)
		}
	}
	return nil
}

// userValue writes an expression with a user variable's type and value.
func userValue(f backend.Field, bytes, charset, collation string) string {
	number, text := f.Text, fmt.Sprintf("_%s X'%x'", charset, bytes)
	if f.Null {
		number, text = "NULL", "CONVERT(NULL USING "+charset+")"
	}
	switch {
	case strings.HasPrefix(f.Type, "UNSIGNED") && strings.HasSuffix(f.Type, "INT"):
		return "CAST(" + number + " AS UNSIGNED)"
	case strings.HasSuffix(f.Type, "INT"):
		return "CAST(" + number + " AS SIGNED)"
	case f.Type == "DOUBLE":
		return "CAST(" + quoteUnlessNull(f) + " AS DOUBLE)"
	case f.Type == "DECIMAL":
		_, fraction, _ := strings.Cut(bytes, ".")
		if fraction != "" {
			return bytes
		}
		if !f.Null {
			number = bytes
		}
		return "CAST(" + number + " AS DECIMAL(65))"
	case charset == "binary" && f.Null:
		return "NULL"
	case charset == "binary":
		return text
	}
	return text + " COLLATE " + collation
}

func quoteUnlessNull(f backend.Field) string {
	if f.Null {
		return "NULL"
	}
	return quote(f.Text)
}

// quote writes a string that means the same under every sql_mode and character set.
func quote(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '\'' || r == '\\' }) || s == "" {
		return fmt.Sprintf("_utf8mb4 X'%x'", s)
	}
	return "'" + s + "'"
}
