package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/router"
)

const (
	// Lock names are server-wide and short. The lock ends with its connection,
	// which also writes the records, so who has lost it can record nothing.
	lockName = "CONCAT('shardmysql.schema.', HEX(CRC32(DATABASE())))"
	// Its sessions only rebuild what was valid before, and carry times between servers.
	editorSettings = "SET foreign_key_checks = 0, time_zone = '+00:00'"

	publishTimeout = 5 * time.Second
)

// An Editor is the right to change the schema, which one holder has at a time
// among all processes. It serves one goroutine.
type Editor struct {
	Home *Session

	catalog  *Catalog
	sessions map[int]*Session
	records  map[string]*Record
}

// Edit waits for its turn, for at most the server's lock_wait_timeout.
func (c *Catalog) Edit(ctx context.Context) (*Editor, error) { return c.edit(ctx, true) }

func (c *Catalog) edit(ctx context.Context, wait bool) (_ *Editor, err error) {
	entering, cancel := context.WithTimeout(ctx, lease)
	defer cancel()
	lock := "SELECT IFNULL(GET_LOCK(" + lockName + ", @@lock_wait_timeout), 0)"
	busy := lockWaitTimeout()
	if wait {
		entering = ctx
	}
	if err := c.editing.enter(entering); err != nil {
		return nil, cmp.Or(ctx.Err(), busy)
	}
	e := &Editor{catalog: c, sessions: map[int]*Session{}}
	defer func() {
		if err != nil {
			e.Close(ctx)
		}
	}()
	if e.Home, err = e.On(ctx, home); err != nil {
		return nil, err
	}
	if !wait {
		// The caller may be in a transaction that holds what a new shape must lock.
		if err := e.Home.Exec(ctx, "SET lock_wait_timeout = 1"); err != nil {
			return nil, err
		}
	}
	if got, err := e.Home.Strings(ctx, lock); err != nil || got[0] != "1" {
		return nil, cmp.Or(err, busy)
	}
	if e.records, err = readRecords(ctx, e.Home.conn); err == nil {
		c.notePeriods(e.records)
	}
	return e, c.blame(home, err)
}

func lockWaitTimeout() error {
	return refusal.AsServer(refusal.LockTimeout, "HY000", "Lock wait timeout exceeded; try restarting transaction")
}

func isBusy(err error) bool { return refusal.Number(err) == refusal.LockTimeout }

// Close gives the right back.
func (e *Editor) Close(ctx context.Context) {
	for _, s := range e.sessions {
		s.close(ctx)
	}
	e.catalog.editing.leave()
}

// On returns the editor's session on a server, where foreign keys are not checked.
func (e *Editor) On(ctx context.Context, server int) (*Session, error) {
	if s := e.sessions[server]; s != nil {
		return s, nil
	}
	s, err := e.catalog.open(ctx, server)
	if err != nil {
		return nil, err
	}
	s.spoiled, e.sessions[server] = true, s
	return s, s.Exec(ctx, editorSettings)
}

// Exec runs a statement on a site's server.
func (e *Editor) Exec(ctx context.Context, at Site, statement string) error {
	s, err := e.On(ctx, at.Server)
	if err != nil {
		return err
	}
	return s.Exec(ctx, statement)
}

// Definition reads a site's definition. It is nil if the table does not exist.
func (e *Editor) Definition(ctx context.Context, site Site) (*tabledef.Table, error) {
	s, err := e.On(ctx, site.Server)
	if err != nil {
		return nil, err
	}
	return s.Definition(ctx, site)
}

// Describe reads a site as if it were the logical table, and fails if the
// config would not fit such a table.
func (e *Editor) Describe(ctx context.Context, site Site) (*schema.Table, error) {
	s, err := e.On(ctx, site.Server)
	if err != nil {
		return nil, err
	}
	l, err := s.read(ctx, site)
	if err != nil {
		return nil, err
	}
	return l.table, e.complete(l.table, site.Config)
}

// complete keeps the config by which the caller knows the table.
func (e *Editor) complete(t *schema.Table, config *layout.Table) error {
	err := e.catalog.complete(t, e.records[config.Table].spread(config), nil)
	t.Config = config
	return err
}

// Record is a table's record, or nil. It fails if the config disagrees with it.
func (e *Editor) Record(ctx context.Context, t *layout.Table) (*Record, error) {
	r := e.records[t.Table]
	if err := e.catalog.checkRule(t, r); err != nil {
		return nil, err
	}
	return r, e.Home.checkUnsplit(ctx, t)
}

// Save stores a table's record.
func (e *Editor) Save(ctx context.Context, t *layout.Table, r *Record) error {
	e.records[t.Table] = r
	return e.catalog.blame(home, writeRecord(ctx, e.Home.conn, t.Table, r))
}

