package shardmysql

import (
	"database/sql/driver"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/shardmysql/shardmysql/internal/layout"
)

const (
	configHome  = "app:hunter2@tcp(db1:3306)/shop"
	cleanConfig = `databases:
  a: ${A_DSN}
  b: app:${PW}@tcp(db2:3306)/shop_b
tables:
  orders: {key: user_id, by: mod, shards: 16, databases: [a, b], unique: trusted}
  products: {key: sku, shards: 4, databases: [b], id: none, foreignKeys: unenforced}
  regions: {broadcast: true}
gatherLimit: 2MB
`
)

func resolveDSN(dsn string) (*layout.Layout, error) {
	c, err := ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	return c.resolve()
}

func configParamFor(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "shards.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return "shardConfig=" + url.QueryEscape(path)
}

func TestConfigFileSpellings(t *testing.T) {
	t.Setenv("A_DSN", "app:hunter2@tcp(db1)/shop_a\n")
	t.Setenv("PW", `a: #'"/?${X}@`)
	param := configParamFor(t, cleanConfig)
	want, err := resolveDSN(configHome + "?timeTruncate=1s&" + param)
	if err != nil {
		t.Fatal(err)
	}
	if len(want.Servers) != 2 || want.Databases["a"] != (layout.Database{Alias: "a", Name: "shop_a"}) || want.Databases["b"].Server != 1 ||
		want.GatherLimit != 2<<20 || want.TimeTruncate != time.Second || !want.Tables["orders"].TrustUnique ||
		!want.Tables["products"].UnenforcedForeignKeys || want.Tables["regions"].Fingerprint() != "broadcast databases=home,a,b" {
		t.Fatalf("layout: %+v", want)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(cleanConfig)
	params := []string{strings.ReplaceAll(param, "%2F", "/")}
	for _, text := range []string{
		utf16, "\ufeff" + strings.ReplaceAll(cleanConfig, "\n", "\r\n"), "---\n" + cleanConfig + "---\n",
		strings.NewReplacer("16", `"16"`, "key", "Key", "mod", "MOD", "[b]", "b", "true", "Yes, id: ", "foreignKeys", "foreign_keys").Replace(cleanConfig),
		strings.NewReplacer("orders: ", "orders: &o ", "{key: sku", "{<<: *o, by: hash, unique: checked, key: sku").Replace(cleanConfig),
	} {
		params = append(params, configParamFor(t, text))
	}
	for i, param := range params {
		if got, err := resolveDSN(configHome + "?" + param); err != nil || !reflect.DeepEqual(got.Tables, want.Tables) {
			t.Errorf("spelling %d reads differently: %v", i, err)
		}
	}
}

func TestConfigErrors(t *testing.T) {
	table := func(fields string) string {
		return configHome + "?" + configParamFor(t, "tables:\n  orders: {"+fields+"}")
	}
	database := func(line string) string { return configHome + "?" + configParamFor(t, "databases:\n  "+line) }
	for dsn, want := range map[string]string{
		table("key: id, shard: 4"):                                                       `did you mean "shards"`,
		table("shards: 4"):                                                               `shards.yaml:2: table "orders": no key`,
		table("key: id, shards: 4097"):                                                   "1 to 4096",
		table("key: id, shards: 4, Shards: 8"):                                           "shards twice",
		table("key: id, shards:4"):                                                       "put a space",
		table("key: id, shards: 2, name: orders"):                                        "add %d",
		table("key: id, shards: 2, name: o_%s"):                                          "not a pattern",
		table("key: id, shards: 2, id: snowflak"):                                        `did you mean "snowflake"`,
		table("key: id, by: rang, shards: 2"):                                            "use hash or mod",
		table("key: id, by: range"):                                                      "needs bounds",
		table("key: id, by: range, bounds: [2, 1]"):                                      "rising order",
		table("key: id, by: range, bounds: [1, 2024-01-01]"):                             "rising order",
		table("key: id, by: range, bounds: [1], shards: 3"):                              "make 2 shards",
		table("key: id, shards: 2, bounds: [1]"):                                         "for by: range",
		table("key: at, by: time"):                                                       "day, month or year",
		table("key: at, by: time, period: day, shards: 4"):                               "remove shards",
		table("key: at, by: time, period: day, name: o_%Y%m"):                            "%Y%m%d",
		table("key: at, by: time, period: day, zone: Mars/Olympus"):                      "unknown time zone",
		table("key: at, by: time, period: day, zone: '+08:00'"):                          "not by its offset",
		table("key: at, by: time, period: day, zone: UTC") + "&loc=Local":                "storedIn",
		table("key: at, by: time, period: day, id: instagram"):                           "id: snowflake",
		table("key: at, by: time, period: year") + "&shard=orders_2024:id:2":             `taken by table "orders_2024"`,
		table("key: id, by: shardingsphere-hash-mod, shards: 2"):                         "set javaType",
		table("key: id, places: [home.a, home.A]"):                                       "twice",
		table("key: id, places: [a]"):                                                    "has no database",
		table("key: id, places: [x.a]"):                                                  "unknown database",
		table("key: id, databases: [home], locations: [2, 2]"):                           "2 counts for 1 databases",
		database("a: {dsn: 'u:hunter2@tcp(db2)/a', replicas: ['u:hunter2@tcp(db3)/b']}"): `database "a": replica 1: its DSN must name the same database`,
		configHome + "?shardScatter=refus":                                               `did you mean "refuse"`,
		table("broadcast: true, key: id"):                                                "copied whole",
		table("key: id, shards: 2, databases: " + configHome):                            "unknown database",
		database("a: ${UNSET_DSN}"):                                                      `shards.yaml:2: database "a": the environment variable UNSET_DSN is not set`,
		database("a: root:hunter2@tcp(db1)/shop"):                                        `same database as "home"`,
		database("a: app:hunter2@tcp(db2)/a?parseTime=true"):                             `"parseTime" differs from home's`,
		database("a: app:hunter2@tcp(db2)/"):                                             "names no database",
		database("a: [" + configHome + "]"):                                              "single value",
		database("a:" + configHome):                                                      "space after each colon",
		database("home: " + configHome):                                                  "own database",
		configHome + "?" + configParamFor(t, "# nothing"):                                "is empty",
		configHome + "?shardConfig=/home/me@work/s.yaml":                                 "url.QueryEscape",
		configHome + "?shard=orders:id":                                                  "table:key:shards",
		configHome + "?shard=t:id:2,t:id:2":                                              "twice",
		configHome + "?shard=t:id:2,T:id:2":                                              "only in case",
		configHome + "?shard=t:id:2,t_1:id:2":                                            `taken by table "t_1"`,
		configHome + "?shard=" + strings.Repeat("t", 63) + ":id:2":                       "64 characters",
		configHome + "?shards=t:id:2":                                                    `did you mean "shard"`,
		configHome + "?strict=true":                                                      "strict",
		configHome + "?parseTime=maybe":                                                  `"parseTime"`,
		"app:hunter2@tcp(db1)/?shard=t:id:2":                                             "names no database",
		"app:hunter2/shop":                                                               "malformed",
		"app:hunter2(db1)/shop":                                                          "malformed",
		"app:a/b?parseTime=hunter2@tcp(db1)":                                             "parseTime",
	} {
		_, err := resolveDSN(dsn)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q and no password", dsn, err, want)
		}
	}
}

