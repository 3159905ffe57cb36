package rewrite

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// An insertion is the outline of INSERT or REPLACE. Its rows are only split at
// their commas: parsing them would cost as much as the server's insert.
type insertion struct {
	*unit
	target    *table
	afterName int
	ignore    bool
	names     []string // nil without a column list
	rows      [][]token.Span
	source    token.Span // of INSERT ... SELECT
	tail      token.Span // all that follows the rows
	alias     string     // of the new row
	aliases   token.Span // of its columns
	updates   []assignment
	returning bool
	selected  []*column // those of the source that the tail reads
}

func (u *unit) outlineInsert() *insertion {
	n, i, end := &insertion{unit: u}, 1, u.All().To
	for ; u.Is(i, "LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO"); i++ {
		n.ignore = n.ignore || u.Is(i, "IGNORE")
	}
	b := &block{Span: u.All()}
	b.scope = &scope{block: b, visible: b.Span}
	n.target = &table{block: b, ref: -1, unaliasable: true, outputs: outputs{open: true}}
	n.afterName = u.tableName(n.target, i, nil)
	n.target.Span = between(i, n.afterName)
	b.tables, u.tables = []*table{n.target}, append(u.tables, n.target)
	if i = n.afterName; u.At(i) == "(" && !u.isQuery(i) {
		n.names = []string{}
		for _, span := range u.List(u.Inside(i)) {
			n.names = append(n.names, u.Value(span.To-1))
		}
		i = u.Next(i)
	}
	stop := i
	for stop < end && !u.Follows(stop, "ON", "DUPLICATE") && u.clauseAt(stop) != returningClause {
		stop = u.Next(stop)
	}
	n.tail = between(n.outlineRows(between(i, stop)), end)
	if i = n.tail.From; u.Is(i, "AS") {
		if n.alias, i = u.Value(i+1), i+2; u.At(i) == "(" {
			n.aliases, i = u.Inside(i), u.Next(i)
		}
	}
	if i != stop {
		u.unexpected(i)
	}
	returning := u.Find(between(stop, end), "RETURNING")
	if u.Follows(stop, "ON", "DUPLICATE", "KEY", "UPDATE") {
		n.updates = u.assignments(between(stop+4, returning), b.scope)
	}
	if n.returning = returning < end; n.returning {
		for _, span := range u.List(between(returning+1, end)) {
			u.scan(span, b.scope)
		}
	}
	return n
}

// outlineRows reads VALUES, SET or a query, and returns the index after it.
func (n *insertion) outlineRows(span token.Span) int {
	i := span.From
	switch {
	case n.Is(i, "VALUES", "VALUE"):
		for more := true; more; more = n.At(i) == "," {
			if i++; n.Is(i, "ROW") {
				i++
			}
			if n.At(i) != "(" {
				n.unexpected(i)
				break
			}
			n.rows, i = append(n.rows, n.List(n.Inside(i))), n.Next(i)
		}
		return i
	case n.Is(i, "SET") && n.names == nil:
		span.To = n.Find(span, "AS")
		n.rows = [][]token.Span{nil}
		for _, a := range n.List(between(i+1, span.To)) {
			sign := n.Find(a, "=", ":=")
			n.names, n.rows[0] = append(n.names, n.Value(sign-1)), append(n.rows[0], between(sign+1, a.To))
		}
	default:
		n.source = span
	}
	return span.To
}

func (u *unit) insert() (plan.Plan, error) {
	n := u.outlineInsert()
	if err := u.analyse(); err != nil {
		return nil, err
	}
	p, err := n.plan()
	if err != nil {
		return nil, err
	}
	def := n.target.def
	needsShards := slices.ContainsFunc(p.Evaluate, func(e plan.Evaluation) bool { return readsShards(e.Select) }) || readsShards(p.Select)
	var first plan.Plan = p
	if !n.target.sharded() && !needsShards && p.ID < 0 {
		first = u.home()
	}
	if def != nil && def.Broadcast() {
		return n.broadcast(p, first), nil
	}
	return first, nil
}

func readsShards(s *plan.Select) bool {
	return s != nil && slices.ContainsFunc(s.Refs, func(r plan.Ref) bool { return r.Table.Sharded() })
}

func (n *insertion) plan() (*plan.Insert, error) {
	p := &plan.Insert{Refs: n.refs, Ignore: n.ignore, ID: -1, Returning: n.returning}
	switch {
	case n.Is(0, "REPLACE"):
		p.Conflict = plan.Replace
	case n.updates != nil:
		p.Conflict = plan.Update
	case n.ignore:
		p.Conflict = plan.Skip
	}
	var head plan.Template
	names := n.names
	if n.target.plain {
		// The server knows the columns of a table of home, which need not be in the catalog.
		p.Refs = []plan.Ref{{Table: &schema.Table{Name: n.target.alias, Places: []schema.Place{{}}}}}
		p.Given, head = -1, n.render(between(0, n.afterName), nil)
	} else {
		if err := n.planColumns(p); err != nil {
			return nil, err
		}
		names = nil
		for _, c := range p.Columns {
			names = append(names, c.Name)
		}
		head = n.render(between(0, n.afterName), n.renamed())
	}
	list := ""
	if names != nil {
		quoted := make([]string, len(names))
		for i, name := range names {
			quoted[i] = token.QuoteName(name)
		}
		list = " (" + strings.Join(quoted, ", ") + ")"
	}
	p.Head = head.Wrap(n.Text[:n.Tokens[0].Start], list+" VALUES ")
	source := n.widenSource(p)
	if err := n.planTail(p); err != nil {
		return nil, err
	}
	if n.source.Len() > 0 {
		var err error
		if p.Select, err = n.lockedSelect(n.unroundedSource(source)); err != nil {
			return nil, err
		}
		return p, n.checkSource(p)
	}
	return p, n.planRows(p)
}

