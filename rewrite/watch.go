package rewrite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A watcher builds a plan.Watch.
type watcher struct {
	plan.Watch
	table *schema.Table
	mode  token.Mode
}

// add returns the position of a base column among the watched ones.
func (w *watcher) add(c *schema.Column) int {
	if !slices.Contains(w.Columns, c) {
		w.Columns = append(w.Columns, c)
	}
	return slices.Index(w.Columns, c)
}

func (w *watcher) watchKey() {
	w.Key = new(w.stored(schema.Part{Column: w.table.Key}))
}

func (w *watcher) watchUnique(index *schema.Index) {
	unique := plan.Unique{Index: index, Spanning: slices.Contains(w.table.Spanning(), index)}
	for _, part := range index.Parts {
		unique.Parts = append(unique.Parts, w.stored(part))
	}
	w.Uniques = append(w.Uniques, unique)
}

func (w *watcher) stored(part schema.Part) plan.Stored {
	c := part.Column
	if c == nil {
		reading := w.definition(part.Expression, func(c *schema.Column) plan.Template { return plan.SQL(c.Quoted()) })
		var text strings.Builder
		for _, p := range reading {
			text.WriteString(p.Text)
		}
		return plan.Stored{Plain: -1, SQL: w.definition(part.Expression, w.value), Part: text.String()}
	}
	s := plan.Stored{Plain: -1, SQL: w.value(c), Part: c.Quoted()}
	switch {
	case part.Prefix > 0:
		length := fmt.Sprintf(", %d)", part.Prefix)
		s.SQL, s.Part = s.SQL.Wrap("LEFT(", length), "LEFT("+s.Part+length
	case c.Generated == "":
		s.Plain = w.add(c)
	}
	if class := c.Class(); class == schema.Date || class == schema.Timestamp {
		s.SQL = s.SQL.Wrap("CAST(", " AS CHAR)") // a time.Time cannot hold them all
	}
	return s
}

// value computes what a column holds once the row is stored.
func (w *watcher) value(c *schema.Column) plan.Template {
	if c.Generated != "" {
		return asColumn(c, w.definition(c.Generated, w.value), w.mode)
	}
	return asColumn(c, plan.Gap(plan.Cell, w.add(c)), w.mode)
}

// asColumn converts a value as storing it in the column does.
func asColumn(c *schema.Column, sql plan.Template, mode token.Mode) plan.Template {
	cast := func(format string, args ...any) plan.Template {
		return sql.Wrap("CAST(", " AS "+fmt.Sprintf(format, args...)+")")
	}
	switch class := c.Class(); {
	case class == schema.Integer:
		low, high := c.Range()
		sql = cast("DECIMAL(65,0)").Wrap("LEAST(GREATEST(", fmt.Sprintf(", %d), %d)", low, high))
		if c.Unsigned() {
			return cast("UNSIGNED")
		}
		return cast("SIGNED")
	case class == schema.Decimal:
		return cast("DECIMAL(%d,%d)", c.Precision, c.Scale)
	case c.DataType == "date" && !mode.MariaDB: // storing rounds to seconds first, CAST does not
		return cast("DATETIME").Wrap("CAST(", " AS DATE)")
	case class == schema.Float && strings.Contains(c.ColumnType, ","):
		return cast("DOUBLE").Wrap("CAST(ROUND(", fmt.Sprintf(", %d) AS %s)", c.Scale, c.DataType))
	case class == schema.Float, c.DataType == "date":
		return cast("%s", c.DataType)
	case class == schema.Date, class == schema.Timestamp:
		return cast("DATETIME(%d)", c.Scale)
	case class == schema.Time:
		return cast("TIME(%d)", c.Scale)
	case class == schema.Text:
		if sql = sql.Wrap("LEFT(CONVERT(", fmt.Sprintf(" USING %s), %d)", c.Charset, c.Length)); c.DataType == "char" {
			sql = sql.Wrap("RTRIM(", ")")
		}
		return sql.Wrap("(", " COLLATE "+c.Collation+")")
	case c.DataType == "binary":
		return cast("BINARY(%d)", c.Length)
	case class == schema.Bytes:
		return cast("BINARY").Wrap("LEFT(", fmt.Sprintf(", %d)", c.Length))
	case class == schema.JSON:
		return cast("JSON")
	default:
		return sql
	}
}

// definition is an expression from the table's definition, for this sql_mode and
// with its columns replaced.
func (w *watcher) definition(text string, replace func(*schema.Column) plan.Template) plan.Template {
	s, sql := token.Lex(text, token.Mode{}), plan.SQL("(")
	from := int32(0)
	for i, t := range s.Tokens {
		var with plan.Template
		if c := w.table.Column(s.Value(i)); t.Kind == token.Quoted && c != nil {
			with = replace(c)
		} else if t.Kind == token.String {
			with = plan.SQL(w.mode.QuoteString(s.Value(i)))
		} else {
			continue
		}
		sql, from = plan.Concat(sql, plan.SQL(text[from:t.Start]), with), t.End
	}
	return sql.Wrap("", text[from:]+")")
}

// inputs is the base columns that the parts are computed from.
func inputs(t *schema.Table, parts ...schema.Part) []*schema.Column {
	w := watcher{table: t}
	for _, part := range parts {
		w.stored(part)
	}
	return w.Columns
}
