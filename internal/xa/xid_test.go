package xa

import (
	"encoding/hex"
	"testing"

	"github.com/google/uuid"
)

// The protocol itself is tested on real servers, in package txn.

const (
	globalID = "47a7c8444a1ef793" + "0190b6f01c2d7e3f8a4b5c6d7e8f9a0b"
	branchID = "00112233445566ff"
	shmy     = 1397247321
)

// Other versions of the driver must recognise what this one leaves behind.
func TestStoredFormats(t *testing.T) {
	place := placeOf("shop", "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
	if got := hex.EncodeToString(place[:]); got != globalID[:16] {
		t.Errorf("place is %s", got)
	}
	id := ID{place, uuid.MustParse("0190b6f0-1c2d-7e3f-8a4b-5c6d7e8f9a0b")}
	owner := Owner{0, 0x11, 0x22, 0x33, 0x44, 0x55, 0x66, 0xff}
	if got := owner.Claim(); got != "DO GET_LOCK('_shardmysql_"+branchID+"', 0)" {
		t.Errorf("got %s", got)
	}
	if got := id.Start(owner); got != "XA START '"+globalID+"','"+branchID+"',1397247321" {
		t.Errorf("got %s", got)
	}
	if x, ok := parseXID(shmy, 48, globalID+branchID); !ok || x != (xid{id, owner}) {
		t.Errorf("parsed as %v, %v", x, ok)
	}
	if tableName != "_shardmysql_commits" || createTable != "CREATE TABLE IF NOT EXISTS %s "+
		"(id BINARY(16) NOT NULL PRIMARY KEY, branches BLOB NOT NULL) ENGINE=InnoDB COMMENT='%s'" {
		t.Error("the decision table has changed")
	}
}

// What is accepted goes back into SQL, and must name the same branch.
func FuzzParseXID(f *testing.F) {
	for _, data := range []string{globalID + branchID, globalID, globalID + branchID + "00", globalID + branchID[1:] + "'", "F" + globalID[1:] + branchID} {
		f.Add(int64(shmy), 48, data)
	}
	f.Add(int64(1), 48, globalID+branchID)
	f.Add(int64(shmy), 47, globalID+branchID)
	f.Fuzz(func(t *testing.T, format int64, length int, data string) {
		x, ok := parseXID(format, length, data)
		if ok && (format != shmy || x.sql() != "'"+data[:length]+"','"+data[length:]+"',1397247321") {
			t.Errorf("%d, %d, %q was read as %s", format, length, data, x.sql())
		}
	})
}
