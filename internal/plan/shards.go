package plan

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/router"
)

// Ref is one mention of a sharded or broadcast table.
type Ref struct {
	Table *schema.Table
	Keys  *Keys // nil: rows with any key can matter
}

// Keys bounds the key values of the rows that can matter to a statement.
// Exactly one of its fields is set.
type Keys struct {
	OneOf []Value
	AllOf []*Keys
	AnyOf []*Keys
	Range *Range
}

// Range is the keys between two values. A nil end is open.
type Range struct {
	Low, High *Value
	Below     bool // High itself is not in it
}

// List is an IN list that is split by shard.
type List struct {
	Ref    int
	Values []Value
	OfIDs  bool // it holds primary keys and not shard keys
}

// Shard is the only shard that a reference needs, if there is one. It is Shards
// without allocation for the commonest case.
func (b *Binding) Shard(ref *Ref) (int, bool) {
	if ref.Keys != nil && len(ref.Keys.OneOf) == 1 {
		if shard, ok := ref.Table.Router.Find(b.Value(ref.Keys.OneOf[0])); ok {
			return shard, true
		}
	}
	shards, narrowed := b.narrow(ref.Keys, ref.Table.Router)
	if len(shards) == 1 {
		return shards[0], true
	}
	return 0, narrowed && len(shards) == 0 || len(ref.Table.Places) == 1
}

// Shards is the shards that a reference needs, in order. It is never empty:
// where no row can match, one shard still supplies the columns or the error.
func (b *Binding) Shards(ref *Ref) []int {
	shards, narrowed := b.narrow(ref.Keys, ref.Table.Router)
	switch {
	case !narrowed:
		return AllShards(ref.Table)
	case len(shards) == 0:
		return []int{0}
	}
	return shards
}

// AllShards lists the shards of a table.
func AllShards(t *schema.Table) []int {
	shards := make([]int, len(t.Places))
	for i := range shards {
		shards[i] = i
	}
	return shards
}

func (b *Binding) narrow(keys *Keys, r *router.Router) (shards []int, narrowed bool) {
	if keys == nil {
		return nil, false
	}
	if keys.Range != nil {
		return r.Between(b.end(keys.Range.Low), b.end(keys.Range.High), keys.Range.Below)
	}
	if keys.AllOf != nil {
		for _, k := range keys.AllOf {
			if more, ok := b.narrow(k, r); ok && narrowed {
				shards = Intersect(shards, more)
			} else if ok {
				shards, narrowed = more, true
			}
		}
		return shards, narrowed
	}
	found := map[int]bool{}
	for _, v := range keys.OneOf {
		value := b.Value(v)
		if shard, ok := r.Find(value); ok {
			found[shard] = true
			continue
		}
		// A time near the end of a period is in that one or the next.
		near, ok := r.Between(value, value, false)
		if !ok {
			return nil, false
		}
		for _, shard := range near {
			found[shard] = true
		}
	}
	for _, k := range keys.AnyOf {
		more, ok := b.narrow(k, r)
		if !ok {
			return nil, false
		}
		for _, shard := range more {
			found[shard] = true
		}
	}
	return slices.Sorted(maps.Keys(found)), true
}

// end is the value at one end of a range. NULL, which no key is beyond, may pass for an open end.
func (b *Binding) end(v *Value) any {
	if v == nil {
		return nil
	}
	return b.Value(*v)
}

// Intersect keeps those of shards that are also in the sorted list others.
func Intersect(shards, others []int) []int {
	return slices.DeleteFunc(shards, func(shard int) bool {
		_, ok := slices.BinarySearch(others, shard)
		return !ok
	})
}

// split sorts a list's values by shard, once for an execution. It returns nil
// if one of them could match in any shard.
func (b *Binding) split(l *List, r *router.Router) map[int][]Value {
	byShard, done := b.lists[l]
	if done {
		return byShard
	}
	byShard = map[int][]Value{}
	for _, v := range l.Values {
		shard, ok := r.Find(b.Value(v))
		if !ok {
			byShard = nil
			break
		}
		byShard[shard] = append(byShard[shard], v)
	}
	if b.lists == nil {
		b.lists = map[*List]map[int][]Value{}
	}
	b.lists[l] = byShard
	return byShard
}

// Direct is the user's statement with its tables renamed.
type Direct struct {
	SQL Template
	// byShard keeps each shard's text if nothing else varies in it and it takes
	// the user's arguments as they are.
	byShard []atomic.Pointer[string]
}

// NewDirect wraps the template of a statement with params placeholders.
func NewDirect(sql Template, refs []Ref, params int) *Direct {
	d, next := &Direct{SQL: sql}, 0
	for _, part := range sql {
		switch {
		case part.Hole == Arg && int(part.N) == next:
			next++
		case part.Hole != None && part.Hole != Table:
			return d
		}
	}
	if next == params {
		shards := 1 // a query without tables runs as shard 0
		for _, ref := range refs {
			shards = max(shards, len(ref.Table.Places))
		}
		d.byShard = make([]atomic.Pointer[string], shards)
	}
	return d
}

// Kept is where the text for a shard is kept, or nil if it cannot be.
func (d *Direct) Kept(shard int) *atomic.Pointer[string] {
	if d.byShard == nil {
		return nil
	}
	return &d.byShard[shard]
}

// Lookup is a condition that names rows of the first sharded table by their
// primary key, which is not the shard key.
type Lookup struct {
	Ref    int
	Column *schema.Column
	Values []Value
	Hint   Luck
}