func TestConfigInheritance(t *testing.T) {
	home, _ := parseMySQLDSN(configHome + "?parseTime=1&tls=true&timeout=1s&readTimeout=2s&time_zone=%27%2B00%3A00%27&tinyInt1IsBool=true")
	got, err := inheritDSN("b:pw@tcp(db2)/b?parseTime=true&readTimeout=0s", home)
	if err != nil {
		t.Fatal(err)
	}
	if want := "b:pw@tcp(db2:3306)/b?parseTime=true&tinyInt1IsBool=true&timeout=1s&time_zone=%27%2B00%3A00%27"; got.FormatDSN() != want {
		t.Errorf("got %s, want %s", got.FormatDSN(), want)
	}
}

func TestConfigReplicasAndScatter(t *testing.T) {
	param := configParamFor(t, `
replicas: r:a,b@tcp(db3)/shop
scatter: refuse
databases:
  a: {dsn: "app:hunter2@tcp(db1)/shop_a", replicas: ["r@tcp(db3)/shop_a", "r@tcp(db4)/shop_a"]}`)
	l, err := resolveDSN(configHome + "?" + param)
	if err != nil || len(l.Replicas["home"]) != 1 || len(l.Replicas["a"]) != 2 || !l.RefuseScatter || len(l.Servers) != 1 {
		t.Errorf("got %+v, %v", l, err)
	}
	if l, err = resolveDSN(configHome + "?shardScatter=allow&" + param); err != nil || l.RefuseScatter {
		t.Errorf("the DSN does not override the file: %v", err)
	}
}

func TestConfigConnectors(t *testing.T) {
	type own struct{ driver.Connector }
	c := Config{Connector: &own{}, Databases: map[string]Database{"a": {DSN: "/shop_a", Connector: &own{}}}, Tables: map[string]Table{"t": {Key: "id", Shards: 2}}}
	l, err := c.resolve()
	if err != nil || len(l.Servers) != 2 || l.Servers[0].Connector != c.Connector || l.Databases["home"].Name != "" || l.Databases["a"].Name != "shop_a" {
		t.Errorf("got %+v, %v", l, err)
	}
}

func FuzzParseDSN(f *testing.F) {
	f.Add("p/a?s&s@", "tcp(db1)/shop?shard=t:id:2&loc=UTC")
	f.Add("", "unix(/tmp/s)/?strict=1")
	f.Fuzz(func(t *testing.T, password, rest string) {
		if strings.Contains(password+rest, configParam) || strings.Contains(rest, "@") {
			return // would read arbitrary files, or move the password's end
		}
		dsn := "app:" + password + "hunter2@" + rest
		if _, err := resolveDSN(dsn); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: the password is in %q", dsn, err)
		}
	})
}

func FuzzConfigFile(f *testing.F) {
	f.Add([]byte(strings.ReplaceAll(cleanConfig, "${", "x@/")))
	f.Add([]byte("tables: &t {<<: *t, a: {key: k, shards: 2, name: a%02d}}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		c := Config{DSN: configHome}
		err := configFile{"shards.yaml", &c}.read(data)
		if err == nil {
			_, err = c.resolve()
		}
		if err != nil && !strings.Contains(err.Error(), "shards.yaml") {
			t.Errorf("the file is not named in %q", err)
		}
	})
}
