package catalog

import (
	"context"
	"maps"
	"slices"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
)

// Specimen is the table on home's server that shows a table's definition as it
// is now: its shape, or else a shard.
func (c *Catalog) Specimen(ctx context.Context, config *layout.Table) (Site, error) {
	s, err := c.Current(ctx)
	if err != nil {
		return Site{}, err
	}
	if l, ok := s.tables.peek(config.Table); ok && c.outdated(ctx, l) {
		c.discard()
		if s, err = c.Current(ctx); err != nil {
			return Site{}, err
		}
	}
	t, err := s.Table(ctx, config.Table)
	switch record := s.records[config.Table]; {
	case err == nil && (t.Shape != "" || config.Broadcast):
		return c.Shape(config), nil
	case err != nil && record != nil && !Missing(err) && c.checkRule(config, record) == nil && ctx.Err() == nil:
		// A table that is down, or unfit for its config, must be seen to be mended.
		return c.Shape(config), nil
	case err != nil:
		return Site{}, err
	}
	for shard, place := range t.Places {
		if place.Server == home {
			return c.Site(t.Config, shard), nil
		}
	}
	return Site{}, refusal.New(config.Table, "home has no copy of its definition, and this user may not make one",
		"read the table once as a user who may create tables in home")
}

// Specimens has the specimen of every sharded table that exists. Only the
// tables that are asked for are compared with their shards, or can make it fail.
func (c *Catalog) Specimens(ctx context.Context, asked func(name string) bool) (specimens []Site, err error) {
	s, err := c.Current(ctx)
	if err != nil {
		return nil, err
	}
	var examine []*layout.Table
	var unrecorded []Site
	for _, name := range slices.Sorted(maps.Keys(c.layout.Tables)) {
		switch config, record := c.layout.Tables[name], s.records[name]; {
		case config.Broadcast:
		case asked(name) || record != nil && record.Pending != nil || record == nil && config.Timed():
			examine = append(examine, config)
		case record != nil:
			specimens = append(specimens, c.Shape(config))
		default:
			unrecorded = append(unrecorded, c.Site(config, 0))
		}
	}
	for _, server := range Servers(unrecorded) {
		err := c.with(ctx, server, func(session *Session) error {
			existing, err := session.Existing(ctx, unrecorded)
			for _, site := range existing {
				examine = append(examine, site.Config)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	for _, config := range examine {
		if site, err := c.Specimen(ctx, config); err == nil {
			specimens = append(specimens, site)
		} else if !Missing(err) && (asked(config.Table) || !Refused(err)) {
			return nil, err
		}
	}
	return specimens, nil
}
