package ids

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/idgen"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

func TestMain(m *testing.M) { mysqltest.Main(m) }

// constant is a plug-in that gives one ID for ever.
type constant struct {
	id    idgen.ID
	shape idgen.Shape
}

func (c constant) Shape() idgen.Shape { return c.shape }
func (constant) Close() error         { return errors.New("a plug-in is its owner's to close") }

func (c constant) Fill(_ context.Context, dst []idgen.ID) error {
	for i := range dst {
		dst[i] = c.id
	}
	return nil
}

func newSet(t *testing.T, named map[string]idgen.Spec) (*Set, *sql.DB) {
	db := mysqltest.Open(t, "mysql", mysqltest.Shared(t, 0).NewDatabase(t))
	set := NewSet(db, named)
	t.Cleanup(func() {
		if err := set.Close(); err != nil {
			t.Error(err)
		}
	})
	return set, db
}

func column(dataType string, length int64) Column {
	dataType, unsigned := strings.CutSuffix(dataType, " unsigned")
	return Column{Name: "id", DataType: dataType, Unsigned: unsigned, Length: length}
}

func source(t *testing.T, set *Set, target Target) *Source {
	t.Helper()
	src, err := set.For(target)
	if err != nil {
		t.Fatal(err)
	}
	return src
}

func fill(t *testing.T, src *Source, n int, shards []int) (ids []driver.Value, consecutive bool) {
	t.Helper()
	ids = make([]driver.Value, n)
	consecutive, err := src.Fill(t.Context(), ids, shards)
	if err != nil {
		t.Fatal(err)
	}
	return ids, consecutive
}

func execute(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			t.Fatal(err)
		}
	}
}

func TestCheck(t *testing.T) {
	// Nothing listens there: a check that did I/O would fail.
	network := mysqltest.NewNetwork()
	network.RefuseDials(true)
	set := NewSet(mysqltest.Open(t, "mysql", network.DSN(mysqltest.Shared(t, 0).DSN())), map[string]idgen.Spec{
		"serial": {Type: "pattern", Pattern: "ORD-{YYYY}{MM}{DD}-{n:6}"},
		"tiny":   {TimeBits: 20, WorkerBits: 6, SequenceBits: 6},
	})
	for _, c := range []struct {
		scheme string
		column Column
		want   string
	}{
		{"", column("bigint", 0), ""},
		{"", column("bigint unsigned", 0), ""},
		{"", column("int", 0), "column id is INT and cannot hold snowflake IDs: make it BIGINT, or set the table's id: to sequence"},
		{"", column("varchar", 40), "is VARCHAR(40) and cannot hold"},
		{"tiny", column("int unsigned", 0), ""},
		{"tiny", column("int", 0), "make it BIGINT"},
		{"instagram", column("int unsigned", 0), "is INT UNSIGNED"},
		{"sequence", column("tinyint", 0), ""},
		{"ticket", column("double", 0), "make it BIGINT"},
		{"uuidv7", column("char", 36), ""},
		{"uuidv7", column("uuid", 0), ""},
		{"uuidv7", column("binary", 16), ""},
		{"uuidv7", column("binary", 17), "make it CHAR(36) or BINARY(16)"},
		{"uuidv4", column("varchar", 35), "make it CHAR(36) or BINARY(16)"},
		{"uuidv1", column("bigint", 0), "make it CHAR(36) or BINARY(16)"},
		{"objectid", column("varbinary", 11), "make it CHAR(24) or BINARY(12)"},
		{"hibernate", column("uuid", 0), "make it CHAR(32) or BINARY(16)"},
		{"serial", column("varchar", 19), ""},
		{"serial", column("varchar", 18), "make it VARCHAR(19)"},
		{"pattern", column("varchar", 30), "exactly one counter"},
		{"ulid", column("char", 26), `unknown id "ulid": define it under ids:, or use one of serial, tiny, snowflake,`},
	} {
		err := set.Check(Target{Table: "orders", Scheme: c.scheme, Column: c.column, Shards: 4})
		if text := fmt.Sprint(err); (err == nil) != (c.want == "") || !strings.Contains(text, c.want) || err != nil && !strings.HasPrefix(text, "table orders: ") {
			t.Errorf("%s into %+v: got %v, want %q", c.scheme, c.column, err, c.want)
		}
	}
	if err := set.Check(Target{Scheme: "instagram", Column: column("bigint", 0), Shards: 8193}); err == nil {
		t.Error("instagram took 8193 shards")
	}
	if err := set.Close(); err != nil {
		t.Error(err)
	}
}

