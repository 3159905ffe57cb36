package randomsql

import (
	"slices"
	"strings"
)

// A scope is the tables of a block under their aliases.
type scope struct {
	outer  *scope
	tables []table
	ids    []string // what tells the joined rows apart
	bare   bool     // columns need no qualifier
	// quantified is set under IN, ANY and ALL, where MySQL takes a window under some plans only.
	quantified bool
}

func (w *writer) block(outer *scope, want wanted) (string, []value) {
	defer w.apart()()
	sc := &scope{outer: outer, quantified: want.quantified}
	from := " FROM " + w.from(sc, w.below(2)+w.below(3)/w.depth/2+w.below(5)/4/w.depth)
	sc.bare = len(sc.tables) == 1 && w.oneIn(2)
	from += w.where(sc)
	grouped, distinct := w.oneIn(3), w.oneIn(8)
	want.strict = want.strict || distinct || grouped
	term := func(k kind) value { return w.rowTerm(sc, k, want.strict) }
	if grouped {
		var clauses string
		clauses, term = w.grouping(sc)
		from += clauses
	}
	kinds := want.kinds
	for n := 1 + w.below(3); want.kinds == nil && len(kinds) < n; {
		kinds = append(kinds, w.kindIn(sc))
	}
	items := make([]value, len(kinds))
	for i, k := range kinds {
		items[i] = term(k)
	}
	list, columns := w.selectList(items, want.named)
	if w.depth == 1 && !want.strict && w.oneIn(8) {
		star := pick(w.dice, "*", sc.tables[0].name+".*")
		return "SELECT " + list + ", " + star + from, nil
	}
	sql := "SELECT " + list + from
	if distinct {
		sql = "SELECT DISTINCT " + list + from
	}
	if want.quantified || !want.oneRow && !w.oneIn(2) {
		return sql, columns
	}
	var keys []string
	for !distinct && w.oneIn(2) {
		if key := term(w.kindIn(sc)); strings.ContainsAny(key.sql, ".(") { // not a position
			keys = append(keys, key.sql+w.direction())
		}
	}
	if sql += " ORDER BY " + strings.Join(append(keys, w.tieBreakers(items)...), ", "); want.oneRow {
		return sql + " LIMIT 1", columns
	}
	return sql + w.limit(), columns
}

// selectList names items, some of them like other columns.
func (w *writer) selectList(items []value, named bool) (string, []value) {
	list, columns := make([]string, len(items)), slices.Clone(items)
	for i, item := range items {
		columns[i].sql = pick(w.dice, w.name("x"), []string{"k", "n", "s"}[i])
		if list[i] = item.sql; named || w.oneIn(2) || strings.Contains(item.sql, "{") {
			list[i] += pick(w.dice, " AS ", " ") + columns[i].sql
		}
	}
	return strings.Join(list, ", "), columns
}

func (w *writer) where(sc *scope) string {
	defer w.apart()()
	var conditions []string
	if sc.outer != nil && w.oneIn(2) {
		conditions = append(conditions, w.equality(sc, sc.outer))
	}
	for len(conditions) < 3 && w.oneIn(2) {
		conditions = append(conditions, w.condition(sc))
	}
	if conditions == nil {
		return ""
	}
	return " WHERE " + strings.Join(conditions, " AND ")
}

func (w *writer) from(sc *scope, joins int) string {
	defer w.apart()()
	sql := w.factor(sc, nil)
	for joins > 0 {
		right, lateral := &scope{outer: sc.outer}, sc
		join := pick(w.dice, " JOIN ", " LEFT JOIN ", " JOIN ", " LEFT JOIN ", " RIGHT JOIN ")
		if join == " RIGHT JOIN " || w.mariaDB {
			lateral = nil
		}
		if joins--; joins > 0 && w.oneIn(3) {
			joins--
			sql += join + "(" + w.from(right, 1) + ")"
		} else {
			sql += join + w.factor(right, lateral)
		}
		on := " ON " + w.equality(sc, right)
		if sc.tables = append(sc.tables, right.tables...); sc.ids == nil || right.ids == nil {
			sc.ids = nil
		} else if sc.ids = append(sc.ids, right.ids...); len(sc.ids) == 2 && joins == 0 && w.oneIn(8) {
			return sql + " USING (" + pick(w.dice, "k", "id", "k, n", "s") + ")"
		}
		if sql += on; w.oneIn(4) {
			sql += pick(w.dice, " AND ", " AND ", " OR ") + w.condition(sc)
		}
	}
	return sql
}

func (w *writer) factor(sc, lateral *scope) string {
	defer w.apart()()
	alias := w.name("a")
	if w.depth < 4 && w.oneIn(6*w.depth) {
		keyword := ""
		if lateral != nil && w.oneIn(3) {
			keyword = "LATERAL "
		} else {
			lateral = nil
		}
		sql, columns := w.query(lateral, wanted{named: true})
		sc.tables = []table{{alias, columns}}
		return keyword + "(" + sql + ") " + alias
	}
	t := pick(w.dice, w.tables...)
	if sc.tables = []table{{alias, t.columns}}; t.name != "cte" {
		sc.ids = []string{alias + ".id"}
	} else if w.restated {
		return "(SELECT * FROM cte LIMIT 18446744073709551615) " + alias
	}
	return t.name + " " + alias
}

