package rewrite

import (
	"slices"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
)

func (u *unit) selectStatement() (plan.Plan, error) {
	q := u.query(u.All(), nil)
	if u.err == nil && !u.anySharded() {
		return u.home(), nil
	}
	return u.planSelect(q)
}

func (u *unit) anySharded() bool { return slices.ContainsFunc(u.tables, (*table).sharded) }

// subselect plans a query that the driver itself puts together.
func (u *unit) subselect(sql plan.Template) (*plan.Select, error) {
	d := u.derive(sql)
	return d.planSelect(d.query(d.All(), nil))
}

func (u *unit) planSelect(q *query) (*plan.Select, error) {
	if err := u.analyse(); err != nil {
		return nil, err
	}
	if q.first != nil {
		q.first.nested = false
	}
	s := &plan.Select{Varies: u.varies()}
	s.Refs, s.Home = u.refs, u.needsHome() || u.uses.SetsID
	for _, b := range u.blocks {
		s.Locking = s.Locking || b.clauses[lockClause].Len() > 0
		s.Grouped = s.Grouped || b.grouped() || b.distinct
		s.Home = s.Home || b.clauses[intoClause].Len() > 0 || b.foundRows > 0
	}
	if !u.anySharded() {
		s.Home, s.Direct = true, plan.NewDirect(u.whole(u.renamed()), u.refs, u.params)
		return s, nil
	}
	anchor, tied := u.scatterAnchor(q)
	if anchor != nil && q.block.rowwise() {
		s.ByID = u.lookup(anchor, false)
	}
	renamed := u.renamed()
	s.Direct = plan.NewDirect(u.whole(renamed), u.refs, u.params)
	s.Probe = u.probe(q, renamed)
	if anchor != nil {
		s.Scatter = u.scatter(q.block, anchor, tied, renamed)
	}
	if s.Gather, s.Refusal = u.gather(q, renamed); s.Gather != nil {
		s.Gather.Home = s.Home
	}
	return s, nil
}

// needsHome reports whether the statement uses a table or a function that only
// home's connection has.
func (u *unit) needsHome() bool {
	return u.marked(u.All(), pinned) || slices.ContainsFunc(u.tables, func(t *table) bool { return t.plain })
}

// varies reports whether a type that the server is asked for can depend on the
// values of an execution, or on a table that may change without our knowing.
func (u *unit) varies() bool {
	for _, b := range u.blocks {
		if b.any(func(e *expr) bool {
			for i := e.From; i < e.To; i++ {
				if u.holes[i].kind != plan.None || u.Kind(i) == token.Variable {
					return true
				}
			}
			return false
		}) {
			return true
		}
		for _, it := range b.items {
			if it.isStar() && !b.exists && slices.ContainsFunc(u.starred(b, it), func(t *table) bool { return t.plain || t.def == nil && t.outputs.open }) {
				return true
			}
		}
	}
	return false
}

// probe is the statement with LIMIT 0, and without what would have an effect.
func (u *unit) probe(q *query, renamed splice) plan.Template {
	edits := renamed.clone()
	for _, b := range u.blocks {
		if into := b.clauses[intoClause]; into.Len() > 0 {
			edits.replace(into, nil)
		}
		if b.foundRows > 0 {
			edits.replace(one(b.foundRows), nil)
		}
	}
	end := q.trailer
	if q.limit.Len() > 0 {
		end = q.limit.From
	}
	return u.render(between(q.From, end), edits).Wrap("", " LIMIT 0")
}

// explain plans EXPLAIN for a statement that runs as one on one server.
func (u *unit) explain() (plan.Plan, error) {
	start := u.Find(u.All(), "SELECT", "WITH", "(", "INSERT", "REPLACE", "UPDATE", "DELETE")
	why := refusal.New("", "the server can only EXPLAIN a SELECT that needs one shard of each table", "name a key in its WHERE clause")
	if !u.Is(start, "SELECT", "WITH", "(") {
		return u.unread(why), nil
	}
	u.query(between(start, u.All().To), nil)
	if err := u.analyse(); err != nil {
		return nil, err
	}
	route := plan.Route{Refs: u.refs, Home: u.needsHome(), Direct: plan.NewDirect(u.whole(u.renamed()), u.refs, u.params)}
	return &plan.Select{Route: route, Refusal: why}, nil
}

// lockedReads is edits that give each block in the span a shared lock, as the
// server does for what a write reads: it must see the latest rows and keep them.
func (u *unit) lockedReads(span token.Span) splice { return u.lockReads(span, splice{}) }

// lockReads adds those to edits. Each stands for a whole block, with the edits in it.
func (u *unit) lockReads(span token.Span, edits splice) splice {
	for _, b := range slices.Backward(u.blocks) {
		if !span.Contains(b.From) || !u.Is(b.From, "SELECT") || b.from == nil || b.clauses[lockClause].Len() > 0 {
			continue
		}
		locked := u.render(b.Span, edits).Wrap("", " LOCK IN SHARE MODE")
		if b.inSet {
			locked = locked.Wrap("(", ")")
		}
		edits.replace(b.Span, locked)
	}
	return edits
}
