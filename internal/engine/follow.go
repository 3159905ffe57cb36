package engine

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/cutover"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/internal/txn"
	"github.com/shardmysql/shardmysql/internal/xa"
)

// errSwitched undoes a write that may have read from tables which a reshard replaced.
var errSwitched = errors.New("shardmysql: the layout changed during the statement")

// straddled has a deadlock's number, since applications know to run such a transaction again.
func straddled() error {
	return refusal.AsServer(refusal.Deadlock, "40001", "The transaction began before its tables were resharded; try restarting transaction")
}

// run runs a statement on the layout of the moment, and again if a reshard has
// replaced its tables under it.
func (c *Conn) run(ctx context.Context, r Request, wantRows bool) (out outcome, err error) {
	for again := true; again; {
		if err = c.admit(ctx, r.SQL); err != nil {
			out = outcome{}
			break
		}
		fresh := !c.Underway()
		var p plan.Plan
		p, out, err = c.runOnLayout(ctx, r, wantRows)
		again, err = c.review(ctx, p, r.SQL, fresh, &out, err)
	}
	if c.rowCount = out.affected; err != nil || out.rows != nil {
		c.rowCount = -1
	}
	return out, err
}

// admit brings the connection to the current layout. During a hold it lets only
// the transactions that are under way go on.
func (c *Conn) admit(ctx context.Context, sql string) error {
	k := c.engine.course
	s, err := k.current(ctx)
	underway := c.Underway()
	if err == nil && s.Held && !underway {
		s, err = k.outlastHold(ctx, s)
	}
	if err != nil {
		return err
	}
	if s != c.standing {
		c.adopt(ctx, s)
	}
	if c.straddling = c.straddling && underway; c.straddling && c.movedIn(sql, s) != "" {
		return c.checkSnapshots(ctx)
	}
	return nil
}

func (c *Conn) adopt(ctx context.Context, s *standing) {
	if s.engine != c.engine {
		if c.replica != nil {
			c.dropReplica()
		}
		if s.engine.cluster != c.engine.cluster {
			c.straddling, c.previous.server = true, 0
			c.MoveTo(ctx, s.engine.cluster, straddled())
		}
		c.engine = s.engine
	}
	c.standing = s
	c.Declare(s.Mark())
}

// checkSnapshots fails a transaction that would see the new tables as they were
// before their last rows arrived.
func (c *Conn) checkSnapshots(ctx context.Context) error {
	for alias, d := range c.engine.layout.Databases {
		recorded := c.standing.Databases[alias]
		if recorded == nil || recorded.Switched == 0 || !c.Joined(d.Server) {
			continue
		}
		sees := false
		rows, err := c.Conn.Query(ctx, d.Server, txn.Read, backend.Call{SQL: fmt.Sprintf("SELECT 1 FROM %s WHERE id = %d AND mark >= %d LIMIT 1",
			tabledef.Qualified(d.Name, cutover.FenceTable), cutover.RowDrained, recorded.Switched)})
		if err == nil {
			err = merge.Each(rows, 1, func([]driver.Value) error { sees = true; return nil })
		}
		const errDefinitionChanged = 1412
		if err != nil && refusal.Number(err) != errDefinitionChanged {
			return err
		} else if !sees {
			c.Doom(ctx, straddled())
			return straddled()
		}
	}
	c.straddling = false
	return nil
}

// review looks whether a switch came between a statement's admission and its
// answer. p is nil if there is no plan, and fresh says that the statement was
// its transaction's first.
func (c *Conn) review(ctx context.Context, p plan.Plan, sql string, fresh bool, out *outcome, failure error) (again bool, _ error) {
	wrote := failure == nil && (out.affected > 0 || out.rows != nil) && writes(p)
	// A write that has committed got past the fence, so it was in time.
	if wrote && !c.InTransaction() || !repeatable(p, failure) {
		return false, failure
	}
	k, before := c.engine.course, c.standing
	blocked := failure != nil && (cutover.Fenced(failure) || before.Run != nil && catalog.Missing(failure))
	s, err := k.current(ctx)
	if blocked {
		s, err = k.reread(ctx)
	}
	// Staged names and proper ones are those of the same tables.
	undisturbed := err == nil && !blocked && (s.engine == before.engine || failure == nil && s.Epoch == before.Epoch)
	if undisturbed || !blocked && c.movedIn(sql, cmp.Or(s, before)) == "" {
		return false, failure
	}
	if out.rows != nil {
		_ = out.rows.Close() // its answer is void
	}
	*out = outcome{}
	switch {
	case fresh && c.InTransaction():
		c.Rewind(ctx)
	case wrote:
		c.Doom(ctx, straddled())
		return false, straddled()
	}
	if err == nil && blocked {
		if s, err = k.outlastHold(ctx, s); err == nil && s.engine == before.engine && s.Mark() == before.Mark() {
			return false, failure
		}
	}
	return err == nil, err
}

