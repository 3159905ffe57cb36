package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/ids"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/router"
)

func (c *Catalog) read(ctx context.Context, site Site) (l *loaded, err error) {
	err = c.with(ctx, site.Server, func(s *Session) error {
		l, err = s.read(ctx, site)
		return err
	})
	return l, err
}

// read describes one physical table or view, without what the config adds.
func (s *Session) read(ctx context.Context, site Site) (*loaded, error) {
	// Columns and definition are read apart, and DDL may come between.
	for {
		before, err := s.Definition(ctx, site)
		view := errors.Is(err, tabledef.ErrNotTable) || site.Config == nil && refusal.Number(err) == errTableDenied
		if err != nil && !view {
			return nil, err
		}
		l := &loaded{table: &schema.Table{Name: site.Table}, site: site, digest: Digest(before)}
		if before != nil || view {
			if err := s.readColumns(ctx, site, l.table); err != nil {
				return nil, err
			}
		}
		if len(l.table.Columns) == 0 {
			return nil, NoSuchTable(s.NameOf(site.Database), site.Table)
		}
		if view {
			for _, column := range l.table.Columns {
				l.digest += fmt.Sprint(column.Column)
			}
			return l, nil
		}
		after, err := s.Definition(ctx, site)
		if err != nil {
			return nil, err
		}
		if Digest(after) == l.digest {
			describe(l.table, before)
			return l, s.readTriggers(ctx, site, l.table)
		}
	}
}

func (s *Session) readColumns(ctx context.Context, site Site, t *schema.Table) error {
	const query = `SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, IFNULL(CHARACTER_SET_NAME, ''), IFNULL(COLLATION_NAME, ''),
		IFNULL(CHARACTER_MAXIMUM_LENGTH, 0), IFNULL(NUMERIC_PRECISION, 0), COALESCE(NUMERIC_SCALE, DATETIME_PRECISION, 0), IS_NULLABLE = 'YES', EXTRA
		FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION`
	return s.Each(ctx, query, []any{s.NameOf(site.Database), site.Table}, func(rows *sql.Rows) error {
		var c schema.Column
		var extra string
		err := rows.Scan(&c.Name, &c.DataType, &c.ColumnType, &c.Charset, &c.Collation, &c.Length, &c.Precision, &c.Scale, &c.Nullable, &extra)
		c.DataType, extra = strings.ToLower(c.DataType), strings.ToLower(extra)
		c.AutoIncrement = strings.Contains(extra, "auto_increment")
		c.Invisible = strings.Contains(extra, "invisible")
		c.OnUpdateNow = strings.Contains(extra, "on update")
		t.Columns = append(t.Columns, &c)
		return err
	})
}

// describe adds what only the table's definition tells exactly.
func describe(t *schema.Table, def *tabledef.Table) {
	for _, d := range def.Columns {
		if c := t.Column(d.Name); c != nil {
			c.Default, c.DefaultSQL, c.Generated = d.Constant, d.Computed, d.Generated
		}
	}
	for _, d := range def.Indexes {
		index := &schema.Index{Name: d.Name, Unique: d.Unique(), Ordered: d.Ordered}
		for _, p := range d.Parts {
			index.Parts = append(index.Parts, schema.Part{Column: t.Column(p.Column), Expression: p.Expression, Prefix: p.Prefix, Descending: p.Descending})
		}
		t.Indexes = append(t.Indexes, index)
	}
}

func (s *Session) readTriggers(ctx context.Context, site Site, t *schema.Table) error {
	events, err := s.Strings(ctx, "SELECT EVENT_MANIPULATION FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = ? AND EVENT_OBJECT_TABLE = ? AND LOCATE(?, TRIGGER_NAME) <> 1",
		s.NameOf(site.Database), site.Table, OwnPrefix)
	all := strings.Join(events, ",")
	t.Triggers = schema.Events{Insert: strings.Contains(all, "INSERT"), Update: strings.Contains(all, "UPDATE"), Delete: strings.Contains(all, "DELETE")}
	return err
}

// complete adds the config to a table, or says why the two do not fit.
func (c *Catalog) complete(t *schema.Table, config *layout.Table, record *Record) (err error) {
	t.Name, t.Config = config.Table, config
	for _, site := range c.Sites(config) {
		t.Places = append(t.Places, c.place(site))
	}
	if !config.Broadcast {
		if t.Key = t.Column(config.Key); t.Key == nil {
			return refusal.New(t.Name, fmt.Sprintf("it has no column %s, which the config names as its shard key", config.Key),
				"keep that column in the table, or correct the config's key")
		}
		if t.Router, err = router.New(&config.Rule, t.Key.Column); err != nil {
			return misfit{err}
		}
		if !record.Holds(config, t.Key.Column) {
			return refusal.New(t.Name, fmt.Sprintf("its rows were placed by a key of type %s, but %s is now %s", record.Key, t.Key.Name, KeyType(t.Key.Column)),
				"change the column back, or "+moveByHand)
		}
	}
	if t.ID = idColumn(t); t.ID != nil {
		if err := c.ids.Check(c.idTarget(t)); err != nil {
			return misfit{err}
		}
	} else if config.ID != "" && config.ID != "none" {
		return refusal.New(t.Name, fmt.Sprintf("the config says id: %s, but no column can take the IDs", config.ID),
			"give it an AUTO_INCREMENT column or a primary key of one column, or set id: none")
	}
	return nil
}

func idColumn(t *schema.Table) *schema.Column {
	scheme := t.Config.ID
	if scheme == "none" || scheme == "" && t.Config.Broadcast {
		return nil
	}
	for _, c := range t.Columns {
		if c.AutoIncrement {
			return c
		}
	}
	if len(t.Indexes) == 0 || t.Indexes[0].Name != "PRIMARY" || len(t.Indexes[0].Parts) != 1 {
		return nil
	}
	if c := t.Indexes[0].Parts[0].Column; c != nil && c.Generated == "" && (scheme != "" || c.DataType == "bigint") {
		return c
	}
	return nil
}

func (c *Catalog) idTarget(t *schema.Table) ids.Target {
	return ids.Target{
		Table: t.Name, Scheme: t.Config.ID, Shards: t.Config.Shards, IsKey: t.ID == t.Key,
		Column: ids.Column{Name: t.ID.Name, DataType: t.ID.DataType, Unsigned: t.ID.Unsigned(), Length: t.ID.Length},
		Place: func(shard int) (db *sql.DB, database, table string) {
			site := c.Site(t.Config, shard)
			if site.Name != "" {
				database = token.QuoteName(site.Name)
			}
			return c.cluster.DB(site.Server), database, token.QuoteName(site.Table)
		},
	}
}

func (c *Catalog) place(site Site) schema.Place {
	p := schema.Place{Server: site.Server, Database: site.Alias, Name: site.SQL()}
	if site.Alias == c.layout.Servers[site.Server].Alias {
		p.Name = token.QuoteName(site.Table)
	}
	return p
}

// A misfit is the router's or a generator's objection to a column.
type misfit struct{ error }

func (m misfit) Error() string {
	return "shardmysql: " + strings.TrimPrefix(m.error.Error(), "shardmysql: ")
}

// Refused reports whether an error is a verdict on a table and its config, as
// opposed to a server's error or a failure to reach one.
func Refused(err error) bool {
	return errors.As(err, new(*refusal.Error)) || errors.As(err, new(misfit))
}
