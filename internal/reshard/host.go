package reshard

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/internal/txn"
	"github.com/shardmysql/shardmysql/router"
)

const writersPerHost = 4

// A session is one connection, which is never replaced: the named lock that it
// holds shows a later run whether one of its statements may still take effect.
type session struct {
	*backend.Conn
	alias, id string
}

func connect(ctx context.Context, server *backend.Server, alias string, settings ...string) (*session, error) {
	conn, err := server.Connect(ctx)
	if err != nil {
		return nil, backend.Blame(alias, err)
	}
	s := &session{Conn: conn, alias: alias}
	common := fmt.Sprintf("SET NAMES utf8mb4, autocommit = 1, completion_type = 0, sql_select_limit = %d, sql_safe_updates = 0, "+
		"foreign_key_checks = 0, wait_timeout = 2000000, net_write_timeout = 3600, %s, %s, %s = %d",
		uint64(math.MaxUint64), carry.InUTC, carry.AnyValue, txn.MarkVariable, int64(math.MaxInt64))
	if err = s.exec(ctx, append([]string{common, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"}, settings...)...); err == nil {
		s.id, err = s.value(ctx, "SELECT CONNECTION_ID()")
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *session) blame(err error) error {
	if err == nil {
		return nil
	}
	return backend.Blame(s.alias, err)
}

func (s *session) exec(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := s.Exec(ctx, backend.Call{SQL: sql, Once: true}); err != nil {
			return s.blame(err)
		}
	}
	return nil
}

// each calls f with rows that last until it returns.
func (s *session) each(ctx context.Context, call backend.Call, f func([]driver.Value) error) error {
	call.Once = true
	rows, err := s.Query(ctx, call, nil)
	if err != nil {
		return s.blame(err)
	}
	var own error
	err = merge.Each(rows, len(rows.Columns()), func(row []driver.Value) error { own = f(row); return own })
	if own != nil {
		return own
	}
	return s.blame(err)
}

// table returns a small result as text, with "" for NULL.
func (s *session) table(ctx context.Context, query string) (rows [][]string, err error) {
	err = s.each(ctx, backend.Call{SQL: query}, func(values []driver.Value) error {
		row := make([]string, len(values))
		for i, value := range values {
			if text, ok := value.([]byte); ok {
				row[i] = string(text)
			} else if value != nil {
				row[i] = fmt.Sprint(value)
			}
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

func (s *session) column(ctx context.Context, query string) (values []string, err error) {
	rows, err := s.table(ctx, query)
	for _, row := range rows {
		values = append(values, row[0])
	}
	return values, err
}

func (s *session) value(ctx context.Context, query string) (string, error) {
	values, err := s.column(ctx, query)
	return strings.Join(values, ""), err
}

func (s *session) lock(ctx context.Context, name string, seconds int) (bool, error) {
	got, err := s.value(ctx, fmt.Sprintf("SELECT GET_LOCK(%s, %d)", name, seconds))
	return got == "1", err
}

// quote is text as a literal for our sessions, which have backslash escapes.
func quote(text string) string { return token.Mode{}.QuoteString(text) }

// A host is a server, with the sessions of a run.
type host struct {
	server    *backend.Server
	databases []*database
	mariaDB   bool
	sessions  []*session
	schemas   []string // the default databases of sessions that may be the application's

	admin   *session
	reader  *session      // in REPEATABLE READ
	writers chan *session // whose arguments are bytes, which the server does not convert
}

type database struct {
	*host
	alias, name string
}

// sql is the quoted name of one of the database's tables or triggers.
func (d *database) sql(name string) string { return tabledef.Qualified(d.name, name) }

// A fleet is the servers of a run.
type fleet struct {
	hosts     []*host // home's first
	databases map[string]*database
}

func (f *fleet) home() *database { return f.databases[router.Home] }

func (f *fleet) of(site catalog.Site) *database { return f.databases[site.Alias] }

// openFleet reaches home and the given databases, each by the first layout that has it.
func openFleet(ctx context.Context, aliases []string, layouts []*layout.Layout, say func(string)) (*fleet, error) {
	f := &fleet{databases: map[string]*database{}}
	byLogin := map[string]*host{}
	for _, alias := range append([]string{router.Home}, slices.Sorted(slices.Values(aliases))...) {
		if f.databases[alias] != nil {
			continue
		}
		l := layouts[slices.IndexFunc(layouts, func(l *layout.Layout) bool { return l.Databases[alias].Alias != "" })]
		server := l.Servers[l.Databases[alias].Server]
		login := server.Options.User + "@" + server.Options.Net + "/" + server.Options.Addr
		if byLogin[login] == nil {
			byLogin[login] = &host{server: backend.NewServer(server.Connector), writers: make(chan *session, writersPerHost)}
			f.hosts = append(f.hosts, byLogin[login])
		}
		d := &database{byLogin[login], alias, l.Databases[alias].Name}
		f.databases[alias], d.databases = d, append(d.databases, d)
	}
	for _, h := range f.hosts {
		if err := h.open(ctx, f.home().name, say); err != nil {
			f.close()
			return nil, err
		}
	}
	return f, nil
}

func (h *host) open(ctx context.Context, homeName string, say func(string)) error {
	alias := h.databases[0].alias
	next := func(settings ...string) (*session, error) {
		s, err := connect(ctx, h.server, alias, settings...)
		if err != nil {
			return nil, err
		}
		name := fmt.Sprintf("'shardmysql.reshard.%08x.%d'", crc32.ChecksumIEEE([]byte(homeName+"/"+alias)), len(h.sessions))
		h.sessions = append(h.sessions, s)
		for {
			if got, err := s.lock(ctx, name, 3); got || err != nil {
				return s, err
			}
			say("Waiting for a statement of an earlier run to end in database " + alias)
		}
	}
	var err error
	if h.admin, err = next("SET innodb_lock_wait_timeout = 1"); err != nil {
		return err
	}
	if h.reader, err = next("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"); err != nil {
		return err
	}
	for range writersPerHost {
		w, err := next("SET NAMES binary")
		if err != nil {
			return err
		}
		h.writers <- w
	}
	version, err := h.admin.value(ctx, "SELECT VERSION()")
	h.mariaDB = strings.Contains(version, "MariaDB")
	return err
}

func (f *fleet) close() {
	for _, h := range f.hosts {
		for _, s := range h.sessions {
			_ = s.Close() // all that it did is committed, or is meant not to be
		}
	}
}

// eachHost works on all servers at once. A failure does not cancel the others,
// since that would cost their sessions.
func (f *fleet) eachHost(work func(*host) error) error {
	var all errgroup.Group
	for _, h := range f.hosts {
		all.Go(func() error { return work(h) })
	}
	return all.Wait()
}

// write lends work a writer.
func (h *host) write(work func(*session) error) error {
	w := <-h.writers
	defer func() { h.writers <- w }()
	return work(w)
}

// define runs DDL on a writer, so that several tables can be worked on at once.
func (h *host) define(ctx context.Context, statement string) error {
	return h.write(func(w *session) error { return w.exec(ctx, "SET NAMES utf8mb4", statement, "SET NAMES binary") })
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// tables lists the database's tables.
func (d *database) tables(ctx context.Context) (names, error) {
	return d.admin.column(ctx, "SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = "+quote(d.name))
}

// triggers lists the database's triggers.
func (d *database) triggers(ctx context.Context) (names, error) {
	return d.admin.column(ctx, "SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = "+quote(d.name))
}

// names are as a server lists them, which may be in lower case.
type names []string

func (n names) has(name string) bool {
	return slices.Contains(n, name) || slices.Contains(n, strings.ToLower(name))
}

// definition reads a table's definition, and the next value of its AUTO_INCREMENT column or "".
func (d *database) definition(ctx context.Context, table string) (def *tabledef.Table, counter string, err error) {
	rows, err := d.admin.table(ctx, "SHOW CREATE TABLE "+d.sql(table))
	if err != nil {
		return nil, "", err
	}
	if match := counterOption.FindStringSubmatch(rows[0][1]); match != nil {
		counter = match[1]
	}
	def, err = tabledef.Parse(rows[0][1], d.mariaDB)
	return def, counter, err
}
