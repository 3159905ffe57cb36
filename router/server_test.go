package router

import (
	"database/sql"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

var long = flag.Bool("long", false, "try more values, and every character of every collation")

func TestMain(m *testing.M) { mysqltest.Main(m) }

// manyShards makes it unlikely that two normal forms share a shard by chance.
const manyShards = 4093

// lenient opens a new database in non-strict mode, where every value is stored somehow.
func lenient(t *testing.T) *sql.DB {
	t.Helper()
	db := mysqltest.Open(t, "mysql", mysqltest.Shared(t, 0).NewDatabase(t)+"?sql_mode=''")
	db.SetMaxOpenConns(1)
	return db
}

func exec(t *testing.T, db *sql.DB, query string, args ...any) {
	t.Helper()
	if _, err := db.Exec(query, args...); err != nil {
		t.Fatalf("%.200s: %v", query, err)
	}
}

// pairs returns the rows of a query for two columns.
func pairs[A, B any](db *sql.DB, query string, args ...any) (as []A, bs []B, err error) {
	rows, err := db.Query(query, args...)
	if err != nil {
		return nil, nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var a A
		var b B
		if err := rows.Scan(&a, &b); err != nil {
			return nil, nil, err
		}
		as, bs = append(as, a), append(bs, b)
	}
	return as, bs, rows.Err()
}

// spellings returns the ways in which v reaches a server: as a literal and bound.
func spellings(v any) map[string][]any {
	switch x := v.(type) {
	case nil:
		return map[string][]any{"NULL": nil, "?": {v}}
	case Decimal:
		return map[string][]any{string(x): nil}
	case Hex:
		return map[string][]any{fmt.Sprintf("0x%x", []byte(x)): nil}
	case string:
		return map[string][]any{"'" + strings.ReplaceAll(x, "'", "''") + "'": nil, "?": {v}}
	case []byte:
		return map[string][]any{fmt.Sprintf("_binary X'%x'", x): nil, "?": {v}}
	case float64:
		return map[string][]any{strconv.FormatFloat(x, 'g', -1, 64): nil, "?": {v}}
	}
	return map[string][]any{fmt.Sprint(v): nil, "?": {v}}
}

// values are the given ones, and seeded sequences of the pieces as strings and bytes.
func values(pieces []string, given ...any) []any {
	random := rand.New(rand.NewPCG(1, 2))
	count := 40
	if *long {
		count = 700
	}
	for i := range count {
		parts := make([]string, 1+random.IntN(5))
		for n := range parts {
			parts[n] = pieces[random.IntN(len(pieces))]
		}
		s := strings.Join(parts, "")
		if given = append(given, s); i%5 == 0 {
			given = append(given, []byte(s))
		}
	}
	return append(given, nil, true, false, "", int64(0))
}

func numbers() []any {
	return values([]string{"0", "1", "7", "5", "49", "99", ".", ".5", "-", "+", "e", "e1", "e-1", " ", "\t", "\n", "x", "0000000000"},
		int64(7), int64(-7), int64(300), int64(-300), int64(1<<53), int64(1<<53+1), int64(math.MaxInt64), int64(math.MinInt64),
		uint64(1<<63), uint64(math.MaxUint64), 7.0, 2.5, 3.5, -2.6, 1.005, 0.125, 1e18, 1.2345678901234567e18, float64(1<<53), float64(1<<63), 1e30, -1e30,
		Decimal("2.5"), Decimal("-2.5"), Decimal("-7.00"), Decimal("1.005"), Decimal(".49"), Decimal("-0.4"), Decimal("9007199254740993.0"),
		Decimal("18446744073709551616"), Decimal("-9223372036854775809"), Hex{7}, Hex{1, 0}, Hex("1"),
		"007", ".5.", ".5 x", " 7", "7 ", "7up", "1e1", "2.5", "-2.5", "-0.5", "abc", "9007199254740993", "18446744073709551615", "99999999999999999999", "1.00000000000000000001")
}

func words() []any {
	return values([]string{"a", "A", "á", "a\u0301", "ss", "ß", " ", " ", "\t", "\x00", "\u00a0", "\u3000", "\u200b", "й", "и\u0306", "😀", "🥰", "?", "€", "7", "名"},
		"kit", "KIT", "kit ", "kít", "kitten", "kitte", "7", "07", "7up", "a\xff", []byte{0xe1}, Hex("kit"), Hex{0xe1}, int64(7), int64(-1234567), 7.0, 1.5, 12345.0,
		Decimal("07.50"), Decimal(".5"), Decimal("-0.0"), strings.Repeat("é", 200))
}

func dates() []any {
	return values([]string{"2024-02-29", "2024-02-29 23:59:59", " ", "T", "1:2:3", ".4", ".5", "9999", "0"},
		"2024-02-29", "2024-2-29", "20240229", int64(20240229), int64(20240229010203), int64(240229), "2024-02-29 01:02:03", "2024-02-29T01:02:03",
		"2024-02-29 01:02", "2024-02-29 01:02:03.4999996", "2024-02-29 01:02:03.9996", "2024-02-29 23:59:59.9999999", "2024-03-01", "2023-02-29",
		"0000-00-00", "0001-01-01", "1969-12-31 23:59:59.25", "9999-12-31 23:59:59.9", "2024-02-29 01:02:03+02:00")
}

// TestAgainstServer stores awkward values and checks that Store names the shard
// of what the server kept, and Find the shard of every row that the server matches.
func TestAgainstServer(t *testing.T) {
	members := values([]string{"red", "RED", "réd", "it's", " ", "1", "2", "x"}, "red", "green", "GREEN ", "blue", int64(1), int64(3), int64(4), int64(-1))
	columns := map[string][]any{
		"TINYINT": numbers(), "INT UNSIGNED NOT NULL": numbers(), "BIGINT": numbers(), "BIGINT UNSIGNED": numbers(),
		"DECIMAL(5,2) NOT NULL": numbers(), "DECIMAL(30,0)": numbers(), "DECIMAL(20,10) UNSIGNED": numbers(),
		"VARCHAR(5) NOT NULL": words(), "CHAR(3)": words(), "TINYTEXT": words(), "VARCHAR(5) COLLATE utf8mb4_bin": words(),
		"VARCHAR(5) COLLATE utf8mb4_unicode_ci": words(), "VARCHAR(5) CHARSET utf8mb3": words(), "CHAR(5) CHARSET latin1": words(),
		"VARCHAR(5) CHARSET ascii": words(), "VARCHAR(5) CHARSET utf16": words(), "BINARY(4) NOT NULL": words(), "VARBINARY(5)": words(),
		"DATE NOT NULL": dates(), "DATETIME": dates(), "DATETIME(3)": dates(), "DATETIME(6)": dates(),
		"ENUM('red','green','it''s') NOT NULL": members, "ENUM('red','RED') COLLATE utf8mb4_bin": members,
	}
	if mysqltest.Shared(t, 0).MariaDB() {
		const id = "123e4567-e89b-12d3-a456-426655440000"
		columns["UUID NOT NULL"] = []any{id, strings.ToUpper(id), strings.ReplaceAll(id, "-", ""), Hex("0123456789abcdef"), []byte(id), nil, "x"}
		for _, name := range []string{"uca1400_ai_ci", "uca1400_nopad_as_cs", "general_nopad_ci", "nopad_bin"} {
			columns["VARCHAR(5) COLLATE utf8mb4_"+name] = words()
		}
	} else {
		for _, name := range []string{"0900_as_cs", "0900_bin", "general_ci"} {
			columns["CHAR(5) COLLATE utf8mb4_"+name] = words()
		}
	}
	db := lenient(t)
	for definition, values := range columns {
		t.Run(definition, func(t *testing.T) {
			// k is compared through an index and plain without one, which servers treat differently.
			index := "k"
			if definition == "TINYTEXT" {
				index = "k(9)"
			}
			exec(t, db, fmt.Sprintf("CREATE TABLE t (id INT PRIMARY KEY, k %[1]s, plain %[1]s, KEY (%s))", definition, index))
			defer exec(t, db, "DROP TABLE t")
			exec(t, db, "BEGIN")
			r := newRouter(t, Rule{Shards: manyShards}, describe(t, db))
			checkFind(t, db, r, values, checkStore(t, db, r, values))
		})
	}
}

func describe(t *testing.T, db *sql.DB) (c Column) {
	t.Helper()
	err := db.QueryRow(`SELECT DATA_TYPE, COLUMN_TYPE, IFNULL(COLLATION_NAME, ''), IFNULL(CHARACTER_MAXIMUM_LENGTH, 0),
		IFNULL(NUMERIC_PRECISION, 0), COALESCE(NUMERIC_SCALE, DATETIME_PRECISION, 0)
		FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() AND COLUMN_NAME = 'k'`).
		Scan(&c.DataType, &c.ColumnType, &c.Collation, &c.Length, &c.Precision, &c.Scale)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// checkStore returns the shard of each row that it leaves in the table.
func checkStore(t *testing.T, db *sql.DB, r *Router, values []any) (shards []int) {
	t.Helper()
	var sources []string
	for _, v := range values {
		shard, ok := r.Store(v)
		if !ok {
			continue
		}
		for spelling, args := range spellings(v) {
			_, err := db.Exec(fmt.Sprintf("INSERT IGNORE INTO t VALUES (%d, %[2]s, %[2]s)", len(shards), spelling), append(args, args...)...)
			if err != nil && !strings.Contains(err.Error(), "Error 3988") { // MySQL binds no character that the column lacks
				t.Fatalf("%#v as %.20s: %v", v, spelling, err)
			}
			shards, sources = append(shards, shard), append(sources, fmt.Sprintf("%#v as %.20s", v, spelling))
		}
	}
	ids, keys, err := pairs[int, sql.NullString](db, "SELECT id, k FROM t")
	if err != nil || len(ids) < min(len(values)/4, 20) {
		t.Fatalf("%d rows from %d values: %v", len(ids), len(values), err)
	}
	for i, id := range ids {
		var stored any
		if keys[i].Valid {
			stored = keys[i].String
		}
		if shard, ok := r.Store(stored); !ok || shard != shards[id] {
			t.Errorf("%s went to shard %d, but was stored as %#v, which belongs in %d (%t)", sources[id], shards[id], stored, shard, ok)
		}
	}
	return shards
}

func checkFind(t *testing.T, db *sql.DB, r *Router, values []any, shards []int) {
	t.Helper()
	matched := 0
	for _, v := range values {
		shard, ok := r.Find(v)
		if !ok {
			continue
		}
		for spelling, args := range spellings(v) {
			query := fmt.Sprintf("SELECT id, k FROM t WHERE k <=> %[1]s UNION SELECT id, k FROM t WHERE plain = %[1]s UNION SELECT id, k FROM t WHERE plain IN (%[1]s, %[1]s)", spelling)
			ids, keys, err := pairs[int, []byte](db, query, append(append(args, args...), append(args, args...)...)...)
			if err != nil && !strings.Contains(err.Error(), "Error 1525") { // MySQL's "Incorrect DATE value"
				t.Errorf("%#v as %.20s: %v", v, spelling, err)
			}
			matched += len(ids)
			for i, id := range ids {
				if shards[id] != shard {
					t.Errorf("%#v as %.20s is looked for in shard %d, but matches %q in shard %d", v, spelling, shard, keys[i], shards[id])
					break
				}
			}
		}
	}
	if matched < min(len(values)/4, 20) {
		t.Errorf("only %d matches for %d values", matched, len(values))
	}
}
