package router

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// The first rows of each tool are its own results. A failure means lost rows, not an outdated test.
func TestOtherToolsVectors(t *testing.T) {
	number, word := integer("bigint"), varchar(40, "utf8mb4_0900_bin")
	java := func(class string, shards int) Rule { return Rule{By: bySphereHashMod, JavaType: class, Shards: shards} }
	for _, c := range []struct {
		rule  Rule
		key   Column
		value any
		place string
	}{
		{Rule{By: byGorm, Shards: 4}, word, "alice", "orders_3"},
		{Rule{By: byGorm, Shards: 64}, word, "alice", "orders_07"},
		{Rule{By: byGorm, Shards: 64}, word, "Alice", "orders_03"},
		{Rule{By: byGorm, Shards: 10}, word, "007", "orders_07"},
		{Rule{By: byGorm, Shards: 100}, word, "+7", "orders_007"},
		{Rule{By: byGorm, Shards: 8}, number, int64(15), "orders_7"},
		{Rule{By: byGorm, Shards: 64}, varchar(9, "latin1_bin").char(), "é  ", "orders_62"},
		{Rule{By: bySphereMod, Shards: 4}, number, int64(-1), "orders_3"},
		{Rule{By: bySphereMod, Shards: 10}, integer("bigint unsigned"), uint64(math.MaxUint64), "orders_9"},
		{Rule{By: bySphereMod, Shards: 10}, word, "123456789012345678901234567", "orders_7"},
		{java("Integer", 10), number, int64(-1), "orders_1"},
		{java("Long", 10), number, int64(-1), "orders_0"},
		{java("Long", 10), number, int64(4294967297), "orders_0"},
		{java("Long", 1000), number, int64(1234567890123456789), "orders_481"},
		{java("BigInteger", 1000), number, int64(4294967297), "orders_32"},
		{java("BigInteger", 1000), number, int64(1234567890123456789), "orders_639"},
		{java("BigDecimal", 1000), number, int64(7), "orders_217"},
		{java("String", 1000), number, int64(7), "orders_55"},
		{java("string", 1000), word, "alice", "orders_40"},
		{java("String", 1000), word, "Alice", "orders_368"},
		{java("String", 1000), word, "😀", "orders_899"},
		{java("String", 10), word, "polygenelubricants", "orders_8"},
		{Rule{By: byKingshardHash, Shards: 10}, number, int64(-1), "orders_0005"},
		{Rule{By: byGaeaHash, Shards: 64}, word, "alice", "orders_0007"},
		{Rule{By: byGaeaHash, Shards: 10}, word, "18446744073709551615", "orders_0005"},
		{Rule{By: byGaeaMod, Shards: 10}, number, int64(-1), "orders_0001"},
		{Rule{By: byGaeaMod, Shards: 10}, word, "-13", "orders_0003"},
		{Rule{By: byOctilleryHashmap, Databases: []string{"a", "b", "c", "d"}}, number, int64(7), "b.orders"},
		{Rule{By: byOctilleryHashmap, Databases: []string{"a", "b", "c", "d"}}, number, int64(42), "a.orders"},
		{Rule{By: byOctilleryModulo, Databases: []string{"a", "b", "c", "d"}}, number, int64(42), "c.orders"},
		{Rule{By: byRange, Bounds: []string{"10", "20"}}, number, int64(9), "orders_0"},
		{Rule{By: byRange, Bounds: []string{"10", "20"}}, number, int64(10), "orders_1"},
		{Rule{By: byRange, Bounds: []string{"10", "20"}}, number, int64(20), "orders_2"},
		{Rule{By: byMod, Databases: []string{"a", "b"}, Names: []string{"x", "y"}}, number, int64(3), "b.y"},
	} {
		r := newRouter(t, c.rule, c.key)
		stored, storedOK := r.Store(c.value)
		found, foundOK := r.Find(c.value)
		database, table := r.rule.Place(stored)
		if got := strings.TrimPrefix(database+"."+table, "home."); got != c.place || found != stored || !storedOK || !foundOK {
			t.Errorf("%s: %#v is stored in %s (%t) and found in shard %d (%t), want %s", r.rule.method(), c.value, got, storedOK, found, foundOK, c.place)
		}
	}
}

