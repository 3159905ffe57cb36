package idgen

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
)

const (
	instagramEpoch = 1314220021721 // 2011-08-24T21:07:01.721Z
	// The time field has 41 bits, but the top one is the sign of a BIGINT.
	instagramTimeBits     = 40
	instagramShardBits    = 13
	instagramSequenceBits = 10
)

// InstagramShards is the number of logical shards that an instagram ID can name.
const InstagramShards = 1 << instagramShardBits

// InstagramShard returns the logical shard of an instagram ID.
func InstagramShard(id int64) int { return int(lowBits(id>>instagramSequenceBits, instagramShardBits)) }

// instagram makes the IDs of one logical shard. With no worker field to tell
// processes apart, time and sequence together are one counter in the shard's
// database, which that server's clock pushes forward and never back.
type instagram struct {
	counters     counters
	epoch, shard int64
}

func checkInstagram(s Spec) error {
	if s.Shard < 0 || s.Shard >= InstagramShards {
		return fmt.Errorf("shard %d is not between 0 and %d", s.Shard, InstagramShards-1)
	}
	return nil
}

func openInstagram(db *sql.DB, s Spec) (Generator, error) {
	return instagram{newCounters(db, s.Database), s.epochOr(instagramEpoch), int64(s.Shard)}, nil
}

func (instagram) Shape() Shape { return Shape{Bits: 63} }
func (instagram) Close() error { return nil }

func (g instagram) Fill(ctx context.Context, dst []ID) error {
	const perTick = 1 << instagramSequenceBits
	const limit int64 = perTick << instagramTimeBits
	n := int64(len(dst))
	if n == 0 {
		return nil
	}
	// A random start spreads slow traffic under id mod n. A clock before the epoch
	// is made to fail like one after the end.
	now := fmt.Sprintf("(%s DIV 1000 - (%d))", serverMicros, g.epoch)
	floor := fmt.Sprintf("IF(%s > 0, %[1]s * %d + %d, %d)", now, perTick, rand.Int64N(max(1, perTick-n+1)), limit)
	name := fmt.Sprintf("instagram/%d/%d", g.epoch, g.shard)
	first, ok, err := g.counters.reserve(ctx, name, floor, n, limit)
	if err != nil {
		return err
	}
	if !ok {
		return fmt.Errorf("%w: instagram IDs hold the times from %s to %s, and the database's clock is outside them: correct the clock or the epoch",
			ErrExhausted, formatMillis(g.epoch), formatMillis(g.epoch+1<<instagramTimeBits))
	}
	for i := range dst {
		count := first + int64(i)
		dst[i] = ID{Int: (count/perTick<<instagramShardBits|g.shard)<<instagramSequenceBits | count%perTick}
	}
	return nil
}

func decodeInstagram(s Spec, text string) ([]Field, error) {
	id, err := parseInt(text, 63)
	if err != nil {
		return nil, err
	}
	return []Field{
		timeField(s.epochOr(instagramEpoch) + id>>(instagramShardBits+instagramSequenceBits)),
		intField("shard", int64(InstagramShard(id))),
		intField("sequence", lowBits(id, instagramSequenceBits)),
	}, nil
}
