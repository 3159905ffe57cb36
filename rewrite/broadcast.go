package rewrite

import (
	"slices"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// repeatable reports whether the statement, run on equal copies at one time of
// day, leaves them equal.
func (u *unit) repeatable(targets []*schema.Table) bool {
	if u.marked(u.All(), volatile|pinned) || slices.ContainsFunc(u.tables, func(t *table) bool { return t.plain || t.sharded() }) ||
		slices.ContainsFunc(u.blocks, func(b *block) bool { return b.clauses[limitClause].Len() > 0 }) {
		return false
	}
	usesDefaults := u.Is(0, "INSERT", "REPLACE") || u.Find(u.All(), "DEFAULT") < u.All().To
	for _, t := range targets {
		for _, c := range t.Columns {
			if d := newUnit(token.Lex(c.DefaultSQL, token.Mode{}), u.env); usesDefaults && d.marked(d.All(), volatile|pinned) {
				return false
			}
		}
	}
	return true
}

// differenceRefusal says why the copies cannot follow home's by inserts, updates
// and deletes of the rows that differ. Rekeys is set if the statement can replace
// a row or change its primary key.
func differenceRefusal(tables []*schema.Table, rekeys bool) error {
	for _, t := range tables {
		if t.Triggers != (schema.Events{}) || len(t.Children) > 0 && (rekeys || t.Identity() == nil) {
			return refusal.New(t.Name, "this write has a result that cannot be repeated on each copy, and copying its rows would not fire the same triggers and cascades",
				"pass the values as arguments")
		}
	}
	return nil
}

func (c *change) broadcast(first plan.Plan) *plan.Broadcast {
	p, rekeys := &plan.Broadcast{Refs: c.refs, First: first}, false
	for _, t := range c.targets {
		if isCopied(t) {
			changes := c.changes(t, c.assignments)
			p.Tables = append(p.Tables, t.def)
			rekeys = rekeys || slices.ContainsFunc(t.def.Identity(), func(column *schema.Column) bool { return changes[column].target != nil })
		}
	}
	if c.repeatable(p.Tables) {
		p.Replay = c.whole(c.renamed())
	}
	p.Refusal, p.Returning = differenceRefusal(p.Tables, rekeys), c.block.clauses[returningClause].Len() > 0
	return p
}

func (n *insertion) broadcast(insert *plan.Insert, first plan.Plan) *plan.Broadcast {
	def := n.target.def
	p := &plan.Broadcast{Refs: n.refs, Tables: []*schema.Table{def}, First: first, Conflict: insert.Conflict, Returning: n.returning}
	p.Refusal = differenceRefusal(p.Tables, insert.Conflict == plan.Replace)
	if !n.repeatable(p.Tables) || insert.Select != nil || insert.Evaluate != nil || insert.ID >= 0 {
		return p
	}
	p.Replay = n.whole(n.renamed())
	if slices.ContainsFunc(def.Columns, isAutomatic) {
		p.AutoIDs = make([]plan.Input, len(insert.Rows))
	}
	if i := slices.IndexFunc(insert.Columns, isAutomatic); i >= 0 {
		for r, row := range insert.Rows {
			p.AutoIDs[r] = row[i]
		}
	}
	return p
}

func isAutomatic(c *schema.Column) bool { return c.AutoIncrement }
