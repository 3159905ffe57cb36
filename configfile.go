package shardmysql

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"go.yaml.in/yaml/v3"
)

// configFile reads one YAML file into a Config. It walks the nodes itself, as
// the library's decoder quotes values, and so passwords, in its errors.
type configFile struct {
	path   string
	config *Config
}

func (c *Config) readFile(path string) error {
	data, err := os.ReadFile(path) //nolint:gosec // the path is the user's own setting
	if err != nil {
		return fmt.Errorf("shardConfig: %w (the path is URL-escaped, and relative to the working directory)", err)
	}
	return configFile{path, c}.read(data)
}

func (f configFile) read(data []byte) error {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return f.syntaxError(err)
		}
		if node := document.Content[0]; !isEmpty(node) && root != nil {
			return f.errorf(node, "a second YAML document starts here; remove the --- before it")
		} else if !isEmpty(node) {
			root = node
		}
	}
	if root == nil {
		return fmt.Errorf("%s is empty; list the sharded tables under tables", f.path)
	}
	if f.config.sources == nil {
		f.config.sources = map[entry]string{}
	}
	return f.fields(root, "the file", map[string]func(*yaml.Node) error{
		"databases": func(n *yaml.Node) error { return f.each(n, "databases", f.database) },
		"tables":    func(n *yaml.Node) error { return f.each(n, "tables", f.table) },
		"ids":       func(n *yaml.Node) error { return f.each(n, "ids", f.id) },
		"replicas":  func(n *yaml.Node) error { return listInto(f, n, &f.config.Replicas, "replicas", parseText) },
		"scatter": func(n *yaml.Node) error {
			f.config.sources[entry{kind: scatterEntry}] = f.source(n)
			return into(f, &f.config.Scatter, "scatter", parseText)(n)
		},
		"gatherLimit": into(f, &f.config.GatherLimit, "gatherLimit", parseSize),
	})
}

func (f configFile) syntaxError(err error) error {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case strings.Contains(cause, "anchor"):
		return fmt.Errorf("%s: a value starts with * but names no anchor; quote it", f.path)
	case strings.Contains(cause, "UTF-"), strings.Contains(cause, "control characters"):
		return fmt.Errorf("%s: %s; save the file as UTF-8", f.path, cause)
	}
	return fmt.Errorf("%s: %s; indent with spaces, and quote values that have YAML's punctuation, such as ${NAME} inside { } or [ ]", f.path, cause)
}

func (f configFile) database(key, value *yaml.Node) error {
	var db Database
	what := "database " + shown(key.Value)
	read := into(f, &db.DSN, what, parseText)
	if value.Kind == yaml.MappingNode {
		fields := map[string]func(*yaml.Node) error{
			"dsn":      read,
			"replicas": func(n *yaml.Node) error { return listInto(f, n, &db.Replicas, what+": replicas", parseText) },
		}
		read = func(n *yaml.Node) error { return f.fields(n, what, fields) }
	}
	if err := read(value); err != nil {
		return err
	}
	if _, taken := f.config.Databases[key.Value]; taken {
		return f.errorf(key, "database %s is configured twice; keep one", shown(key.Value))
	}
	if f.config.Databases == nil {
		f.config.Databases = map[string]Database{}
	}
	f.config.Databases[key.Value] = db
	f.config.sources[entry{databaseEntry, key.Value}] = f.source(key)
	return nil
}

func (f configFile) table(key, value *yaml.Node) error {
	var t Table
	what := "table " + shown(key.Value)
	err := f.fields(value, what, map[string]func(*yaml.Node) error{
		"key":         into(f, &t.Key, what+": key", parseText),
		"by":          into(f, &t.By, what+": by", parseText),
		"shards":      into(f, &t.Shards, what+": shards", parseCount),
		"databases":   func(n *yaml.Node) error { return f.list(n, what+": databases", &t.Databases) },
		"locations":   func(n *yaml.Node) error { return listInto(f, n, &t.Locations, what+": locations", parseCount) },
		"places":      func(n *yaml.Node) error { return f.list(n, what+": places", &t.Places) },
		"bounds":      func(n *yaml.Node) error { return f.list(n, what+": bounds", &t.Bounds) },
		"period":      into(f, &t.Period, what+": period", parseText),
		"zone":        into(f, &t.Zone, what+": zone", parseText),
		"storedIn":    into(f, &t.StoredIn, what+": storedIn", parseText),
		"javaType":    into(f, &t.JavaType, what+": javaType", parseText),
		"name":        into(f, &t.Name, what+": name", parseText),
		"broadcast":   into(f, &t.Broadcast, what+": broadcast", parseSwitch),
		"id":          into(f, &t.ID, what+": id", parseText),
		"unique":      into(f, &t.Unique, what+": unique", parseText),
		"foreignKeys": into(f, &t.ForeignKeys, what+": foreignKeys", parseText),
	})
	if err != nil {
		return err
	}
	if err := f.config.addTable(key.Value, t); err != nil {
		return f.errorf(key, "%w", err)
	}
	f.config.sources[entry{tableEntry, key.Value}] = f.source(key)
	return nil
}

