package idgen

import (
	"crypto/rand"
	"database/sql"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"time"
)

func openObjectID(*sql.DB, Spec) (Generator, error) {
	var random [8]byte
	rand.Read(random[:])
	return newObjectID(time.Now, binary.BigEndian.Uint64(random[:])), nil
}

// newObjectID makes MongoDB's 4 bytes of seconds, 5 random and 3 of counter. The
// last two are counted up as one number: a counter that wraps carries into the
// random part, so no rate of use and no clock step repeats an ID.
func newObjectID(now func() time.Time, tail uint64) Generator {
	return &local{shape: Shape{Chars: 24, Bytes: 12}, next: func() (string, error) {
		seconds := now().Unix()
		if seconds < 0 || seconds > math.MaxUint32 {
			return "", fmt.Errorf("%w: an objectid holds times from 1970 to 2106: correct the clock", ErrExhausted)
		}
		tail++
		var id [12]byte
		binary.BigEndian.PutUint32(id[:], uint32(seconds))
		binary.BigEndian.PutUint64(id[4:], tail)
		return hex.EncodeToString(id[:]), nil
	}}
}

// decodeObjectID gives both readings of the middle bytes, since nothing in an ID
// tells today's random value from the classic machine and process.
func decodeObjectID(_ Spec, text string) ([]Field, error) {
	id, err := parseHex(text, 12)
	if err != nil {
		return nil, err
	}
	return []Field{
		timeField(int64(binary.BigEndian.Uint32(id)) * 1000),
		hexField("random", id[4:9]),
		hexField("machine", id[4:7]),
		intField("process", int64(binary.BigEndian.Uint16(id[7:]))),
		intField("counter", lowBits(int64(binary.BigEndian.Uint32(id[8:])), 24)),
	}, nil
}
