package idgen

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
)

func uuids(next func() (uuid.UUID, error)) (Generator, error) {
	return &local{shape: Shape{Chars: 36, Bytes: 16}, next: func() (string, error) {
		id, err := next()
		return id.String(), err
	}}, nil
}

// openUUIDv1 uses a random node, as RFC 9562 allows: processes on one host share
// a MAC address, and containers often do across hosts.
func openUUIDv1(*sql.DB, Spec) (Generator, error) {
	var node [6]byte
	rand.Read(node[:])
	node[0] |= 1 // the multicast bit marks a node that is no MAC address
	return uuids(func() (uuid.UUID, error) {
		id, err := uuid.NewUUID()
		copy(id[10:], node[:])
		return id, err
	})
}

func openUUIDv4(*sql.DB, Spec) (Generator, error) { return uuids(uuid.NewRandom) }
func openUUIDv7(*sql.DB, Spec) (Generator, error) { return uuids(uuid.NewV7) }

func decodeUUID(s Spec, text string) ([]Field, error) {
	id, err := uuid.Parse(strings.TrimPrefix(text, "0x"))
	if err != nil {
		return nil, err
	}
	if id.Variant() != uuid.RFC4122 || s.Type != fmt.Sprintf("uuidv%d", id.Version()) {
		return nil, fmt.Errorf("it has version %d and variant %s", id.Version(), id.Variant())
	}
	version := intField("version", int64(id.Version()))
	when := Field{"time", formatTime(time.Unix(id.Time().UnixTime()))}
	switch id.Version() {
	case 1:
		return []Field{when, version, intField("clock_sequence", int64(id.ClockSequence())), hexField("node", id.NodeID())}, nil
	case 7:
		return []Field{when, version, {"random", randomBits(id)[12:]}}, nil
	}
	return []Field{version, {"random", randomBits(id)}}, nil
}

// randomBits returns a UUID in hex with its version and variant bits cleared.
func randomBits(id uuid.UUID) string {
	id[6] &= 0x0f
	id[8] &= 0x3f
	return fmt.Sprintf("%x", id[:])
}
