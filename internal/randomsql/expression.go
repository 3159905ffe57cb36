package randomsql

import (
	"slices"
	"strings"
)

// columns lists the scope's own columns, with the likeliest shard key twice.
func (sc *scope) columns() (columns []value) {
	for _, t := range sc.tables {
		for _, c := range t.columns {
			key := c.sql == "k"
			c.sql = t.name + "." + c.sql
			if columns = append(columns, c); key {
				columns = append(columns, c)
			}
		}
	}
	return columns
}

func (w *writer) anyColumn(sc *scope) value { return pick(w.dice, sc.columns()...) }

func (w *writer) kindIn(sc *scope) kind { return w.anyColumn(sc).kind }

// column is a column of the kind, or a constant if there is none.
func (w *writer) column(sc *scope, k kind, strict bool) value {
	defer w.apart()()
	if sc.outer != nil && w.oneIn(8) {
		return w.column(&scope{tables: sc.outer.tables, outer: sc.outer.outer}, k, strict)
	}
	columns := slices.DeleteFunc(sc.columns(), func(c value) bool { return c.kind != k || strict && c.loose })
	if len(columns) == 0 {
		return value{sql: "COALESCE(" + pick(w.dice, literals(k, false)...) + ")", kind: k}
	}
	c := pick(w.dice, columns...)
	if sc.bare && !c.loose { // a loose one is sorted inside HEX(), where an alias must not capture it
		_, c.sql, _ = strings.Cut(c.sql, ".")
	}
	return c
}

func (w *writer) literal(of value) string {
	return "{" + pick(w.dice, literals(of.kind, of.loose)...) + "}"
}

func (w *writer) expression(sc *scope, k kind, strict bool) value {
	defer w.apart()()
	v := w.column(sc, k, strict)
	if k > float || !w.oneIn(4) {
		return v
	}
	other := w.column(sc, k, strict)
	forms := []string{"COALESCE($1, $2)", "IF($1 < $2, $1, $2)", "(CASE WHEN $1 IS NULL THEN $2 ELSE $1 END)", "NULLIF($1, $2)"}
	switch k {
	case integer:
		forms = append(forms, "($1 + $2)", "($1 % 3)", "($1 * 2)", "(-$1)", "($1 = $2)")
	case decimal:
		forms = append(forms, "($1 + $2)", "($1 / 4)", "ROUND($1, 1)")
	case text:
		forms = append(forms, "CONCAT($1, $2)", "LEFT($1, 1)")
	default: // whether those make a DOUBLE of a FLOAT depends on the plan
		forms = []string{"($1 + $2)", "($1 * 2)"}
	}
	v.sql, v.loose = strings.NewReplacer("$1", v.sql, "$2", other.sql).Replace(pick(w.dice, forms...)), v.loose || other.loose
	return v
}

// equality joins two scopes, most often on what may be their shard keys.
func (w *writer) equality(left, right *scope) string {
	defer w.apart()()
	a := w.anyColumn(left)
	keys := func(sc *scope) []value {
		return slices.DeleteFunc(sc.columns(), func(c value) bool { return !strings.HasSuffix(c.sql, ".k") || c.kind != integer })
	}
	if l, r := keys(left), keys(right); len(l) > 0 && len(r) > 0 && w.oneIn(2) {
		return pick(w.dice, l...).sql + " = " + pick(w.dice, r...).sql
	}
	return a.sql + pick(w.dice, " = ", " = ", " = ", " = ", " <=> ", " < ") + w.column(&scope{tables: right.tables}, a.kind, false).sql
}

func (w *writer) operator() string {
	return pick(w.dice, " = ", " = ", " < ", " >= ", " <> ", " > ", " <=> ")
}

func (w *writer) comparison(v value) string {
	defer w.apart()()
	not := pick(w.dice, "", "", " NOT")
	switch choice := w.below(6); {
	case choice == 1 || v.kind == document:
		return v.sql + " IS" + not + " NULL"
	case choice == 2:
		return v.sql + not + " IN (" + w.literal(v) + ", " + w.literal(v) + ", " + pick(w.dice, w.literal(v), w.literal(v), "NULL") + ")"
	case choice == 3:
		return v.sql + not + " BETWEEN " + w.literal(v) + " AND " + w.literal(v)
	}
	return v.sql + w.operator() + w.literal(v)
}

func (w *writer) condition(sc *scope) string {
	defer w.apart()()
	switch {
	case w.depth < 4 && w.oneIn(4*w.depth):
		return w.subqueryCondition(sc)
	case w.oneIn(5):
		return pick(w.dice, "", "", "NOT ") + "(" + w.condition(sc) + pick(w.dice, " OR ", " OR ", " AND ", " XOR ") + w.condition(sc) + ")"
	}
	v := w.expression(sc, w.kindIn(sc), false)
	if w.oneIn(5) {
		return v.sql + w.operator() + w.column(sc, v.kind, false).sql
	}
	return w.comparison(v)
}

func (w *writer) subqueryCondition(sc *scope) string {
	k, not := pick(w.dice, integer, integer, text, decimal), pick(w.dice, "", "", "NOT ")
	left := w.column(sc, k, false).sql
	subquery := func(kinds ...kind) string {
		sql, _ := w.query(sc, wanted{kinds: kinds, quantified: true})
		return "(" + sql + ")"
	}
	switch w.below(6) {
	case 0, 1:
		return left + " " + not + "IN " + subquery(k)
	case 2:
		return not + "EXISTS " + subquery(k)
	case 3:
		return left + pick(w.dice, " > ", " <= ", " = ", " <> ") + pick(w.dice, "ANY ", "ALL ") + subquery(k)
	case 4:
		return "(" + left + ", " + w.column(sc, integer, false).sql + ") " + not + "IN " + subquery(k, integer)
	}
	return left + w.operator() + w.scalar(sc, k).sql
}

func (w *writer) scalar(sc *scope, k kind) value {
	sql, _ := w.query(sc, wanted{kinds: []kind{k}, oneRow: true, strict: true})
	return value{sql: "(" + sql + ")", kind: k}
}
