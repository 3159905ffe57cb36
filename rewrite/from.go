package rewrite

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A table is one element of a FROM clause.
type table struct {
	token.Span
	block   *block
	alias   string
	name    token.Span
	aliasAt int
	aliased bool
	// unaliasable is set where the grammar allows no alias, so that qualified
	// columns have to take the physical name.
	unaliasable bool

	def     *schema.Table // nil unless it is a known base table
	ref     int           // its plan.Ref, or -1
	plain   bool          // a table that only home's server has
	cte     *cte
	outputs outputs // of anything but a known base table

	uses   []*column
	joined []*schema.Column // used by USING or NATURAL
}

func (t *table) sharded() bool { return t.def != nil && t.def.Sharded() }

// A join is a table, or two joins put together.
type join struct {
	token.Span
	table       *table
	left, right *join
	optional    *join // the side that an outer join fills with NULLs
}

// supplies reports whether t is in the join, and whether an outer join there
// can fill its columns with NULLs.
func (j *join) supplies(t *table) (in, nullable bool) {
	if j == nil || !j.Contains(t.From) {
		return false, false
	}
	for j.table == nil {
		next := j.right
		if j.left.Contains(t.From) {
			next = j.left
		}
		j, nullable = next, nullable || next == j.optional
	}
	return j.table == t, nullable
}

// filtered is the part of the join whose rows its condition can drop.
func (j *join) filtered() *join {
	if j.optional != nil {
		return j.optional
	}
	return j
}

// A conjunct is a condition that each row of a join has to meet.
type conjunct struct {
	*expr
	over  *join
	using []string // in place of expr: the columns of USING or NATURAL
	join  *join
}

func (u *unit) fromAndWhere(b *block, from token.Span) {
	if from.Len() > 1 || from.Len() == 1 && !u.Is(from.From, "DUAL") {
		b.from = u.tableList(from, b)
	}
	u.conjuncts(b.clauses.body(whereClause), b.scope, b.from)
}

func (u *unit) tableList(span token.Span, b *block) (all *join) {
	for _, span := range u.List(span) {
		j, next := u.joined(span.From, span.To, b)
		if next != span.To {
			u.unexpected(next)
		}
		if all != nil {
			j = &join{Span: between(all.From, j.To), left: all, right: j}
		}
		all = j
	}
	if all == nil {
		u.unexpected(span.From)
		return &join{Span: span, table: &table{}}
	}
	return all
}

var joinWords = []string{"JOIN", "INNER", "CROSS", "LEFT", "RIGHT", "NATURAL", "STRAIGHT_JOIN"}

func (u *unit) joined(i, end int, b *block) (*join, int) {
	left, i := u.factor(i, end, b)
	for i < end && u.err == nil && u.Is(i, joinWords...) {
		words := between(i, u.Find(between(i, end), "JOIN", "STRAIGHT_JOIN"))
		has := func(word string) bool { return u.Find(words, word) < words.To }
		j := &join{left: left}
		// Further joins before this one's condition nest.
		if !has("NATURAL") && (has("LEFT") || has("RIGHT") || u.conditionFollows(between(words.To+1, end))) {
			j.right, i = u.joined(words.To+1, end, b)
		} else {
			j.right, i = u.factor(words.To+1, end, b)
		}
		if j.Span = between(left.From, i); has("LEFT") {
			j.optional = j.right
		} else if has("RIGHT") {
			j.optional = j.left
		}
		switch {
		case has("NATURAL"):
			b.conjuncts = append(b.conjuncts, &conjunct{over: j.filtered(), join: j})
		case i < end && u.Is(i, "USING"):
			c := &conjunct{over: j.filtered(), join: j}
			c.using, i = u.columnList(i + 1)
			b.conjuncts = append(b.conjuncts, c)
		case i < end && u.Is(i, "ON"):
			from := i + 1
			// LEFT( and RIGHT( are functions.
			for i = from; i < end && !u.Is(i, "ON", "USING") && (!u.Is(i, joinWords...) || u.Is(i, "LEFT", "RIGHT") && u.At(i+1) == "("); {
				i = u.Next(i)
			}
			u.conjuncts(between(from, i), &scope{outer: b.scope.outer, block: b, visible: j.Span}, j.filtered())
		}
		left = j
	}
	return left, i
}

// conditionFollows reports whether the span has an ON or USING that is left over
// by the joins in it.
func (u *unit) conditionFollows(span token.Span) bool {
	open := 0
	for i := span.From; i < span.To && open >= 0 && open < maxTables; i = u.Next(i) {
		switch {
		case u.Is(i, "JOIN", "STRAIGHT_JOIN") && !u.Is(i-1, "FOR"):
			open++
		case u.Is(i, "ON", "USING"):
			open--
		}
	}
	return open < 0
}

