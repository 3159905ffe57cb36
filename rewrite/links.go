package rewrite

import (
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// An end is a column of one mention of a base table.
type end struct {
	table  *table
	column *schema.Column
}

func (e end) isKey() bool { return e.table.sharded() && e.column == e.table.def.Key }

// groupsInShard reports whether rows that are equal in the column are in one shard.
func (e end) groupsInShard() bool { return e.isKey() && e.table.def.Router.Cohesive() }

// A link says that a row of to's table matters only where its column equals
// from's in a row that matters. Narrowing, joins within a shard and the
// reduction of gathered rows all follow links.
type link struct{ from, to end }

// trace follows a column through derived tables to a base table. Passable says
// whether dropping that table's rows with some values drops just the outer rows
// with those values, or turns them into rows with NULL.
func trace(t *table, name string) (e end, passable bool) {
	for passable = true; t != nil; {
		if t.def != nil {
			if c := t.def.Column(name); c != nil {
				return end{t, c}, passable
			}
			break
		}
		o := t.output(name)
		if o == nil {
			break
		}
		b := t.outputs.block
		if t, name = o.table, o.inner; o.column != nil {
			t, name = o.column.table, o.column.name
		}
		passable = passable && b != nil && t != nil && t.block == b && b.passes(t, name)
	}
	return end{}, false
}

// passes reports whether the block's rows for one value of a column are made
// without regard to those for another.
func (b *block) passes(t *table, name string) bool {
	if b.tangled || b.clauses[limitClause].Len() > 0 || b.windowed() || b.rollup {
		return false
	}
	return !b.grouped() || slices.ContainsFunc(b.group, func(key sortKey) bool {
		c := key.column()
		return c != nil && c.table == t && strings.EqualFold(c.name, name)
	})
}

func (u *unit) link(b *block) {
	for _, c := range b.conjuncts {
		if c.expr == nil {
			u.linkMerged(b, c)
			continue
		}
		compare, ok := c.tree.(*sqlparser.ComparisonExpr)
		if !ok || compare.Modifier != sqlparser.Missing {
			continue
		}
		left, right := c.columnAt(compare.Left), c.columnAt(compare.Right)
		_, isSubquery := compare.Right.(*sqlparser.Subquery)
		switch {
		case left == nil:
		case compare.Operator == sqlparser.EqualOp && right != nil:
			u.addLink(left.table, left.name, right.table, right.name, c.over)
			u.addLink(right.table, right.name, left.table, left.name, c.over)
		case compare.Operator == sqlparser.InOp && isSubquery:
			inner := c.subqueries[0].block
			if inner == nil || len(inner.items) != 1 || inner.items[0].isStar() {
				continue
			}
			if right = inner.items[0].expr.column(); right != nil && right.table != nil && right.table.block == inner {
				u.addLink(right.table, right.name, left.table, left.name, c.over)
				if inner.passes(right.table, right.name) {
					u.addLink(left.table, left.name, right.table, right.name, inner.from)
				}
			}
		}
	}
}

// linkMerged links the columns of USING or NATURAL.
func (u *unit) linkMerged(b *block, c *conjunct) {
	side := func(j *join, name string) (tables []*table) {
		for _, t := range b.tables {
			if j.Contains(t.From) && (t.has(name) || t.def == nil && t.outputs.open) {
				tables = append(tables, t)
			}
		}
		return tables
	}
	names := c.using
	for _, t := range b.tables {
		if c.using == nil && c.join.Contains(t.From) {
			more, _ := t.columnNames()
			names = append(names, more...)
		}
	}
	for _, name := range names {
		left, right := side(c.join.left, name), side(c.join.right, name)
		if len(left) == 0 || len(right) == 0 {
			if c.using == nil {
				continue
			}
		} else if len(left) == 1 && len(right) == 1 && (c.using != nil || left[0].shows(name) && right[0].shows(name)) {
			u.addLink(left[0], name, right[0], name, c.over)
			u.addLink(right[0], name, left[0], name, c.over)
		}
		for _, t := range slices.Concat(left, right) {
			if t.def != nil {
				t.joined = append(t.joined, t.def.Column(name))
			}
		}
	}
}

func (t *table) shows(name string) bool {
	return t.has(name) && (t.def == nil || !t.def.Column(name).Invisible)
}

// addLink adds one if the condition on over can drop the rows of the target.
func (u *unit) addLink(fromTable *table, fromName string, toTable *table, toName string, over *join) {
	if toTable == nil || fromTable == toTable {
		return
	}
	from, _ := trace(fromTable, fromName)
	to, passable := trace(toTable, toName)
	if in, _ := over.supplies(toTable); in && passable && from.table != nil && from.column.Comparable(to.column) {
		u.links = append(u.links, link{from, to})
	}
}

// anchor finds a sharded table of the block such that the text of the span,
// run on one shard number throughout, yields just the rows for that table's rows
// in that shard. It also returns the tables that are tied to it by their keys.
func (u *unit) anchor(b *block, span token.Span) (*table, map[*table]bool) {
	for _, t := range b.tables {
		if tied := u.tiedTo(t, span); tied != nil {
			return t, tied
		}
	}
	return nil, nil
}

// tiedTo is anchor for a given table. It returns nil if that is not one.
func (u *unit) tiedTo(anchor *table, span token.Span) map[*table]bool {
	if _, nullable := anchor.block.from.supplies(anchor); nullable || !anchor.sharded() {
		return nil
	}
	tied := map[*table]bool{anchor: true}
	for grown := true; grown; {
		grown = false
		for _, l := range u.links {
			if tied[l.from.table] && !tied[l.to.table] && span.Contains(l.to.table.From) && l.from.isKey() && l.to.isKey() &&
				l.from.table.def.Router.Alike(l.to.table.def.Router) {
				tied[l.to.table], grown = true, true
			}
		}
	}
	for _, t := range u.tables {
		if span.Contains(t.From) && (t.sharded() && !tied[t] || t.plain && !atHome(anchor.def)) {
			return nil
		}
	}
	return tied
}

// atHome reports whether all shards are on home's server.
func atHome(t *schema.Table) bool {
	return !slices.ContainsFunc(t.Places, func(p schema.Place) bool { return p.Server != 0 })
}
