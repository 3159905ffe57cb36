// Package ids connects a connector's tables to the generators of package idgen:
// it picks each table's generator, checks that it fits the column, and turns
// its IDs into statement arguments.
package ids

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/shardmysql/shardmysql/idgen"
)

// A Target is a table that needs IDs.
type Target struct {
	Table  string
	Scheme string // the table's id: setting; "" is snowflake
	Column Column
	Shards int  // 0 for a broadcast table, whose first copy counts as its one shard
	IsKey  bool // the ID column is the shard key
	// Place tells where a shard is. db is an autocommit pool apart from users'
	// connections, and quotedDatabase is "" for its default database.
	Place func(shard int) (db *sql.DB, quotedDatabase, quotedTable string)
}

// A Set holds the generators of one connector. It is safe for concurrent use.
type Set struct {
	home  *sql.DB
	named map[string]idgen.Spec

	mu     sync.Mutex
	opened map[generatorKey]idgen.Generator // nil once closed
}

// Tables with one key share a generator.
type generatorKey struct{ scheme, sequence string }

// NewSet does no I/O. home is an autocommit pool apart from users' connections,
// and named is the config's ids: section, which may be nil.
func NewSet(home *sql.DB, named map[string]idgen.Spec) *Set {
	return &Set{home: home, named: named, opened: map[generatorKey]idgen.Generator{}}
}

// Check reports an unknown scheme or a generator that does not fit the column.
// It does no I/O.
func (s *Set) Check(t Target) error {
	_, err := s.For(t)
	return err
}

// For returns the source of a table's IDs. It does no I/O, and may be called
// again after each change of the schema.
func (s *Set) For(t Target) (*Source, error) {
	t.Scheme, t.Shards = cmp.Or(t.Scheme, "snowflake"), max(t.Shards, 1)
	src, err := s.source(t)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", t.Table, err)
	}
	return src, nil
}

func (s *Set) source(t Target) (*Source, error) {
	spec, err := resolve(t.Scheme, s.named)
	if err != nil {
		return nil, err
	}
	if spec.Type == "sequence" {
		spec.Name = cmp.Or(spec.Name, t.Table)
	}
	if spec.Type == "instagram" && t.Shards > idgen.InstagramShards {
		return nil, fmt.Errorf("an instagram ID names at most %d shards, not %d: use id: snowflake", idgen.InstagramShards, t.Shards)
	}
	generator, err := s.generator(t.Scheme, spec)
	if err != nil {
		return nil, err
	}
	encode, err := t.Column.encoder(t.Scheme, generator.Shape())
	if err != nil {
		return nil, err
	}
	return &Source{target: t, spec: spec, generator: generator, encode: encode}, nil
}

func (s *Set) generator(scheme string, spec idgen.Spec) (idgen.Generator, error) {
	if spec.Generator != nil {
		return spec.Generator, nil // its owner closes it
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opened == nil {
		return nil, idgen.ErrClosed
	}
	key := generatorKey{scheme, spec.Name}
	if s.opened[key] == nil {
		generator, err := idgen.New(s.home, spec)
		if err != nil {
			return nil, err
		}
		s.opened[key] = generator
	}
	return s.opened[key], nil
}

// Close gives back what the generators have reserved, so it must come before
// home is closed. It leaves no goroutine behind.
func (s *Set) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, generator := range s.opened {
		errs = append(errs, generator.Close())
	}
	s.opened = nil
	return errors.Join(errs...)
}
