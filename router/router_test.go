package router

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
)

func newRouter(t testing.TB, rule Rule, key Column) *Router {
	t.Helper()
	rule.Table, rule.Key = "orders", "k"
	if err := rule.Normalize(); err != nil {
		t.Fatal(err)
	}
	r, err := New(&rule, key)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func integer(columnType string) Column {
	return Column{DataType: strings.Fields(columnType)[0], ColumnType: columnType}
}

func varchar(length int64, collation string) Column {
	return Column{DataType: "varchar", Length: length, Collation: collation}
}

func decimal(precision, scale int) Column {
	return Column{DataType: "decimal", Precision: precision, Scale: scale}
}

func enumOf(members string) Column {
	return Column{DataType: "enum", ColumnType: "enum(" + members + ")", Collation: "utf8mb4_bin"}
}

// Rows are stored by these forms and shards. A failure here means lost rows, not an outdated test.
var vectors = []struct {
	key   Column
	value any
	form  string
	shard int // of 4,096
}{
	{integer("bigint"), int64(7), "\x00\x00\x00\x00\x00\x00\x00\x07", 2599},
	{integer("int"), "-2", "\xff\xff\xff\xff\xff\xff\xff\xfe", 3344},
	{decimal(9, 2), Decimal("7.00"), "\x00\x00\x00\x00\x00\x00\x00\x07", 2599},
	{decimal(9, 2), Decimal("-2.50"), "-5/2", 3650},
	{varchar(9, "utf8mb4_0900_ai_ci"), "Kít ", "\x1d\x65\x1d\x32\x1e\x95", 220},
	{varchar(9, "utf8mb4_0900_as_cs"), "Kít ", "\x1d\x65\x1d\x32\x1e\x95", 220},
	{varchar(9, "utf8mb4_uca1400_ai_ci"), "Kít🥰", "\x1d\x65\x1d\x32\x1e\x95", 220},
	{varchar(9, "utf8mb4_general_ci"), "Kít ", "\x00K\x00I\x00T", 3820},
	{varchar(9, "utf8mb4_unicode_ci"), "Kít\u00a0", "\x0f\x21\x0e\xfb\x10\x02", 3827},
	{varchar(9, "utf8mb4_bin"), "Ké ", "\x00\x00K\x00\x00\xe9", 3693},
	{varchar(9, "utf8mb4_0900_bin"), json.RawMessage("Ké"), "Ké", 1376},
	{varchar(9, "latin1_swedish_ci"), "Kít", "KIT", 2203},
	{Column{DataType: "binary", Length: 4}, []byte("ab\x00"), "ab", 3278},
	{enumOf("'a','b'"), int64(2), "\x00\x00b", 2876},
	{Column{DataType: "date"}, "1970-01-02", "\x00\x00\x00\x00\x00\x01\x51\x80", 3830},
	{Column{DataType: "datetime", Scale: 6}, "1970-01-01 00:00:07.9", "\x00\x00\x00\x00\x00\x00\x00\x07", 2599},
	{Column{DataType: "uuid"}, "30313233-3435-3637-3839-616263646566", "0123456789abcdef", 1138},
}

func TestVectors(t *testing.T) {
	for _, v := range vectors {
		r := newRouter(t, Rule{Shards: 4096}, v.key)
		found, _ := r.Find(v.value)
		stored, _ := r.Store(v.value)
		if ofForm := jump(xxhash.Sum64String(v.form), 4096); found != v.shard || stored != v.shard || ofForm != v.shard {
			t.Errorf("%v in %v: found in %d, stored in %d, its form in %d; want %d", v.value, v.key, found, stored, ofForm, v.shard)
		}
	}
}

func TestMod(t *testing.T) {
	r := newRouter(t, Rule{By: "MOD", Shards: 10}, integer("bigint"))
	for v, want := range map[any]int{
		nil: 0, true: 1, int64(-7): 3, int64(-10): 0, int64(math.MinInt64): 2, uint64(math.MaxUint64): 5,
		"007": 7, "1e1": 0, "13up": 3, float32(14): 4, Decimal("-7.00"): 3,
	} {
		if got, ok := r.Find(v); got != want || !ok {
			t.Errorf("Find(%#v) = %d, %t; want %d", v, got, ok, want)
		}
	}
}

func TestHashSpreadsAndGrows(t *testing.T) {
	small, large := newRouter(t, Rule{Shards: 16}, integer("bigint")), newRouter(t, Rule{Shards: 17}, integer("bigint"))
	var counts [16]int
	for i := range int64(16000) {
		before, _ := small.Store(i << 22)
		counts[before]++
		if after, _ := large.Store(i << 22); after != before && after != 16 {
			t.Fatalf("key %d moved from shard %d to %d", i<<22, before, after)
		}
	}
	for shard, n := range counts {
		if n < 880 || n > 1120 {
			t.Errorf("shard %d has %d of 16,000 keys", shard, n)
		}
	}
}

func TestIntegersAllocateNothing(t *testing.T) {
	r := newRouter(t, Rule{Shards: 16}, integer("bigint"))
	for _, v := range []any{int64(1 << 60), uint64(1 << 60), "123456"} {
		if n := testing.AllocsPerRun(100, func() { r.Find(v); r.Store(v) }); n > 0 {
			t.Errorf("%#v: %v allocations", v, n)
		}
	}
}

func TestRefusedKeys(t *testing.T) {
	for want, key := range map[string]Column{
		"time zone": {DataType: "timestamp"}, "not exact": {DataType: "double"}, "its type is json": {DataType: "json"},
		"utf8mb4_uca1400_czech_ai_ci": varchar(9, "utf8mb4_uca1400_czech_ai_ci"), "look like numbers": enumOf("'2','1'"),
	} {
		if _, err := New(&Rule{Table: "orders"}, key); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", key, err, want)
		}
	}
}

