package rewrite

import (
	"slices"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// planRows sorts the inputs into plain values, expressions that go to the shard
// as they are, and those that are evaluated first.
func (n *insertion) planRows(p *plan.Insert) error {
	width := p.Given
	if width < 0 {
		width = len(n.rows[0])
	}
	stride := max(width, len(p.Columns))
	inputs, values := make([]plan.Input, stride*len(n.rows)), make([]plan.Value, 0, width*len(n.rows))
	elsewhere := n.target.sharded() && !atHome(n.target.def)
	var evaluate evaluations
	for r, spans := range n.rows {
		if len(spans) != width {
			return refusal.AsServer(1136, "21S01", "Column count doesn't match value count at row %d", r+1)
		}
		row := inputs[r*stride : (r+1)*stride]
		for i, span := range spans {
			if v, ok := n.value(span); ok {
				values = append(values, v)
				row[i].Value = &values[len(values)-1]
			} else if span.Len() <= 0 {
				return unreadError("a value is missing")
			} else if span.Len() != 1 || !n.Is(span.From, "DEFAULT") {
				row[i].SQL = n.render(span, n.common)
				if slices.Contains(p.Watched, i) || n.hasSubquery(span) || elsewhere && n.marked(span, pinned) {
					evaluate.add(r, i, n.unrounded(span, n.column(i), n.render(span, nil)))
				}
			}
		}
		for _, i := range p.Watched {
			if c := p.Columns[i]; row[i].Value == nil && row[i].SQL == nil && c.DefaultSQL != "" {
				evaluate.add(r, i, n.defaultOf(c))
			}
		}
		p.Rows = append(p.Rows, row)
	}
	return n.planEvaluations(p, &evaluate)
}

func (n *insertion) defaultOf(c *schema.Column) plan.Template {
	w := watcher{table: n.target.def, mode: n.Mode}
	return w.definition(c.DefaultSQL, func(c *schema.Column) plan.Template { return plan.SQL(c.Quoted()) })
}

func (u *unit) hasSubquery(span token.Span) bool {
	for i := span.From; i < span.To; i++ {
		if u.isQuery(i) {
			return true
		}
	}
	return false
}

// evaluations is inputs that the server has to compute.
type evaluations struct {
	inputs [][2]int
	sql    []plan.Template
}

func (e *evaluations) add(row, column int, sql plan.Template) {
	e.inputs, e.sql = append(e.inputs, [2]int{row, column}), append(e.sql, sql.Wrap("", " AS v"))
}

func (n *insertion) planEvaluations(p *plan.Insert, e *evaluations) error {
	const perQuery = 200
	for from := 0; from < len(e.sql); from += perQuery {
		to := min(from+perQuery, len(e.sql))
		// Only a query with a table makes MariaDB forget earlier warnings.
		d := n.derive(plan.Join(e.sql[from:to], ", ").Wrap("SELECT ", " FROM (SELECT 1) AS "+plan.Helper("one", 0)))
		q := d.query(d.All(), nil)
		if d.err != nil {
			return d.err
		}
		for _, c := range d.columns {
			if c.sure && c.expr.scope.block == q.block && n.target.has(c.name) {
				return refusal.New(n.target.alias, "a value that decides the row's shard or uniqueness reads column "+c.name+" of the same row", "repeat that column's value in its place")
			}
		}
		for _, t := range d.tables {
			if outer := t.block.scope.outer; !n.Mode.MariaDB && t.def != nil && t.def == n.target.def && outer != nil && outer.block == q.block && !d.inDerived(t) {
				return refusal.AsServer(1093, "HY000", "You can't specify target table '%s' for update in FROM clause", t.def.Name)
			}
		}
		s, err := d.subselect(d.whole(d.lockedReads(d.All())))
		if err != nil {
			return err
		}
		p.Evaluate = append(p.Evaluate, plan.Evaluation{Select: s, Inputs: e.inputs[from:to]})
	}
	return nil
}

func (u *unit) inDerived(t *table) bool {
	return slices.ContainsFunc(u.tables, func(outer *table) bool { return outer != t && outer.Contains(t.From) })
}

// lockedSelect plans a query whose rows a write depends on.
func (u *unit) lockedSelect(sql plan.Template) (*plan.Select, error) {
	d := u.derive(sql)
	if d.query(d.All(), nil); d.err != nil {
		return nil, d.err
	}
	return d.subselect(d.whole(d.lockedReads(d.All())))
}
