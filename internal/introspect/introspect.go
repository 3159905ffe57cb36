// Package introspect makes SHOW, DESCRIBE and information_schema show logical
// tables. Home has an empty shape of each sharded table, so it can answer
// alone: the shapes get their tables' names, and the shards are hidden.
package introspect

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/listing"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/internal/txn"
)

const home = 0

// Handles reports whether the answer to a statement must be made logical.
func Handles(s *token.Stream, l *layout.Layout, home string) bool {
	// Only the server knows whether letter case matters, so Run looks again.
	q := question{Stream: s, names: catalog.Resolver{Layout: l, Home: home, Fold: true}}
	if len(l.Tables) == 0 {
		return false
	}
	if s.Is(0, "SHOW", "DESCRIBE", "DESC", "EXPLAIN") {
		return q.described().table != nil || q.listKind() != nil || s.Follows(1, "CREATE", "TRIGGER")
	}
	for i := range s.Tokens {
		if isView(s, i) && (q.onlyReads() || namesTables(s.Value(i+2))) {
			return true
		}
	}
	return false
}

// Run runs a statement that Handles accepts.
func Run(ctx context.Context, conn *txn.Conn, cat *catalog.Catalog, s *token.Stream, call backend.Call) (driver.Rows, error) {
	session := conn.Session()
	q := &question{s, catalog.Resolver{Layout: cat.Layout(), Home: session.Database, Fold: session.LowerCaseNames}, conn, cat, call}
	var rows driver.Rows
	var err error
	switch subject, kind := q.described(), q.listKind(); {
	case subject.table != nil:
		rows, err = q.describe(ctx, subject)
	case kind != nil:
		rows, err = q.list(ctx, kind)
	case s.Follows(1, "CREATE", "TRIGGER"):
		rows, err = q.showTrigger(ctx)
	default:
		rows, err = q.query(ctx)
	}
	return rows, cat.Logical(err)
}

// onlyReads reports whether the statement changes nothing but user variables.
func (q *question) onlyReads() bool {
	if q.Is(0, "SET") {
		return !slices.ContainsFunc(q.List(token.Span{From: 1, To: q.All().To}), func(item token.Span) bool { return q.Kind(item.From) != token.Variable })
	}
	verb := q.Find(q.All(), "SELECT", "UPDATE", "DELETE")
	return q.Is(0, "SELECT", "TABLE", "(", "DO", "SHOW", "EXPLAIN") || q.Is(0, "WITH") && !q.Is(verb, "UPDATE", "DELETE")
}

// namesTables reports whether a view is one of those that migrations go by.
func namesTables(view string) bool {
	return slices.Contains([]string{
		"TABLES", "COLUMNS", "STATISTICS", "PARTITIONS", "TRIGGERS",
		"TABLE_CONSTRAINTS", "KEY_COLUMN_USAGE", "REFERENTIAL_CONSTRAINTS", "CHECK_CONSTRAINTS",
	}, strings.ToUpper(view))
}

func (q *question) query(ctx context.Context) (driver.Rows, error) {
	if !q.onlyReads() {
		return nil, refusal.New("", "a statement that writes would see shards in information_schema, and not their tables", "read it with a SELECT of its own")
	}
	for i := range q.Tokens {
		if !q.Is(i-1, "FROM", "JOIN") {
			continue
		}
		if path, _ := q.Path(i); q.names.Table(path) != nil && !q.names.Table(path).Broadcast {
			return nil, refusal.New(path[len(path)-1], "its shards cannot be read in one statement with information_schema", "use two statements")
		}
	}
	sql, err := q.rewrite(ctx)
	if err != nil {
		return nil, err
	}
	// It may also read plain tables, in the user's transaction.
	return q.conn.Query(ctx, home, txn.Read, q.calling(sql))
}

// A question is one statement being answered.
type question struct {
	*token.Stream
	names catalog.Resolver
	conn  *txn.Conn
	cat   *catalog.Catalog
	call  backend.Call
}

// calling is the user's call with another text.
func (q *question) calling(sql string) backend.Call {
	return backend.Call{SQL: sql, Args: q.call.Args, Prepared: q.call.Prepared, Once: true}
}

func (q *question) read(ctx context.Context, server int, call backend.Call) (*listing.Rows, error) {
	rows, err := q.conn.Query(ctx, server, txn.Aside, call)
	if err != nil {
		return nil, err
	}
	return listing.Read(rows)
}

// asks reports whether a table's name is among the statement's strings or arguments.
func (q *question) asks(name string) bool {
	for i := range q.Tokens {
		if q.Kind(i) == token.String && strings.EqualFold(q.Value(i), name) {
			return true
		}
	}
	return slices.ContainsFunc(q.call.Args, func(arg driver.NamedValue) bool { return strings.EqualFold(listing.Text(arg.Value), name) })
}

func (q *question) between(from, to int) string { return q.Slice(token.Span{From: from, To: to}) }
