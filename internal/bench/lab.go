package main

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

// A lab is two servers and a client for each side.
type lab struct {
	options
	network                *mysqltest.Network
	plain, floor, one, two *client // one and two are shardmysql, by number of servers
	endpoint               *client // nil without -other
	direct                 []*sql.DB
	cleanups               []func() error
}

func (l *lab) close() (err error) {
	for _, cleanup := range slices.Backward(l.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

func (l *lab) start() error {
	l.network = mysqltest.NewNetwork()
	first, err := l.launch(3)
	if err != nil {
		return err
	}
	second, err := l.launch(1)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "bench-")
	if err != nil {
		return err
	}
	l.cleanups = append(l.cleanups, func() error { return os.RemoveAll(dir) })

	var errs []error
	open := func(name, driver, dsn string) *client {
		c, err := l.open(name, driver, dsn)
		errs = append(errs, err)
		return c
	}
	sharded := func(file, home, config string) *client {
		path := filepath.Join(dir, file)
		errs = append(errs, os.WriteFile(path, []byte(config), 0o600))
		return open("shardmysql", "shardmysql", strings.TrimSuffix(home+"?shardConfig="+url.QueryEscape(path)+"&"+l.params, "&"))
	}
	l.plain = open("plain", "mysql", first[0]+"?"+l.plainParams)
	l.one = sharded("one.yaml", first[1], rules(l.shards, "home"))
	l.two = sharded("two.yaml", first[2], fmt.Sprintf("databases: {b: %q}\n", l.route(second[0]))+rules(l.shards, "home, b"))
	l.floor = open("floor", "mysql", first[1])
	l.floor.dataset, l.floor.prepared = l.one.dataset, true
	for _, dsn := range slices.Concat(first, second) {
		l.direct = append(l.direct, open("", "mysql", dsn).db)
	}
	if l.other != "" {
		l.endpoint = open("other", "mysql", l.other)
		l.cleanups = append(l.cleanups, l.endpoint.dropTables)
	}
	return errors.Join(errs...)
}

// launch starts a server that holds all data in memory, and makes databases on it.
func (l *lab) launch(databases int) (dsns []string, err error) {
	server, err := mysqltest.Launch("--innodb-buffer-pool-size=1G", "--innodb-file-per-table=ON", "--group-concat-max-len=1000000",
		"--loose-innodb-redo-log-capacity=512M", "--loose-innodb-log-file-size=512M")
	if err != nil {
		return nil, err
	}
	l.cleanups = append(l.cleanups, server.Close)
	dsns = make([]string, databases)
	for i := 0; i < databases && err == nil; i++ {
		dsns[i], err = server.CreateDatabase()
	}
	return dsns, err
}

func (l *lab) route(dsn string) string {
	if l.latency == 0 {
		return dsn
	}
	return l.network.DSN(dsn)
}

func (l *lab) open(name, driver, dsn string) (*client, error) {
	db, err := sql.Open(driver, l.route(dsn))
	if err == nil {
		db.SetMaxIdleConns(2 * l.goroutines)
		l.cleanups = append(l.cleanups, db.Close)
	}
	data := &dataset{rows: l.rows, shards: l.shards, loaded: map[string]error{}}
	return &client{dataset: data, name: name, db: db, prepared: l.prepared}, err
}

func (c *client) dropTables() (err error) {
	for _, table := range c.created {
		_, dropErr := c.db.Exec("DROP TABLE " + table)
		err = errors.Join(err, dropErr)
	}
	return err
}

// analyze brings statistics up to date, so that no plan changes during a run.
func (l *lab) analyze() error {
	for _, db := range l.direct {
		var tables sql.NullString
		err := db.QueryRow("SELECT GROUP_CONCAT(table_name) FROM information_schema.tables WHERE table_schema = DATABASE()").Scan(&tables)
		if err == nil && tables.Valid {
			_, err = db.Exec("ANALYZE TABLE " + tables.String)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
