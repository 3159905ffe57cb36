package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// script runs the statements of one text in turn, up to the first that fails.
func (x *execution) script(p *plan.Script) (outcome, error) {
	if x.Binary || !x.conn.engine.layout.Options.MultiStatements {
		// One MySQL would not take it either. Only preparing it keeps that so with a
		// Connector whose settings we cannot see.
		if err := x.conn.Check(x.ctx, 0, x.request.SQL); err != nil {
			return outcome{}, err
		}
		return x.pass(0, txn.Aside, x.asGiven())
	}
	s := &scriptRows{ctx: x.ctx, conn: x.conn, rest: *p, args: x.Args}
	if x.wantRows {
		if err := s.NextResultSet(); err != nil && !errors.Is(err, io.EOF) {
			return outcome{}, err
		}
		return outcome{rows: s}, nil
	}
	all := &result{}
	for len(s.rest.Statements) > 0 {
		out, err := s.next(false)
		if err == nil {
			_, err = out.result()
		}
		if err != nil {
			return outcome{}, err
		}
		out.affected = max(out.affected, 0)
		if all.affected, all.id, all.idErr = out.affected, out.id, out.idErr; len(s.rest.Statements) > 0 {
			all.earlier = append(all.earlier, out)
		}
	}
	return outcomeOf(all, nil), nil
}

// scriptRows is the result sets of a script. A statement runs when its turn comes.
type scriptRows struct {
	merge.Typed                 // the current result set
	ctx         context.Context // lives as long as the rows
	conn        *Conn
	rest        plan.Script
	args        []driver.NamedValue
}

func (s *scriptRows) next(wantRows bool) (outcome, error) {
	r := Request{SQL: s.rest.Statements[0]}
	for i, arg := range s.args[:s.rest.Params[0]] {
		r.Args = append(r.Args, driver.NamedValue{Ordinal: i + 1, Value: arg.Value})
	}
	s.args, s.rest.Statements, s.rest.Params = s.args[len(r.Args):], s.rest.Statements[1:], s.rest.Params[1:]
	out, err := s.conn.run(s.ctx, r, wantRows)
	if err != nil {
		s.rest.Statements = nil
	}
	return out, err
}

func (s *scriptRows) HasNextResultSet() bool { return len(s.rest.Statements) > 0 }

// NextResultSet passes over statements without rows, as the MySQL driver does.
func (s *scriptRows) NextResultSet() error {
	for {
		if s.Typed != nil {
			if err := s.Typed.Close(); err != nil {
				s.rest.Statements = nil
				return err
			}
		}
		if s.Typed = merge.NewRows(&merge.Description{}, &merge.Buffer{}, 0); !s.HasNextResultSet() {
			return io.EOF
		}
		out, err := s.next(true)
		if err != nil {
			return err
		}
		if s.Typed = out.asRows().(merge.Typed); len(s.Columns()) > 0 {
			return nil
		}
	}
}

// Close runs the rest, as a server would have.
func (s *scriptRows) Close() error {
	for {
		if err := s.NextResultSet(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
