package catalog

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A Session is a connection of our own, on which the server prints and reads
// definitions alike whatever sql_mode the application has chosen.
type Session struct {
	MariaDB bool

	catalog  *Catalog
	server   int
	conn     *sql.Conn
	database string // the default one
	spoiled  bool   // it has state that the pool's other users must not meet
}

func (c *Catalog) open(ctx context.Context, server int) (*Session, error) {
	var err error
	// A pooled connection may have died unnoticed.
	for range c.cluster.DB(server).Stats().Idle + 1 {
		s := &Session{catalog: c, server: server}
		if s.conn, err = c.cluster.DB(server).Conn(ctx); err != nil {
			break
		}
		if err = s.begin(ctx); err == nil {
			return s, nil
		}
		s.spoiled = true
		s.close(ctx)
	}
	return nil, backend.Blame(c.layout.Servers[server].Alias, err)
}

func (s *Session) begin(ctx context.Context) error {
	const settings = "SET @_shardmysql_mode = @@sql_mode, sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', sql_quote_show_create = 1"
	if _, err := s.conn.ExecContext(ctx, settings); err != nil {
		return err
	}
	return s.conn.QueryRowContext(ctx, "SELECT VERSION() LIKE '%MariaDB%', IFNULL(DATABASE(), '')").Scan(&s.MariaDB, &s.database)
}

func (s *Session) close(ctx context.Context) {
	if s.spoiled || s.Exec(ctx, "SET sql_mode = @_shardmysql_mode") != nil {
		_ = s.conn.Raw(func(any) error { return driver.ErrBadConn }) // which makes the pool close it
	}
	_ = s.conn.Close()
}

// with lends f a session.
func (c *Catalog) with(ctx context.Context, server int, f func(*Session) error) error {
	s, err := c.open(ctx, server)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	return f(s)
}

// blame leaves a server's own errors bare, and names the database in the others.
func (c *Catalog) blame(server int, err error) error {
	if err == nil || refusal.Number(err) != 0 || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return backend.Blame(c.layout.Servers[server].Alias, err)
}

// Exec runs a statement.
func (s *Session) Exec(ctx context.Context, statement string) error {
	_, err := s.conn.ExecContext(ctx, statement)
	return s.catalog.blame(s.server, err)
}

// Each calls scan for every row of a query.
func (s *Session) Each(ctx context.Context, query string, args []any, scan func(*sql.Rows) error) error {
	var own error
	err := each(ctx, s.conn, query, args, func(rows *sql.Rows) error { own = scan(rows); return own })
	return cmp.Or(own, s.catalog.blame(s.server, err))
}

// Strings returns the first column of a query's rows.
func (s *Session) Strings(ctx context.Context, query string, args ...any) (values []string, err error) {
	err = s.Each(ctx, query, args, func(rows *sql.Rows) error {
		values = append(values, "")
		return rows.Scan(&values[len(values)-1])
	})
	return values, err
}

// NameOf is the name of a database on this server, also where the config hides it.
func (s *Session) NameOf(d layout.Database) string { return cmp.Or(d.Name, s.database) }

// Definition reads a table's definition. It is nil if the table does not exist.
func (s *Session) Definition(ctx context.Context, site Site) (*tabledef.Table, error) {
	var text string
	err := s.Each(ctx, "SHOW CREATE TABLE "+site.SQL(), nil, func(rows *sql.Rows) error {
		var name string
		if columns, err := rows.Columns(); err != nil || len(columns) != 2 {
			return err // a view
		}
		return rows.Scan(&name, &text)
	})
	if Missing(err) {
		return nil, nil //nolint:nilnil // absence is an answer
	}
	if err != nil {
		return nil, err
	}
	def, err := tabledef.Parse(text, s.MariaDB)
	if err != nil {
		return nil, fmt.Errorf("shardmysql: %s: %w", site, err)
	}
	return def, s.recoverDefaults(ctx, site, def)
}

// recoverDefaults asks for the defaults in which MariaDB may have printed ? for
// a character that utf8mb3 lacks.
func (s *Session) recoverDefaults(ctx context.Context, site Site, def *tabledef.Table) error {
	for i, c := range def.Columns {
		if !s.MariaDB || c.Constant == nil || !strings.Contains(*c.Constant, "?") || strings.HasPrefix(c.Type, "bit") {
			continue
		}
		name := token.QuoteName(c.Name)
		query := fmt.Sprintf("SELECT DEFAULT(%s), HEX(DEFAULT(%[1]s)) FROM (SELECT 1) one LEFT JOIN (SELECT %[1]s FROM %s LIMIT 0) t ON TRUE", name, site.SQL())
		err := s.Each(ctx, query, nil, func(rows *sql.Rows) error {
			var text, hex sql.NullString
			err := rows.Scan(&text, &hex)
			if text.Valid && text.String != *c.Constant {
				def.Columns[i].SetDefault(text.String, "X'"+hex.String+"'")
			}
			return err
		})
		if err != nil && !Unreadable(err) {
			return err
		}
	}
	return nil
}

// Digest tells definitions apart. It is "" for a table that does not exist.
func Digest(def *tabledef.Table) string {
	if def == nil {
		return ""
	}
	return strconv.FormatUint(xxhash.Sum64String(def.Body()), 16)
}

func (s *Session) tableNames(ctx context.Context, database string) ([]string, error) {
	return s.Strings(ctx, "SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = ?", database)
}

// Existing returns those of the sites that are on this server and exist.
func (s *Session) Existing(ctx context.Context, sites []Site) (existing []Site, err error) {
	listed := map[string]map[string]bool{}
	for _, site := range sites {
		if site.Server != s.server {
			continue
		}
		database := s.NameOf(site.Database)
		if listed[database] == nil {
			names, err := s.tableNames(ctx, database)
			if err != nil {
				return nil, err
			}
			listed[database] = map[string]bool{}
			for _, name := range names {
				listed[database][name] = true
			}
		}
		// With lower_case_table_names = 1 the server lists names in lower case.
		if listed[database][site.Table] || listed[database][strings.ToLower(site.Table)] {
			existing = append(existing, site)
		}
	}
	return existing, nil
}
