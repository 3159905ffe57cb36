package catalog

import (
	"errors"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/router"
)

var (
	// A name in a message stands between quotes, dots or commas.
	messageName = regexp.MustCompile("[^'`\".,/()]+")
	rehearsal   = regexp.MustCompile(`^` + OwnPrefix + `c\d+_`)
)

// Logical gives a server's error the names that one MySQL would have used.
func (c *Catalog) Logical(err error) error {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok || error(e) != err { //nolint:errorlint // a wrapped error already says where it arose
		return err
	}
	const errSyntax, errSignal = 1064, 1644
	if e.Number == errSyntax || e.Number == errSignal {
		return err
	}
	// The user's value comes first, and may look like anything.
	names := max(0, strings.LastIndex(e.Message, "' for key '"), strings.LastIndex(e.Message, "' for column "))
	message := e.Message[:names] + c.logicalNames(e.Message[names:])
	if message == e.Message {
		return err
	}
	return &mysql.MySQLError{Number: e.Number, SQLState: e.SQLState, Message: message}
}

func (c *Catalog) logicalNames(message string) string {
	homeName := c.layout.Databases[router.Home].Name
	var out strings.Builder
	done := 0
	found := messageName.FindAllStringIndex(message, -1)
	for i, at := range found {
		name := message[at[0]:at[1]]
		logical, _ := c.logicalName(name)
		if i+1 < len(found) && homeName != "" && c.isDatabase(name) {
			next := found[i+1]
			_, ours := c.logicalName(message[next[0]:next[1]])
			if joint := strings.Trim(message[at[1]:next[0]], "`'"); ours && (joint == "." || joint == "/") {
				logical = homeName
			}
		}
		out.WriteString(message[done:at[0]] + logical)
		done = at[1]
	}
	message = out.String() + message[done:]
	// A parent in the child's own database is shown without it.
	return strings.ReplaceAll(message, "REFERENCES "+tabledef.Qualified("", homeName)+".", "REFERENCES ")
}

func (c *Catalog) isDatabase(name string) bool {
	for _, d := range c.layout.Databases {
		if d.Name == name {
			return true
		}
	}
	return false
}

// logicalName maps the name of a physical table or constraint.
func (c *Catalog) logicalName(name string) (logical string, ours bool) {
	suffix := serverSuffix.FindString(name)
	table := rehearsal.ReplaceAllString(strings.TrimSuffix(name, suffix), OwnPrefix+"try_")
	if sites := c.owners(table); len(sites) > 0 {
		return sites[0].Config.Table + suffix, true
	}
	stem := markSuffix.ReplaceAllString(name, "")
	if whole, ok := c.longNames.Load(stem); ok {
		return whole.(string), true //nolint:forcetypeassert // only strings are stored
	}
	return stem, stem != name
}

// noteLongNames remembers the constraints of a shape whose names shards shorten.
func (c *Catalog) noteLongNames(shape *tabledef.Table) {
	note := func(name string) {
		if short := shorten(name, maxConstraintStem); short != name {
			c.longNames.Store(short, name)
		}
	}
	for _, k := range shape.ForeignKeys {
		note(k.Name)
	}
	for _, check := range shape.Checks {
		note(check.Name)
	}
}
