package router

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// alphabet has single characters, their decompositions, and sequences that some collations weigh as one.
func alphabet(last rune) []string {
	texts := []string{"", "ch", "CH", "Ch", "ll", "aa", "ae", "oe", "ue", "ss", "dz", "l·", "เก", "กเ", "ເກ", "ກເ"}
	for c := range last + 1 {
		if unicode.In(c, unicode.Cs, unicode.Co) || !unicode.In(c, unicode.L, unicode.M, unicode.N, unicode.P, unicode.S, unicode.Z, unicode.Cc, unicode.Cf) {
			continue
		}
		// Ideographs and syllables are many, and alike.
		if unicode.In(c, unicode.Unified_Ideograph, unicode.Hangul) && c > 0x3400 && c%16 != 0 {
			continue
		}
		texts = append(texts, string(c), norm.NFD.String(string(c)), norm.NFKD.String(string(c)))
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// TestCollations checks that strings of equal weight on the server have one shard.
func TestCollations(t *testing.T) {
	db := lenient(t)
	names := []string{"utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci", "latin1_swedish_ci", "utf8mb4_0900_ai_ci"}
	if mysqltest.Shared(t, 0).MariaDB() {
		names[len(names)-1] = "utf8mb4_uca1400_ai_ci"
	}
	if *long {
		all, _, err := pairs[string, string](db, "SELECT COLLATION_NAME, '' FROM information_schema.COLLATIONS WHERE CHARACTER_SET_NAME <> 'binary'")
		if err != nil {
			t.Fatal(err)
		}
		names = append(names, all...)
	}
	texts := alphabet(0x1FFFF)
	list, err := json.Marshal(texts)
	if err != nil {
		t.Fatal(err)
	}
	exec(t, db, "CREATE TABLE t AS SELECT * FROM JSON_TABLE(?, '$[*]' COLUMNS (id FOR ORDINALITY, s VARCHAR(20) CHARSET utf8mb4 PATH '$')) j", string(list))
	for i, name := range names {
		r, err := New(&Rule{Shards: manyShards}, Column{DataType: "varchar", Collation: name, Length: 20})
		if err == nil {
			checkCollation(t, db, r, name, texts)
		} else if i < 5 {
			t.Error(err)
		}
	}
}

func checkCollation(t *testing.T, db *sql.DB, r *Router, name string, texts []string) {
	t.Helper()
	set, _, _ := strings.Cut(name, "_")
	ids, weights, err := pairs[int, string](db, fmt.Sprintf("SELECT id, WEIGHT_STRING(CONVERT(s USING %s) COLLATE %s) FROM t", set, name))
	if err != nil || len(ids) != len(texts) {
		t.Fatalf("%s: %d of %d rows: %v", name, len(ids), len(texts), err)
	}
	first, shards := map[string]string{}, map[string]int{}
	for i, id := range ids {
		s, weight := texts[id-1], weights[i]
		shard, ok := r.Store(s)
		if _, seen := first[weight]; ok && !seen {
			first[weight], shards[weight] = s, shard
		} else if ok && shards[weight] != shard {
			t.Errorf("%s: %+q equals %+q, but is in another shard", name, s, first[weight])
			return
		}
	}
	if len(first) < 50 {
		t.Errorf("%s: only %d distinct strings could be placed", name, len(first))
	}
}
