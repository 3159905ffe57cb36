package ddl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
)

// renamedTo reads the new name in a RENAME clause of ALTER TABLE.
func (s statement) renamedTo(i int) (to mention, ok bool) {
	if !s.Is(i, "RENAME") || s.Is(i+1, "COLUMN", "INDEX", "KEY") {
		return mention{}, false
	}
	if i++; s.Is(i, "TO", "AS", "=") {
		i++
	}
	return s.mentionAt(i), true
}

// renamings lists the pairs of an old and a new name.
func (s statement) renamings() (pairs [][]mention) {
	if s.Is(0, "ALTER") {
		from := s.mentionAt(s.skipCondition(s.object() + 1))
		to, _ := s.renamedTo(s.clausesAfter(from).From)
		return [][]mention{{from, to}}
	}
	for _, item := range s.List(s.from(s.skipCondition(2))) {
		pairs = append(pairs, []mention{s.mentionAt(item.From), s.mentionAt(s.Find(item, "TO") + 1)})
	}
	return pairs
}

// rename renames the tables of each server in one statement, home's last.
func (j *job) rename(ctx context.Context) error {
	pairs := j.renamings()
	for _, pair := range pairs {
		if err := checkRenaming(pair[0], pair[1]); err != nil {
			return err
		}
	}
	if err := j.conn.Check(ctx, home, j.Slice(j.All())); err != nil {
		return err
	}
	if err := j.begin(ctx); err != nil {
		return err
	}
	records, away, err := j.planRenaming(ctx, pairs)
	if err != nil || records == nil {
		return err
	}
	first := firstTable(slices.Concat(pairs...))
	for _, server := range append(away, home) {
		if err := j.renameOn(ctx, server, pairs); err != nil && len(away) > 0 {
			err = fmt.Errorf("shardmysql: table %s: RENAME stopped at the server of database %s; run it again to finish it: %w",
				first.Table, j.names.Layout.Servers[server].Alias, j.cat.Logical(err))
			return cmp.Or(j.editor.Publish(ctx, false), err)
		} else if err != nil {
			return err
		}
	}
	for t, record := range records {
		if record == nil {
			err = cmp.Or(err, j.editor.Forget(ctx, t))
		} else {
			moved := j.cat.NewRecord(t, nil)
			moved.Key = record.Key
			err = cmp.Or(err, j.editor.Seal(ctx, t, moved))
		}
	}
	return cmp.Or(j.editor.Publish(ctx, true), err)
}

func checkRenaming(from, to mention) error {
	a, b := from.table, to.table
	switch {
	case a == nil && b == nil:
		return nil
	case a == nil:
		return refusal.New(b.Table, "a plain table cannot take its name, since the rows would not be in their shards or copies",
			"create it, and fill it with INSERT ... SELECT")
	case a.Timed():
		return refusal.New(a.Table, "a table that is spread by time cannot be renamed", "create the new one, and fill it with INSERT ... SELECT")
	case b == nil || !a.Mirrors(&b.Rule):
		return refusal.New(a.Table, fmt.Sprintf("the config does not lay out %s in the same way", strings.Join(to.path, ".")),
			"give the new name the same rule in the config first")
	}
	return nil
}

// planRenaming follows the renamings. It returns the record that each name
// ends with, and the servers other than home's that have tables to rename.
func (j *job) planRenaming(ctx context.Context, pairs [][]mention) (records map[*layout.Table]*catalog.Record, away []int, err error) {
	records = map[*layout.Table]*catalog.Record{}
	var sites []catalog.Site
	chained := false
	for _, m := range slices.Concat(pairs...) {
		if _, seen := records[m.table]; seen || m.table == nil {
			chained = chained || seen
			continue
		}
		if records[m.table], err = j.renamable(ctx, m.table); err != nil {
			return nil, nil, err
		}
		sites = append(sites, j.editor.Sites(m.table)...)
	}
	away = slices.DeleteFunc(catalog.Servers(sites), func(server int) bool { return server == home })
	if chained && len(away) > 0 {
		return nil, nil, refusal.New(sites[0].Config.Table, "names cannot be swapped at one moment on several servers", "rename one table a statement")
	}
	for _, pair := range pairs {
		from, to := pair[0].table, pair[1].table
		switch {
		case from == nil && len(away) > 0:
			return nil, nil, refusal.New(sites[0].Config.Table, "it cannot be renamed at one moment with a plain table, as it is on several servers",
				"rename one table a statement")
		case from == nil:
		case records[to] != nil && (records[from] != nil || !j.Mode.MariaDB):
			return nil, nil, refusal.AsServer(errTableExists, "42S01", "Table '%s' already exists", to.Table)
		case records[from] == nil && (j.Is(2, "IF") || j.Is(3, "EXISTS")) && len(pairs) == 1:
			return nil, nil, nil
		case records[from] == nil:
			return nil, nil, catalog.NoSuchTable(j.names.Home, from.Table)
		default:
			records[from], records[to] = nil, records[from]
		}
	}
	return records, away, nil
}

// renamable is the record of a table, or nil if the table does not exist. Home
// is renamed last, so its shape tells, even after a RENAME that was cut short.
func (j *job) renamable(ctx context.Context, t *layout.Table) (*catalog.Record, error) {
	record, err := j.editor.Record(ctx, t)
	if err != nil {
		return nil, err
	}
	if record == nil {
		// Half of a table is what such a RENAME leaves under the new name.
		if existing, err := j.existing(ctx, j.editor.Sites(t)); err != nil || len(existing) < t.Shards || j.awaitsRenaming(ctx, t) {
			return nil, err
		}
		if _, err := j.editor.Settle(ctx, t); err != nil {
			return nil, err
		}
		return j.editor.Record(ctx, t)
	}
	if record.Pending != nil {
		return nil, refusal.New(t.Table, "an earlier statement was cut short", "run it again to finish it: "+string(record.Pending.Statement))
	}
	if shape, err := j.editor.Definition(ctx, j.cat.Shape(t)); shape == nil {
		return nil, err
	}
	return record, nil
}

// awaitsRenaming reports whether t is the new name of a table whose shards are gone.
func (j *job) awaitsRenaming(ctx context.Context, t *layout.Table) bool {
	return slices.ContainsFunc(j.renamings(), func(pair []mention) bool {
		if pair[1].table != t {
			return false
		}
		existing, err := j.existing(ctx, j.editor.Sites(pair[0].table))
		return err == nil && len(existing) == 0
	})
}

func (j *job) renameOn(ctx context.Context, server int, pairs [][]mention) error {
	var clauses []string
	for _, pair := range pairs {
		if pair[0].table == nil {
			clauses = append(clauses, j.Slice(pair[0].Span)+" TO "+j.Slice(pair[1].Span))
			continue
		}
		from, to := j.editor.Sites(pair[0].table), j.editor.Sites(pair[1].table)
		if !pair[0].table.Broadcast {
			from, to = append(from, j.cat.Shape(pair[0].table)), append(to, j.cat.Shape(pair[1].table))
		}
		if server != home {
			session, err := j.editor.On(ctx, server)
			if err != nil {
				return err
			}
			if from, err = session.Existing(ctx, from); err != nil {
				return err
			}
		}
		for _, site := range from {
			if site.Server == server {
				clauses = append(clauses, site.SQL()+" TO "+to[(site.Shard+len(to))%len(to)].SQL())
			}
		}
	}
	if len(clauses) == 0 {
		return nil
	}
	_, err := j.exec(ctx, server, "RENAME TABLE "+strings.Join(clauses, ", "))
	return err
}
