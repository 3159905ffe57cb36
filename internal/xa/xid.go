// Package xa commits a transaction on several servers or on none, and finishes
// the commits of clients that died.
//
// The first server of a transaction runs a plain one; the others run XA
// branches. A commit that wrote to several goes through these steps:
//
//  1. Insert a decision row in the plain transaction, which locks it.
//  2. XA PREPARE the branches.
//  3. COMMIT the plain transaction. This alone decides the outcome.
//  4. XA COMMIT the branches.
//
// Whoever finds a prepared branch reads its decision row with a lock. Locked:
// the client is at work. Present: commit. Absent: roll back. No clock is involved.
package xa

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/google/uuid"
)

// formatID marks our branches in XA RECOVER. It spells "SHMY".
const formatID = 0x53484d59

// A Place identifies a database that can hold decisions, whatever alias,
// position or address a configuration gives it.
type Place [8]byte

// placeOf includes the name because a copy of a database has the same token.
func placeOf(database, token string) Place {
	sum := sha256.Sum256([]byte(database + "\x00" + token))
	return Place(sum[:len(Place{})])
}

// An ID names a transaction, and the place where its outcome is decided.
type ID struct {
	place Place
	tx    uuid.UUID
}

// NewID returns the name for a new transaction.
func NewID(decidedAt Place) ID {
	// Version 7 keeps the inserts of decision rows at the end of their index.
	return ID{decidedAt, uuid.Must(uuid.NewV7())}
}

// String returns the global transaction ID as XA RECOVER shows it.
func (id ID) String() string { return hex.EncodeToString(id.place[:]) + hex.EncodeToString(id.tx[:]) }

// Start returns the statement that opens the transaction's branch for a server.
func (id ID) Start(server int) string { return "XA START " + xid{id, server}.sql() }

// An xid names a branch. Its number only tells apart branches on one physical server.
type xid struct {
	id     ID
	number int
}

func (x xid) sql() string { return fmt.Sprintf("'%s','%d',%d", x.id, x.number, formatID) }

// parseXID reads a row of XA RECOVER, and accepts only what sql produces.
func parseXID(format int64, globalLength int, data string) (x xid, ok bool) {
	const length = 2 * (len(x.id.place) + len(x.id.tx))
	if format != formatID || globalLength != length || len(data) <= length {
		return xid{}, false
	}
	global, err := hex.DecodeString(data[:length])
	if err != nil {
		return xid{}, false
	}
	copy(x.id.tx[:], global[copy(x.id.place[:], global):])
	x.number, err = strconv.Atoi(data[length:])
	return x, err == nil && x.id.String()+strconv.Itoa(x.number) == data
}