func (c Column) char() Column {
	c.DataType = "char"
	return c
}

func TestSpellingUnderCollation(t *testing.T) {
	rule := Rule{By: byGorm, Shards: 64}
	loose, padded, exact := varchar(9, "utf8mb4_0900_ai_ci"), varchar(9, "utf8mb4_bin"), varchar(9, "utf8mb4_0900_bin")
	for key, cohesive := range map[Column]bool{loose: false, padded: false, loose.char(): false, padded.char(): true, exact: true} {
		r := newRouter(t, rule, key)
		if _, found := r.Find("alice"); found != cohesive || r.Cohesive() != cohesive || r.Alike(r) != cohesive {
			t.Errorf("%v: equal keys are together: %t, want %t", key, !cohesive, cohesive)
		}
	}
	if !newRouter(t, rule, loose).SamePlacement(exact) || newRouter(t, rule, exact).SamePlacement(loose) {
		t.Error("a collation may become stricter, and not looser")
	}
}

func TestFuncOutOfRange(t *testing.T) {
	r := newRouter(t, Rule{By: "own", Shards: 4, Func: func(key any, _ int) int { return int(key.(int64)) }}, integer("int"))
	for key, want := range map[any]bool{"3": true, int64(4): false, int64(-1): false} {
		if _, ok := r.Store(key); ok != want {
			t.Errorf("Store(%v): %t", key, ok)
		}
	}
}

// Fingerprints and the JSON form are stored.
func TestStoredRules(t *testing.T) {
	for want, rule := range map[string]Rule{
		"key=k by=range(-5,10) shards=3 databases=home name=orders_%d":                  {By: "Range", Bounds: []string{"-5", "010"}},
		"key=k by=range(2024-01-01 00:00:00) shards=2 databases=home name=orders_%d":    {By: byRange, Bounds: []string{"2024-1-1"}},
		"key=k by=time(month,UTC,UTC) databases=a,b name=orders_%Y%m":                   {By: byTime, Unit: "Month", Databases: []string{"a", "b"}},
		"key=k by=time(day,Asia/Tokyo,UTC) databases=home name=orders_%Y%m%d":           {By: byTime, Unit: "day", Zone: "Asia/Tokyo"},
		"key=k by=shardingsphere-hash-mod(Long) shards=2 databases=home name=orders_%d": {By: bySphereHashMod, JavaType: "long", Shards: 2},
		"key=k by=hash shards=2 databases=home name=x`y":                                {Names: []string{"x", "y"}},
	} {
		rule.Table, rule.Key = "orders", "k"
		if err := rule.Normalize(); err != nil || rule.Fingerprint() != want {
			t.Errorf("got %q, %v, want %q", rule.Fingerprint(), err, want)
		}
		var read Rule
		text, _ := json.Marshal(rule)
		if err := json.Unmarshal(text, &read); err != nil || read.Normalize() != nil || !reflect.DeepEqual(read, rule) {
			t.Errorf("%s comes back as %+v, %v", text, read, err)
		}
	}
}

func timed(t *testing.T, rule Rule, key Column, starts ...Day) *Router {
	t.Helper()
	rule.By, rule.Periods = byTime, []Period{{}}
	for _, start := range starts {
		rule.Periods = append(rule.Periods, Period{Start: start})
	}
	rule.Shards = len(rule.Periods)
	return newRouter(t, rule, key)
}