// fields hands each field of a mapping to its reader. Letter case, dashes and
// underscores in the fields' names do not matter.
func (f configFile) fields(n *yaml.Node, what string, readers map[string]func(*yaml.Node) error) error {
	names := slices.Sorted(maps.Keys(readers))
	lines := map[string]int{}
	return f.each(n, what, func(key, value *yaml.Node) error {
		bare := strings.NewReplacer("_", "", "-", "").Replace(key.Value)
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, bare) })
		if field, _, tight := strings.Cut(key.Value, ":"); tight && readers[field] != nil {
			return f.errorf(key, "%s: put a space after %q", what, field+":")
		} else if i < 0 {
			return f.errorf(key, "%s has an unknown field %s; check its indentation, or %s", what, shown(key.Value), suggest(key.Value, names))
		}
		if line, seen := lines[names[i]]; seen {
			return f.errorf(key, "%s has %s twice, also on line %d; keep one", what, names[i], line)
		}
		lines[names[i]] = key.Line
		return readers[names[i]](value)
	})
}

// each visits the pairs of a mapping, then those that it merges in with << and does not override.
func (f configFile) each(n *yaml.Node, what string, visit func(key, value *yaml.Node) error) error {
	overridden, seen := map[string]bool{}, map[*yaml.Node]bool{}
	for queue := []*yaml.Node{n}; len(queue) > 0; queue = queue[1:] {
		mapping := target(queue[0])
		if isEmpty(mapping) || seen[mapping] {
			continue
		}
		seen[mapping] = true
		if mapping.Kind != yaml.MappingNode {
			return f.errorf(mapping, "%s must hold \"name: value\" pairs, with a plain space after each colon and no dash before", what)
		}
		own := map[string]bool{}
		for pair := range slices.Chunk(mapping.Content, 2) {
			key, value := target(pair[0]), target(pair[1])
			switch {
			case key.Tag == "!!merge":
				queue = append(queue, items(value)...)
			case !overridden[key.Value]:
				own[key.Value] = true
				if err := visit(key, value); err != nil {
					return err
				}
			}
		}
		maps.Copy(overridden, own)
	}
	return nil
}

// list reads a sequence, or one value, of names that may be separated by commas.
func (f configFile) list(n *yaml.Node, what string, names *[]string) error {
	var texts []string
	err := listInto(f, n, &texts, what, parseText)
	for _, text := range texts {
		for name := range strings.SplitSeq(text, ",") {
			*names = append(*names, strings.TrimSpace(name))
		}
	}
	return err
}

// listInto parses a sequence, or one value, into list.
func listInto[T comparable](f configFile, n *yaml.Node, list *[]T, what string, parse func(string) (T, error)) error {
	for _, item := range items(n) {
		var value, zero T
		if err := into(f, &value, what, parse)(target(item)); err != nil {
			return err
		}
		if value != zero || item != n {
			*list = append(*list, value)
		}
	}
	return nil
}

// into returns a reader that expands a scalar's variables and parses it into
// field. An empty value leaves the default.
func into[T any](f configFile, field *T, what string, parse func(string) (T, error)) func(*yaml.Node) error {
	return func(n *yaml.Node) error {
		if isEmpty(n) {
			return nil
		}
		if n.Kind != yaml.ScalarNode {
			return f.errorf(n, "%s must be a single value, not a list or a mapping; check the indentation, and quote it if it starts with { or [", what)
		}
		text, err := expandVariables(n.Value)
		if text = strings.TrimSpace(text); err == nil && text != "" {
			*field, err = parse(text)
		}
		if err != nil {
			return f.errorf(n, "%s: %w", what, err)
		}
		return nil
	}
}

func parseText(s string) (string, error) { return s, nil }

func parseCount(s string) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil {
		return 0, errors.New("write a whole number in digits alone, such as 16")
	}
	return n, nil
}

func parseSwitch(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("write true or false")
}

func parseSize(s string) (int64, error) {
	n, err := units.RAMInBytes(s)
	if err != nil || n < 0 || n > 1<<60 {
		return 0, errors.New("write a number of bytes, or a size such as 64MB")
	}
	return n, nil
}

var variable = regexp.MustCompile(`\$\$\{|\$\{(?:(\w+)\})?`)

// expandVariables replaces ${NAME} by the environment's value, and $${ by ${.
// Any other $ stays, as passwords have them.
func expandVariables(s string) (string, error) {
	var err error
	expanded := variable.ReplaceAllStringFunc(s, func(match string) string {
		name := strings.Trim(match, "${}")
		value, set := os.LookupEnv(name)
		switch {
		case match == "$${":
			return "${"
		case name == "":
			err = cmp.Or(err, errors.New("write a variable as ${NAME}, and a literal ${ as $${"))
		case !set:
			err = cmp.Or(err, fmt.Errorf("the environment variable %s is not set; set it, or write the value here", name))
		}
		return value
	})
	return expanded, err
}

// target follows an alias, *name, to its anchor.
func target(n *yaml.Node) *yaml.Node { return cmp.Or(n.Alias, n) }

// items returns the elements of a sequence, or else the node alone.
func items(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}

func isEmpty(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && (n.Tag == "!!null" || n.Value == "")
}

func (f configFile) source(n *yaml.Node) string { return fmt.Sprintf("%s:%d", f.path, n.Line) }

func (f configFile) errorf(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s: %w", f.source(n), fmt.Errorf(format, args...))
}
