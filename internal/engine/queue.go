package engine

import (
	"database/sql/driver"
	"math"
	"slices"

	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/merge"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// reserve locks just the rows that ORDER BY ... LIMIT ... SKIP LOCKED returns,
// and limits the query to them. Run as it is, the query would lock that many in
// every shard, and other workers would skip rows that nobody takes.
func (s *scatter) reserve() error {
	const most = 10_000
	wanted, uses := s.window.reach(), s.planned.Uses
	// The candidates are read on another connection, which lacks this one's state.
	if wanted == 0 || wanted > most || !s.holdsLocks() || uses.Variables != nil || s.Custom {
		return nil
	}
	order, err := s.sorting(true)
	if order == nil {
		return err
	}
	identity := s.table.Identity()
	taken, count, tried := map[int][]string{}, uint64(0), map[string]bool{}
	for ask := wanted + 32; count < wanted; ask *= 4 {
		candidates, err := s.candidates(*order, identity, ask)
		if err != nil {
			return err
		}
		exhausted := uint64(len(candidates)) < ask
		candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return tried[c.identity] })
		for len(candidates) > 0 && count < wanted {
			batch := map[int][]string{}
			n := min(int(wanted-count), len(candidates))
			for _, c := range candidates[:n] {
				batch[c.shard], tried[c.identity] = append(batch[c.shard], c.identity), true
			}
			candidates = candidates[n:]
			if err := s.lockFree(batch, identity, func(c candidate) {
				taken[c.shard], count = append(taken[c.shard], c.identity), count+1
			}); err != nil {
				return err
			}
		}
		if exhausted {
			break
		}
	}
	// With fewer than it wants, the query itself takes whatever else is free.
	if count == wanted {
		s.restrict(taken, identity)
	}
	return nil
}

type candidate struct {
	shard    int
	identity string // as a row of literals
}

// candidates lists the first rows of the query without locking them.
func (s *scatter) candidates(order sorting, identity []*schema.Column, n uint64) ([]candidate, error) {
	// The identity goes before the sorting's own helpers, which count from the end.
	listing := *s
	listing.Scatter = new(*s.Scatter)
	listing.Items, listing.Lock = plan.Concat(s.Items, s.identify()), ""
	var sources []merge.Iterator
	width := 0
	for _, g := range s.groups {
		rows, err := s.peek(g.server, s.call(func(w *plan.Writer) { listing.writeUnion(w, g, &order, window{count: n}, n) }))
		if err != nil {
			return nil, err
		}
		if len(rows) > 0 {
			sources, width = append(sources, &merge.Buffer{Rows: rows}), len(rows[0])
		}
	}
	var list []candidate
	err := merge.Each(merge.Limit(order.merge(sources, width), 0, n), width, func(row []driver.Value) error {
		c, err := s.candidate(row[width-len(order.helpers)-len(identity)-1:], identity)
		list = append(list, c)
		return err
	})
	return list, err
}

// identify is select items, each after a comma, for a row's identity and its key.
func (s *scatter) identify() (items plan.Template) {
	for i, key := range s.Queue {
		items = plan.Concat(items, plan.Around(key.SQL, carry.Read(key.Column)).Wrap(", ", " AS "+plan.Helper("identity", i)))
	}
	return plan.Concat(items, plan.Around(plan.SQL(s.table.Key.Quoted()), carry.ReadKey(s.table.Key)).Wrap(", ", " AS "+plan.Helper("shard", 0)))
}

func (s *scatter) candidate(values []driver.Value, identity []*schema.Column) (candidate, error) {
	shard, err := shardOfStored(s.table, values[len(identity)])
	return candidate{shard, rowLiteral(identity, values)}, err
}

// lockFree locks those of the rows that still match and that nobody else holds.
func (s *scatter) lockFree(rows map[int][]string, identity []*schema.Column, locked func(candidate)) error {
	attempt := *s
	attempt.Scatter = &plan.Scatter{Items: plan.Concat(plan.SQL(" 1"), s.identify()), From: s.From, Lock: s.Lock}
	attempt.restrict(rows, identity)
	for _, g := range attempt.groups {
		call := s.call(func(w *plan.Writer) { attempt.writeUnion(w, g, &sorting{}, unlimited(), math.MaxUint64) })
		call.Once = true
		if err := s.each(g.server, call, func(row []driver.Value) error {
			c, err := s.candidate(row[1:], identity)
			locked(c)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// restrict limits the query to rows.
func (s *scatter) restrict(rows map[int][]string, identity []*schema.Column) {
	s.groups = byServer(s.table, sortedKeys(rows))
	s.filter = func(w *plan.Writer, shard int) { writeIdentities(w, identity, rows[shard]) }
}
