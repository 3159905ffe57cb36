package main

import (
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"
	"github.com/spf13/cobra"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/idgen"
	"github.com/shardmysql/shardmysql/internal/ids"
)

func typeUsage() string {
	return "an entry under ids: in the config, or one of " + strings.Join(idgen.Types(), ", ")
}

// idFlags are the settings of a scheme that the config has no entry for.
type idFlags struct {
	global   *globalFlags
	settings idgen.Spec
	shard    int
}

func (f *idFlags) register(cmd *cobra.Command) {
	flags, s := cmd.Flags(), &f.settings
	flags.SortFlags = false
	flags.Func("epoch", "snowflake, instagram: the `time` 0, in RFC 3339 or Unix milliseconds", func(text string) (err error) {
		s.Epoch, err = ids.ParseEpoch(text)
		return err
	})
	flags.IntVar(&s.TimeBits, "time-bits", 0, "snowflake: bits of milliseconds (default 41)")
	flags.IntVar(&s.DatacenterBits, "datacenter-bits", 0, "snowflake: bits of datacenter, taken from the worker's")
	flags.IntVar(&s.WorkerBits, "worker-bits", 0, "snowflake: bits of worker (default 10)")
	flags.IntVar(&s.SequenceBits, "sequence-bits", 0, "snowflake: bits of sequence (default 12)")
	flags.IntVar(&s.Datacenter, "datacenter", 0, "snowflake: the datacenter's number")
	flags.Func("worker", "snowflake: a fixed worker `number`, which needs no database (default leased)", func(text string) error {
		worker, err := strconv.Atoi(text)
		s.Worker = &worker
		return err
	})
	flags.IntVar(&f.shard, "shard", 0, "instagram: the logical shard")
	flags.StringVar(&s.Name, "name", "", `sequence: its name, or that of a table with id: sequence (default "default")`)
	flags.Int64Var(&s.Start, "start", 0, "sequence, ticket, pattern: the lowest value (default 1)")
	flags.Int64Var(&s.Step, "step", 0, "sequence: the distance between IDs (default 1)")
	flags.StringArrayVar(&s.Servers, "server", nil, "ticket: a server's DSN or alias; repeat it for each (default home)")
	flags.StringVar(&s.Pattern, "pattern", "", "pattern: the rule, such as ORD-{YYYY}{MM}{DD}-{n:6}")
	flags.StringVar(&s.Zone, "zone", "", "pattern: the time zone of its date (default UTC)")
}

// specs returns the Spec of each type, and the config, whose DSN may be empty.
func (f *idFlags) specs(names ...string) (shardmysql.Config, map[string]idgen.Spec, error) {
	config, err := f.global.config()
	if err != nil && !errors.Is(err, errNoDSN) {
		return config, nil, err
	}
	specs := map[string]idgen.Spec{}
	for _, name := range names {
		if specs[name], err = f.spec(config, name); err != nil {
			return config, nil, err
		}
	}
	return config, specs, nil
}

func (f *idFlags) spec(config shardmysql.Config, name string) (idgen.Spec, error) {
	spec, named := ids.Entry(name, config.IDs)
	if !named {
		spec = f.settings
		spec.Type = name
	} else if !reflect.ValueOf(f.settings).IsZero() {
		return spec, fmt.Errorf("%s has its settings in the config; remove them from the command line", name)
	}
	spec.Shard = f.shard
	dsns := map[string]string{"home": config.DSN}
	for alias, database := range config.Databases {
		dsns[alias] = database.DSN
	}
	spec.Servers = ids.ServerDSNs(spec.Servers, dsns)
	return spec, spec.Validate()
}

// openIDs are generators by type, with the pool that they use, if any.
type openIDs struct {
	generators map[string]idgen.Generator
	home       *sql.DB
}

func (f *idFlags) open(names ...string) (*openIDs, error) {
	config, specs, err := f.specs(names...)
	if err != nil {
		return nil, err
	}
	opened := &openIDs{generators: map[string]idgen.Generator{}}
	for name, spec := range specs {
		if err := opened.add(name, spec, config.DSN); err != nil {
			return nil, errors.Join(err, opened.Close())
		}
	}
	return opened, nil
}

func (o *openIDs) add(name string, spec idgen.Spec, dsn string) (err error) {
	switch {
	case spec.NeedsDatabase() && dsn == "":
		return fmt.Errorf("%s IDs are kept unique by MySQL: %w", name, errNoDSN)
	case o.home == nil && dsn != "" && (spec.NeedsDatabase() || spec.Worker != nil):
		if o.home, err = openHome(dsn); err != nil {
			return err
		}
	}
	generator, err := idgen.New(o.home, spec)
	if err == nil {
		o.generators[name] = generator
	}
	return err
}

func openHome(dsn string) (*sql.DB, error) {
	options, err := mysql.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	delete(options.Params, "autocommit") // a reservation must be committed before it is used
	connector, err := mysql.NewConnector(options)
	if err != nil {
		return nil, err
	}
	const connections = 8
	home := sql.OpenDB(connector)
	home.SetMaxOpenConns(connections)
	home.SetMaxIdleConns(connections)
	return home, nil
}

func (o *openIDs) Close() error {
	var errs []error
	for _, generator := range o.generators {
		errs = append(errs, generator.Close())
	}
	if o.home != nil {
		errs = append(errs, o.home.Close())
	}
	return errors.Join(errs...)
}
