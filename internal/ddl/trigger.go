package ddl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

const inApplication = "do this work in the application"

func (s statement) triggerAction(name mention) action {
	if s.Is(0, "DROP") {
		if !s.names.InHome(name.path) {
			return nil
		}
		return (*job).dropTrigger // only home knows its table
	}
	on := s.indexed()
	switch t := on.table; {
	case t == nil:
		return s.programAction(s.from(on.To))
	case t.Broadcast:
		return refuse(t, "a trigger would run once for each copy", inApplication)
	case t.Timed():
		return refuse(t, "the tables of new periods would lack the trigger", inApplication)
	case s.Is(1, "OR"):
		return refuse(t, "CREATE OR REPLACE cannot replace a trigger on all shards at once", "use DROP TRIGGER IF EXISTS, then CREATE TRIGGER")
	}
	return (*job).createTrigger
}

// createTrigger gives every shard the trigger, and the shape last.
func (j *job) createTrigger(ctx context.Context) error {
	name, on := j.mentionAt(j.skipCondition(j.object()+1)), j.indexed()
	t, shape := on.table, j.cat.Shape(on.table)
	if err := j.begin(ctx); err != nil {
		return err
	}
	if _, err := j.settled(ctx, t); err != nil {
		return err
	}
	body := j.from(j.skip(on.To, "FOR", "EACH", "ROW"))
	create := func(site catalog.Site) error {
		splices := []splice{{name.Span, triggerAt(site, name.path[len(name.path)-1])}, {on.Span, site.SQL()}}
		if i := body.From; j.Is(i, "FOLLOWS", "PRECEDES") {
			splices = append(splices, splice{one(i + 1), token.QuoteName(site.Constraint(j.Value(i + 1)))})
		}
		_, err := j.exec(ctx, site.Server, j.spliced(j.All(), splices...))
		return err
	}
	if name.Len() == 0 {
		return j.onHome(ctx, j.Text) // for the syntax error
	}
	logical := name.path[len(name.path)-1]
	if tables, err := j.triggerTables(ctx, logical); err != nil || len(tables) > 0 {
		return cmp.Or(err, create(shape)) // for the server's error, or its note
	}
	table, err := j.editor.Describe(ctx, shape)
	if err != nil {
		return err
	}
	if err := j.checkTrigger(ctx, table, j.statement, body, j.Follows(name.To, "BEFORE", "INSERT")); err != nil {
		return err
	}
	sites := append(j.editor.Sites(t), shape)
	for i, site := range sites {
		// One that is there was left by a run that was cut short.
		err := j.editor.Exec(ctx, site, "DROP TRIGGER IF EXISTS "+triggerAt(site, logical))
		if err == nil {
			err = create(site)
		}
		if err != nil {
			return j.stopped(t, sites[:i], site, err)
		}
	}
	return j.editor.Publish(ctx, true)
}

func triggerAt(site catalog.Site, logical string) string {
	return tabledef.Qualified(site.Name, site.Constraint(logical))
}

func (j *job) triggerTables(ctx context.Context, trigger string) ([]string, error) {
	return j.editor.Home.Strings(ctx, "SELECT EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = ? AND TRIGGER_NAME = ?", j.names.Home, trigger)
}

func (j *job) dropTrigger(ctx context.Context) error {
	name := j.mentionAt(j.skipCondition(j.object() + 1))
	if err := j.begin(ctx); err != nil {
		return err
	}
	logical := name.path[len(name.path)-1]
	tables, err := j.triggerTables(ctx, logical)
	if err != nil {
		return err
	}
	var t *layout.Table
	for _, table := range tables {
		if site, ok := j.editor.Home.Owner(j.names.Home, table); ok && site.Shard < 0 {
			t = site.Config
		}
	}
	if t == nil {
		return j.onHome(ctx, j.Text)
	}
	if err := j.conn.SyntaxError(ctx, j.Slice(j.All())); err != nil {
		return err
	}
	sites := append(j.editor.Sites(t), j.cat.Shape(t))
	for i, site := range sites {
		err := j.editor.Exec(ctx, site, "DROP TRIGGER IF EXISTS "+tabledef.Qualified(site.Name, site.Alternate(logical)))
		if err == nil {
			_, err = j.exec(ctx, site.Server, "DROP TRIGGER IF EXISTS "+triggerAt(site, logical))
		}
		if err != nil {
			return j.stopped(t, sites[:i], site, err)
		}
	}
	return j.editor.Publish(ctx, true)
}

// checkTriggers judges a table's triggers against a new definition of it.
func (j *job) checkTriggers(ctx context.Context, t *schema.Table) error {
	bodies, err := j.editor.Home.Strings(ctx, "SELECT ACTION_STATEMENT FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = ? AND EVENT_OBJECT_TABLE = ?",
		j.names.Home, j.cat.Shape(t.Config).Table)
	for _, body := range bodies {
		s := statement{token.Lex(body, j.Mode), j.names}
		err = cmp.Or(err, j.checkTrigger(ctx, t, s, s.All(), false))
	}
	return err
}

// checkTrigger accepts a body that does the same in any shard and needs no
// one's knowledge: it works on its own row, and sets nothing that places or
// identifies the row.
func (j *job) checkTrigger(ctx context.Context, t *schema.Table, s statement, body token.Span, beforeInsert bool) error {
	functions, err := j.editor.Home.Strings(ctx, "SELECT ROUTINE_NAME FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = ?", j.names.Home)
	if err != nil {
		return err
	}
	for i := body.From; i < body.To; i++ {
		cause := ""
		switch {
		case s.Is(i, "SELECT", "UPDATE", "DELETE", "CALL", "TABLE"), s.Is(i, "INSERT", "REPLACE") && !s.Is(i+1, "("):
			cause = "reads or writes tables"
		case s.Kind(i) == token.Variable, s.Kind(i) == token.System,
			s.Is(i+1, "(") && s.Is(i, "LAST_INSERT_ID", "ROW_COUNT", "CONNECTION_ID", "DATABASE", "SCHEMA", "GET_LOCK", "RELEASE_LOCK", "NEXTVAL"), s.Follows(i, "NEXT", "VALUE"):
			cause = "uses the state of its session"
		case s.Is(i+1, "(") && (s.Is(i-1, ".") || slices.ContainsFunc(functions, func(f string) bool { return strings.EqualFold(f, s.Value(i)) })):
			cause = "calls a stored function"
		case strings.EqualFold(s.Value(i), "NEW") && s.Is(i+1, "."):
			column, assigned := t.Column(s.Value(i+2)), s.Is(i-1, "SET", ",") && s.Is(i+3, "=", ":=")
			if column != nil && (assigned && guarded(t, column) || beforeInsert && column == t.ID) {
				cause = fmt.Sprintf("touches %s, which is part of the shard key, the ID or a unique key", column.Name)
			}
		}
		if cause != "" {
			return refusal.New(t.Name, "a trigger that "+cause+" cannot run in its shards", inApplication)
		}
	}
	return nil
}

// guarded reports whether the driver must know a column's value before a row is written.
func guarded(t *schema.Table, column *schema.Column) bool {
	feeds := func(c *schema.Column) bool { return c == nil || c == column || c.Generated != "" }
	return feeds(t.Key) || column == t.ID || slices.ContainsFunc(t.Indexes, func(x *schema.Index) bool {
		return x.Unique && slices.ContainsFunc(x.Parts, func(p schema.Part) bool { return feeds(p.Column) })
	})
}
