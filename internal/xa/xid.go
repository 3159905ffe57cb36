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
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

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

// An Owner identifies the physical connection that runs a branch.
type Owner [8]byte

// NewOwner returns a random Owner.
func NewOwner() (o Owner) {
	_, _ = rand.Read(o[:]) // it never fails
	return o
}

// Claim returns the statement that a MariaDB connection runs before its first
// branch. It takes a named lock, which shows others that the connection lives.
func (o Owner) Claim() string { return "DO GET_LOCK(" + o.lock() + ", 0)" }

func (o Owner) lock() string { return fmt.Sprintf("'_shardmysql_%x'", o[:]) }

// Start returns the statement that opens a branch of the transaction.
func (id ID) Start(o Owner) string { return "XA START " + xid{id, o}.sql() }

// An xid names a branch.
type xid struct {
	id    ID
	owner Owner
}

func (x xid) sql() string { return fmt.Sprintf("'%s','%x',%d", x.id, x.owner[:], formatID) }

// parseXID reads a row of XA RECOVER, and accepts only what sql produces.
func parseXID(format int64, globalLength int, data string) (x xid, ok bool) {
	const global = len(x.id.place) + len(x.id.tx)
	raw, err := hex.DecodeString(data)
	if err != nil || format != formatID || globalLength != 2*global || len(raw) != global+len(x.owner) || data != strings.ToLower(data) {
		return xid{}, false
	}
	return xid{ID{Place(raw), uuid.UUID(raw[len(x.id.place):])}, Owner(raw[global:])}, true
}
