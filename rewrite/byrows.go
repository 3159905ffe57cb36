package rewrite

import (
	"slices"

	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// byRows plans the form of UPDATE and DELETE that is always possible: a query
// finds and locks the rows, and computes what their shards cannot.
func (c *change) byRows(whole plan.Template) (*plan.ByRows, error) {
	b, locked := c.block, c.lockedReads(c.All())
	rows := &plan.ByRows{Check: whole, Ignore: c.ignore, Lenient: c.ignore || c.deletes && c.Mode.MariaDB}
	var items, order []plan.Template
	for _, t := range c.targets {
		if t.def == nil || t.def.Identity() == nil {
			return nil, refusal.New(t.alias, "this statement spans shards in a way that needs a primary key to find its rows again", "add a primary key")
		}
		if c.Mode.MariaDB && c.deletes && c.ignore && b.limit != nil && len(t.def.Children) > 0 {
			return nil, refusal.New(t.alias, "MariaDB does not count the rows that DELETE IGNORE keeps toward its LIMIT", "exclude the rows that have children in WHERE")
		}
		for _, column := range t.def.Identity() {
			sql := columnTerm(end{t, column}).sql
			items, order = append(items, plan.Around(sql, carry.Read(column))), append(order, sql)
		}
		if t.sharded() {
			items = append(items, plan.Around(columnTerm(end{t, t.def.Key}).sql, carry.ReadKey(t.def.Key)))
		}
		target, more, err := c.target(t, locked)
		if err != nil {
			return nil, err
		}
		rows.Targets, items = append(rows.Targets, target), append(items, more...)
	}
	for i := range items {
		items[i] = items[i].Wrap("", " AS "+plan.Helper("item", i))
	}
	sql := plan.Concat(c.render(between(0, b.From), locked), plan.Join(items, ", ").Wrap(" SELECT ", " FROM "), c.render(c.from, locked))
	for _, clause := range []clause{whereClause, orderClause, limitClause} {
		// Whether unique keys collide on the way depends on the order of the rows,
		// and one MySQL usually goes by primary key.
		if clause == orderClause && len(b.order) == 0 && len(b.tables) == 1 && (b.limit != nil || rows.Targets[0].Width() > 0) {
			sql = plan.Concat(sql, plan.Join(order, ", ").Wrap(" ORDER BY ", ""))
		}
		sql = plan.Concat(sql, plan.SQL(" "), c.render(b.clauses[clause], locked))
	}
	var err error
	if rows.Select, err = c.subselect(sql.Wrap("", " FOR UPDATE")); err != nil {
		return nil, err
	}
	return rows, nil
}

// target plans the write to one table, and the items of the query that it needs.
func (c *change) target(t *table, locked splice) (*plan.Target, []plan.Template, error) {
	target, ignore := &plan.Target{Table: t.def}, ""
	if c.ignore {
		ignore = "IGNORE "
	}
	if c.deletes {
		target.Prefix = plan.Gap(plan.Table, 0).Wrap("DELETE "+ignore+"FROM ", " WHERE ")
		returning := c.block.clauses.body(returningClause)
		target.InOrder = returning.Len() > 0 || len(c.block.order) > 0 && (len(t.def.Children) > 0 || t.def.Triggers.Delete)
		if returning.Len() > 0 {
			if c.hasSubquery(returning) || c.marked(returning, pinned) {
				return nil, nil, refusal.New(t.alias, "RETURNING cannot read other tables or home's connection in a DELETE across shards", "return the columns alone")
			}
			if target.Suffix = c.render(returning, c.renamed()); t.ref != 0 && target.Suffix.Has(plan.Table) {
				return nil, nil, refusal.New(t.alias, "RETURNING names its columns with their table", "leave the table's name out")
			}
		}
		return target, nil, nil
	}
	outcome, items, err := c.outcome(t, c.assignments, locked)
	if err != nil {
		return nil, nil, err
	}
	target.Outcome = outcome
	changes := c.changes(t, c.assignments)
	target.InOrder = (len(c.block.order) > 0 || outcome.Key != nil) && slices.ContainsFunc(t.def.Indexes, func(index *schema.Index) bool {
		return index.Unique && !slices.Contains(t.def.Spanning(), index) &&
			slices.ContainsFunc(inputs(t.def, index.Parts...), func(column *schema.Column) bool { return changes[column].target != nil })
	})
	var list []plan.Template
	for _, a := range c.assignments {
		if a.target.table != t && len(c.block.tables) > 1 {
			continue
		}
		watched := slices.Index(outcome.Columns, a.target.def())
		if a.value == nil || c.local(t, a.value) && (watched < 0 || !c.marked(a.value.Span, volatile)) {
			list = append(list, c.render(a.Span, c.common))
			continue
		}
		if watched < 0 || changes[a.target.def()] != a {
			// In an UPDATE of several tables, the order of the assignments is not defined.
			value := c.carried(a, c.render(a.value.Span, locked))
			if len(c.block.tables) == 1 {
				if value, err = c.predicted(a, c.assignments, locked); err != nil {
					return nil, nil, err
				}
			}
			watched, items = len(items), append(items, value)
			target.Cells = append(target.Cells, a.target.def())
		}
		list = append(list, plan.Gap(plan.Cell, watched).Wrap(token.QuoteName(a.target.name)+" = ", ""))
	}
	target.Prefix = plan.Concat(plan.Gap(plan.Table, 0).Wrap("UPDATE "+ignore, " AS "+token.QuoteName(t.alias)), plan.Join(list, ", ").Wrap(" SET ", " WHERE "))
	return target, items, nil
}

// local reports whether the table's own shard can evaluate e.
func (c *change) local(t *table, e *expr) bool {
	return len(e.subqueries) == 0 && !c.marked(e.Span, pinned) && !slices.ContainsFunc(e.columns, func(column *column) bool {
		return column.table != t && (column.table != nil || column.sure || column.doubt)
	})
}
