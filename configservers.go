package shardmysql

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/router"
)

// resolveDatabases fills in the layout's options, servers and databases. Home is the first alias.
func (c Config) resolveDatabases(l *layout.Layout, aliases []string) error {
	home, err := parseMySQLDSN(c.DSN)
	if err != nil {
		return fmt.Errorf("shardmysql: %w", err)
	}
	if home.DBName == "" && c.Connector == nil && len(c.Tables) > 0 {
		return errors.New("shardmysql: the DSN names no database, and sharding needs one to keep its records in; add it after the slash, as in tcp(host:3306)/shop")
	}
	l.Options, l.Replicas = home, map[string][]driver.Connector{}
	if _, params := splitDSN(home.FormatDSN()); params.value("timeTruncate") != "" {
		if l.TimeTruncate, err = time.ParseDuration(params.value("timeTruncate")); err != nil {
			return fmt.Errorf("shardmysql: timeTruncate: %w", err)
		}
	}
	servers := serverList{layout: l, byLogin: map[string]int{}, aliases: map[location]string{}}
	if err := servers.add(router.Home, Database{Connector: c.Connector, Replicas: c.Replicas}, home); err != nil {
		return fmt.Errorf("shardmysql: %w", err)
	}
	for _, alias := range aliases[1:] {
		if err := servers.addShardDatabase(alias, c.Databases[alias]); err != nil {
			return c.errorAt(entry{databaseEntry, alias}, fmt.Errorf("database %s: %w", shown(alias), err))
		}
	}
	return nil
}

// serverList groups a layout's databases by the connection that reaches them.
type serverList struct {
	layout  *layout.Layout
	byLogin map[string]int // a DSN without its database, to the server's index
	aliases map[location]string
}

// A location identifies a database. Its server is an address or a user's Connector.
type location struct {
	server any
	name   string
}

func (s *serverList) addShardDatabase(alias string, db Database) error {
	if err := checkAlias(alias); err != nil {
		return err
	}
	options, err := inheritDSN(db.DSN, s.layout.Options)
	if err != nil {
		return err
	}
	if options.DBName == "" && db.Connector == nil {
		return errors.New("its DSN is empty or names no database; write it like user:password@tcp(host:3306)/database")
	}
	return s.add(alias, db, options)
}

func (s *serverList) add(alias string, db Database, options *mysql.Config) error {
	where := location{options.Net + " " + strings.Replace(strings.ToLower(options.Addr), "localhost:", "127.0.0.1:", 1), options.DBName}
	if db.Connector != nil {
		where = location{server: alias}
		if reflect.ValueOf(db.Connector).Comparable() {
			where = location{db.Connector, options.DBName}
		}
	}
	if other, taken := s.aliases[where]; taken {
		return fmt.Errorf("it is the same database as %q; use that alias, or give each its own database", other)
	}
	s.aliases[where] = alias
	for i, dsn := range db.Replicas {
		if err := s.addReplica(alias, options.DBName, dsn); err != nil {
			return fmt.Errorf("replica %d: %w", i+1, err)
		}
	}

	l, server := s.layout, len(s.layout.Servers)
	var dialed *mysql.Config
	if db.Connector == nil {
		dialed = options
		login := options.Clone()
		login.DBName = ""
		if shared, ok := s.byLogin[login.FormatDSN()]; ok {
			l.Databases[alias] = layout.Database{Alias: alias, Server: shared, Name: options.DBName}
			return nil
		}
		s.byLogin[login.FormatDSN()] = server
		if alias != router.Home {
			options.Timeout = cmp.Or(options.Timeout, layout.DialTimeout)
		}
		var err error
		if db.Connector, err = mysql.NewConnector(options); err != nil {
			return err
		}
	}
	l.Servers = append(l.Servers, layout.Server{Alias: alias, Connector: db.Connector, Options: dialed})
	l.Databases[alias] = layout.Database{Alias: alias, Server: server, Name: options.DBName}
	return nil
}

func (s *serverList) addReplica(alias, database, dsn string) error {
	options, err := inheritDSN(dsn, s.layout.Options)
	switch {
	case err != nil:
		return err
	case options.DBName == "" || database != "" && options.DBName != database:
		return errors.New("its DSN must name the same database as the primary's; write it like user:password@tcp(replica:3306)/database")
	}
	options.Timeout = cmp.Or(options.Timeout, layout.DialTimeout)
	connector, err := mysql.NewConnector(options)
	s.layout.Replicas[alias] = append(s.layout.Replicas[alias], connector)
	return err
}

// inheritDSN parses a database's DSN with the parameters that it takes from home.
func inheritDSN(dsn string, home *mysql.Config) (*mysql.Config, error) {
	own, err := parseMySQLDSN(dsn)
	if err != nil {
		return nil, err
	}
	// FormatDSN spells each value one way, and leaves defaults out.
	_, given := splitDSN(dsn)
	_, inherited := splitDSN(home.FormatDSN())
	head, params := splitDSN(own.FormatDSN())
	for _, p := range given {
		if affectsResults(p.name) && params.value(p.name) != inherited.value(p.name) {
			return nil, fmt.Errorf("its parameter %s differs from home's, so results would depend on the shard; set it in the home DSN alone, from which it is inherited", shown(p.name))
		}
	}
	params = slices.DeleteFunc(params, func(p dsnParam) bool { return affectsResults(p.name) })
	for _, p := range inherited {
		if affectsResults(p.name) || isTimeout(p.name) && given.value(p.name) == "" {
			params = append(params, p)
		}
	}
	return parseMySQLDSN(joinDSN(head, params))
}

func isTimeout(param string) bool {
	return param == "timeout" || param == "readTimeout" || param == "writeTimeout"
}

// affectsResults is true of all but the parameters that say how to connect. What
// go-sql-driver does not know is a system variable.
func affectsResults(param string) bool {
	switch param {
	case "allowAllFiles", "allowCleartextPasswords", "allowFallbackToPlaintext", "allowNativePasswords", "allowOldPasswords",
		"checkConnLiveness", "compress", "connectionAttributes", "maxAllowedPacket", "rejectReadOnly", "serverPubKey", "tls":
		return false
	}
	return !isTimeout(param)
}
