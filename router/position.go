package router

import (
	"cmp"
	"encoding/binary"
	"math"

	"github.com/cespare/xxhash/v2"
)

// A position is all that the choice of a shard needs of a normal form: an
// integer as it is, or the hash of bytes. The zero position is in shard 0.
type position struct {
	bits             uint64 // two's complement, if negative
	negative, hashed bool
}

func signedPosition(n int64) position { return position{bits: uint64(n), negative: n < 0} }

func bytesPosition(form []byte) position {
	if len(form) == 0 {
		return position{}
	}
	return position{bits: xxhash.Sum64(form), hashed: true}
}

// compare orders integers.
func (p position) compare(o position) int {
	switch {
	case p.negative == o.negative:
		return cmp.Compare(p.bits, o.bits)
	case p.negative:
		return -1
	}
	return 1
}

// previous is the integer before p.
func (p position) previous() position {
	if p.negative || p.bits == 0 {
		return signedPosition(max(p.signed(), math.MinInt64+1) - 1)
	}
	return position{bits: p.bits - 1}
}

// signed is the integer as Java's long and Go's int64 hold it.
func (p position) signed() int64 { return int64(p.bits) }

func (p position) magnitude() uint64 {
	if p.negative {
		return -p.bits
	}
	return p.bits
}

// integer is an int64, or a uint64 if that cannot hold it.
func (p position) integer() any {
	if !p.negative && p.bits > math.MaxInt64 {
		return p.bits
	}
	return p.signed()
}

// hash is the xxhash64 of the normal form, which for an integer is 8 bytes, big-endian.
func (p position) hash() uint64 {
	if p.hashed || p.bits == 0 {
		return p.bits
	}
	var form [8]byte
	binary.BigEndian.PutUint64(form[:], p.bits)
	return xxhash.Sum64(form[:])
}

func (p position) remainder(shards int) int {
	n := uint64(shards)
	if p.negative {
		return int((n - -p.bits%n) % n)
	}
	return int(p.bits % n)
}

// jump is Lamping and Veach's jump consistent hash: with one more shard, a key
// stays or moves to the new one. It maps 0 to shard 0.
func jump(hash uint64, shards int) int {
	var shard int64
	for next := int64(0); next < int64(shards); {
		shard = next
		hash = hash*2862933555777941757 + 1
		next = int64(float64(shard+1) * (float64(1<<31) / float64(hash>>33+1)))
	}
	return int(shard)
}
