package rewrite

import (
	"strconv"
	"strings"
	"sync"

	"vitess.io/vitess/go/vt/sqlparser"

	_ "github.com/shardmysql/shardmysql/internal/glogflags" // Vitess links glog
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/token"
)

// An expr is an expression. Its lists leave out what is inside its subqueries.
type expr struct {
	token.Span
	scope      *scope
	tree       sqlparser.Expr // nil if Vitess cannot read it: nothing is then concluded from it
	columns    []*column
	subqueries []*query
	aggregates []token.Span // the calls that group rows
	windows    []int        // what follows each OVER
}

var parser = sync.OnceValues(func() (*sqlparser.Parser, error) { return sqlparser.New(sqlparser.Options{}) })

// expression outlines an expression and has Vitess tell its operators, and its
// column names from its keywords.
func (u *unit) expression(span token.Span, sc *scope) *expr {
	e := u.scan(span, sc)
	if len(e.columns) == 1 && e.columns[0].Span == span && e.columns[0].sure {
		e.tree = &sqlparser.ColName{
			Name:      sqlparser.NewIdentifierCI(e.columns[0].name),
			Qualifier: sqlparser.NewTableName(e.columns[0].qualifier),
		}
		return e
	}
	if parsed := u.parse(span); parsed != nil && parsed.As.IsEmpty() {
		e.tree = parsed.Expr
	}
	if e.tree == nil || len(e.columns) == 0 {
		return e
	}
	names := map[string]bool{}
	_ = sqlparser.Walk(func(node sqlparser.SQLNode) (bool, error) {
		if c, ok := node.(*sqlparser.ColName); ok {
			names[c.Name.Lowered()] = true
		}
		return true, nil
	}, e.tree)
	for _, c := range e.columns {
		c.sure = c.sure || names[strings.ToLower(c.name)]
	}
	return e
}

// scan finds what an expression holds by its tokens alone.
func (u *unit) scan(span token.Span, sc *scope) *expr {
	e := &expr{Span: span, scope: sc}
	if span.Len() <= 0 {
		u.unexpected(span.From)
	}
	for i := span.From; i < span.To && u.err == nil; i++ {
		switch {
		case u.isQuery(i):
			known := len(u.blocks)
			q := u.query(u.Inside(i), sc)
			for _, b := range u.blocks[known:] {
				b.subquery = b.subquery || b.scope.outer == sc
			}
			if q.block != nil {
				q.block.exists = u.Is(i-1, "EXISTS")
			}
			if u.Is(i-1, "IN", "ANY", "SOME", "ALL") {
				u.quantified = append(u.quantified, q.Span)
			}
			e.subqueries = append(e.subqueries, q)
			i = q.To
		case u.marks[i]&aggregates != 0 && !u.Is(u.Next(i+1), "OVER"):
			e.aggregates = append(e.aggregates, between(i, u.Next(i+1)))
		case u.Is(i, "OVER") && u.Is(i-1, ")", "NULLS", "FIRST", "LAST"):
			e.windows = append(e.windows, i+1)
		case u.IsName(i):
			path, next := u.Path(i)
			if u.At(next) != "(" && len(path) <= 3 && !u.Is(i-1, "COLLATE", "USING", "OVER") {
				c := &column{Span: between(i, next), expr: e, name: path[len(path)-1], sure: len(path) > 1 || u.Kind(i) == token.Quoted}
				if len(path) > 1 {
					c.qualifier = path[len(path)-2]
				}
				e.columns, u.columns = append(e.columns, c), append(u.columns, c)
			}
			i = next - 1
		}
	}
	return e
}

// endsInAlias reports whether a select item ends in an alias without AS.
func (u *unit) endsInAlias(span token.Span) bool {
	last := span.To - 1
	if span.Len() < 2 || !u.IsName(last) && u.Kind(last) != token.String || u.Kind(last-1) == token.Symbol && u.At(last-1) != ")" {
		return false
	}
	if parsed := u.parse(span); parsed != nil {
		return parsed.As.NotEmpty()
	}
	return u.At(last-1) == ")" && !u.Is(last, "END") && u.Find(span, "INTERVAL") == span.To
}

