package engine

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/maypok86/otter/v2"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/ddl"
	"github.com/shardmysql/shardmysql/internal/introspect"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/rewrite"
)

const (
	planCacheBytes = 64 << 20
	// maxStatement is the most that a server can be set to accept.
	maxStatement = 1 << 30
)

type planKey struct {
	sql    string
	mode   token.Mode
	shaped bool
}

// planned is a statement ready to bind.
type planned struct {
	*plan.Statement
	literals []plan.Literal
	snapshot *catalog.Snapshot // nil if the plan depends on no table
	bytes    int
	several  bool // it has more than one table
}

func newPlanCache() *otter.Cache[planKey, *planned] {
	return otter.Must(&otter.Options[planKey, *planned]{
		MaximumWeight: planCacheBytes,
		Weigher:       func(key planKey, p *planned) uint32 { return uint32(min(len(key.sql)+p.bytes, math.MaxUint32)) },
		Executor:      func(f func()) { f() }, // upkeep is brief, and this way no goroutine outlives Close
	})
}

// cached returns the plan under a key unless its tables have changed.
func (c *Conn) cached(ctx context.Context, key planKey) (*planned, error) {
	p, ok := c.engine.plans.GetIfPresent(key)
	if !ok {
		return nil, nil
	}
	if p.snapshot != nil {
		if current, err := c.engine.catalog.Current(ctx); current != p.snapshot {
			return nil, err
		}
	}
	c.engine.counters.planHits.Add(1)
	return p, nil
}

func (c *Conn) plan(ctx context.Context, sql string) (*planned, error) {
	key := planKey{sql: sql, mode: c.session().Mode}
	if p, err := c.cached(ctx, key); p != nil || err != nil {
		return p, err
	}
	if len(sql) > maxStatement {
		return nil, refusal.New("", "the statement is longer than 1 GiB", "split it")
	}
	s := token.Lex(sql, key.mode)
	env := &rewrite.Env{Layout: c.engine.layout, Home: c.Session().Database, LowerCaseNames: c.Session().LowerCaseNames}
	if special := c.special(s, env); special != nil {
		return &planned{Statement: &plan.Statement{Plan: special, Params: countParams(s, s.All())}}, nil
	}
	if !rewrite.Mentions(s, env) {
		p, err := c.newPlanned(s, env, false)
		if err == nil && s.Is(0, "INSERT", "REPLACE", "UPDATE", "DELETE", "WITH", "TRUNCATE") {
			err = c.forgotten(ctx, s)
		}
		// Text with values in it is unlikely to come again, and is quick to plan.
		if err == nil && (p.Params > 0 || len(s.Tokens) < 8) {
			c.engine.plans.Set(key, p)
		}
		return p, err
	}
	if hidesQuotes(c.session().Charset, sql) {
		return nil, refusal.New("", "in character set "+c.session().Charset+" a character of this statement looks like a quote or a backslash",
			"pass the value as an argument, or connect with utf8mb4")
	}
	shape, literals := rewrite.Shape(s)
	shapeKey := planKey{sql: shape, mode: key.mode, shaped: literals != nil}
	p, err := c.cached(ctx, shapeKey)
	if p == nil && err == nil {
		if p, err = c.planOnTables(ctx, s, env); err == nil {
			c.engine.plans.Set(shapeKey, p)
		}
	}
	if err != nil || literals == nil {
		return p, err
	}
	p = &planned{Statement: p.Statement, literals: literals, snapshot: p.snapshot, bytes: p.bytes, several: p.several}
	if p.Params > 0 {
		c.engine.plans.Set(key, p)
	}
	return p, nil
}

