package idgen

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// The UUIDs are the test vectors of RFC 9562.
func TestDecode(t *testing.T) {
	serial := Spec{Type: "pattern", Pattern: "ORD-{YYYY}{MM}{DD}-{n:6}", Zone: "Asia/Tokyo"}
	for _, c := range []struct {
		spec     Spec
		id, want string
	}{
		{Spec{}, "1212092628029698048", "[{time 2019-12-31T19:26:16.771Z} {worker 327} {sequence 0}]"},
		{Spec{DatacenterBits: 5}, "1212092628029698050", "[{time 2019-12-31T19:26:16.771Z} {datacenter 10} {worker 7} {sequence 2}]"},
		{Spec{Type: "snowflake53", Epoch: time.Unix(0, 0)}, fmt.Sprint(1500<<12 | 3<<7 | 9), "[{time 1970-01-01T00:00:01.5Z} {worker 3} {sequence 9}]"},
		{Spec{Type: "instagram"}, fmt.Sprint(1000<<23 | 1341<<10 | 905), "[{time 2011-08-24T21:07:02.721Z} {shard 1341} {sequence 905}]"},
		{Spec{Type: "ticket", Servers: []string{"/a", "/b"}}, "8", "[{value 8} {server 2}]"},
		{Spec{Type: "sequence", Start: 100, Step: 10}, "120", "[{value 120} {position 3}]"},
		{Spec{Type: "uuidv1"}, "C232AB00-9414-11EC-B3C8-9F6BDECED846", "[{time 2022-02-22T19:22:22Z} {version 1} {clock_sequence 13256} {node 9f6bdeced846}]"},
		{Spec{Type: "uuidv4"}, "919108f752d143209bacf847db4148a8", "[{version 4} {random 919108f752d103201bacf847db4148a8}]"},
		{Spec{Type: "uuidv7"}, "017F22E2-79B0-7CC3-98C4-DC0C0C07398F", "[{time 2022-02-22T19:22:22Z} {version 7} {random 0cc318c4dc0c0c07398f}]"},
		{Spec{Type: "objectid"}, "507f1f77bcf86cd799439011", "[{time 2012-10-17T21:13:27Z} {random bcf86cd799} {machine bcf86c} {process 55193} {counter 4427793}]"},
		{Spec{Type: "hibernate"}, "402880810a0b0c0d018bcfe5687b0002", "[{time 2023-11-14T22:13:20.123Z} {counter 2} {address 192.168.0.1} {process 0a0b0c0d}]"},
		{serial, "ORD-20270102-000123", "[{time 2027-01-01T15:00:00Z} {date 2027-01-02} {counter 123}]"},
		{Spec{Type: "pattern", Pattern: "A.{n:2}"}, "A.07", "[{counter 7}]"},

		{Spec{}, "-1", "at most 63 bits"},
		{Spec{Type: "snowflake53"}, "1212092628029698048", "at most 53 bits"},
		{Spec{Type: "sequence", Step: 10}, "20", "not 1 plus a multiple of 10"},
		{Spec{Type: "uuidv7"}, "919108f7-52d1-4320-9bac-f847db4148a8", "it has version 4"},
		{Spec{Type: "objectid"}, "507f1f77", "want 24 hex digits"},
		{serial, "ORD-20270102-123", "does not match"},
		{serial, "ORD-20271302-000123", "is no date"},
	} {
		fields, err := c.spec.Decode(c.id)
		if err != nil && !strings.Contains(err.Error(), c.want) || err == nil && fmt.Sprint(fields) != c.want {
			t.Errorf("%s %s: got %v, %v; want %s", c.spec.Type, c.id, fields, err, c.want)
		}
	}
}

func TestBadSpecs(t *testing.T) {
	for want, spec := range map[string]Spec{
		`unknown type "ulid": use one of snowflake,`: {Type: "ulid"},
		"snowflake has no setting step":              {Step: 2},
		"uuidv4 has no setting worker":               {Type: "uuidv4", Worker: new(0)},
		"plug-in has no setting type":                {Type: "uuidv4", Generator: &local{}},
		"are more than 63":                           {WorkerBits: 11},
		"are more than 53":                           {Type: "snowflake53", SequenceBits: 8},
		"must be at least 1":                         {DatacenterBits: 10},
		"worker 32 does not fit 5":                   {DatacenterBits: 5, Worker: new(32)},
		"datacenter 1 does not fit 0":                {Datacenter: 1},
		"lease 1ms is too short":                     {Lease: time.Millisecond},
		"snowflake needs a database":                 {},
		"sequence needs a database":                  {Type: "sequence"},
		"shard 8192 is not between":                  {Type: "instagram", Shard: 8192},
		"step -1 is not between":                     {Type: "sequence", Step: -1},
		"start must be positive":                     {Type: "ticket", Start: -1},
		"server 2 is not a DSN":                      {Type: "ticket", Servers: []string{"/a", "app:secret@tcp(db"}},
		"exactly one counter":                        {Type: "pattern"},
		"unmatched brace":                            {Type: "pattern", Pattern: "{n:3}{DD"},
		"unknown field {dd}":                         {Type: "pattern", Pattern: "{dd}{n:3}"},
		"1 to 18 digits":                             {Type: "pattern", Pattern: "{n:19}"},
		"start 100 does not fit":                     {Type: "pattern", Pattern: "{n:2}", Start: 100},
		"unknown time zone Mars":                     {Type: "pattern", Pattern: "{n:2}", Zone: "Mars"},
	} {
		if _, err := New(nil, spec); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Whatever pattern is accepted decodes the serial numbers that it makes.
func FuzzPattern(f *testing.F) {
	f.Add("ORD-{YYYY}{MM}{DD}-{n:6}")
	f.Add(`(\{n:1}{YY}{hh}{mm}{ss}$`)
	f.Fuzz(func(t *testing.T, rule string) {
		spec := Spec{Type: "pattern", Pattern: rule}
		g, err := parsePattern(spec)
		if err != nil {
			return
		}
		before, after := g.around(time.Date(2028, 2, 29, 23, 59, 58, 0, time.UTC))
		if got := field(t, spec, ID{Text: fmt.Sprintf("%s%0*d%s", before, g.digits, 7, after)}, "counter"); got != "7" {
			t.Errorf("counter is %s", got)
		}
	})
}
