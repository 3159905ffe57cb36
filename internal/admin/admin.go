// Package admin is the logic of the shardmysql command: running a script, and
// measuring and checking the shards. It prints nothing, and names databases by alias.
package admin

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/engine"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

const (
	home = 0

	// patience is how long a server may take to say that it is there.
	patience = 10 * time.Second

	// sessionSettings make all servers read our SQL and print values alike, let a
	// long scan finish, and turn off MySQL's day-old copy of the table statistics.
	sessionSettings = "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00', net_write_timeout = 86400" +
		" /*!80003 , information_schema_stats_expiry = 0, max_execution_time = 0 */ /*M! , max_statement_time = 0 */"
)

// A session is a plain connection to one server, with sessionSettings.
type session struct {
	*sql.Conn
	mariaDB bool
}

// openSession leaves it to the caller to name the database in an error.
func openSession(ctx context.Context, e *engine.Engine, server int) (*session, error) {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s := &session{}
	var err error
	if s.Conn, err = e.Cluster().DB(server).Conn(limited); err == nil {
		if _, err = s.ExecContext(limited, sessionSettings); err == nil {
			err = s.QueryRowContext(limited, "SELECT VERSION() LIKE '%MariaDB%'").Scan(&s.mariaDB)
		}
		if err == nil {
			return s, nil
		}
		s.close()
	}
	if limited.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("no answer within %s", patience)
	}
	return nil, err
}

// close keeps the settings from the pool's other users.
func (s *session) close() {
	_ = s.Raw(func(any) error { return driver.ErrBadConn })
}

// each scans every row of a query into the targets and calls f.
func (s *session) each(ctx context.Context, query string, args, targets []any, f func()) error {
	rows, err := s.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		f()
	}
	return rows.Err()
}

// sessions has one session a server, each opened on first use.
type sessions struct {
	engine *engine.Engine
	open   map[int]*session
}

func newSessions(e *engine.Engine) sessions { return sessions{e, map[int]*session{}} }

// with lends f a server's session, and names the server in any error.
func (all sessions) with(ctx context.Context, server int, f func(*session) error) (err error) {
	if all.open[server] == nil {
		s, err := openSession(ctx, all.engine, server)
		if err != nil {
			return blame(all.engine, server, err)
		}
		all.open[server] = s
	}
	return blame(all.engine, server, f(all.open[server]))
}

func (all sessions) close() {
	for _, s := range all.open {
		s.close()
	}
}

func blame(e *engine.Engine, server int, err error) error {
	if err == nil {
		return nil
	}
	return backend.Blame(e.Layout().Servers[server].Alias, err)
}

// A Location is where a shard, or a copy of a broadcast table, is.
type Location struct {
	Shard    int    `json:"shard"`
	Database string `json:"database"` // its alias
	Table    string `json:"table"`

	server int
	quoted string // for that server's sessions
}

func locate(shard int, place schema.Place) Location {
	path, _ := token.Lex(place.Name, token.Mode{}).Path(0)
	return Location{shard, place.Database, path[len(path)-1], place.Server, place.Name}
}

func (l Location) String() string { return l.Table + " in " + l.Database }

func byServer(locations []Location) map[int][]Location {
	groups := map[int][]Location{}
	for _, l := range locations {
		groups[l.server] = append(groups[l.server], l)
	}
	return groups
}

// pick returns the named tables of the config, or else all of them.
func pick(l *layout.Layout, names []string) (tables []*layout.Table, err error) {
	all := slices.Sorted(maps.Keys(l.Tables))
	if len(names) == 0 {
		names = all
	}
	for i, name := range names {
		if l.Tables[name] == nil {
			// The name is not repeated, since it may be a DSN that lost its flag.
			return nil, fmt.Errorf("argument %d is not a table of the config, which has: %s", i+1, strings.Join(all, ", "))
		}
		tables = append(tables, l.Tables[name])
	}
	return tables, nil
}

var errNoTables = errors.New("the DSN names no sharded tables; add shard= or shardConfig= to it")

// messages lists the different errors that err joins.
func messages(err error) []string {
	list := []string{}
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			if line = strings.TrimPrefix(strings.TrimSpace(line), "shardmysql: "); !slices.Contains(list, line) {
				list = append(list, line)
			}
		}
	}
	return list
}
