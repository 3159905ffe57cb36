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

// Handles reports whether a statement returns rows that must be made logical.
func Handles(s *token.Stream, l *layout.Layout, home string) bool {
	// Only the server knows whether letter case matters, so Run looks again.
	q := question{Stream: s, names: catalog.Resolver{Layout: l, Home: home, Fold: true}}
	if len(l.Tables) == 0 {
		return false
	}
	if s.Is(0, "SHOW", "DESCRIBE", "DESC", "EXPLAIN") {
		return q.described().table != nil || q.listKind() != nil || s.Follows(1, "CREATE", "TRIGGER")
	}
	return s.Is(0, "SELECT", "WITH", "TABLE", "(") && ReadsSchema(s)
}

// Run runs a statement that Handles accepts.
func Run(ctx context.Context, conn *txn.Conn, cat *catalog.Catalog, s *token.Stream, call backend.Call) (driver.Rows, error) {
	q := newQuestion(conn, cat, s, call)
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
		if call, err = Rewrite(ctx, conn, cat, s, call); err == nil {
			// The query may also read plain tables, in the user's transaction.
			rows, err = conn.Query(ctx, home, txn.Read, call)
		}
	}
	return rows, cat.Logical(err)
}

// ReadsSchema reports whether a statement names a view of information_schema.
func ReadsSchema(s *token.Stream) bool {
	for i := range s.Tokens {
		if isView(s, i) {
			return true
		}
	}
	return false
}

// Rewrite is the call for home that makes any statement, such as a SET or an
// INSERT into a plain table, see logical tables in information_schema.
func Rewrite(ctx context.Context, conn *txn.Conn, cat *catalog.Catalog, s *token.Stream, call backend.Call) (backend.Call, error) {
	q := newQuestion(conn, cat, s, call)
	for i := range s.Tokens {
		if path, _ := s.Path(i); s.Is(i-1, "FROM", "JOIN") && q.names.Table(path) != nil && !q.names.Table(path).Broadcast {
			return call, refusal.New(path[len(path)-1], "its shards cannot be read in one statement with information_schema", "use two statements")
		}
	}
	sql, err := q.rewrite(ctx)
	return q.calling(sql), err
}

// A question is one statement being answered.
type question struct {
	*token.Stream
	names catalog.Resolver
	conn  *txn.Conn
	cat   *catalog.Catalog
	call  backend.Call
}

func newQuestion(conn *txn.Conn, cat *catalog.Catalog, s *token.Stream, call backend.Call) *question {
	session := conn.Session()
	return &question{s, catalog.Resolver{Layout: cat.Layout(), Home: session.Database, Fold: session.LowerCaseNames}, conn, cat, call}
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
