package shardmysql

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/shardmysql/shardmysql/idgen"
	"github.com/shardmysql/shardmysql/internal/ids"
	"github.com/shardmysql/shardmysql/router"
)

// noIDs is the id: setting of a table whose IDs the application gives.
const noIDs = "none"

// The name of a sequence's entry is stored, and id: ignores case.
var idNameSyntax = regexp.MustCompile(`^[a-z0-9_.-]{1,64}$`)

// resolveIDs checks the named generators and returns copies of them, with their
// ticket servers as DSNs.
func (c Config) resolveIDs() (map[string]idgen.Spec, error) {
	specs := map[string]idgen.Spec{}
	for _, name := range slices.Sorted(maps.Keys(c.IDs)) {
		var err error
		if specs[name], err = c.resolveID(name); err != nil {
			return nil, c.errorAt(entry{idEntry, name}, fmt.Errorf("id %s: %w", shown(name), err))
		}
	}
	return specs, nil
}

func (c Config) resolveID(name string) (idgen.Spec, error) {
	spec, _ := ids.Entry(name, c.IDs)
	if name == noIDs || !idNameSyntax.MatchString(name) {
		return spec, errors.New("a name is up to 64 lower-case letters, digits, dots, dashes and underscores, and is not none; rename it")
	}
	if err := checkChoice("type", spec.Type, idgen.Types()...); err != nil {
		return spec, err
	}
	if spec.Shard != 0 || spec.Database != "" {
		return spec, errors.New("the driver sets Shard and Database for each row; remove them")
	}
	if spec.Worker != nil {
		spec.Worker = new(*spec.Worker)
	}
	databases := map[string]Database{router.Home: {DSN: c.DSN, Connector: c.Connector}}
	maps.Copy(databases, c.Databases)
	dsns := map[string]string{}
	for alias, database := range databases {
		if database.Connector == nil {
			dsns[alias] = database.DSN
		}
	}
	spec.Servers = ids.ServerDSNs(spec.Servers, dsns)
	for i, dsn := range spec.Servers {
		if _, err := parseMySQLDSN(dsn); err != nil {
			return spec, fmt.Errorf("server %d is not the alias of a database that is reached by DSN, nor a DSN: %w", i+1, err)
		}
	}
	return spec, spec.Validate()
}

// checkID checks a table's id: setting.
func checkID(id string, entries map[string]idgen.Spec) error {
	if err := checkChoice("id", id, append(ids.Names(entries), noIDs)...); err != nil {
		return err
	}
	// Some schemes cannot do without settings.
	if spec, named := ids.Entry(strings.ToLower(id), entries); !named {
		if err := spec.Validate(); err != nil {
			return fmt.Errorf("%w, in an entry under ids", err)
		}
	}
	return nil
}

func (f configFile) id(key, value *yaml.Node) error {
	var s idgen.Spec
	what := "id " + shown(key.Value)
	err := f.fields(value, what, map[string]func(*yaml.Node) error{
		"type":           into(f, &s.Type, what+": type", parseLower),
		"epoch":          into(f, &s.Epoch, what+": epoch", ids.ParseEpoch),
		"timeBits":       into(f, &s.TimeBits, what+": timeBits", parseCount),
		"datacenterBits": into(f, &s.DatacenterBits, what+": datacenterBits", parseCount),
		"workerBits":     into(f, &s.WorkerBits, what+": workerBits", parseCount),
		"sequenceBits":   into(f, &s.SequenceBits, what+": sequenceBits", parseCount),
		"datacenter":     into(f, &s.Datacenter, what+": datacenter", parseCount),
		"worker":         into(f, &s.Worker, what+": worker", parseWorker),
		"lease":          into(f, &s.Lease, what+": lease", parseLease),
		"name":           into(f, &s.Name, what+": name", parseText),
		"start":          into(f, &s.Start, what+": start", parsePositive),
		"step":           into(f, &s.Step, what+": step", parsePositive),
		"block":          into(f, &s.Block, what+": block", parsePositive),
		"servers":        func(n *yaml.Node) error { return f.servers(n, what+": servers", &s.Servers) },
		"pattern":        into(f, &s.Pattern, what+": pattern", parseText),
		"zone":           into(f, &s.Zone, what+": zone", parseText),
	})
	if err != nil {
		return err
	}
	if _, taken := f.config.IDs[key.Value]; taken {
		return f.errorf(key, "%s is configured twice; keep one", what)
	}
	if f.config.IDs == nil {
		f.config.IDs = map[string]idgen.Spec{}
	}
	f.config.IDs[key.Value] = s
	f.config.sources[entry{idEntry, key.Value}] = f.source(key)
	return nil
}

// servers is list without its splitting at commas, which a DSN may hold.
func (f configFile) servers(n *yaml.Node, what string, servers *[]string) error {
	if isEmpty(n) {
		return nil
	}
	*servers = make([]string, len(items(n)))
	for i, item := range items(n) {
		if err := into(f, &(*servers)[i], what, parseText)(target(item)); err != nil {
			return err
		}
	}
	return nil
}

func parseLower(s string) (string, error) { return strings.ToLower(s), nil }

func parseWorker(s string) (*int, error) {
	worker, err := parseCount(s)
	return &worker, err
}

func parsePositive(s string) (int64, error) {
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil || n < 1 {
		return 0, errors.New("write a whole number from 1 up, in digits alone")
	}
	return n, nil
}

func parseLease(s string) (time.Duration, error) {
	d, err := time.ParseDuration(s)
	if err != nil {
		return 0, errors.New("write a duration with its unit, such as 30s")
	}
	return d, nil
}
