package router

import (
	"encoding/binary"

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
