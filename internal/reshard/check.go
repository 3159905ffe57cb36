package reshard

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/cutover"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/router"
)

func (p *plan) checkOld(ctx context.Context, e *catalog.Editor, m *move) error {
	switch {
	case m.def.Index("PRIMARY") == nil:
		return refusal.New(m.name, "it has no primary key, by which rows are copied and changes are followed", "add one")
	case m.def.Engine != "InnoDB":
		return refusal.New(m.name, "engine "+m.def.Engine+" cannot be read at one instant", "change it to InnoDB")
	case strings.Contains(m.def.Options, "WITH SYSTEM VERSIONING"):
		return refusal.New(m.name, "the history of a system-versioned table cannot be copied", "drop its system versioning")
	case len(m.triggers) > 0 && (m.to == nil || m.to.Broadcast):
		return refusal.New(m.name, "its trigger "+m.triggers[0].name+" can pass only to a sharded table",
			"drop the trigger and create it again afterwards, or give the table a key and shards: 1")
	}
	if err := p.checkPrinted(ctx, e.Home, m); err != nil {
		return err
	}
	if m.from == nil {
		return checkPrograms(ctx, e.Home, p.from.PlainSite(m.name), m.to != nil)
	}
	record, err := e.Record(ctx, m.from)
	if err == nil && record != nil && record.Pending != nil {
		return refusal.New(m.name, "a "+record.Pending.Verb+" of it is unfinished", "run that statement again")
	}
	return err
}

// checkPrograms refuses to take a table from under the server's own SQL, which the driver does not see.
func checkPrograms(ctx context.Context, home *catalog.Session, plain catalog.Site, leaves bool) error {
	const query = `SELECT 'view', TABLE_NAME, VIEW_DEFINITION FROM information_schema.VIEWS WHERE TABLE_SCHEMA = DATABASE()
		UNION ALL SELECT 'routine', ROUTINE_NAME, IFNULL(ROUTINE_DEFINITION, '') FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = DATABASE()
		UNION ALL SELECT 'event', EVENT_NAME, EVENT_DEFINITION FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE()
		UNION ALL SELECT 'trigger', TRIGGER_NAME, ACTION_STATEMENT FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = DATABASE()`
	return home.Each(ctx, query, nil, func(rows *sql.Rows) error {
		var kind, name, body string
		// A view of a table that keeps its name goes on working. A routine's write could be fenced half-way.
		if err := rows.Scan(&kind, &name, &body); err != nil || strings.HasPrefix(name, catalog.OwnPrefix) || kind == "view" && !leaves {
			return err
		}
		s := token.Lex(body, token.Mode{})
		for i := range s.Tokens {
			if s.IsName(i) && strings.EqualFold(s.Value(i), plain.Table) {
				return refusal.New(plain.Table, fmt.Sprintf("%s %s names it, and would not find its rows", kind, name), "move that SQL into the application, and drop the "+kind)
			}
		}
		return nil
	})
}

// checkNew holds the table to what the new layout demands of it.
func (p *plan) checkNew(ctx context.Context, e *catalog.Editor, m *move) (err error) {
	site := p.from.specimen(m.name)
	site.Config = p.to.specimen(m.name).Config
	if m.table, err = e.Describe(ctx, site); err != nil {
		return err
	}
	m.codec = newCodec(m.table, m.def)
	if m.to == nil {
		if err := p.checkUnsplit(ctx, m); err != nil {
			return err
		}
	} else if id := m.to.ID; !reflect.DeepEqual(p.from.Layout().IDs[id], p.to.Layout().IDs[id]) {
		return refusal.New(m.name, "running processes do not have the settings of its ID generator "+id, "deploy that entry of ids first, and run with that config")
	}
	for i := range m.keys {
		if err := p.checkForeignKey(ctx, m, &m.keys[i]); err != nil {
			return err
		}
	}
	for _, t := range m.triggers {
		if err := p.judge.Trigger(ctx, m.table, token.Lex(t.body, token.NewMode(t.mode, e.Home.MariaDB, 0)), t.moment == "BEFORE INSERT"); err != nil {
			return err
		}
	}
	return p.checkNames(ctx, e, m)
}

func (p *plan) checkUnsplit(ctx context.Context, m *move) error {
	snapshot, err := p.from.Current(ctx)
	if err != nil {
		return err
	}
	old, err := snapshot.Table(ctx, m.name)
	if err == nil && old.ID != nil && !old.ID.AutoIncrement {
		return refusal.New(m.name, "the driver fills its column "+old.ID.Name+", which nothing would do in a plain table",
			"make the column AUTO_INCREMENT, or keep the table in the config with shards: 1")
	}
	return err
}

func (p *plan) checkForeignKey(ctx context.Context, m *move, k *foreignKey) error {
	parent := p.move(k.parent).to
	if m.to == nil {
		if k.enforced = true; parent == nil || parent.Broadcast {
			return nil
		}
		return refusal.New(m.name, fmt.Sprintf("it is a plain table, so MySQL could not enforce its foreign key %s to the sharded table %s", k.Name, k.parent),
			"shard it alike, or name it in the new config (shards: 1 will do) with foreignKeys: unenforced")
	}
	logical := k.ForeignKey
	logical.Parent = k.parent
	obstacle, err := p.judge.Obstacle(ctx, m.table, logical, parent)
	if k.enforced = obstacle == ""; err != nil || k.enforced || m.to.UnenforcedForeignKeys && !m.to.Broadcast {
		return err
	}
	return refusal.New(m.name, fmt.Sprintf("foreign key %s could not be enforced: %s", k.Name, obstacle),
		"give both tables one rule in the new config, broadcast the parent, or set foreignKeys: unenforced")
}

