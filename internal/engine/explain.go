package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/shardmysql/shardmysql/internal/ids"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// Explanation says how a statement would run.
type Explanation struct {
	Shards     []Shard
	Statements []Call
	Steps      []string // how the work is divided and the results are combined
}

// errExplained ends an execution where it would have sent the user's own query.
var errExplained = errors.New("shardmysql: only explained")

// Explain runs a statement up to the point where it would write or return rows.
// The reads that decide what is sent, such as those that find the rows of an
// UPDATE with LIMIT, do run, in a transaction that is rolled back.
func (e *Engine) Explain(ctx context.Context, sql string, args []any) (*Explanation, error) {
	c, err := e.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	r := Request{SQL: sql}
	for i, value := range args {
		r.Args = append(r.Args, driver.NamedValue{Ordinal: i + 1, Value: value})
		if err := c.Convert(&r.Args[i]); err != nil && !errors.Is(err, driver.ErrSkip) {
			return nil, err
		}
	}
	if err := c.admit(ctx, sql); err != nil {
		return nil, err
	}
	p, err := c.plan(ctx, sql)
	if err != nil {
		return nil, err
	}
	if len(args) != p.Params {
		return nil, fmt.Errorf("shardmysql: the statement takes %d arguments, and %d were given", p.Params, len(args))
	}
	c.explaining, c.recorder = true, c.newRecorder(r, true)
	c.recorder.essentials = true
	ctx = ids.WithStandIns(ctx)
	x := c.newExecution(ctx, p, r)
	steps := x.steps(p.Plan)
	switch planned := p.Plan.(type) {
	case *plan.Select:
		_, err = c.execute(ctx, p, r, true)
	case *plan.Insert, *plan.Change, *plan.Broadcast:
		if err = c.Begin(ctx, driver.TxOptions{}); err == nil { // which closing rolls back
			_, err = c.execute(ctx, p, r, true)
		}
	case *plan.Home:
		x.record(0, txn.Read, x.asGiven())(nil)
	case *plan.Unread:
		err = planned.Refusal
	}
	if need, ok := errors.AsType[*schema.UnopenedError](err); ok && len(need.Periods) > 0 {
		steps = append(e.openingSteps(need), steps...)
	} else if err != nil && !errors.Is(err, errExplained) {
		return nil, e.catalog.Logical(err)
	}
	t := c.recorder.finish(nil)
	return &Explanation{Shards: t.Shards, Statements: t.Calls, Steps: steps}, nil
}

func (e *Engine) openingSteps(need *schema.UnopenedError) (steps []string) {
	t := e.layout.Tables[need.Table]
	for _, start := range need.Periods {
		steps = append(steps, fmt.Sprintf("The table of a new period is made: %s in %s.", t.PeriodName(start), t.DatabaseFor(start)))
	}
	return append(steps, "The SQL that writes cannot be shown before then.")
}

func (x *execution) steps(p plan.Plan) []string {
	switch p := p.(type) {
	case *plan.Select:
		return x.selectSteps(p)
	case *plan.Insert:
		steps := []string{
			"Missing IDs are generated. Those shown are stand-ins, so a row whose shard key is its ID may go elsewhere.",
			"Each row goes to the shard of its key. Several statements commit together.",
		}
		if p.Select != nil {
			steps = append(x.selectSteps(p.Select), steps...)
		}
		if len(p.Refs[0].Table.Spanning()) > 0 {
			steps = append(steps, "Values of unique keys that lack the shard key are looked for in the other shards, except generated IDs that cannot repeat.")
		}
		return steps
	case *plan.Change:
		return x.changeSteps(p)
	case *plan.Broadcast:
		return []string{"Every copy of the table is written, home's first, and all commit together."}
	case *plan.Definition:
		return []string{"The statement is tried on an empty table in home, and then applied to each shard or copy in turn."}
	case *plan.Inspection:
		return []string{"Home answers, with the shards shown as their logical table."}
	case *plan.Set:
		return []string{"Home runs it, and each other server gets the new values before its next statement."}
	case *plan.Control:
		return []string{"It applies to every server that the transaction uses."}
	case *plan.Script:
		return []string{fmt.Sprintf("The %d statements run in turn. Explain them one at a time.", len(p.Statements))}
	}
	return []string{"It needs no shard, and passes to home."}
}

func (x *execution) selectSteps(s *plan.Select) (steps []string) {
	if _, ok := x.place(&s.Route); ok {
		return []string{"One shard of each table has all the rows, so one statement gives the result."}
	}
	if s.ByID != nil && x.usable(s.ByID) {
		steps = append(steps, "A lookup by primary key asks the shard that the ID hints at, and the others only on a miss.")
	}
	if c := s.Scatter; c != nil {
		ref := &s.Refs[c.Ref]
		steps = append(steps, "The query runs whole in each shard, and each server combines its shards with UNION ALL.")
		switch servers := len(byServer(ref.Table, x.Shards(ref))); {
		case servers > 1 && len(c.Keys) > 0:
			steps = append(steps, "The servers are asked at once, and their rows are merged in order as they arrive.")
		case servers > 1:
			steps = append(steps, "The servers are asked at once, and their rows are passed on as they arrive.")
		}
		if limit, _ := x.window(c.Limit); c.Indexed && limit.reach() > pagedFrom {
			steps = append(steps, "A long result is instead merged from pages of each shard's index, within one snapshot.")
		}
		return steps
	}
	if s.Gather == nil {
		return steps
	}
	for _, source := range s.Gather.Sources {
		what := "its matching rows"
		if source.Partial {
			what = "partial aggregates"
		} else if source.Limit != nil {
			what = "only the rows that LIMIT can reach"
		}
		if source.Reduce != nil {
			what += ", for the values of " + source.Reduce.Origin.Fields[0].Table.Name + " that it is joined to"
		}
		steps = append(steps, "Each shard of "+s.Refs[source.Ref].Table.Name+" gives "+what+".")
	}
	return append(steps, "One server finishes the query over those rows. Any from other servers are carried to it.")
}

func (x *execution) changeSteps(p *plan.Change) []string {
	_, one := x.place(&p.Route)
	switch {
	case p.Direct != nil && one:
		return []string{"One shard has all the rows, so one statement does it."}
	case p.ByID != nil && x.usable(p.ByID):
		return []string{"The rows are found by primary key, and only the shards that hold them are locked. A row whose key changes is moved."}
	case p.Direct != nil && p.PerShard && !p.Limited:
		return []string{"Each shard runs the statement, and all commit together."}
	}
	return []string{"A query finds and locks the rows. They are then written by primary key, moved if their key changes, and commit together."}
}
