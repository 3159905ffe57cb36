package reshard

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/cutover"
	"github.com/shardmysql/shardmysql/internal/ddl"
	"github.com/shardmysql/shardmysql/internal/ids"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// A side is one of the two layouts, with the means to read its tables.
type side struct {
	*catalog.Catalog
	cluster *txn.Cluster
	ids     *ids.Set
}

func openSide(l *layout.Layout) side {
	cluster := txn.NewCluster(l)
	generators := ids.NewSet(cluster.DB(0), l.IDs)
	return side{catalog.New(l, cluster, generators), cluster, generators}
}

func (s side) close() {
	_, _ = s.ids.Close(), s.cluster.Close() // no ID was made, and nothing is left to commit
}

// sites lists a table's physical tables that have rows.
func (s side) sites(name string) []catalog.Site {
	if t := s.Layout().Tables[name]; t != nil {
		return s.Sites(t)
	}
	return []catalog.Site{s.PlainSite(name)}
}

// specimen is the table in home that has a table's logical definition.
func (s side) specimen(name string) catalog.Site {
	if t := s.Layout().Tables[name]; t != nil {
		return s.Shape(t)
	}
	return s.PlainSite(name)
}

// all is sites, and the shape if there is one.
func (s side) all(name string) []catalog.Site {
	sites := s.sites(name)
	if shape := s.specimen(name); shape.Shard < 0 {
		return append(sites, shape)
	}
	return sites
}

// A move is one table's part in a reshard.
type move struct {
	name     string
	from, to *layout.Table // nil for a plain table
	because  string        // the table that a foreign key ties it to, if its own rule stays

	table    *schema.Table   // as it will be
	def      *tabledef.Table // of the old specimen
	keys     []foreignKey
	triggers []trigger
	rows     int64 // the server's estimate

	old     []oldTable     // without the shape
	sources []catalog.Site // those of them that are read
	targets []catalog.Site
	codec   *codec

	compared []string // the storage of the sources when they were compared
}

type oldTable struct {
	catalog.Site
	def *tabledef.Table
}

// A foreignKey is one of the logical table, whose parent moves too.
type foreignKey struct {
	tabledef.ForeignKey
	parent   string
	enforced bool // in the new layout
}

// A plan is all that moves in one switch.
type plan struct {
	from, to side
	judge    ddl.Judge
	moves    []*move
}

func (p *plan) move(name string) *move {
	if i := slices.IndexFunc(p.moves, func(m *move) bool { return m.name == name }); i >= 0 {
		return p.moves[i]
	}
	return nil
}

// existing lists the tables of either layout that exist, and gives each sharded one a shape.
func (p *plan) existing(ctx context.Context) (tables []string, err error) {
	snapshot, err := p.from.Current(ctx)
	if err != nil {
		return nil, err
	}
	named := maps.Clone(p.from.Layout().Tables)
	maps.Copy(named, p.to.Layout().Tables)
	for _, name := range slices.Sorted(maps.Keys(named)) {
		if t, err := snapshot.Table(ctx, name); t != nil {
			tables = append(tables, name)
		} else if err != nil && !catalog.Missing(err) {
			return nil, err
		}
	}
	return tables, nil
}

// read finds the moves among the tables. It changes nothing.
func (p *plan) read(ctx context.Context, tables []string) error {
	for _, name := range tables {
		if m := p.newMove(name, ""); cutover.Fingerprint(m.from) != cutover.Fingerprint(m.to) {
			p.moves = append(p.moves, m)
		}
	}
	if len(p.moves) == 0 {
		return nil
	}
	if err := withEditor(ctx, p.from, func(e *catalog.Editor) error { return p.readOld(ctx, e) }); err != nil {
		return err
	}
	slices.SortFunc(p.moves, func(a, b *move) int { return cmp.Compare(a.name, b.name) })
	return withEditor(ctx, p.to, func(e *catalog.Editor) error {
		p.judge = ddl.NewJudge(p.to.Catalog, e)
		for _, m := range p.moves {
			if err := p.checkNew(ctx, e, m); err != nil {
				return err
			}
		}
		return nil
	})
}

func withEditor(ctx context.Context, s side, work func(*catalog.Editor) error) error {
	e, err := s.Edit(ctx)
	if err != nil {
		return err
	}
	defer e.Close(ctx)
	return work(e)
}

func (p *plan) newMove(name, because string) *move {
	return &move{name: name, because: because, from: p.from.Layout().Tables[name], to: p.to.Layout().Tables[name]}
}

