package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// mostExamples is how many of a shard's misplaced rows are named.
const mostExamples = 3

// A tally is what one shard was found to hold.
type tally struct {
	rows, misplaced int64
	examples        []string
}

// checkPlacement routes the key of every row, on all servers at once. The driver
// never commits a row to the wrong shard, so writes cannot mislead it.
func (c *tableCheck) checkPlacement(ctx context.Context, total int64) error {
	tallies := make([]tally, len(c.table.Places))
	errs := make([]error, len(c.engine.Layout().Servers))
	var servers sync.WaitGroup
	for server, shards := range byServer(c.sound) {
		servers.Go(func() {
			own, m := newSessions(c.engine), c.newMeter("placement", total)
			defer own.close()
			defer m.flush()
			errs[server] = own.with(ctx, server, func(s *session) error {
				for _, shard := range shards {
					if err := c.route(ctx, s, shard, &tallies[shard.Shard], m); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
	servers.Wait()
	for _, shard := range c.sound {
		t := tallies[shard.Shard]
		if c.rows += t.rows; t.misplaced > 0 {
			c.report(Finding{
				Kind: Misplaced, Where: []Location{shard}, Rows: t.misplaced, Details: t.examples,
				Message: fmt.Sprintf("%s: the key puts %d of its %d rows elsewhere", shard, t.misplaced, t.rows),
			})
		}
	}
	return errors.Join(errs...)
}

func (c *tableCheck) route(ctx context.Context, s *session, shard Location, t *tally, m *meter) error {
	identity := c.table.Identity()
	if i := slices.Index(identity, c.table.Key); i >= 0 {
		identity = slices.Delete(identity, i, i+1)
	}
	terms := columnTerms(append(identity, c.table.Key)...)
	row := make([]any, len(terms)+1)
	items := append(list(terms, term.carried), strings.Join(carry.ReadKey(c.table.Key), c.table.Key.Quoted()))
	query := "SELECT " + strings.Join(items, ", ") + " FROM " + shard.quoted
	return s.each(ctx, query, nil, pointers(row), func() {
		t.rows++
		m.count()
		key := carry.Key(c.table.Key, row[len(row)-1])
		right, ok := c.table.Router.Store(key)
		if ok && right == shard.Shard || !ok && !c.homeless(key) {
			return
		}
		if t.misplaced++; t.misplaced > mostExamples {
			return
		}
		verdict := " has no shard under the rule"
		if ok {
			verdict = " belongs to " + locate(right, c.table.Places[right]).String()
		}
		t.examples = append(t.examples, describe(terms, row)+verdict)
	})
}

// homeless reports whether no shard is right for a key that the router cannot
// place. Any other such key is looked for in every shard, so all are.
func (c *tableCheck) homeless(key any) bool {
	_, unopened := c.table.Router.Unopened(key)
	return unopened || c.config.Func != nil || c.config.Timed() && c.table.Key.Class() == schema.Integer
}