// Seal stores the record of a table whose shards and shape agree.
func (e *Editor) Seal(ctx context.Context, t *layout.Table, r *Record) error {
	def, err := e.Definition(ctx, e.catalog.Site(t, 0))
	if err != nil {
		return err
	}
	r.Definition, r.Pending = Digest(def), nil
	return e.Save(ctx, t, r)
}

// Forget removes a table's record.
func (e *Editor) Forget(ctx context.Context, t *layout.Table) error {
	if e.records[t.Table] == nil {
		return nil
	}
	delete(e.records, t.Table)
	return e.Home.Exec(ctx, fmt.Sprintf("DELETE FROM _shardmysql_layouts WHERE table_name = X'%x'", t.Table))
}

// Publish makes all processes read the tables again. With wait, it returns
// when none can start a statement without doing so. It outlives ctx, since the
// change that it announces has been made.
func (e *Editor) Publish(ctx context.Context, wait bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), publishTimeout)
	defer cancel()
	err := bumpVersion(ctx, e.catalog.cluster.DB(home))
	e.catalog.discard()
	if err == nil && wait {
		time.Sleep(lease + leaseMargin)
	}
	return e.catalog.blame(home, err)
}

// Settle returns the definition of a table's shape, or nil if the table does
// not exist. It records shards that we did not make, and brings the shape up to
// date with DDL that did not go through the driver.
func (e *Editor) Settle(ctx context.Context, t *layout.Table) (*tabledef.Table, error) {
	c := e.catalog
	record, err := e.Record(ctx, t)
	if err != nil {
		return nil, err
	}
	if t.Timed() {
		if record, err = e.settlePeriods(ctx, t); err != nil || record == nil {
			return nil, err
		}
	}
	shape, err := e.Definition(ctx, c.Shape(t))
	if err != nil || record.absent(shape != nil) {
		return nil, err
	}
	first, err := e.Definition(ctx, c.Site(t, 0))
	if err != nil || first == nil {
		return nil, err
	}
	if shape != nil && (record.Unfinished("ALTER") || record != nil && record.Pending == nil && record.Definition == Digest(first)) {
		return shape, nil
	}
	if record == nil {
		if record, err = e.adopt(ctx, t); err != nil {
			return nil, err
		}
	}
	if !t.Broadcast {
		if err := e.makeShape(ctx, t, first, shape); err != nil {
			return nil, err
		}
	}
	if err := e.renewSpares(ctx, t, record); err != nil {
		return nil, err
	}
	if err := e.Seal(ctx, t, record); err != nil {
		return nil, err
	}
	if err := bumpVersion(ctx, e.Home.conn); err != nil {
		return nil, c.blame(home, err)
	}
	return e.Definition(ctx, c.Shape(t))
}

// Servers lists the servers of the sites, each once and in order.
func Servers(sites []Site) (servers []int) {
	for _, site := range sites {
		servers = append(servers, site.Server)
	}
	slices.Sort(servers)
	return slices.Compact(servers)
}

// makeShape builds a shape from the first shard. It keeps the unenforced
// foreign keys of the old one, which no shard has.
func (e *Editor) makeShape(ctx context.Context, t *layout.Table, first, old *tabledef.Table) error {
	c := e.catalog
	from, shape := c.Site(t, 0), c.Shape(t)
	source, err := e.On(ctx, from.Server)
	if err != nil {
		return err
	}
	build := func(mark string) error {
		rename := func(physical string) string {
			if name := shape.Constraint(from.LogicalConstraint(physical)); name != physical {
				return name
			}
			return physical + mark
		}
		def := first.Clone()
		for i := range def.Checks {
			if !e.Home.MariaDB {
				def.Checks[i].Name = rename(def.Checks[i].Name)
			}
		}
		for i := range def.ForeignKeys {
			k := &def.ForeignKeys[i]
			k.Name, k.Database = rename(k.Name), cmp.Or(k.Database, source.NameOf(from.Database))
			if parent, ok := source.Owner(k.Database, k.Parent); ok {
				k.Database, k.Parent = e.Home.NameOf(c.layout.Databases[router.Home]), c.Shape(parent.Config).Table
			}
		}
		if old != nil && t.UnenforcedForeignKeys {
			for _, k := range old.ForeignKeys {
				if def.ForeignKey(k.Name) == nil && !slices.ContainsFunc(k.Columns, func(name string) bool { return def.Column(name) == nil }) {
					def.ForeignKeys = append(def.ForeignKeys, k)
				}
			}
		}
		return e.Home.Exec(ctx, "CREATE TABLE "+shape.SQL()+" "+def.Body())
	}
	if old != nil {
		if err := e.Home.Exec(ctx, "DROP TABLE "+shape.SQL()); err != nil {
			return err
		}
	}
	const errCannotCreate, errDuplicateForeignKey, errDuplicateCheck = 1005, 1826, 3822
	switch err = build(""); refusal.Number(err) {
	case errCannotCreate, errDuplicateForeignKey, errDuplicateCheck:
		return build(ShapeMark)
	}
	return err
}
