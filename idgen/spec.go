package idgen

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// A Spec is a scheme with its settings: an entry under ids: in the driver's
// config. The zero Spec is Twitter's snowflake with leased workers. A setting
// that the scheme does not have is an error.
type Spec struct {
	// Type is one of [Types]. The default is snowflake.
	Type string `yaml:"type,omitempty"`

	// Epoch is the time 0 of snowflake and instagram; by default Twitter's and Instagram's.
	Epoch time.Time `yaml:"epoch,omitempty"`
	// The widths of a snowflake's fields. They default to 41, 0, 10 and 12, or to
	// 41, 0, 5 and 7 for snowflake53. DatacenterBits come out of the default WorkerBits.
	TimeBits       int `yaml:"timeBits,omitempty"`
	DatacenterBits int `yaml:"datacenterBits,omitempty"`
	WorkerBits     int `yaml:"workerBits,omitempty"`
	SequenceBits   int `yaml:"sequenceBits,omitempty"`
	// Datacenter is the value of a snowflake's datacenter field.
	Datacenter int `yaml:"datacenter,omitempty"`
	// Worker fixes a snowflake's worker number. By default any free one is leased.
	Worker *int `yaml:"worker,omitempty"`
	// Lease is how far ahead a snowflake reserves its worker: 10 s by default.
	Lease time.Duration `yaml:"lease,omitempty"`

	// Shard is instagram's logical shard. The driver sets it for each row.
	Shard int `yaml:"-"`
	// Database holds instagram's counter, if it is not the pool's default one.
	Database string `yaml:"-"`

	// Name tells one sequence from another. The driver defaults it to the name of
	// the ids: entry or else of the table; elsewhere the default is "default".
	Name string `yaml:"name,omitempty"`
	// Start is the lowest value of a sequence, ticket or pattern counter: 1 by default.
	Start int64 `yaml:"start,omitempty"`
	// Step is the distance between a sequence's IDs: 1 by default.
	Step int64 `yaml:"step,omitempty"`
	// Block is how many IDs a sequence reserves at a time. By default it follows demand.
	Block int64 `yaml:"block,omitempty"`

	// Servers are the DSNs of the ticket servers, in the same order in every
	// process. By default the database given to [New] is the only one.
	Servers []string `yaml:"servers,omitempty"`

	// Pattern is the rule of a serial number, such as "ORD-{YYYY}{MM}{DD}-{n:6}".
	// It may hold {YYYY}, {YY}, {MM}, {DD}, {hh}, {mm} and {ss}, and must hold one
	// counter {n:DIGITS}, which restarts whenever the rest of the text changes.
	Pattern string `yaml:"pattern,omitempty"`
	// Zone is the IANA time zone of a pattern's date: UTC by default.
	Zone string `yaml:"zone,omitempty"`

	// Generator plugs in your own scheme, and excludes all other settings.
	// It stays yours to close.
	Generator Generator `yaml:"-"`
}

// A scheme is what this package knows of one Type.
type scheme struct {
	name     string
	settings string           // the fields of Spec that it reads
	check    func(Spec) error // nil if any values will do
	needsDB  func(Spec) bool
	open     func(*sql.DB, Spec) (Generator, error)
	decode   func(Spec, string) ([]Field, error)
}

func schemes() []scheme {
	always, never := func(Spec) bool { return true }, func(Spec) bool { return false }
	leased := func(s Spec) bool { return s.Worker == nil }
	homeOnly := func(s Spec) bool { return len(s.Servers) == 0 }
	openSnowflake := func(db *sql.DB, s Spec) (Generator, error) { return NewSnowflake(db, s) }
	const snowflake = "Epoch TimeBits DatacenterBits WorkerBits SequenceBits Datacenter Worker Lease"
	return []scheme{
		{"snowflake", snowflake, checkSnowflake, leased, openSnowflake, decodeSnowflake},
		{"snowflake53", snowflake, checkSnowflake, leased, openSnowflake, decodeSnowflake},
		{"instagram", "Epoch Shard Database", checkInstagram, always, openInstagram, decodeInstagram},
		{"ticket", "Servers Start", checkTicket, homeOnly, openTicket, decodeTicket},
		{"sequence", "Name Start Step Block", checkSequence, always, openSequence, decodeSequence},
		{"uuidv1", "", nil, never, openUUIDv1, decodeUUID},
		{"uuidv4", "", nil, never, openUUIDv4, decodeUUID},
		{"uuidv7", "", nil, never, openUUIDv7, decodeUUID},
		{"objectid", "", nil, never, openObjectID, decodeObjectID},
		{"hibernate", "", nil, never, openHibernate, decodeHibernate},
		{"pattern", "Pattern Zone Start", checkPattern, always, openPattern, decodePattern},
	}
}

// Types lists the names of the built-in schemes.
func Types() []string {
	var names []string
	for _, s := range schemes() {
		names = append(names, s.name)
	}
	return names
}

// New returns the generator that spec describes. It does no I/O. db holds the
// state that processes share, and may be nil unless [Spec.NeedsDatabase].
func New(db *sql.DB, spec Spec) (Generator, error) {
	s, err := spec.resolve()
	if err != nil {
		return nil, err
	}
	if db == nil && s.needsDB(spec) {
		return nil, fmt.Errorf("idgen: %s needs a database to keep its IDs unique", s.name)
	}
	return s.open(db, spec)
}

// Validate reports an unknown type or a bad setting. It does no I/O.
func (s Spec) Validate() error {
	_, err := s.resolve()
	return err
}

// NeedsDatabase reports whether [New] must be given a database for this valid Spec.
func (s Spec) NeedsDatabase() bool {
	found, err := s.resolve()
	return err == nil && found.needsDB(s)
}

func (s Spec) scheme() string {
	if s.Generator != nil {
		return "plug-in"
	}
	return cmp.Or(s.Type, "snowflake")
}

func (s Spec) resolve() (scheme, error) {
	found, all := pluginScheme(), schemes()
	if s.Generator == nil {
		i := slices.IndexFunc(all, func(known scheme) bool { return known.name == s.scheme() })
		if i < 0 {
			return scheme{}, fmt.Errorf("idgen: unknown type %q: use one of %s", s.Type, strings.Join(Types(), ", "))
		}
		found = all[i]
		found.settings += " Type"
	}
	for field, value := range reflect.ValueOf(s).Fields() {
		if !value.IsZero() && !slices.Contains(strings.Fields(found.settings), field.Name) {
			key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			return scheme{}, fmt.Errorf("idgen: %s has no setting %s: remove it", found.name, cmp.Or(strings.Trim(key, "-"), field.Name))
		}
	}
	if s.Start < 0 {
		return scheme{}, fmt.Errorf("idgen: %s: start must be positive, not %d", found.name, s.Start)
	}
	if found.check != nil {
		if err := found.check(s); err != nil {
			return scheme{}, fmt.Errorf("idgen: %s: %w", found.name, err)
		}
	}
	return found, nil
}

func pluginScheme() scheme {
	return scheme{
		name: "plug-in", settings: "Generator",
		needsDB: func(Spec) bool { return false },
		open:    func(_ *sql.DB, s Spec) (Generator, error) { return s.Generator, nil },
		decode:  func(Spec, string) ([]Field, error) { return nil, errors.New("only its author knows its fields") },
	}
}

func (s Spec) epochOr(millis int64) int64 {
	if s.Epoch.IsZero() {
		return millis
	}
	return s.Epoch.UnixMilli()
}