// parse gives Vitess a stand-in for the span: without subqueries, and with each
// literal and placeholder spelled as the index of its token. That steps around
// the quoting modes that Vitess does not know, and leads from its tree, which
// has no offsets, back to the user's values.
func (u *unit) parse(span token.Span) *sqlparser.AliasedExpr {
	text, operators := append(make([]byte, 0, 128), "select"...), 0
	for i := span.From; i < span.To; i++ {
		if operators++; operators > maxOperators {
			u.fail(tooLarge("an expression of more than %d tokens", maxOperators))
			return nil
		}
		if u.At(i) != "." && u.At(i-1) != "." {
			text = append(text, ' ')
		}
		switch kind, word, index := u.Kind(i), u.At(i), int64(i); {
		case u.isQuery(i):
			text, i = append(text, "(select 1)"...), u.Next(i)-1
		case u.Is(i-1, "IN") && i > span.From && u.values(i) != nil:
			text, i = strconv.AppendInt(append(text, "::v"...), index, 10), u.Next(i)-1
		case kind == token.Param:
			text = strconv.AppendInt(append(text, ":v"...), index, 10)
		case kind == token.Number:
			text = strconv.AppendInt(text, index, 10)
		case kind == token.String && u.Kind(i-1) == token.String && i > span.From:
			return nil
		case kind == token.String, kind == token.Hex, kind == token.Bits:
			text = append(strconv.AppendInt(append(text, '\''), index, 10), '\'')
		case kind == token.Variable, kind == token.System:
			text = append(text, "@v"...)
		case kind == token.Word && u.Is(i, "N") && u.Kind(i+1) == token.String && u.Tokens[i].End == u.Tokens[i+1].Start:
			text = append(text, "_utf8"...)
		case kind == token.Quoted, kind == token.Word && (!u.Is(i, word) || strings.ContainsFunc(word, func(r rune) bool { return r > 'z' || r == '$' })):
			text = append(text, token.QuoteName(u.Value(i))...)
		case word == "||" && u.Mode.PipesAsConcat:
			text = append(text, '^') // binds as tightly
		case word == ":", word == ";":
			return nil
		default:
			text = append(text, word...)
		}
	}
	p, err := parser()
	if err != nil {
		u.fail(err)
		return nil
	}
	statement, _ := p.Parse(string(text))
	s, ok := statement.(*sqlparser.Select)
	if !ok || len(s.SelectExprs.Exprs) != 1 || s.Distinct {
		return nil
	}
	parsed, _ := s.SelectExprs.Exprs[0].(*sqlparser.AliasedExpr)
	return parsed
}

// column is the column that the expression consists of, or nil.
func (e *expr) column() *column { return e.columnAt(e.tree) }

// columnAt is the column that a node of the expression's tree is, or nil.
func (e *expr) columnAt(node sqlparser.Expr) *column {
	if name, ok := node.(*sqlparser.ColName); ok {
		for _, c := range e.columns {
			if name.Name.EqualString(c.name) && name.Qualifier.Name.String() == c.qualifier {
				return c
			}
		}
	}
	return nil
}

// valueAt is the plain value that a node of a tree is.
func (u *unit) valueAt(node sqlparser.Expr) (plan.Value, bool) {
	index := ""
	switch n := node.(type) {
	case *sqlparser.NullVal:
		return null(), true
	case sqlparser.BoolVal:
		return plan.Value{Fixed: &plan.Literal{Kind: token.Word, Text: strconv.FormatBool(bool(n))}}, true
	case *sqlparser.UnaryExpr:
		v, ok := u.valueAt(n.Expr)
		literal, isLiteral := n.Expr.(*sqlparser.Literal)
		v.Negative = !v.Negative
		return v, ok && n.Operator == sqlparser.UMinusOp && isLiteral && literal.Type == sqlparser.IntVal
	case *sqlparser.Argument:
		index = n.Name[1:]
	case *sqlparser.Literal:
		if n.Type == sqlparser.IntVal || n.Type == sqlparser.StrVal {
			index = n.Val
		}
	}
	i, err := strconv.Atoi(index)
	if err != nil {
		return plan.Value{}, false
	}
	v, ok := u.value(one(max(i, -i)))
	v.Negative = i < 0
	return v, ok
}

// listAt is the parenthesis of the list of plain values that a node is, or 0.
func listAt(node sqlparser.Expr) int {
	list, _ := node.(sqlparser.ListArg)
	i, _ := strconv.Atoi(strings.TrimPrefix(string(list), "v"))
	return i
}

func null() plan.Value { return plan.Value{Fixed: &plan.Literal{Kind: token.Word, Text: "NULL"}} }