// checkNames makes sure that only tables which the switch retires have the new tables' names.
func (p *plan) checkNames(ctx context.Context, e *catalog.Editor, m *move) error {
	sites := p.to.all(m.name)
	for _, server := range catalog.Servers(sites) {
		s, err := e.On(ctx, server)
		if err != nil {
			return err
		}
		existing, err := s.Existing(ctx, sites)
		if err != nil {
			return err
		}
		for _, site := range existing {
			if !slices.ContainsFunc(p.from.all(m.name), func(old catalog.Site) bool { return old.Alias == site.Alias && old.Table == site.Table }) {
				return refusal.New(m.name, fmt.Sprintf("there is already a table %s, where the new config puts a part of it", site),
					"rename or drop that table, or set name to another pattern")
			}
		}
	}
	return nil
}

// locate records where the new config's databases are. Processes know a database by
// its alias, so an alias must keep its meaning.
func locate(state *cutover.State, from, to *layout.Layout) error {
	for _, l := range []*layout.Layout{from, to} {
		for alias, d := range l.Databases {
			if state.Databases[alias] == nil {
				state.Databases[alias] = &cutover.Database{}
			}
			if alias == router.Home {
				continue
			}
			known, server := state.Databases[alias], l.Servers[d.Server]
			if l == from || known.Name == "" {
				known.Name, known.Net, known.Addr = d.Name, server.Options.Net, server.Options.Addr
			} else if known.Name != d.Name || !known.IsOn(server) {
				return refusal.New("", "the new config gives the alias "+alias+" to another database than it has had", "give that database a new alias")
			}
		}
	}
	for alias := range to.Databases {
		d := state.Databases[alias]
		if _, old := from.Databases[alias]; old {
			continue
		}
		for _, other := range from.Databases {
			if server := from.Servers[other.Server]; d.IsOn(server) && other.Name == d.Name {
				return refusal.New("", fmt.Sprintf("the new config calls a database %s that is now called %s", alias, other.Alias), "keep its alias")
			} else if d.IsOn(server) {
				d.Beside = cmp.Or(d.Beside, server.Alias)
			}
		}
	}
	return nil
}

// checkLogins connects as a process with the old config will, once it follows the new layout.
func checkLogins(ctx context.Context, state *cutover.State, configured *layout.Layout, run *cutover.Run) error {
	reaching, err := state.Reach(configured, aliases(run))
	if err != nil {
		return err
	}
	process := openSide(reaching)
	defer process.close()
	for alias := range run.New {
		if _, known := configured.Databases[alias]; known {
			continue
		}
		d := reaching.Databases[alias]
		if _, err := process.cluster.DB(d.Server).ExecContext(ctx, "USE "+token.QuoteName(d.Name)); err != nil {
			return refusal.New("", fmt.Sprintf("running processes could not reach the new database %s with the login that they have (%v)", alias, err),
				"give that login the same rights there, or first deploy the old config with this entry under databases, and run with that config")
		}
	}
	return nil
}

// checkServer looks for the rights and settings that the switch needs.
func (h *host) checkServer(ctx context.Context) error {
	alias := h.databases[0].alias
	if _, err := h.admin.value(ctx, "SELECT COUNT(*) FROM information_schema.INNODB_TRX"); refusal.Number(err) != 0 {
		return refusal.New("", "this login cannot see the open transactions of database "+alias+", which the switch must wait for", "GRANT PROCESS to it")
	} else if err != nil {
		return err
	}
	unsafe, err := h.admin.value(ctx, "SELECT @@log_bin AND @@binlog_format = 'STATEMENT'")
	if unsafe == "1" {
		return refusal.New("", "database "+alias+" has binlog_format = STATEMENT, under which its replicas would differ", "set it to ROW or MIXED")
	}
	return err
}

var counterOption = regexp.MustCompile(`\n\) (?:/\*.*?\*/ )?ENGINE=\w+ AUTO_INCREMENT=(\d+)`)

// errChanged ends a run whose tables were altered behind the driver's back.
func errChanged(table string) error {
	return refusal.New(table, "its definition or triggers were changed during the reshard", "run with --abort, then start again")
}

// checkUnchanged compares the old tables with the plan.
func (j *job) checkUnchanged(ctx context.Context) error {
	for _, m := range j.moves {
		for _, old := range m.old {
			def, _, err := j.of(old.Site).definition(ctx, old.Table)
			if err != nil {
				return err
			}
			if def.Body() != old.def.Body() {
				return errChanged(m.name)
			}
		}
		if now, err := j.storage(ctx, m); err != nil {
			return err
		} else if !slices.Equal(now, m.compared) {
			return refusal.New(m.name, "it was truncated or rebuilt during the reshard, so nothing was switched", "run with --abort, then start again")
		}
	}
	missing, err := j.missing(ctx, j.captureTriggers())
	if len(missing) > 0 {
		return errChanged(missing[0].logical)
	}
	return err
}
