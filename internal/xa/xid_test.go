package xa

import (
	"encoding/hex"
	"testing"

	"github.com/google/uuid"
)

// The protocol itself is tested on real servers, in package txn.

const (
	globalID = "47a7c8444a1ef793" + "0190b6f01c2d7e3f8a4b5c6d7e8f9a0b"
	shmy     = 1397247321
)

// Other versions of the driver must recognise what this one leaves behind.
func TestStoredFormats(t *testing.T) {
	place := placeOf("shop", "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
	if got := hex.EncodeToString(place[:]); got != globalID[:16] {
		t.Errorf("place is %s", got)
	}
	id := ID{place, uuid.MustParse("0190b6f0-1c2d-7e3f-8a4b-5c6d7e8f9a0b")}
	if got := id.Start(12); got != "XA START '"+globalID+"','12',1397247321" {
		t.Errorf("got %s", got)
	}
	if x, ok := parseXID(shmy, 48, globalID+"12"); !ok || x != (xid{id, 12}) {
		t.Errorf("parsed as %v, %v", x, ok)
	}
	if tableName != "_shardmysql_commits" || createTable != "CREATE TABLE IF NOT EXISTS %s "+
		"(id BINARY(16) NOT NULL PRIMARY KEY, branches BLOB NOT NULL) ENGINE=InnoDB COMMENT='%s'" {
		t.Error("the decision table has changed")
	}
}

// What is accepted goes back into SQL, and must name the same branch.
func FuzzParseXID(f *testing.F) {
	for _, data := range []string{globalID + "1", globalID, globalID + "01", globalID + "+1", globalID + "1'", "F" + globalID[1:] + "1", "x"} {
		f.Add(int64(shmy), 48, data)
	}
	f.Add(int64(1), 48, globalID+"1")
	f.Add(int64(shmy), 47, globalID+"11")
	f.Fuzz(func(t *testing.T, format int64, length int, data string) {
		x, ok := parseXID(format, length, data)
		if ok && (format != shmy || x.sql() != "'"+data[:length]+"','"+data[length:]+"',1397247321") {
			t.Errorf("%d, %d, %q was read as %s", format, length, data, x.sql())
		}
	})
}