func TestArguments(t *testing.T) {
	hexShape := idgen.Shape{Chars: 5, Bytes: 2}
	for _, c := range []struct {
		generator constant
		column    Column
		want      driver.Value // or a part of the error
	}{
		{constant{idgen.ID{Int: 127}, idgen.Shape{}}, column("tinyint", 0), int64(127)},
		{constant{idgen.ID{Int: 128}, idgen.Shape{}}, column("tinyint", 0), "ID 128 is too large for column id, which is TINYINT"},
		{constant{idgen.ID{Int: 255}, idgen.Shape{}}, column("tinyint unsigned", 0), int64(255)},
		{constant{idgen.ID{}, idgen.Shape{}}, column("bigint", 0), "promises a positive integer"},
		{constant{idgen.ID{Text: "ab-01"}, hexShape}, column("char", 5), "ab-01"},
		{constant{idgen.ID{Text: "ab-01"}, hexShape}, column("binary", 2), []byte{0xab, 1}},
		{constant{idgen.ID{Text: "ab"}, hexShape}, column("binary", 2), "promises 2 bytes"},
		{constant{idgen.ID{Text: "abcdef"}, hexShape}, column("char", 5), "too long for column id"},
		{constant{idgen.ID{Text: "éé"}, idgen.Shape{Chars: 2}}, column("varbinary", 3), "too long for column id"},
		{constant{idgen.ID{Int: 1}, hexShape}, column("char", 5), "promises a text"},
	} {
		set := NewSet(nil, map[string]idgen.Spec{"mine": {Generator: c.generator}})
		got := make([]driver.Value, 1)
		consecutive, err := source(t, set, Target{Table: "orders", Scheme: "mine", Column: c.column, Shards: 2}).Fill(t.Context(), got, nil)
		_, integer := c.want.(int64)
		if err != nil && !strings.Contains(err.Error(), fmt.Sprint(c.want)) || err == nil && !reflect.DeepEqual(got[0], c.want) || consecutive != integer {
			t.Errorf("%v into %+v: got %v, consecutive %v, %v; want %v", c.generator.id, c.column, got[0], consecutive, err, c.want)
		}
		if err := set.Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestSnowflakeIsSharedAndHints(t *testing.T) {
	set, db := newSet(t, nil)
	orders := Target{Table: "orders", Column: column("bigint", 0), Shards: 16}
	id, _ := fill(t, source(t, set, orders), 1, []int{11})
	if shard, ok := source(t, NewSet(db, nil), orders).Hint(id[0].(int64)); shard != 11 || !ok {
		t.Errorf("another process guesses shard %d, %v", shard, ok)
	}
	users := source(t, set, Target{Table: "users", Scheme: "snowflake", Column: column("bigint", 0), Shards: 4, IsKey: true})
	if _, ok := users.Hint(id[0].(int64)); ok {
		t.Error("an ID that is the key needs no hint")
	}
	if ids, consecutive := fill(t, users, 65535, nil); !consecutive || ids[65534] != ids[0].(int64)+65534 {
		t.Errorf("got %v to %v, consecutive %v", ids[0], ids[65534], consecutive)
	}
	fill(t, source(t, set, Target{Table: "broadcast", Column: column("bigint", 0)}), 1, []int{0})
	if len(set.opened) != 1 {
		t.Errorf("three tables opened %d generators", len(set.opened))
	}
}

func TestInstagramCountsInEachShardsDatabase(t *testing.T) {
	set, db := newSet(t, nil)
	const odd = "`ids``odd`"
	execute(t, db, "CREATE DATABASE "+odd)
	defer execute(t, db, "DROP DATABASE "+odd)
	src := source(t, set, Target{
		Table: "photos", Scheme: "instagram", Column: column("bigint", 0), Shards: 4,
		Place: func(shard int) (*sql.DB, string, string) { return db, []string{"", odd}[shard%2], "" },
	})
	shards := []int{3, 0, 3, 2}
	ids, consecutive := fill(t, src, 4, shards)
	for i, id := range ids {
		if shard, ok := src.Hint(id.(int64)); shard != shards[i] || !ok || consecutive {
			t.Errorf("row %d: shard %d, %v, consecutive %v", i, shard, ok, consecutive)
		}
	}
	if _, consecutive := fill(t, src, 3, []int{2, 2, 2}); !consecutive {
		t.Error("the IDs of one shard are not consecutive")
	}
	if _, ok := src.Hint(4 << 10); ok {
		t.Error("hinted at a shard that does not exist")
	}
	var name string
	if err := db.QueryRow("SELECT GROUP_CONCAT(name) FROM " + odd + "._shardmysql_counters").Scan(&name); err != nil || name != "instagram/1314220021721/3" {
		t.Errorf("the odd shards' database counts %q, %v", name, err)
	}
}

func TestCountersStartAboveExistingRows(t *testing.T) {
	set, db := newSet(t, map[string]idgen.Spec{"tens": {Type: "sequence", Start: 10, Step: 10}})
	execute(t, db,
		"CREATE TABLE old_0 (id BIGINT UNSIGNED PRIMARY KEY)", "CREATE TABLE old_1 LIKE old_0",
		"CREATE TABLE new_0 LIKE old_0", "CREATE TABLE new_1 LIKE old_0",
		"INSERT INTO old_0 VALUES (4), (18446744073709551615)", "INSERT INTO old_1 VALUES (7), (701)")
	for _, c := range []struct {
		table, scheme string
		first         int64
		consecutive   bool
	}{
		{"old", "sequence", 702, true},
		{"new", "sequence", 1, true}, // each table has its own
		{"new", "tens", 10, false},
		{"old", "tens", 710, false}, // an entry is one sequence for all its tables
		{"new", "tens", 730, false},
		{"old", "ticket", 702, true},
	} {
		ids, consecutive := fill(t, source(t, set, Target{
			Table: c.table, Scheme: c.scheme, Column: column("bigint unsigned", 0), Shards: 2, IsKey: true,
			Place: func(shard int) (*sql.DB, string, string) { return db, "", fmt.Sprint(c.table, "_", shard) },
		}), 2, nil)
		if ids[0] != c.first || consecutive != c.consecutive {
			t.Errorf("%s in %s: got %v, consecutive %v", c.scheme, c.table, ids, consecutive)
		}
	}
}

func TestCountersFollowExplicitIDs(t *testing.T) {
	set, db := newSet(t, nil)
	execute(t, db, "CREATE TABLE t (id BIGINT PRIMARY KEY)")
	for scheme, counts := range map[string]bool{"sequence": true, "ticket": true, "snowflake": false} {
		src := source(t, set, Target{
			Table: "t", Scheme: scheme, Column: column("bigint", 0), Shards: 1,
			Place: func(int) (*sql.DB, string, string) { return db, "", "t" },
		})
		fill(t, src, 1, nil)
		src.Observe(40)
		if ids, _ := fill(t, src, 1, nil); (ids[0] == int64(41)) != counts || src.Predictable() != counts {
			t.Errorf("%s: %v after 40, predictable %v", scheme, ids[0], src.Predictable())
		}
	}
}