// repeatable reports whether a statement is one, and is known to have changed nothing if it failed.
func repeatable(p plan.Plan, failure error) bool {
	switch p.(type) {
	case *plan.Script, *plan.Control, *plan.Definition:
		return false
	}
	if failure == nil || catalog.Refused(failure) || errors.Is(failure, errSwitched) {
		return true
	}
	_, unknown := errors.AsType[*xa.UnknownError](failure)
	return !unknown && refusal.Number(failure) != 0
}

func writes(p plan.Plan) bool {
	switch p := p.(type) {
	case *plan.Insert, *plan.Change, *plan.Broadcast, *plan.Unread:
		return true
	case *plan.Home:
		return p.Effect != plan.Reads
	}
	return false
}

// movedIn is a table in the statement that a reshard is moving or has moved, or "".
func (c *Conn) movedIn(sql string, s *standing) string {
	names := slices.Collect(maps.Keys(s.Tables))
	if s.Run != nil {
		names = append(names, s.Run.Tables...)
	}
	return c.firstNamed(sql, names)
}

func (c *Conn) firstNamed(sql string, names []string) string {
	s := token.Lex(sql, c.session().Mode)
	for i := range s.Tokens {
		if s.IsName(i) && slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, s.Value(i)) }) {
			return s.Value(i)
		}
	}
	return ""
}

// executeOnLayout is execute with what a reshard demands of some statements.
func (c *Conn) executeOnLayout(ctx context.Context, p *planned, r Request, wantRows bool) (out outcome, err error) {
	if run := c.standing.Run; run != nil && (defines(p.Plan) || token.Lex(r.SQL, c.session().Mode).Is(0, "TRUNCATE")) {
		if name := c.firstNamed(r.SQL, run.Tables); name != "" {
			return out, refusal.New(name, "it is being resharded, so its definition cannot change",
				"let shardmysql reshard finish, or end it with --abort")
		}
	}
	if !p.several || !writes(p.Plan) || c.InTransaction() || c.Underway() {
		return c.execute(ctx, p, r, wantRows)
	}
	// No trigger guards what a write reads from other tables, so it commits only after a look.
	err = c.Atomic(ctx, func() (err error) {
		if out, err = c.execute(ctx, p, r, wantRows); err != nil {
			return err
		}
		s, err := c.engine.course.current(ctx)
		if err == nil && s.Epoch != c.standing.Epoch && c.movedIn(r.SQL, s) != "" {
			return errSwitched
		}
		return err
	})
	return out, err
}

func defines(p plan.Plan) bool {
	home, passes := p.(*plan.Home)
	_, ours := p.(*plan.Definition)
	return ours || passes && home.Effect == plan.Defines
}

// hasSwitched lists statements that fail on a replica of a server which lacks the
// last switch, and so has old tables under the names of new ones.
func hasSwitched(l *layout.Layout, state *cutover.State, server int) (statements []string) {
	for alias, own := range l.Databases {
		if d := state.Databases[alias]; own.Server == server && d != nil && d.Switched > 0 {
			statements = append(statements, fmt.Sprintf("SET %s = (SELECT 0 UNION ALL SELECT 0 FROM (SELECT MAX(mark) AS mark FROM %s WHERE id = %d) f WHERE IFNULL(mark, 0) < %d)",
				txn.MarkVariable, tabledef.Qualified(own.Name, cutover.FenceTable), cutover.RowRenamed, d.Switched))
		}
	}
	return statements
}
