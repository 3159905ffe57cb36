package admin

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
)

// A sample is the rows of one shard that have the same digest and values.
type sample struct {
	shard  Location
	values []any
	rows   int
}

// A sorting brings together the rows of all shards that have the same digest. Each
// server sorts its own and the streams are merged, so memory does not grow with them.
type sorting struct {
	digest string // SQL; a row where it is NULL is left out
	terms  []term // carried along
}

// A stream is one server's sorted rows, standing at the first that is not yet used.
type stream struct {
	server int
	rows   *sql.Rows
	ended  bool
	digest []byte
	shard  int // index in tableCheck.sound
	values []any
}

func (s *stream) advance() error {
	if s.ended = !s.rows.Next(); s.ended {
		return s.rows.Err()
	}
	s.values = make([]any, len(s.values))
	return s.rows.Scan(append([]any{&s.digest, &s.shard}, pointers(s.values)...)...)
}

// errEnough ends a walk early.
var errEnough = errors.New("enough")

// walk calls visit for each digest, with one sample for each shard that has it.
// The servers' snapshots are not of one instant, so what visit sees is a suspicion.
func (c *tableCheck) walk(ctx context.Context, by sorting, m *meter, visit func(digest []byte, samples []sample) error) error {
	defer m.flush()
	all := newSessions(c.engine)
	defer all.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // before the sessions close, which would read the rest of the rows
	streams, err := c.startStreams(ctx, all, by)
	if err != nil {
		return err
	}
	var samples []sample
	for {
		var least []byte
		for _, s := range streams {
			if !s.ended && (least == nil || bytes.Compare(s.digest, least) < 0) {
				least = s.digest
			}
		}
		if least == nil {
			return nil
		}
		samples = samples[:0]
		for _, s := range streams {
			for !s.ended && bytes.Equal(s.digest, least) {
				if n := len(samples); n == 0 || samples[n-1].shard != c.sound[s.shard] {
					samples = append(samples, sample{shard: c.sound[s.shard], values: s.values})
				}
				samples[len(samples)-1].rows++
				m.count()
				if err := s.advance(); err != nil {
					return blame(c.engine, s.server, err)
				}
			}
		}
		if err := visit(least, samples); errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (c *tableCheck) startStreams(ctx context.Context, all sessions, by sorting) ([]*stream, error) {
	var items strings.Builder
	for i, t := range by.terms {
		fmt.Fprintf(&items, ", %s AS v%d", t.carried(), i)
	}
	branches := map[int][]string{}
	for i, shard := range c.sound {
		branches[shard.server] = append(branches[shard.server], fmt.Sprintf("SELECT %s AS digest, %d AS shard%s FROM %s", by.digest, i, &items, shard.quoted))
	}
	var streams []*stream
	var sorts errgroup.Group
	for server, selects := range branches {
		if err := all.with(ctx, server, func(*session) error { return nil }); err != nil {
			return nil, err
		}
		s, session := &stream{server: server, values: make([]any, len(by.terms))}, all.open[server]
		streams = append(streams, s)
		sorts.Go(func() (err error) {
			query := "SELECT * FROM (" + strings.Join(selects, " UNION ALL ") + ") shards WHERE digest IS NOT NULL ORDER BY digest, shard"
			if s.rows, err = session.QueryContext(ctx, query); err == nil { //nolint:rowserrcheck // advance does
				err = s.advance()
			}
			return blame(c.engine, server, err)
		})
	}
	return streams, sorts.Wait()
}

// digestOf is SQL for 128 bits of a hash of the parts, and NULL if one of them is.
func digestOf(parts []string) string {
	return "CAST(UNHEX(LEFT(SHA2(CONCAT(" + strings.Join(parts, ", ',', ") + "), 256), 32)) AS BINARY(16))"
}