func TestPeriodOfKey(t *testing.T) {
	datetime, tokyo := Column{DataType: "datetime"}, Rule{Unit: unitMonth, Zone: "Asia/Tokyo"}
	for _, c := range []struct {
		rule  Rule
		key   Column
		value any
		want  string
	}{
		{Rule{Unit: unitDay}, datetime, "2024-02-29 23:59:59", "orders_20240229"},
		{Rule{Unit: unitDay}, datetime, "2024-02-29 23:59:59.9", ""},
		{Rule{Unit: unitMonth}, datetime, "2024-02-28 23:59:59.9", "orders_202402"},
		{Rule{Unit: unitYear, Name: "%%%Y"}, datetime, "1970-01-01", "%1970"},
		{Rule{Unit: unitDay, Name: "o_%d_%m_%Y"}, datetime, "0987-06-05", "o_05_06_0987"},
		{tokyo, datetime, "2024-01-31 14:59:59", "orders_202401"},
		{tokyo, datetime, "2024-01-31 15:00:00", "orders_202402"},
		{tokyo, Column{DataType: "date"}, "2024-01-31 15:00:00", "orders_202401"},
		{Rule{Unit: unitMonth, Zone: "UTC", StoredIn: "Asia/Tokyo"}, datetime, "2024-02-01 08:59:59", "orders_202401"},
		{tokyo, integer("int"), int64(1706713200), "orders_202402"},
		{tokyo, integer("bigint"), int64(1706713200000), ""},
		{tokyo, Column{DataType: "timestamp"}, InstantPrefix + "1706713199.999", "orders_202401"},
		{tokyo, Column{DataType: "timestamp"}, "2024-01-15 12:00:00", "orders_202401"},
		{tokyo, Column{DataType: "timestamp"}, "2024-01-31 12:00:00", ""},
	} {
		r := timed(t, c.rule, c.key)
		start, ok := r.Unopened(c.value)
		if name := r.rule.PeriodName(start); ok != (c.want != "") || ok && name != c.want {
			t.Errorf("%s: %v is in %s (%t), want %q", r.rule.method(), c.value, name, ok, c.want)
		}
		if named, ok := r.rule.PeriodNamed(r.rule.PeriodName(start)); !ok || c.want != "" && named != start {
			t.Errorf("%s reads back as %v", c.want, named)
		}
	}
	rule := timed(t, Rule{Unit: unitDay, Databases: []string{"a", "b", "c"}}, datetime).rule
	for _, name := range []string{"orders_20230229", "orders_2024013", "orders_2024+1+1", "orderz_20240101", "orders_00000101"} {
		if start, ok := rule.PeriodNamed(name); ok {
			t.Errorf("%s is taken for %v", name, start)
		}
	}
	if got := fmt.Sprint(rule.DatabaseFor(20240228), rule.DatabaseFor(20240229), rule.DatabaseFor(20240301)); got != "cab" {
		t.Errorf("the databases' turns are %s", got)
	}
}

func TestBetween(t *testing.T) {
	months := timed(t, Rule{Unit: unitMonth}, Column{DataType: "datetime"}, 20240101, 20240201, 20240401)
	tens := newRouter(t, Rule{By: byRange, Bounds: []string{"0", "10", "20"}}, integer("bigint"))
	for _, c := range []struct {
		r         *Router
		low, high any
		below     bool
		want      string
	}{
		{months, "2024-02-01", "2024-04-01", true, "[2] true"},
		{months, "2024-02-01", "2024-04-01", false, "[2 3] true"},
		{months, "2024-03-01", "2024-03-31", false, "[] true"},
		{months, nil, "2024-02-01", true, "[0 1] true"},
		{months, "2024-03-01", nil, false, "[3] true"},
		{months, "yesterday", nil, false, "[] false"},
		{tens, int64(0), int64(10), true, "[1] true"},
		{tens, nil, int64(0), true, "[0] true"},
		{tens, "10", Decimal("20.4"), true, "[2 3] true"},
		{tens, int64(15), int64(5), false, "[] true"},
		{tens, 1.0, int64(1<<53 + 1), false, "[] false"},
	} {
		if got := fmt.Sprint(c.r.Between(c.low, c.high, c.below)); got != c.want {
			t.Errorf("from %v to %v (below: %t): got %s, want %s", c.low, c.high, c.below, got, c.want)
		}
	}
}