// planColumns settles the column list: the user's, and then what has to be known.
func (n *insertion) planColumns(p *plan.Insert) error {
	def := n.target.def
	if len(n.names) == 0 && (n.source.Len() > 0 || len(n.rows[0]) > 0) {
		p.Columns = def.Visible()
	}
	for _, name := range n.names {
		c := def.Column(name)
		if c == nil {
			return refusal.AsServer(1054, "42S22", "Unknown column '%s' in 'field list'", name)
		}
		if slices.Contains(p.Columns, c) {
			return refusal.AsServer(1110, "42000", "Column '%s' specified twice", c.Name)
		}
		p.Columns = append(p.Columns, c)
	}
	p.Given = len(p.Columns)
	w := &watcher{table: def, mode: n.Mode}
	if def.Sharded() {
		w.watchKey()
		if err := n.planUpsert(p, w); err != nil {
			return err
		}
		// To find the row that an upsert hits takes all unique keys, in their order.
		all := p.Upsert != nil || p.Conflict == plan.Update && (len(def.Spanning()) > 0 || len(n.rows) != 1 && slices.ContainsFunc(def.Columns, isAutomatic))
		for _, index := range def.Indexes {
			if index.Unique && (all || slices.Contains(def.Spanning(), index)) {
				w.watchUnique(index)
			}
		}
	}
	for _, c := range def.Columns {
		if c == def.ID || c.AutoIncrement && def.Sharded() {
			w.add(c)
		}
	}
	p.Watch = w.Watch
	for _, c := range w.Columns {
		if !slices.Contains(p.Columns, c) {
			p.Columns = append(p.Columns, c)
		}
		p.Watched = append(p.Watched, slices.Index(p.Columns, c))
	}
	p.ID = slices.Index(p.Columns, def.ID)
	return nil
}

func (n *insertion) planTail(p *plan.Insert) error {
	for _, t := range n.tables[1:] {
		if t.sharded() || n.target.sharded() && t.plain && !atHome(n.target.def) {
			return refusal.New(n.target.alias, "ON DUPLICATE KEY UPDATE or RETURNING has a subquery on "+t.alias+", which is not beside every shard",
				"put the subquery in the VALUES and refer to it with VALUES(column)")
		}
	}
	if n.target.sharded() && !atHome(n.target.def) && n.marked(n.tail, pinned) {
		return refusal.New(n.target.alias, "ON DUPLICATE KEY UPDATE or RETURNING uses state that only home's connection has", "pass the value as an argument")
	}
	edits := splice{}
	if !n.target.plain {
		edits = n.renamed()
	}
	for i, c := range n.selected[:p.Extra] {
		edits.replace(c.Span, plan.Gap(plan.Cell, i))
	}
	if n.aliases.Len() > 0 && p.Given >= 0 {
		list := []string{n.Slice(n.aliases)}
		for i := p.Given; i < len(p.Columns); i++ {
			list = append(list, plan.Helper("new", i))
		}
		edits.replace(n.aliases, plan.SQL(strings.Join(list, ", ")))
	}
	if n.tail.Len() > 0 {
		p.Tail = n.render(n.tail, edits).Wrap(" ", "")
	}
	p.Tail = plan.Concat(p.Tail, plan.SQL(n.Text[n.Tokens[len(n.Tokens)-1].End:]))
	return nil
}

// widenSource is the query of INSERT ... SELECT, with an item for each of its
// columns that ON DUPLICATE KEY UPDATE reads, if that leaves its rows the same.
func (n *insertion) widenSource(p *plan.Insert) plan.Template {
	s := n.source
	for _, c := range n.columnsIn(n.tail) {
		if s.Len() > 0 && c.sure && c.table == nil && !c.doubt {
			n.selected = append(n.selected, c)
		}
	}
	from := n.Find(s, "FROM")
	if n.selected == nil || p.Upsert != nil || !n.Is(s.From, "SELECT") || from == s.To ||
		n.Find(s, "DISTINCT", "DISTINCTROW", "GROUP", "UNION", "EXCEPT", "INTERSECT") < s.To {
		return n.render(s, nil)
	}
	items := []plan.Template{n.render(between(s.From, from), nil)}
	for i, c := range n.selected {
		items = append(items, n.render(c.Span, nil).Wrap("", " AS "+plan.Helper("read", i)))
	}
	p.Extra = len(n.selected)
	return plan.Concat(plan.Join(items, ", "), n.render(between(from, s.To), nil).Wrap(" ", ""))
}

// checkSource refuses what cannot be done once the query's rows have become VALUES.
func (n *insertion) checkSource(p *plan.Insert) error {
	if !n.target.sharded() && !readsShards(p.Select) {
		return nil
	}
	if len(n.selected) > p.Extra {
		return refusal.New(n.target.alias, "ON DUPLICATE KEY UPDATE reads "+n.selected[0].name+" of the SELECT", "insert that value and refer to it with VALUES(column)")
	}
	for _, c := range p.Columns[max(p.Given, 0):] {
		if c.DefaultSQL != "" {
			return refusal.New(n.target.alias, "column "+c.Name+" decides a row's shard or uniqueness and has a computed default", "select a value for it")
		}
	}
	return nil
}
