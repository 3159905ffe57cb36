// Package ddl applies CREATE, ALTER, DROP and their kin to every shard or copy
// of a table. It works on tokens, and leaves it to the server to understand
// them: a statement is first run on an empty table in home, and what it makes
// of that table decides whether and how it reaches the shards.
package ddl

import (
	"context"
	"database/sql/driver"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/internal/txn"
)

const home = 0

const errTableExists = 1050

// Handles reports whether a statement may concern a sharded or broadcast table.
func Handles(s *token.Stream, l *layout.Layout, home string) bool {
	// Only the server knows whether letter case matters, so Run looks again.
	return len(l.Tables) > 0 && statement{s, catalog.Resolver{Layout: l, Home: home, Fold: true}}.action() != nil
}

// Run runs a statement that Handles accepts, with its implicit commit. It
// returns rows for ANALYZE TABLE and the like, and otherwise a result.
func Run(ctx context.Context, conn *txn.Conn, cat *catalog.Catalog, s *token.Stream) (driver.Result, driver.Rows, error) {
	session := conn.Session()
	j := &job{conn: conn, cat: cat, statement: statement{s, catalog.Resolver{Layout: cat.Layout(), Home: session.Database, Fold: session.LowerCaseNames}}}
	act := j.action()
	if act == nil {
		act = (*job).pass
	}
	err := act(j, ctx)
	if j.editor != nil {
		j.editor.Close(ctx)
	}
	switch {
	case err != nil:
		return nil, nil, cat.Logical(err)
	case j.rows != nil:
		return nil, j.rows, nil
	}
	return j.affected, nil, nil
}

// A job is one statement being run.
type job struct {
	statement
	conn   *txn.Conn
	cat    *catalog.Catalog
	editor *catalog.Editor // set by begin

	affected result
	rows     driver.Rows
}

type action func(*job, context.Context) error

type result int64

func (r result) LastInsertId() (int64, error) { return 0, nil }
func (r result) RowsAffected() (int64, error) { return int64(r), nil }

// begin commits as the server would, which also frees the locks that the DDL
// needs, and waits until no other DDL runs.
func (j *job) begin(ctx context.Context) (err error) {
	if err = j.commit(ctx); err == nil {
		j.editor, err = j.cat.Edit(ctx)
	}
	return err
}

func (j *job) commit(ctx context.Context) error { return j.conn.CommitBefore(ctx, j.Slice(j.All())) }

// exec runs SQL in the user's session, so that the user's settings apply.
func (j *job) exec(ctx context.Context, server int, sql string) (affected result, err error) {
	r, err := j.conn.Exec(ctx, server, txn.Aside, backend.Call{SQL: sql, Once: true})
	if err != nil {
		return 0, err
	}
	n, err := r.RowsAffected()
	return result(n), err
}

// pass runs a statement that turned out to concern home alone.
func (j *job) pass(ctx context.Context) error {
	if j.Is(0, maintenanceVerbs()...) {
		return j.maintain(ctx)
	}
	return j.onHome(ctx, j.Text)
}

func (j *job) onHome(ctx context.Context, sql string) (err error) {
	if !j.Is(1, "TEMPORARY") && !j.Is(0, "LOAD", "HANDLER") {
		if err := j.commit(ctx); err != nil {
			return err
		}
	}
	if j.affected, err = j.exec(ctx, home, sql); err == nil {
		j.cat.Changed(ctx)
	}
	return err
}
