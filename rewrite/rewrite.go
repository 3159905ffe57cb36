// Package rewrite turns SQL text, a layout and table definitions into a plan.
// It does no I/O of its own and is internal to the driver in all but its path.
//
// The user's text is spliced and never reprinted, because printing a tree
// renames columns and can change answers. The passes, one a file:
//
//   - words marks the tokens that read connection state or are not repeatable;
//   - outline and from find the spans of queries, clauses and tables;
//   - expression has Vitess parse a stand-in copy of each expression;
//   - resolve ties column names to tables;
//   - links and narrow find which rows, and so which shards, can matter;
//   - select, scatter, gather, insert, change and broadcast build the plans.
package rewrite

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// The limits on a statement that names a sharded or broadcast table. They keep
// the recursion of the passes, and of Vitess's parser, well inside a stack.
const (
	maxDepth     = 1000    // of parentheses
	maxOperators = 200_000 // tokens in one expression, outside IN lists of plain values
	maxTables    = 1000    // mentions of tables
)

// Env is what a statement is planned against.
type Env struct {
	Layout         *layout.Layout
	Home           string // the name of the home database
	LowerCaseNames bool   // the server compares table names without case
	// Table describes a table of the layout or of home. It may return nil for
	// one of home.
	Table func(name string) (*schema.Table, error)
}

func (env *Env) sameName(a, b string) bool {
	return a == b || env.LowerCaseNames && strings.EqualFold(a, b)
}

func (env *Env) configured(name string) *layout.Table {
	if t := env.Layout.Tables[name]; t != nil || !env.LowerCaseNames {
		return t
	}
	for configured, t := range env.Layout.Tables {
		if strings.EqualFold(configured, name) {
			return t
		}
	}
	return nil
}

// Mentions reports whether any name in a statement is that of a sharded or
// broadcast table. If none is, its syntax is the server's business alone.
func Mentions(s *token.Stream, env *Env) bool {
	return mentions(s, env, func(*layout.Table) bool { return true })
}

func mentions(s *token.Stream, env *Env, match func(*layout.Table) bool) bool {
	for i := range s.Tokens {
		if s.IsName(i) {
			if t := env.configured(s.Value(i)); t != nil && match(t) {
				return true
			}
		}
	}
	return false
}

// Plan plans one statement. If lifted is set, the plan is for every statement
// of the same Shape.
func Plan(s *token.Stream, env *Env, lifted bool) (*plan.Statement, error) {
	u := newUnit(s, env)
	params := u.numberHoles(lifted)
	p, err := u.plan()
	if err != nil {
		return nil, err
	}
	u.uses.Stateful = u.marked(u.All(), pinned)
	for i := range u.Tokens {
		c := u.clauseAt(i)
		u.uses.Stateful = u.uses.Stateful || c == lockClause || c == intoClause || u.Is(i, "SQL_CALC_FOUND_ROWS")
	}
	return &plan.Statement{Plan: p, Params: params, Uses: u.uses}, nil
}

func (u *unit) plan() (plan.Plan, error) {
	switch {
	case u.Malformed:
		return &plan.Home{Effect: plan.Aside}, nil // which rejects it
	case u.Is(0, "SET"):
		return u.set()
	}
	if p := cmp.Or(u.control(), u.dynamic()); p != nil {
		return p, nil
	}
	if !Mentions(u.Stream, u.env) {
		return u.home(), nil
	}
	if u.Depth > maxDepth {
		return nil, tooLarge("parentheses nested deeper than %d", maxDepth)
	}
	p, err := u.spelledOut().planData()
	if unread, ok := err.(unreadError); ok { //nolint:errorlint // never wrapped
		return u.unread(refusal.New("", string(unread), "write it as a SELECT, INSERT, REPLACE, UPDATE or DELETE in common MySQL syntax")), nil
	}
	return p, err
}

// planData plans a statement that may read or write configured tables.
func (u *unit) planData() (plan.Plan, error) {
	switch verb := u.verb(); {
	case u.Is(verb, "SELECT", "(", "VALUES"):
		return u.selectStatement()
	case u.Is(verb, "INSERT", "REPLACE"):
		return u.insert()
	case u.Is(verb, "UPDATE", "DELETE"):
		return u.change()
	case u.Is(verb, "EXPLAIN", "DESCRIBE", "DESC"):
		return u.explain()
	case u.Is(verb, "DO", "CALL"):
		return nil, unreadError("a sharded or broadcast table cannot be used in " + strings.ToUpper(u.At(verb)))
	}
	return u.home(), nil
}

// verb is the token that says what the statement does, after any WITH clause.
func (u *unit) verb() int {
	if !u.Is(0, "WITH") {
		return 0
	}
	for i := 1; i < len(u.Tokens); i = u.Next(i) {
		if u.Is(i, "SELECT", "UPDATE", "DELETE", "TABLE", "VALUES") || u.Is(i, "(") && u.Is(i-1, ")") {
			return i
		}
	}
	return 0
}

// unreadError says that a statement has a form that the outline does not know.
type unreadError string

func (e unreadError) Error() string { return string(e) }

func (u *unit) unread(why error) *plan.Unread {
	copies := mentions(u.Stream, u.env, func(t *layout.Table) bool { return t.Broadcast })
	return &plan.Unread{Refusal: why, Harmless: !copies || u.effect() == plan.Reads}
}

func tooLarge(format string, limit int) error {
	return refusal.New("", "the statement has "+fmt.Sprintf(format, limit), "split it, or list values with IN (...)")
}
