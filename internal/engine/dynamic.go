package engine

import (
	"database/sql/driver"
	"fmt"
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// dynamic runs PREPARE and EXECUTE as SQL text. The connection keeps the text and
// runs it like any other, since home alone would not find the shards.
func (x *execution) dynamic(p *plan.Dynamic) (out outcome, err error) {
	c, ctx, wantRows := x.conn, x.ctx, x.wantRows
	name := strings.ToLower(p.Name)
	text, known := c.dynamic[name]
	if p.Text == nil && !known {
		return x.pass(0, txn.Write, x.asGiven()) // a stored program may have prepared it
	}
	var args []driver.NamedValue
	if p.Using != nil {
		values, err := x.compute(p.Using)
		if err != nil {
			return out, err
		}
		for i, value := range values {
			args = append(args, driver.NamedValue{Ordinal: i + 1, Value: value})
		}
	}
	if p.Text != nil || !p.Executes {
		delete(c.dynamic, name)
	}
	if p.Text != nil {
		values, err := x.compute(p.Text)
		if err != nil {
			return out, err
		}
		if text = fmt.Sprintf("%s", values[0]); values[0] == nil {
			text = "NULL" // which is how the server reads it
		}
	}
	// From here on the connection runs another statement, and x is that one's.
	params := 0
	if p.Text != nil || p.Executes {
		if params, err = c.prepare(ctx, text); err != nil {
			return out, err
		}
	}
	switch {
	case p.Executes && params != len(args):
		return out, refusal.AsServer(1210, "HY000", "Incorrect arguments to EXECUTE")
	case p.Executes:
		return c.run(ctx, Request{SQL: text, Args: args, Prepared: args != nil}, wantRows)
	case p.Text != nil:
		if c.dynamic == nil {
			c.dynamic = map[string]string{}
		}
		c.dynamic[name] = text
	}
	return out, nil
}

// compute has home evaluate a select list.
func (x *execution) compute(list plan.Template) ([]driver.Value, error) {
	b, err := x.all(0, txn.Aside, x.fill(list.Wrap("SELECT ", ""), nil), "")
	if err != nil {
		return nil, err
	}
	return b.Rows[0], nil
}
