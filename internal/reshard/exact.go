package reshard

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
)

// beyondUTF8MB3 matches the collations that have characters, such as emoji, for which
// SHOW CREATE TABLE prints question marks.
var beyondUTF8MB3 = regexp.MustCompile(`^(utf8mb4|utf16|utf32|gb18030)`)

// checkPrinted refuses a table that its printed definition, from which the new ones are made, may not describe exactly.
func (p *plan) checkPrinted(ctx context.Context, home *catalog.Session, m *move) error {
	garbled := func(what string) error {
		return refusal.New(m.name, "the server prints "+what+" with ????, as it does for emoji, so its definition cannot be copied", "write that text with UNHEX")
	}
	for _, check := range m.def.Checks {
		if strings.Contains(check.Clause(), "????") {
			return garbled("constraint " + check.Name)
		}
	}
	for _, c := range m.def.Columns {
		switch {
		case strings.Contains(c.Type, "?") && beyondUTF8MB3.MatchString(c.Collation):
			return refusal.New(m.name, "the server prints a member of column "+c.Name+" with a ?, as it does for emoji, so its definition cannot be copied",
				"make the column a VARCHAR, or give it CHARACTER SET utf8mb3 if the ? is meant")
		case strings.Contains(c.Computed+c.Generated, "????"):
			return garbled("the expression of column " + c.Name)
		case strings.HasPrefix(c.Type, "float") && !strings.Contains(c.Type, ",") && c.Constant != nil:
			same, err := home.Strings(ctx, fmt.Sprintf("SELECT IF(COUNT(*) = 0 AND DEFAULT(%s) <> CAST(? AS FLOAT), 'no', 'yes') FROM %s WHERE FALSE",
				token.QuoteName(c.Name), p.from.specimen(m.name).SQL()), *c.Constant)
			if err != nil {
				return err
			} else if same[0] == "no" {
				return refusal.New(m.name, "the server prints only 6 digits of the default of column "+c.Name+", so its definition cannot be copied",
					"set the default to "+*c.Constant+", and back afterwards")
			}
		}
	}
	return nil
}

// storage identifies the InnoDB tables behind a move's sources. TRUNCATE fires no
// trigger and leaves the definition alone, but gives a table a new ID.
func (j *job) storage(ctx context.Context, m *move) (ids []string, err error) {
	for _, d := range j.logged(m) {
		var tables []string
		for _, source := range m.sources {
			if j.of(source) == d {
				tables = append(tables, storedName(source.Table))
			}
		}
		view := "INNODB_TABLES"
		if d.mariaDB {
			view = "INNODB_SYS_TABLES"
		}
		rows, err := d.admin.table(ctx, "SELECT TABLE_ID, NAME FROM information_schema."+view+" ORDER BY TABLE_ID")
		if err != nil {
			return nil, err
		}
		ours := regexp.MustCompile("(?i)^" + storedName(d.name) + "/(" + strings.Join(tables, "|") + ")(#p#.*)?$")
		for _, row := range rows {
			if ours.MatchString(row[1]) {
				ids = append(ids, row[0])
			}
		}
	}
	return ids, nil
}

var escapedInFiles = regexp.MustCompile(`\W`)

// storedName is a pattern for a name as InnoDB lists it, with or without the escapes of file names.
func storedName(name string) string {
	return escapedInFiles.ReplaceAllLiteralString(name, `(\W|@..|@....)`) + "(@@@)?"
}