// St. John's used to set its clocks back at a minute past midnight, into the day before.
func TestBetweenWhereClocksGoBack(t *testing.T) {
	r := timed(t, Rule{Unit: unitDay, Zone: "America/St_Johns"}, integer("int"), 20061028, 20061029)
	midnight := time.Date(2006, 10, 29, 2, 30, 0, 0, time.UTC).Unix()
	later, _ := r.Store(midnight + 120)
	if shards, _ := r.Between(midnight, nil, false); later != 1 || !slices.Contains(shards, later) {
		t.Errorf("a later key is in shard %d, and the range has %v", later, shards)
	}
}

// TestRulesAgainstServer is TestAgainstServer for the rules that do not hash a
// normal form. It also checks that Between lists the shard of every row in a range.
func TestRulesAgainstServer(t *testing.T) {
	exact := "utf8mb4_0900_bin"
	db := lenient(t)
	if _, err := db.Exec("DO _utf8mb4'' COLLATE " + exact); err != nil {
		exact = "utf8mb4_nopad_bin"
	}
	byNumber := Rule{By: byRange, Bounds: []string{"-7", "-2", "0", "1", "3", "7", "8", "50", "9007199254740993", "9223372036854775808"}}
	byDate := Rule{By: byRange, Bounds: []string{"1970-01-01", "2024-02-29", "2024-02-29 01:02:03", "2024-02-29 01:02:04", "2024-03-01"}}
	byDay := func(zone string) Rule {
		periods := []Period{{}, {Start: 10101}, {Start: 19691231}, {Start: 20240228}, {Start: 20240229}, {Start: 20240301}}
		return Rule{By: byTime, Unit: unitDay, Zone: zone, Periods: periods, Shards: len(periods)}
	}
	gorm := Rule{By: byGorm, Shards: manyShards}
	for _, c := range []struct {
		definition string
		rule       Rule
		values     []any
	}{
		{"TINYINT", byNumber, numbers()},
		{"BIGINT", byNumber, numbers()},
		{"BIGINT UNSIGNED", byNumber, numbers()},
		{"DATE", byDate, dates()},
		{"DATETIME", byDate, dates()},
		{"DATETIME(3)", byDate, dates()},
		{"DATE", byDay(""), dates()},
		{"DATETIME", byDay(""), dates()},
		{"DATETIME(6)", byDay("America/New_York"), dates()},
		{"VARCHAR(5) COLLATE " + exact, gorm, words()},
		{"CHAR(3) COLLATE latin1_bin", gorm, words()},
		{"BINARY(4)", gorm, words()},
		{"VARBINARY(5)", gorm, words()},
	} {
		t.Run(c.rule.By+" "+c.definition, func(t *testing.T) {
			exec(t, db, fmt.Sprintf("CREATE TABLE t (id INT PRIMARY KEY, k %[1]s, plain %[1]s, KEY (k))", c.definition))
			defer exec(t, db, "DROP TABLE t")
			exec(t, db, "BEGIN")
			r := newRouter(t, c.rule, describe(t, db))
			shards := checkStore(t, db, r, c.values)
			checkFind(t, db, r, c.values, shards)
			if c.rule.By == byGorm {
				return
			}
			matched := 0
			for _, v := range c.values {
				for operator, ends := range map[string][2]any{">=": {v, nil}, "<=": {nil, v}, "<": {nil, v}} {
					within, ok := r.Between(ends[0], ends[1], operator == "<")
					for spelling, args := range spellings(v) {
						if !ok {
							break
						}
						query := fmt.Sprintf("SELECT id, k FROM t WHERE k %[1]s %[2]s UNION SELECT id, k FROM t WHERE plain %[1]s %[2]s", operator, spelling)
						ids, keys, err := pairs[int, []byte](db, query, append(args, args...)...)
						if err != nil && !strings.Contains(err.Error(), "Error 1525") {
							t.Errorf("%s: %v", query, err)
						}
						matched += len(ids)
						if i := slices.IndexFunc(ids, func(id int) bool { return !slices.Contains(within, shards[id]) }); i >= 0 {
							t.Errorf("k %s %#v as %.20s is looked for in %v, but matches %q in shard %d", operator, v, spelling, within, keys[i], shards[ids[i]])
						}
					}
				}
			}
			if matched == 0 {
				t.Error("no range matched a row")
			}
		})
	}
}
