package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A variant is a definition, and the shards that have it.
type variant struct {
	lines  []string
	def    *tabledef.Table // of the first
	site   catalog.Site    // the first
	shards []Location
}

// checkDefinitions finds missing and drifted shards, and sets table and sound. It
// holds the right to change the schema, so that it never sees DDL half done.
func (c *tableCheck) checkDefinitions(ctx context.Context) error {
	if err := c.engine.Catalog().LearnPeriods(ctx, c.config); err != nil {
		return c.refused(err)
	}
	editor, err := c.engine.Catalog().Edit(ctx)
	if err != nil {
		return err
	}
	defer editor.Close(ctx)
	record, err := editor.Record(ctx, c.config)
	if err != nil {
		return c.refused(err)
	}
	if record != nil && record.Pending != nil {
		c.report(Finding{
			Kind: Unfinished, Message: record.Pending.Verb + " TABLE was cut short; run it again to finish it",
			Details: []string{string(record.Pending.Statement)},
		})
	}
	variants, unread := c.readVariants(ctx, editor)
	if len(variants) == 0 {
		return unread
	}
	// The commonest counts as right. Of equals, the first shard's does, unless home
	// has another on record for it.
	if first := variants[0]; record != nil && first.site.Shard == 0 && record.Definition != catalog.Digest(first.def) {
		variants = append(variants[1:], first)
	}
	slices.SortStableFunc(variants, func(a, b *variant) int { return cmp.Compare(len(b.shards), len(a.shards)) })
	sound := slices.Clone(variants[0].shards)
	for _, v := range variants[1:] {
		if c.reportDrift(v, variants[0]) {
			sound = append(sound, v.shards...)
		}
	}
	// A table that does not fit its ID generator is still described.
	c.table, err = editor.Describe(ctx, variants[0].site)
	if c.table != nil && (c.table.Sharded() || c.table.Broadcast()) {
		c.sound = slices.SortedFunc(slices.Values(sound), func(a, b Location) int { return a.Shard - b.Shard })
		if c.table.Sharded() && !record.Holds(c.config, c.table.Key.Column) {
			c.report(Finding{Kind: Config, Message: fmt.Sprintf("its rows were placed by a key of type %s, but %s is now %s",
				record.Key, c.table.Key.Name, catalog.KeyType(c.table.Key.Column))})
		}
	}
	return errors.Join(unread, c.refused(err))
}

// refused turns the driver's refusal of a table into a finding, and returns any other error.
func (c *tableCheck) refused(err error) error {
	if !errors.As(err, new(*refusal.Error)) {
		return err
	}
	c.report(Finding{Kind: Config, Message: strings.Join(messages(err), "; ")})
	return nil
}

// readVariants reports the missing shards, and passes over servers that fail.
func (c *tableCheck) readVariants(ctx context.Context, editor *catalog.Editor) (variants []*variant, err error) {
	var missing []Location
	failures := make([]error, len(c.engine.Layout().Servers))
	all := locations(c.engine, c.config)
	for _, l := range all {
		if failures[l.server] != nil {
			continue
		}
		site := c.engine.Catalog().Site(c.config, l.Shard)
		v, err := readVariant(ctx, editor, site)
		if failures[l.server] = err; err != nil {
			continue
		}
		if v.def == nil {
			missing = append(missing, l)
			continue
		}
		i := slices.IndexFunc(variants, func(known *variant) bool { return slices.Equal(known.lines, v.lines) })
		if i < 0 {
			i, variants = len(variants), append(variants, v)
		}
		variants[i].shards = append(variants[i].shards, l)
	}
	switch {
	case len(missing) == 0:
	case len(missing) == len(all):
		c.report(Finding{Kind: Missing, Where: missing, Message: "the table has not been created, or the config has the wrong names for it: " + name(missing)})
	default:
		c.report(Finding{Kind: Missing, Where: missing, Message: "no such table: " + name(missing)})
	}
	return variants, errors.Join(failures...)
}

func readVariant(ctx context.Context, editor *catalog.Editor, site catalog.Site) (*variant, error) {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s, err := editor.On(limited, site.Server)
	if err != nil {
		return nil, err
	}
	v := &variant{site: site}
	if v.def, err = s.Definition(ctx, site); err != nil || v.def == nil {
		return v, err
	}
	triggers, err := s.Strings(ctx, "SELECT CONCAT_WS(' ', 'TRIGGER', ACTION_TIMING, EVENT_MANIPULATION, "+
		"ROW_NUMBER() OVER (PARTITION BY ACTION_TIMING, EVENT_MANIPULATION ORDER BY ACTION_ORDER)) FROM information_schema.TRIGGERS"+
		" WHERE LOCATE('"+catalog.OwnPrefix+"', TRIGGER_NAME) <> 1 AND EVENT_OBJECT_SCHEMA = ? AND EVENT_OBJECT_TABLE = ? ORDER BY 1", s.NameOf(site.Database), site.Table)
	v.lines = append(logicalLines(s, site, v.def), triggers...)
	return v, err
}

// A column's collation is printed or not by how the column came to be.
var printedCollation = regexp.MustCompile(`^( CHARACTER SET \w+)?( COLLATE \w+)?`)

// logicalLines is a definition without what rightly differs from shard to shard.
func logicalLines(s *catalog.Session, site catalog.Site, def *tabledef.Table) []string {
	var columns, rest []string
	for _, column := range def.Columns {
		if after, ok := strings.CutPrefix(column.SQL, column.Type); ok && column.Collation != "" {
			if column.SQL = column.Type; column.Collation != def.Collation {
				column.SQL += " COLLATE " + column.Collation
			}
			column.SQL += printedCollation.ReplaceAllString(after, "")
		}
		columns = append(columns, column.Clause())
	}
	for _, index := range def.Indexes {
		// An ORM that made the shards may have named their keys after them.
		index.Name = strings.ReplaceAll(site.LogicalConstraint(index.Name), site.Table, site.Config.Table)
		rest = append(rest, index.Clause())
	}
	for _, check := range def.Checks {
		rest = append(rest, check.SQL)
	}
	for _, key := range def.ForeignKeys {
		if parent, ok := s.Owner(cmp.Or(key.Database, s.NameOf(site.Database)), key.Parent); ok {
			key.Parent = parent.Config.Table
		}
		key.Database = ""
		rest = append(rest, strings.TrimPrefix(key.Clause(), "CONSTRAINT "+token.QuoteName(key.Name)+" "))
	}
	slices.Sort(rest)
	return slices.Concat(columns, rest, def.Periods, []string{strings.TrimSpace(def.Options)})
}

// reportDrift reports whether the variant's rows can still be read like the others'.
func (c *tableCheck) reportDrift(v, usual *variant) (readable bool) {
	f := Finding{Kind: Drift, Where: v.shards, Message: name(v.shards) + ": not defined like " + usual.shards[0].String()}
	for _, line := range usual.lines {
		if !slices.Contains(v.lines, line) {
			f.Details = append(f.Details, "- "+line)
		}
	}
	for _, line := range v.lines {
		if !slices.Contains(usual.lines, line) {
			f.Details = append(f.Details, "+ "+line)
		}
	}
	if f.Details == nil {
		f.Details = []string{"the columns are in another order, or a constraint is repeated"}
	}
	readable = !slices.ContainsFunc(usual.def.Columns, func(want tabledef.Column) bool {
		got := v.def.Column(want.Name)
		return got == nil || got.Collation != want.Collation
	})
	if !readable {
		f.Details = append(f.Details, "rows were not checked there")
	}
	c.report(f)
	return readable
}
