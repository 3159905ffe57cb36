package rewrite

import (
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A unit is one statement on its way through the passes.
type unit struct {
	*token.Stream
	env      *Env
	holes    []hole // by token
	literals []plan.Literal
	params   int
	marks    []mark // by token
	uses     plan.Uses
	common   splice // the edits that every form of the statement has
	err      error  // the first failure; the passes go on harmlessly after it

	blocks  []*block // outer ones before those in them
	tables  []*table
	columns []*column
	sorted  bool // columns, by position
	links   []link
	refs    []plan.Ref

	quantified  []token.Span // the subqueries of IN, ANY and ALL
	differences []token.Span // the queries that have EXCEPT or INTERSECT
}

// A hole is what a token is replaced by at execution.
type hole struct {
	kind plan.Hole
	n    int32
}

func newUnit(s *token.Stream, env *Env) *unit {
	u := &unit{Stream: s, env: env, holes: make([]hole, len(s.Tokens)), common: splice{}}
	u.markWords()
	return u
}

func (u *unit) fail(err error) {
	if u.err == nil {
		u.err = err
	}
}

func (u *unit) unexpected(i int) {
	u.fail(unreadError("the driver cannot read the statement near " + token.Mode{}.QuoteString(u.At(min(i, len(u.Tokens)-1)))))
}

// numberHoles numbers the placeholders, and returns how many there are.
func (u *unit) numberHoles(lifted bool) int {
	for i, t := range u.Tokens {
		if t.Kind == token.Param {
			u.holes[i] = hole{plan.Arg, int32(u.params)}
			u.params++
		}
	}
	if lifted {
		for i := range liftable(u.Stream) {
			u.holes[i] = hole{plan.Lifted, int32(len(u.literals))}
			u.literals = append(u.literals, plan.Literal{Kind: u.Kind(i), Text: u.At(i)})
		}
	}
	return u.params
}

// derive starts a unit for a statement put together from pieces of this one.
// Its holes take this one's values.
func (u *unit) derive(sql plan.Template) *unit {
	var text strings.Builder
	holeAt := map[int32]hole{}
	for _, part := range sql {
		text.WriteString(part.Text)
		if part.Hole == plan.None {
			continue
		}
		holeAt[int32(text.Len())] = hole{part.Hole, part.N}
		if part.Hole == plan.Lifted {
			text.WriteString(u.literals[part.N].Text)
		} else {
			text.WriteByte('?')
		}
	}
	d := newUnit(token.Lex(text.String(), u.Mode), u.env)
	d.literals, d.params = u.literals, u.params
	for i, t := range d.Tokens {
		d.holes[i] = holeAt[t.Start]
	}
	return d
}

// spelledOut is the unit with each TABLE t written as SELECT * FROM t.
func (u *unit) spelledOut() *unit {
	edits := splice{}
	for i := range u.Tokens {
		if u.Is(i, "TABLE") && (u.Is(0, "INSERT", "REPLACE") || u.effect() == plan.Reads) {
			edits.replace(one(i), plan.SQL("SELECT * FROM"))
		}
	}
	if len(edits) == 0 {
		return u
	}
	return u.derive(u.whole(edits))
}

// value reads the span as a placeholder or a plain literal.
func (u *unit) value(span token.Span) (plan.Value, bool) {
	i := span.From
	negative := span.Len() == 2 && u.At(i) == "-" && u.Kind(i+1) == token.Number
	if negative {
		i++
	}
	if i+1 != span.To {
		return plan.Value{}, false
	}
	if h := u.holes[i]; h.kind != plan.None {
		return plan.Value{Hole: h.kind, N: h.n, Negative: negative}, true
	}
	if kind := u.Kind(i); isLiteral(kind) || u.Is(i, "NULL", "TRUE", "FALSE") {
		return plan.Value{Fixed: &plan.Literal{Kind: kind, Text: u.At(i)}, Negative: negative}, true
	}
	return plan.Value{}, false
}

// values reads the parentheses at i as a list of such values, or returns nil.
func (u *unit) values(i int) []plan.Value {
	if u.At(i) != "(" {
		return nil
	}
	var values []plan.Value
	for _, span := range u.List(u.Inside(i)) {
		v, ok := u.value(span)
		if !ok {
			return nil
		}
		values = append(values, v)
	}
	return values
}

func isLiteral(kind token.Kind) bool {
	return kind == token.String || kind == token.Number || kind == token.Hex
}

func one(i int) token.Span { return token.Span{From: i, To: i + 1} }

func between(from, to int) token.Span { return token.Span{From: from, To: to} }