// readOld reads the tables, and adds those that foreign keys tie to them. A foreign
// key follows its parent through a rename, so a switch can only replace both ends.
func (p *plan) readOld(ctx context.Context, e *catalog.Editor) error {
	for i := 0; i < len(p.moves); i++ {
		m := p.moves[i]
		if err := p.readTable(ctx, e, m); err != nil {
			return err
		}
		tied, err := p.children(ctx, e, m)
		if err != nil {
			return err
		}
		for _, k := range m.def.ForeignKeys {
			parent, ok := logicalName(e.Home, p.from, cmp.Or(k.Database, p.from.specimen(m.name).Name), k.Parent)
			if !ok {
				return refusal.New(m.name, fmt.Sprintf("foreign key %s refers to %s.%s, which is outside the layout", k.Name, k.Database, k.Parent), "drop that constraint first")
			}
			m.keys, tied = append(m.keys, foreignKey{ForeignKey: k, parent: parent}), append(tied, parent)
		}
		for _, name := range tied {
			if p.move(name) == nil {
				p.moves = append(p.moves, p.newMove(name, m.name))
			}
		}
		if err := p.checkOld(ctx, e, m); err != nil {
			return err
		}
	}
	return p.checkCascades()
}

func logicalName(s *catalog.Session, l side, database, table string) (name string, ok bool) {
	if site, ok := s.Owner(database, table); ok {
		return site.Config.Table, true
	}
	return table, database == l.PlainSite(table).Name
}

func (p *plan) readTable(ctx context.Context, e *catalog.Editor, m *move) (err error) {
	for _, t := range []*layout.Table{m.from, m.to} {
		if t != nil && t.Timed() {
			return refusal.New(m.name, "tables by time cannot be resharded", "create a new table, and copy the rows with INSERT ... SELECT")
		}
	}
	if m.def, err = e.Definition(ctx, p.from.specimen(m.name)); err != nil || m.def == nil {
		return cmp.Or(err, refusal.New(m.name, "a foreign key refers to it, but it does not exist", "drop that constraint first"))
	}
	for _, site := range p.from.sites(m.name) {
		def, err := e.Definition(ctx, site)
		if err != nil || def == nil {
			return cmp.Or(err, catalog.NoSuchTable(site.Name, site.Table))
		}
		if m.old = append(m.old, oldTable{site, def}); site.Shard > 0 && site.Config.Broadcast {
			continue
		}
		m.sources = append(m.sources, site)
		s, err := e.On(ctx, site.Server)
		if err != nil {
			return err
		}
		estimate, err := s.Strings(ctx, "SELECT IFNULL(TABLE_ROWS, 0) FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?", site.Name, site.Table)
		if err != nil {
			return err
		}
		rows, _ := strconv.ParseInt(strings.Join(estimate, ""), 10, 64)
		m.rows += rows
	}
	m.targets = p.to.sites(m.name)
	m.triggers, err = readTriggers(ctx, e.Home, p.from.specimen(m.name))
	return err
}

// children lists the tables that refer to one of a move's.
func (p *plan) children(ctx context.Context, e *catalog.Editor, m *move) (children []string, err error) {
	sites := p.from.all(m.name)
	for _, server := range catalog.Servers(sites) {
		s, err := e.On(ctx, server)
		if err != nil {
			return nil, err
		}
		const query = "SELECT CONSTRAINT_SCHEMA, TABLE_NAME, UNIQUE_CONSTRAINT_SCHEMA, REFERENCED_TABLE_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS"
		if err := s.Each(ctx, query, nil, func(rows *sql.Rows) error {
			var database, child, parentDatabase, parent string
			err := rows.Scan(&database, &child, &parentDatabase, &parent)
			if err != nil || !slices.ContainsFunc(sites, func(site catalog.Site) bool {
				return site.Server == server && site.Name == parentDatabase && site.Table == parent
			}) {
				return err
			}
			name, ok := logicalName(s, p.from, database, child)
			if !ok {
				return refusal.New(m.name, fmt.Sprintf("table %s.%s, which is outside the layout, has a foreign key to it", database, child), "drop that constraint first")
			}
			children = append(children, name)
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return children, nil
}

// run is the record of the plan.
func (p *plan) run() *cutover.Run {
	r := &cutover.Run{Old: map[string][]string{}, New: map[string][]string{}}
	digest := xxhash.New()
	for _, m := range p.moves {
		r.Tables = append(r.Tables, m.name)
		for _, site := range p.from.all(m.name) {
			r.Old[site.Alias] = append(r.Old[site.Alias], site.Table)
		}
		for _, site := range p.to.all(m.name) {
			r.New[site.Alias] = append(r.New[site.Alias], site.Table)
		}
		fmt.Fprintln(digest, m.name, cutover.Fingerprint(m.to), m.def.Body(), m.triggers)
		for _, old := range m.old {
			fmt.Fprintln(digest, old.def.Body())
		}
	}
	r.Digest = strconv.FormatUint(digest.Sum64(), 16)
	return r
}

// aliases lists the databases of a run.
func aliases(r *cutover.Run) []string {
	return slices.AppendSeq(slices.Collect(maps.Keys(r.Old)), maps.Keys(r.New))
}
