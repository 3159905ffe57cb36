package shardmysql

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"
)

const (
	shardParam   = "shard"
	configParam  = "shardConfig"
	scatterParam = "shardScatter"
)

func ownParams() []string { return []string{shardParam, configParam, scatterParam} }

// ParseDSN reads a go-sql-driver/mysql DSN that may have three more parameters:
//
//	shard=orders:user_id:16,users:id:16   table:key:shards, all in the DSN's database
//	shardConfig=shards.yaml               the URL-escaped path of a file, which is read now
//	shardScatter=refuse                   see [Config.Scatter]; it overrides the file
//
// The DSN of the result has none of them. [NewConnector] checks that the parts fit together.
func ParseDSN(dsn string) (Config, error) {
	c, err := parseDSN(dsn)
	if err != nil {
		return Config{}, fmt.Errorf("shardmysql: %w", err)
	}
	return c, nil
}

func parseDSN(dsn string) (Config, error) {
	dsn, err := escapeConfigPath(dsn)
	if err != nil {
		return Config{}, err
	}
	head, params := splitDSN(dsn)
	ours := func(p dsnParam) bool { return slices.Contains(ownParams(), p.name) }
	c := Config{DSN: dsn}
	if slices.ContainsFunc(params, ours) {
		c.DSN = joinDSN(head, slices.DeleteFunc(slices.Clone(params), ours))
	}
	// This comes first: in a malformed DSN, our parameters may be part of the password.
	if _, err := parseMySQLDSN(c.DSN); err != nil {
		return Config{}, err
	}
	scatter := ""
	for _, p := range params {
		if !ours(p) {
			continue
		}
		value, err := url.QueryUnescape(p.value)
		switch {
		case err != nil:
			err = fmt.Errorf("the value of %s= has a stray %%; escape it with url.QueryEscape", p.name)
		case strings.TrimSpace(value) == "":
			err = fmt.Errorf("%s= is empty; give it a value or remove it", p.name)
		case p.name == shardParam:
			err = c.readShardParam(value)
		case p.name == configParam:
			err = c.readFile(value)
		default:
			scatter = value
		}
		if err != nil {
			return Config{}, err
		}
	}
	if scatter != "" {
		c.Scatter = scatter
		delete(c.sources, entry{kind: scatterEntry})
	}
	return c, nil
}

var configPath = regexp.MustCompile(`[?&]` + configParam + `=([^&]*/[^&]*)`)

// escapeConfigPath escapes the slashes of a path, because the last slash of a
// DSN marks the database's name.
func escapeConfigPath(dsn string) (string, error) {
	at := configPath.FindStringSubmatchIndex(dsn)
	if at == nil {
		return dsn, nil
	}
	start, end := at[2], at[3]
	if strings.Contains(dsn[start:], "@") {
		return "", errors.New("the path in shardConfig= cannot be told from a password, as an @ follows; escape it with url.QueryEscape")
	}
	return dsn[:start] + strings.ReplaceAll(dsn[start:end], "/", "%2F") + dsn[end:], nil
}

func (c *Config) readShardParam(value string) error {
	for item := range strings.SplitSeq(value, ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		parts := strings.Split(item, ":")
		name := strings.TrimSpace(parts[0])
		shards, err := strconv.Atoi(strings.TrimSpace(parts[len(parts)-1]))
		if len(parts) != 3 || err != nil {
			return fmt.Errorf("table %s in shard=: write table:key:shards, as in shard=orders:user_id:16,users:id:16", shown(name))
		}
		if err := c.addTable(name, Table{Key: strings.TrimSpace(parts[1]), Shards: shards}); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) addTable(name string, t Table) error {
	if _, taken := c.Tables[name]; taken {
		return fmt.Errorf("table %s is configured twice; keep one", shown(name))
	}
	if c.Tables == nil {
		c.Tables = map[string]Table{}
	}
	c.Tables[name] = t
	return nil
}

var networkName = regexp.MustCompile(`^[^:@/]*$`)

// parseMySQLDSN is mysql.ParseDSN without its panic, and without its messages,
// which quote parts of a malformed DSN and so of the password.
func parseMySQLDSN(dsn string) (*mysql.Config, error) {
	malformed := errors.New("malformed DSN; write it like user:password@tcp(host:3306)/database?name=value, with URL-escaped values (loc=Europe%2FParis)")
	_, params := splitDSN(dsn)
	for _, p := range params {
		if err := checkParam(p); err != nil {
			return nil, err
		}
	}
	options, err := mysql.ParseDSN(dsn)
	switch {
	case err != nil && strings.HasPrefix(err.Error(), "interpolateParams "):
		return nil, errors.New("interpolateParams is not safe with the DSN's charset or collation; use utf8mb4")
	case err != nil:
		return nil, malformed
	case !networkName.MatchString(options.Net), strings.Contains(options.DBName, "@") && strings.Contains(options.DBName, "("):
		// An @ or a slash is missing, and errors from connecting would show the password.
		return nil, malformed
	case strings.Contains(options.DBName, "&") && strings.Contains(options.DBName, "="):
		return nil, errors.New("malformed DSN; the first parameter follows a ?, not an &")
	}
	return options, nil
}

func checkParam(p dsnParam) error {
	switch {
	case p.name == "strict":
		return errors.New("go-sql-driver/mysql no longer has the DSN parameter strict; remove it, and set sql_mode if needed")
	case slices.Contains(ownParams(), p.name):
		return fmt.Errorf("%s= is read only from the DSN given to sql.Open or ParseDSN; remove it here", p.name)
	case strings.HasPrefix(strings.ToLower(p.name), shardParam):
		return fmt.Errorf("unknown DSN parameter %s; %s", shown(p.name), suggest(p.name, ownParams()))
	case strings.Contains(p.value, "?"+shardParam):
		return errors.New("malformed DSN; parameters after the first follow an &, not a ?")
	}
	if _, err := mysql.ParseDSN(joinDSN("/", dsnParams{p})); err != nil {
		return fmt.Errorf("the DSN parameter %s has a value that go-sql-driver/mysql does not accept; check its spelling and URL-escape it", shown(p.name))
	}
	return nil
}

// A dsnParam is a parameter as written, still escaped.
type dsnParam struct{ name, value string }

type dsnParams []dsnParam

// value returns the named parameter's last value, or "".
func (params dsnParams) value(name string) string {
	for _, p := range slices.Backward(params) {
		if p.name == name {
			return p.value
		}
	}
	return ""
}

// splitDSN cuts the parameters off a DSN where go-sql-driver does. Like it, it
// drops those without an equals sign, unless they are meant for this driver.
func splitDSN(dsn string) (head string, params dsnParams) {
	slash := strings.LastIndexByte(dsn, '/')
	if slash < 0 {
		return dsn, nil
	}
	name, query, _ := strings.Cut(dsn[slash:], "?")
	for pair := range strings.SplitSeq(query, "&") {
		if name, value, ok := strings.Cut(pair, "="); ok || strings.HasPrefix(name, shardParam) {
			params = append(params, dsnParam{name, value})
		}
	}
	return dsn[:slash] + name, params
}

func joinDSN(head string, params dsnParams) string {
	if len(params) == 0 {
		return head
	}
	pairs := make([]string, len(params))
	for i, p := range params {
		pairs[i] = p.name + "=" + p.value
	}
	return head + "?" + strings.Join(pairs, "&")
}
