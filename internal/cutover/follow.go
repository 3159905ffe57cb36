package cutover

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/router"
)

// Follow brings a configuration up to date. A table whose rule it has never had
// stays as configured, for the catalog to refuse.
func (s *State) Follow(configured *layout.Layout) (*layout.Layout, error) {
	l := *configured
	l.Tables = maps.Clone(l.Tables)
	for name, h := range s.Tables {
		if own := Fingerprint(l.Tables[name]); own == Fingerprint(h.Current) || !slices.Contains(h.Former, own) {
			continue
		}
		if delete(l.Tables, name); h.Current != nil {
			l.Tables[name] = h.Current
		}
	}
	var used []string
	for _, t := range l.Tables {
		used = append(used, t.Used()...)
	}
	reaching, err := s.Reach(&l, used)
	if err != nil {
		return nil, err
	}
	return without(reaching, func(alias string) bool {
		return s.Databases[alias] != nil && s.Databases[alias].Gone && !slices.Contains(used, alias)
	}), nil
}

// Reach adds the recorded databases that a layout lacks. One on a server that the
// layout knows is reached by that server's login, and any other by home's.
func (s *State) Reach(known *layout.Layout, aliases []string) (*layout.Layout, error) {
	l := *known
	l.Servers, l.Databases = slices.Clone(l.Servers), maps.Clone(l.Databases)
	for _, alias := range slices.Sorted(slices.Values(aliases)) {
		if _, ok := l.Databases[alias]; ok {
			continue
		}
		d := s.Databases[alias]
		if d == nil {
			return nil, refusal.New("", "the recorded layout needs database "+alias+", which the config lacks", "add it under databases")
		}
		server := slices.IndexFunc(l.Servers, d.IsOn)
		if beside, ok := l.Databases[d.Beside]; ok {
			server = beside.Server
		}
		if server < 0 {
			added, err := d.server(alias, l.Options)
			if err != nil {
				return nil, fmt.Errorf("shardmysql: database %q: %w", alias, err)
			}
			server, l.Servers = len(l.Servers), append(l.Servers, added)
		}
		l.Databases[alias] = layout.Database{Alias: alias, Server: server, Name: d.Name}
	}
	return &l, nil
}

// IsOn reports whether the database has the server's address.
func (d *Database) IsOn(s layout.Server) bool {
	return s.Options != nil && s.Options.Net == d.Net && s.Options.Addr == d.Addr
}

func (d *Database) server(alias string, home *mysql.Config) (layout.Server, error) {
	options := home.Clone()
	options.Net, options.Addr, options.DBName = d.Net, d.Addr, d.Name
	options.Timeout = cmp.Or(options.Timeout, layout.DialTimeout)
	options.TLS = nil // it is made again from its name, for this host
	connector, err := mysql.NewConnector(options)
	return layout.Server{Alias: alias, Connector: connector, Options: options}, err
}

// without leaves out the servers that have only unwanted databases, so that
// they can be turned off.
func without(full *layout.Layout, unwanted func(alias string) bool) *layout.Layout {
	l := *full
	l.Servers, l.Databases = nil, map[string]layout.Database{}
	for i, server := range full.Servers {
		var kept []layout.Database
		for alias, d := range full.Databases {
			if d.Server == i && (alias == router.Home || !unwanted(alias)) {
				kept = append(kept, d)
			}
		}
		if kept == nil {
			continue
		}
		for _, d := range append(kept, full.Databases[server.Alias]) {
			d.Server = len(l.Servers)
			l.Databases[d.Alias] = d
		}
		l.Servers = append(l.Servers, server)
	}
	return &l
}

// Staging is a followed layout whose new tables, in some databases, still have
// their staged names.
func (r *Run) Staging(followed *layout.Layout, aliases []string) *layout.Layout {
	l := *followed
	l.Tables = maps.Clone(l.Tables)
	for _, name := range r.Tables {
		if l.Tables[name] == nil {
			continue
		}
		t := *l.Tables[name]
		t.Interim = map[int]string{}
		for shard := range t.Shards {
			if alias, table := t.Place(shard); slices.Contains(aliases, alias) {
				t.Interim[shard] = Staged(table)
			}
		}
		l.Tables[name] = &t
	}
	return &l
}