// grouping returns GROUP BY and HAVING, and a maker of terms that are the same
// throughout a group.
func (w *writer) grouping(sc *scope) (string, func(kind) value) {
	defer w.apart()()
	sc.bare = false // in HAVING a bare name may be an alias
	own := &scope{tables: sc.tables, ids: sc.ids}
	var keys []value
	var written []string
	for range w.below(3) {
		key := w.expression(own, w.kindIn(own), false)
		if key.sql = withoutBraces(key.sql); strings.Contains(key.sql, "a") && strings.Contains(key.sql, ".") && !slices.Contains(written, key.sql) {
			keys, written = append(keys, key), append(written, key.sql)
		}
	}
	sql := ""
	if keys != nil {
		sql = " GROUP BY " + strings.Join(written, ", ")
	}
	// MariaDB cannot sort a rollup, and MySQL's rollup rows keep a key inside expressions.
	if keys != nil && !w.mariaDB && !strings.Contains(sql, "(") && !slices.ContainsFunc(keys, func(key value) bool { return key.kind > moment }) && w.oneIn(6) {
		sql += " WITH ROLLUP"
	}
	if w.oneIn(4) {
		sql += " HAVING " + w.comparison(w.aggregate(own, pick(w.dice, integer, decimal, text)))
	}
	return sql, func(k kind) value {
		defer w.apart()()
		for _, key := range keys {
			if key.kind == k && !key.loose && w.oneIn(2) {
				return key
			}
		}
		if k == integer && keys != nil && !sc.quantified && w.oneIn(10) {
			return value{sql: "RANK() OVER (ORDER BY " + w.aggregate(own, integer).sql + ")"}
		}
		if keys == nil || w.oneIn(2) {
			return w.aggregate(own, k)
		}
		return w.extreme(own, k)
	}
}

func (w *writer) extreme(sc *scope, k kind) value {
	v := w.expression(sc, k, true)
	if v.sql = pick(w.dice, "MIN(", "MAX(") + v.sql + ")"; k == enum || k == set {
		// Bare, it sorts by number or by text, as the plan has it.
		v.sql, v.kind = "CONCAT("+v.sql+")", text
	} else if k == year || k == bit { // and these keep their type or become integers
		v.sql = "(" + v.sql + " + 0)"
	}
	return v
}

func (w *writer) aggregate(sc *scope, k kind) value {
	defer w.apart()()
	of := func(k kind) string { return w.expression(sc, k, true).sql }
	var sql string
	switch choice := w.below(6); {
	case k == integer && choice == 0:
		sql = "COUNT(*)"
	case k == integer && choice < 4:
		sql = "COUNT(" + pick(w.dice, "", "DISTINCT ") + w.expression(sc, w.kindIn(sc), false).sql + ")"
	case k == integer && choice == 4:
		sql = "(COUNT(*) + " + w.extreme(sc, k).sql + ")"
	case k == decimal && choice < 4:
		sql = pick(w.dice, "SUM(", "AVG(", "SUM(DISTINCT ", "AVG(DISTINCT ") + of(pick(w.dice, integer, decimal)) + ")"
	case k == decimal && choice == 4:
		sql = "ROUND(" + pick(w.dice, "SUM(", "AVG(") + of(decimal) + ") * 3, 3)"
	case k == float && choice < 3:
		sql = pick(w.dice, "SUM(", "AVG(") + of(float) + ")"
	case k == huge && choice < 3:
		sql = pick(w.dice, "BIT_OR(", "BIT_XOR(", "BIT_AND(") + of(huge) + ")"
	case k == text && choice == 1:
		arg := w.column(sc, text, true).sql
		sql = "LEFT(GROUP_CONCAT(" + pick(w.dice, "", "DISTINCT ") + arg + " ORDER BY " + arg + w.direction() + "), 20)"
	default:
		return w.extreme(sc, k)
	}
	if w.restated && strings.HasPrefix(sql, "COUNT(DISTINCT") {
		sql = "IF(COUNT(*) = 0, 0, " + sql + ")"
	} else if w.restated && strings.Contains(sql, "(DISTINCT") {
		sql = "IF(COUNT(*) = 0, NULL, " + sql + ")"
	}
	return value{sql: sql, kind: k}
}

// rowTerm is an item or a sort key of a block that does not group.
func (w *writer) rowTerm(sc *scope, k kind, strict bool) value {
	defer w.apart()()
	switch {
	case w.depth < 4 && k <= decimal && w.oneIn(10*w.depth):
		return w.scalar(sc, k)
	case k <= decimal && !sc.quantified && w.oneIn(10):
		return w.window(sc, k)
	}
	return w.expression(sc, k, strict)
}

func (w *writer) window(sc *scope, k kind) value {
	own := &scope{tables: sc.tables}
	over := " OVER ("
	if w.oneIn(2) {
		over += "PARTITION BY " + w.anyColumn(own).sql + " "
	}
	over += "ORDER BY " + w.anyColumn(own).sql + w.direction()
	arg := w.column(own, k, true).sql
	calls := []string{"MAX(" + arg + ")", "MIN(" + arg + ")"}
	if k == integer {
		calls = append(calls, "RANK()", "DENSE_RANK()", "COUNT(*)")
	}
	if sc.ids != nil && w.oneIn(2) {
		over += ", " + strings.Join(sc.ids, ", ")
		if calls = []string{"LAG(" + arg + ")", "FIRST_VALUE(" + arg + ")"}; k == integer {
			calls = append(calls, "ROW_NUMBER()", "NTILE(3)")
		}
	}
	return value{sql: pick(w.dice, calls...) + over + ")", kind: k}
}