func (c *Conn) planOnTables(ctx context.Context, s *token.Stream, env *rewrite.Env) (*planned, error) {
	snapshot, err := c.engine.catalog.Current(ctx)
	if err != nil {
		return nil, err
	}
	shards, tables := 0, map[string]bool{}
	env.Table = func(name string) (*schema.Table, error) {
		t, err := snapshot.Table(ctx, name)
		if t != nil {
			shards, tables[name] = max(shards, len(t.Places)), true
		}
		return t, err
	}
	p, err := c.newPlanned(s, env, true)
	if suggestsOldSchema(err) && !catalog.Missing(err) && c.engine.catalog.Recheck(ctx, snapshot) {
		return c.planOnTables(ctx, s, env)
	}
	if err != nil {
		return nil, c.syntaxFirst(ctx, s.Text, err)
	}
	if p.snapshot, p.several = snapshot, len(tables) > 1; p.Params > 0 && len(s.Tokens) < 1000 {
		p.bytes += shards * len(s.Text) // each shard's text is kept
	}
	return p, nil
}

// forgotten refuses a statement on a table that home has on record as sharded or
// broadcast and that the config leaves out. A write would reach one copy only.
func (c *Conn) forgotten(ctx context.Context, s *token.Stream) error {
	snapshot, err := c.engine.catalog.Current(ctx)
	for i := 0; err == nil && i < len(s.Tokens) && !s.Is(i, "VALUES"); i++ {
		if !s.Is(i, "INSERT", "REPLACE", "INTO", "UPDATE", "IGNORE", "FROM", "JOIN", "TRUNCATE", "TABLE") || s.Is(i-1, "KEY") {
			continue
		}
		if path, _ := s.Path(i + 1); len(path) == 1 || len(path) == 2 && path[0] == c.Session().Database {
			err = snapshot.Unconfigured(path[len(path)-1])
		}
	}
	return err
}

// syntaxFirst lets a syntax error go before any other, as it does on one MySQL.
func (c *Conn) syntaxFirst(ctx context.Context, sql string, err error) error {
	const longest = 1 << 16
	if len(sql) < longest {
		if syntax := c.SyntaxError(ctx, sql); syntax != nil {
			return syntax
		}
	}
	return err
}

func (c *Conn) newPlanned(s *token.Stream, env *rewrite.Env, lifted bool) (*planned, error) {
	c.engine.counters.planMisses.Add(1)
	statement, err := rewrite.Plan(s, env, lifted)
	if err != nil {
		return nil, err
	}
	const perPlan, perToken = 1024, 96
	return &planned{Statement: statement, bytes: perPlan + perToken*len(s.Tokens)}, nil
}

// special recognises the statements that are not the planner's.
func (c *Conn) special(s *token.Stream, env *rewrite.Env) plan.Plan {
	if s.Malformed {
		return nil
	}
	if strings.Contains(s.Text, ";") {
		if spans := s.Statements(); len(spans) > 1 {
			script := &plan.Script{}
			for _, span := range spans {
				script.Statements, script.Params = append(script.Statements, s.Slice(span)), append(script.Params, countParams(s, span))
			}
			return script
		}
	}
	switch {
	case s.Is(0, "CREATE", "ALTER", "DROP", "TRUNCATE", "RENAME", "ANALYZE", "OPTIMIZE", "CHECK", "CHECKSUM", "REPAIR", "LOCK", "FLUSH", "HANDLER", "LOAD", "GRANT", "REVOKE"):
		if ddl.Handles(s, env.Layout, env.Home) {
			return &plan.Definition{Stream: s}
		}
	case introspect.Handles(s, env.Layout, env.Home):
		return &plan.Inspection{Stream: s}
	}
	return nil
}

func countParams(s *token.Stream, span token.Span) (n int) {
	for _, t := range s.Tokens[span.From:span.To] {
		if t.Kind == token.Param {
			n++
		}
	}
	return n
}

// hidesQuotes reports whether the text may have a two-byte character whose second
// byte the tokenizer would take for syntax.
func hidesQuotes(charset, sql string) bool {
	if !slices.Contains([]string{"big5", "cp932", "gb18030", "gbk", "sjis"}, charset) {
		return false
	}
	for i := 1; i < len(sql); i++ {
		if sql[i-1] >= 0x80 && (sql[i] == '\\' || sql[i] == '`') {
			return true
		}
	}
	return false
}