func (u *unit) factor(i, end int, b *block) (*join, int) {
	t := &table{Span: one(i), block: b, ref: -1, outputs: outputs{open: true}}
	lateral := &scope{outer: b.scope.outer, block: b, visible: between(b.From, i)}
	sees := b.scope.outer
	if u.Follows(i, "LATERAL", "(") {
		sees = lateral
		i++
	}
	var derived *query
	switch {
	case i >= end:
		u.unexpected(i)
	case u.isQuery(i) || u.Follows(i, "(", "VALUES"):
		derived, i = u.query(u.Inside(i), sees), u.Next(i)
	case u.At(i) == "(":
		return u.tableList(u.Inside(i), b), u.Next(i)
	case u.Follows(i, "JSON_TABLE", "("):
		u.expression(between(i+2, u.Find(u.Inside(i+1), ",")), lateral)
		i = u.Next(i + 1)
	default:
		i = u.tableName(t, i, sees)
	}
	t.aliasAt = i
	if u.Is(i, "AS") {
		i++
	}
	if i < end && u.IsName(i) && !u.Is(i, joinWords...) && !u.Is(i, "ON", "USING", "USE", "IGNORE", "FORCE", "FOR") {
		t.alias, t.aliased = u.Value(i), true
		i++
	}
	if derived != nil {
		var names []string
		names, i = u.columnList(i)
		t.outputs = u.outputsOf(derived, names)
	}
	for i < end && u.Is(i, "USE", "IGNORE", "FORCE") {
		i = u.Next(u.Find(between(i, end), "("))
	}
	t.To = i
	b.tables = append(b.tables, t)
	if u.tables = append(u.tables, t); len(u.tables) > maxTables {
		u.fail(tooLarge("more than %d tables", maxTables))
	}
	return &join{Span: t.Span, table: t}, i
}

// tableName looks up the table named at i, and returns the index after its name
// and partitions.
func (u *unit) tableName(t *table, i int, sees *scope) int {
	path, next := u.Path(i)
	if len(path) == 0 || len(path) > 2 {
		u.unexpected(i)
		return i + 1
	}
	t.name, t.alias = between(i, next), path[len(path)-1]
	if u.Follows(next, "PARTITION", "(") {
		next = u.Next(next + 1)
	}
	for s := sees; s != nil && len(path) == 1; s = s.outer {
		if s.cte != nil && (u.env.sameName(s.cte.name, t.alias) || u.Mode.MariaDB && strings.EqualFold(s.cte.name, t.alias)) {
			t.cte, t.outputs = s.cte, s.cte.outputs
			return next
		}
	}
	t.plain = true
	if u.env.Table == nil || u.err != nil || len(path) == 2 && !u.env.sameName(path[0], u.env.Home) {
		return next
	}
	name := t.alias
	if config := u.env.configured(name); config != nil {
		name = config.Table
	}
	def, err := u.env.Table(name)
	if t.def = def; err != nil {
		u.fail(err)
	} else if def != nil && def.Config != nil {
		t.ref, t.plain = len(u.refs), false
		u.refs = append(u.refs, plan.Ref{Table: def})
	}
	return next
}

// conjuncts splits a condition at its ANDs and adds the parts to the scope's block.
func (u *unit) conjuncts(span token.Span, sc *scope, over *join) {
	if span.Len() == 0 {
		return
	}
	if inside := u.Inside(span.From); u.At(span.From) == "(" && inside.To == span.To-1 && !u.isQuery(span.From) && u.Find(inside, ",") == inside.To {
		u.conjuncts(inside, sc, over)
		return
	}
	var ands []int
	// END is no reserved word, so where CASE stops cannot be told by tokens.
	if u.Find(span, "OR", "XOR", "||", ":=", "CASE") == span.To {
		betweens := 0
		for i := span.From; i < span.To; i = u.Next(i) {
			switch {
			case u.Is(i, "BETWEEN"):
				betweens++
			case u.Is(i, "AND", "&&") && betweens > 0:
				betweens--
			case u.Is(i, "AND", "&&"):
				ands = append(ands, i)
			}
		}
	}
	if ands == nil {
		sc.block.conjuncts = append(sc.block.conjuncts, &conjunct{expr: u.expression(span, sc), over: over})
		return
	}
	if len(ands) > maxOperators/4 {
		u.fail(tooLarge("more than %d conditions joined by AND", maxOperators/4))
		return
	}
	from := span.From
	for _, to := range append(ands, span.To) {
		u.conjuncts(between(from, to), sc, over)
		from = to + 1
	}
}

// merges reports whether the block joins with USING or NATURAL, which makes one
// column of two and changes what * stands for.
func (b *block) merges() bool {
	return slices.ContainsFunc(b.conjuncts, func(c *conjunct) bool { return c.expr == nil })
}
