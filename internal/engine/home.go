package engine

import (
	"database/sql/driver"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// readState fetches the connection state that the statement's text asks for.
func (x *execution) readState() error {
	c, uses := x.conn, &x.planned.Uses
	if uses.FoundRows && c.previous.foundAway {
		return refusal.New("", "FOUND_ROWS() cannot count the rows of the last query, which ran in the shards", "give that query SQL_CALC_FOUND_ROWS, or use COUNT(*)")
	}
	if x.LastID = c.lastID; uses.LastID && !c.idIsOurs {
		b, err := x.all(0, txn.Aside, backend.Call{SQL: "SELECT LAST_INSERT_ID()"}, "")
		if err != nil {
			return err
		}
		x.LastID, _ = plan.Whole(b.Rows[0][0])
	}
	if uses.Variables != nil && x.planned.snapshot != nil && len(c.engine.layout.Servers) > 1 {
		return c.ShareUserVariables(x.ctx, uses.Variables)
	}
	return nil
}

// setLastID gives LAST_INSERT_ID() a value without a round trip.
func (c *Conn) setLastID(id int64) { c.lastID, c.idIsOurs = uint64(id), true }

// handOverLastID goes before a statement by which home may read or change it.
func (x *execution) handOverLastID() error {
	if !x.conn.idIsOurs {
		return nil
	}
	_, err := x.execServer(0, txn.Aside, backend.Call{SQL: "DO LAST_INSERT_ID(" + strconv.FormatUint(x.conn.lastID, 10) + ")"})
	x.conn.idIsOurs = err != nil
	return err
}

// forHome is the user's statement, or if it has holes its template.
func (x *execution) forHome(sql plan.Template) backend.Call {
	if sql == nil || len(x.Args) != x.planned.Params {
		return x.asGiven()
	}
	return x.fill(sql, &plan.Scope{Shard: plan.NoShard})
}

func (x *execution) home(p *plan.Home) (out outcome, err error) {
	server, access := 0, txn.Aside
	switch p.Effect {
	case plan.Reads:
		if access, x.conn.previous.foundAway = txn.Read, false; x.planned.Uses.SetsID {
			err = x.handOverLastID()
		}
	case plan.Writes:
		access, err = txn.Write, x.handOverLastID()
	case plan.Commits, plan.Defines:
		err = x.conn.CommitBefore(x.ctx, x.request.SQL)
	case plan.Warnings:
		if server = x.conn.previous.server; x.conn.previous.split {
			return out, refusal.New("", "the last statement ran as several, and their warnings are not kept", "use a strict sql_mode, which makes errors of them")
		}
	case plan.Aside:
	}
	if err != nil {
		return out, err
	}
	out, err = x.pass(server, access, x.forHome(p.SQL))
	if p.Effect == plan.Defines && err == nil {
		x.conn.engine.catalog.Changed(x.ctx)
	}
	if p.Effect == plan.Reads {
		out.affected = -1 // for ROW_COUNT()
	}
	return out, err
}

// counted gives SELECT ... INTO, which has no columns, its count of rows.
func (x *execution) counted(out outcome, err error) (outcome, error) {
	if err != nil || x.wantRows || len(out.rows.Columns()) > 0 {
		return out, err
	}
	if err := out.rows.Close(); err != nil || token.Lex(x.request.SQL, x.Mode).Is(0, "SET", "DO") {
		return outcome{}, err
	}
	found, err := x.compute(plan.SQL("FOUND_ROWS()"))
	if err != nil {
		return outcome{}, err
	}
	n, _ := plan.Whole(found[0])
	return outcome{affected: int64(n)}, nil
}

// unread lets home judge a statement that the planner could not read.
func (x *execution) unread(p *plan.Unread) (out outcome, err error) {
	if p.Harmless {
		if out, err = x.home(&plan.Home{Effect: plan.Writes}); refusal.Number(err) != refusal.NoSuchTable {
			return out, err
		}
	} else if err := x.conn.SyntaxError(x.ctx, x.request.SQL); err != nil {
		return out, err
	}
	return out, p.Refusal
}

// neutralVariables are those that tools often set and that change no query's meaning.
var neutralVariables = []string{"autocommit", "foreign_key_checks", "unique_checks", "transaction_isolation", "transaction_read_only", "tx_isolation"}

func (x *execution) set(p *plan.Set) (outcome, error) {
	if p.Query != nil {
		rows, err := x.query(p.Query)
		if err == nil {
			err = rows.Close()
		}
		return outcome{}, err
	}
	for _, name := range p.Variables {
		x.conn.idIsOurs = x.conn.idIsOurs && name != "last_insert_id" && name != "identity"
		x.conn.custom = x.conn.custom || !strings.HasSuffix(name, "_timeout") && !slices.Contains(neutralVariables, name)
	}
	x.note(0)
	result, err := x.conn.Set(x.ctx, x.forHome(p.SQL), p.Variables)
	return outcomeOf(result, nil), err
}

func (x *execution) control(p *plan.Control) error {
	c := x.conn
	switch p.Action {
	case plan.Savepoint:
		return c.Savepoint(x.ctx, p.Name)
	case plan.RollbackTo:
		return c.RollbackTo(x.ctx, p.Name)
	case plan.Release:
		return c.Release(x.ctx, p.Name)
	case plan.SetNext:
		return c.SetNext(p.Isolation, p.ReadOnly)
	case plan.Commit, plan.Rollback:
		end, readOnly := c.Commit, c.ReadOnly()
		if p.Action == plan.Rollback {
			end = c.Rollback
		}
		if err := end(x.ctx); err != nil || !p.Chain {
			return err
		}
		return c.Begin(x.ctx, driver.TxOptions{ReadOnly: readOnly})
	default:
		if p.ReadOnly != nil {
			if err := c.Commit(x.ctx); err != nil {
				return err
			}
			if err := c.SetNext(0, p.ReadOnly); err != nil {
				return err
			}
		}
		if p.Action == plan.BeginSnapshot {
			return c.BeginSnapshot(x.ctx, driver.TxOptions{})
		}
		return c.Begin(x.ctx, driver.TxOptions{})
	}
}
