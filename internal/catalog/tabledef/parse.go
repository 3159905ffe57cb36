package tabledef

import (
	"encoding/hex"
	"errors"
	"math/big"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/token"
)

// ErrNotTable is the error for a text that defines no table, such as a view's.
var ErrNotTable = errors.New("not the definition of a table")

// Parse reads what SHOW CREATE TABLE prints under an empty sql_mode.
func Parse(sql string, mariaDB bool) (*Table, error) {
	p := parser{token.Lex(sql, token.Mode{MariaDB: mariaDB, Version: 999999})}
	const open = 3
	if p.Malformed || !p.Follows(0, "CREATE", "TABLE") || !p.Is(open, "(") {
		return nil, ErrNotTable
	}
	t := &Table{Comment: "''"}
	p.options(t, token.Span{From: p.Next(open), To: len(p.Tokens)})
	for _, item := range p.List(p.Inside(open)) {
		switch i := item.From; {
		case p.Kind(i) == token.Quoted:
			t.Columns = append(t.Columns, p.column(item, t.Collation))
		case p.Is(i, "CONSTRAINT") && p.Is(i+2, "FOREIGN"):
			t.ForeignKeys = append(t.ForeignKeys, p.foreignKey(item))
		case p.Is(i, "CONSTRAINT"):
			t.Checks = append(t.Checks, Check{Name: p.Value(i + 1), SQL: p.between(i+2, item.To)})
		case p.Is(i, "PERIOD"):
			t.Periods = append(t.Periods, p.Slice(item))
		default:
			t.Indexes = append(t.Indexes, p.index(item, t.Engine))
		}
	}
	return t, nil
}

type parser struct{ *token.Stream }

func (p parser) between(from, to int) string { return p.Slice(token.Span{From: from, To: to}) }

func (p parser) options(t *Table, span token.Span) {
	// Without innodb_file_per_table, MySQL shows this from a table's first ALTER on.
	if p.Is(span.From, "TABLESPACE") && p.Value(span.From+1) == "innodb_system" {
		span.From += 2
	}
	t.Options = p.Slice(span)
	for i := span.From; i < span.To; i = p.Next(i) {
		switch {
		case p.Follows(i, "AUTO_INCREMENT", "="):
			t.Options = strings.TrimSpace(p.between(span.From, i) + " " + p.between(i+3, span.To))
		case p.Follows(i, "ENGINE", "="):
			t.Engine = p.Value(i + 2)
		case p.Follows(i, "CHARSET", "="), p.Follows(i, "COLLATE", "="):
			// MySQL leaves out the default collation of most character sets.
			t.Collation = p.Value(i + 2)
		case p.Follows(i, "COMMENT", "="):
			t.Comment = p.At(i + 2)
		}
	}
}

func (p parser) column(item token.Span, tableCollation string) Column {
	c := Column{Name: p.Value(item.From), SQL: p.between(item.From+1, item.To)}
	i := item.From + 2
	for p.Is(i, "(", "UNSIGNED", "ZEROFILL") {
		i = p.Next(i)
	}
	c.Type = p.between(item.From+1, i)
	if p.Is(item.From+1, "char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set") {
		c.Collation = tableCollation
	}
	for ; i < item.To; i = p.Next(i) {
		switch {
		case p.Follows(i, "CHARACTER", "SET"):
			c.Collation = p.Value(i + 2)
		case p.Is(i, "COLLATE"):
			c.Collation = p.Value(i + 1)
		case p.Follows(i, "NOT", "NULL"):
			c.NotNull = true
		case p.Is(i, "AUTO_INCREMENT"):
			c.AutoIncrement = true
		case p.Follows(i, "ALWAYS", "AS", "("):
			c.Generated = p.Slice(p.Inside(i + 2))
		case p.Is(i, "DEFAULT"):
			end := p.Find(token.Span{From: i + 1, To: item.To},
				"ON", "COMMENT", "CHECK", "INVISIBLE", "WITH", "WITHOUT", "AUTO_INCREMENT", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE", "NOT", "REF_SYSTEM_ID")
			c.Constant, c.Computed = p.defaultValue(token.Span{From: i + 1, To: end}, c.Type)
			i = end - 1
		}
	}
	return c
}

func (p parser) defaultValue(span token.Span, columnType string) (constant *string, computed string) {
	text, kind := p.Slice(span), p.Kind(span.To-1)
	switch {
	case kind == token.Number && (span.Len() == 1 || span.Len() == 2 && p.Is(span.From, "-")):
		return &text, ""
	case span.Len() != 1:
		return nil, text
	case kind == token.String:
		return new(p.Value(span.From)), ""
	case kind == token.Hex:
		if value, err := hex.DecodeString(strings.TrimSuffix(text[2:], "'")); err == nil {
			return new(string(value)), ""
		}
	case kind == token.Bits:
		bits, _ := strconv.Atoi(strings.Trim(columnType, "bit()"))
		if value, ok := new(big.Int).SetString(strings.TrimSuffix(text[2:], "'"), 2); ok {
			return new(string(value.FillBytes(make([]byte, (max(bits, value.BitLen())+7)/8)))), ""
		}
	case p.Is(span.From, "NULL"):
		return nil, ""
	}
	return nil, text
}

func (p parser) index(item token.Span, engine string) Index {
	open := p.Find(item, "(")
	options := token.Span{From: min(p.Next(open), item.To), To: item.To}
	x := Index{Name: p.Value(open - 1), Options: p.Slice(options)}
	switch {
	case p.Is(item.From, "PRIMARY"):
		x.Name, x.Kind = "PRIMARY", "UNIQUE"
	case !p.Is(item.From, "KEY"):
		x.Kind = p.At(item.From)
	}
	has := func(words ...string) bool { return p.Find(options, words...) < options.To }
	x.Ordered = (x.Kind == "" || x.Unique()) && !has("HASH", "INVISIBLE", "IGNORED") && (engine != "MEMORY" || has("BTREE"))
	for _, span := range p.List(p.Inside(open)) {
		part := Part{Descending: p.Is(span.To-1, "DESC")}
		if p.Is(span.From, "(") {
			part.Expression = p.Slice(p.Inside(span.From))
		} else if part.Column = p.Value(span.From); p.Is(span.From+1, "(") {
			part.Prefix, _ = strconv.Atoi(p.At(span.From + 2))
		}
		x.Parts = append(x.Parts, part)
	}
	return x
}

func (p parser) foreignKey(item token.Span) ForeignKey {
	open := p.Find(item, "(")
	k := ForeignKey{Name: p.Value(item.From + 1), Columns: p.names(open)}
	path, i := p.Path(p.Next(open) + 1)
	for _, name := range path {
		k.Database, k.Parent = k.Parent, name
	}
	k.ParentColumns = p.names(i)
	for i = p.Next(i); i < item.To && p.Is(i, "ON"); {
		end := p.Find(token.Span{From: i + 1, To: item.To}, "ON")
		if action := p.between(i+2, end); p.Is(i+1, "DELETE") {
			k.OnDelete = action
		} else {
			k.OnUpdate = action
		}
		i = end
	}
	return k
}

func (p parser) names(open int) (names []string) {
	for _, span := range p.List(p.Inside(open)) {
		names = append(names, p.Value(span.From))
	}
	return names
}