func TestAlikeAndSamePlacement(t *testing.T) {
	const ci = "utf8mb4_general_ci"
	for _, c := range []struct {
		from, to    Column
		alike, same bool
	}{
		{integer("int"), integer("bigint"), true, true},
		{integer("int unsigned"), decimal(12, 2), true, true},
		{integer("int"), integer("bigint unsigned"), true, false},
		{decimal(9, 2), decimal(9, 1), true, false},
		{integer("int"), varchar(20, ci), false, false},
		{varchar(9, ci), varchar(20, ci), true, true},
		{varchar(9, ci), Column{DataType: "text", Collation: ci}, true, true},
		{varchar(9, ci), Column{DataType: "char", Length: 9, Collation: ci}, true, false},
		{varchar(9, ci), varchar(8, ci), true, false},
		{varchar(9, ci), varchar(9, "utf8mb4_bin"), false, false},
		{Column{DataType: "binary", Length: 4}, Column{DataType: "binary", Length: 5}, true, false},
		{Column{DataType: "datetime"}, Column{DataType: "date"}, true, false},
		{enumOf("'a','b'"), enumOf("'a','c','b'"), true, true},
		{enumOf("'a','b'"), enumOf("'b','a'"), false, false},
	} {
		r := newRouter(t, Rule{Shards: 4}, c.from)
		if alike, same := r.Alike(newRouter(t, Rule{Shards: 4}, c.to)), r.SamePlacement(c.to); alike != c.alike || same != c.same {
			t.Errorf("%v to %v: alike %t, same placement %t", c.from, c.to, alike, same)
		}
	}
	r := newRouter(t, Rule{Shards: 4}, integer("int"))
	for _, other := range []Rule{{Shards: 8}, {Shards: 4, By: "mod"}, {Shards: 4, Databases: []string{Home, "b"}}} {
		if r.Alike(newRouter(t, other, integer("int"))) {
			t.Errorf("alike to %+v", other)
		}
	}
}

func TestNamesAndFingerprints(t *testing.T) {
	two := []string{Home, "b"}
	for want, rule := range map[string]Rule{
		"home.orders_15 key=user_id by=hash shards=16 databases=home name=orders_%d": {Key: "User_ID", Shards: 16},
		"b.o0003 key=k by=mod shards=4 databases=home,b name=o%04d":                  {Key: "k", By: "mod", Shards: 4, Databases: two, Name: "o%04d"},
		"b.orders key=k by=hash shards=2 databases=home,b name=orders":               {Key: "k", Shards: 2, Databases: two, Name: "orders"},
		"b.orders broadcast databases=home,b":                                        {Broadcast: true, Databases: two},
	} {
		rule.Table = "orders"
		err := rule.Normalize()
		database, table := rule.Place(rule.Shards - 1)
		if got := database + "." + table + " " + rule.Fingerprint(); err != nil || got != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

// FuzzKeys checks that a value that fits is found where it is stored.
func FuzzKeys(f *testing.F) {
	for _, s := range []string{"7", " -2.5e1x", "Kít ", "2024-02-29 01:02:03.5", "\xff", "1e99"} {
		f.Add(s)
	}
	var routers []*Router
	for _, v := range vectors {
		routers = append(routers, newRouter(f, Rule{Shards: 4096}, v.key))
	}
	f.Fuzz(func(t *testing.T, s string) {
		number, _ := strconv.ParseFloat(s, 64)
		for i, r := range routers {
			for _, v := range []any{s, []byte(s), Hex(s), Decimal(s), number} {
				found, narrowed := r.Find(v)
				stored, known := r.Store(v)
				fits := len(s) < 4 && !strings.ContainsAny(s, "eE") && vectors[i].key.DataType != "enum"
				if fits && narrowed && known && found != stored {
					t.Errorf("%#v in %v is stored in shard %d and looked for in %d", v, vectors[i].key, stored, found)
				}
			}
		}
	})
}

func BenchmarkFind(b *testing.B) {
	for _, v := range vectors {
		r := newRouter(b, Rule{Shards: 16}, v.key)
		b.Run(v.key.DataType+" "+v.key.Collation, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				r.Find(v.value)
			}
		})
	}
}
