package shardmysql

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/shardmysql/shardmysql/idgen"
)

func TestConfigIDs(t *testing.T) {
	t.Setenv("WORKER", "0")
	l, err := resolveDSN(configHome + "?" + configParamFor(t, `
databases: {b: "app@tcp(db2)/b"}
ids:
  snowflake: {epoch: 1577836800000, datacenter_bits: 5, datacenter: 2, worker: "${WORKER}", lease: 30s}
  wide: {type: Snowflake, timeBits: 40, workerBits: 14, sequenceBits: 8}
  instagram: {epoch: 2020-01-01}
  short: {type: sequence, start: 10, step: 5, block: 20}
  ticket: {servers: [home, b, "app:a,b@tcp(db3)/c"]}
  serial: {type: pattern, pattern: "A{n:3}", zone: Asia/Tokyo}
tables:
  a: {key: id, shards: 2, id: Short}
  b: {key: id, shards: 2, id: uuidv7}
`))
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]idgen.Spec{
		"snowflake": {Type: "snowflake", Epoch: time.UnixMilli(1577836800000), DatacenterBits: 5, Datacenter: 2, Worker: new(0), Lease: 30 * time.Second},
		"wide":      {Type: "snowflake", TimeBits: 40, WorkerBits: 14, SequenceBits: 8},
		"instagram": {Type: "instagram", Epoch: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)},
		"short":     {Type: "sequence", Name: "short", Start: 10, Step: 5, Block: 20},
		"ticket":    {Type: "ticket", Servers: []string{configHome, "app@tcp(db2)/b", "app:a,b@tcp(db3)/c"}},
		"serial":    {Type: "pattern", Pattern: "A{n:3}", Zone: "Asia/Tokyo"},
	}
	if !reflect.DeepEqual(l.IDs, want) || l.Tables["a"].ID != "short" {
		t.Errorf("got %+v", l.IDs)
	}
}

func TestConfigIDErrors(t *testing.T) {
	for text, want := range map[string]string{
		"tables: {t: {key: id, shards: 2, id: uuid7}}":                     `did you mean "uuidv7"`,
		"tables: {t: {key: id, shards: 2, id: pattern}}":                   "in an entry under ids",
		"ids: {short: {}}\ntables: {t: {key: id, shards: 2, id: shrot}}":   `did you mean "short"`,
		"ids:\n  a: {type: sequense}":                                      `shards.yaml:2: id "a": type is "sequense"`,
		"ids: {a: {step: 2}}":                                              "snowflake has no setting step",
		"ids: {a: {stepp: 2}}":                                             `did you mean "step"`,
		"ids: {a: {type: sequence, start: 0}}":                             "from 1 up",
		"ids: {a: {epoch: 1577836800}}":                                    "not seconds",
		"ids: {a: {epoch: yesterday}}":                                     "Unix milliseconds",
		"ids: {a: {lease: 30}}":                                            "such as 30s",
		"ids: {a: {}, a: {}}":                                              "twice",
		"ids: {none: {}}":                                                  "rename it",
		"ids: {Short: {}}":                                                 "lower-case",
		"ids: {ticket: {servers: [home, nowhere]}}":                        "server 2 is not the alias",
		`ids: {ticket: {servers: "app:hunter2@tcp(db)/t?strict=true"}}`:    "server 1 is not the alias",
		`ids: {ticket: {servers: ["app:hunter2@tcp(db)/", "/elsewhere"]}}`: "server 1 is not a DSN with a database",
	} {
		_, err := resolveDSN(configHome + "?" + configParamFor(t, text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
