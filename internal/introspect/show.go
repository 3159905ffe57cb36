package introspect

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/listing"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// A subject is the sharded table that a statement describes.
type subject struct {
	token.Span // its name, with a FROM that names its database
	table      *layout.Table
}

func (q *question) described() subject {
	i := 1
	for q.Is(0, "SHOW") && q.Is(i, "EXTENDED", "FULL") {
		i++
	}
	switch {
	case q.Is(0, "DESCRIBE", "DESC", "EXPLAIN"):
	case !q.Is(0, "SHOW"):
		return subject{}
	case q.Follows(i, "CREATE", "TABLE"), q.Is(i, "COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS") && q.Is(i+1, "FROM", "IN"):
		i += 2
	default:
		return subject{}
	}
	path, next := q.Path(i)
	if len(path) > 0 && q.Is(0, "SHOW") && q.Is(next, "FROM", "IN") {
		path, next = []string{q.Value(next + 1), path[len(path)-1]}, next+2
	}
	if t := q.names.Table(path); t != nil && !t.Broadcast {
		return subject{token.Span{From: i, To: min(next, q.All().To)}, t}
	}
	return subject{}
}

// describe asks the table's specimen.
func (q *question) describe(ctx context.Context, subject subject) (driver.Rows, error) {
	site, err := q.cat.Specimen(ctx, subject.table)
	if err != nil {
		return nil, err
	}
	rows, err := q.read(ctx, home, q.calling(q.between(0, subject.From)+" "+site.SQL()+" "+q.between(subject.To, q.All().To)))
	if err != nil {
		return nil, err
	}
	for _, row := range rows.Values {
		if rows.Names[0] == "Table" {
			row[0] = []byte(subject.table.Table)
		}
		if q.Is(1, "CREATE") {
			row[1] = []byte(q.logicalDefinition(listing.Text(row[1]), site))
		}
	}
	return rows, nil
}

// logicalDefinition renames what SHOW CREATE TABLE printed for a specimen.
func (q *question) logicalDefinition(sql string, site catalog.Site) string {
	s := token.Lex(sql, token.Mode{ANSIQuotes: true})
	var out strings.Builder
	done := 0
	for i, t := range s.Tokens {
		name := s.Value(i)
		switch {
		case s.Is(i-1, "CONSTRAINT"):
			name = site.LogicalConstraint(name)
		case s.Is(i-1, "TABLE", "REFERENCES"):
			if owner, ok := q.cat.Owner(site.Database, name); ok {
				name = owner.Config.Table
			}
		}
		if name == s.Value(i) {
			continue
		}
		if quote := s.At(i)[:1]; t.Kind == token.Quoted {
			name = quote + strings.ReplaceAll(name, quote, quote+quote) + quote
		}
		out.WriteString(sql[done:t.Start] + name)
		done = int(t.End)
	}
	return q.sortConstraints(out.String() + sql[done:])
}

// sortConstraints restores the order by name, which the renaming has upset.
func (q *question) sortConstraints(sql string) string {
	type constraint struct{ order, text string }
	lines := strings.Split(sql, "\n")
	for _, kind := range []string{"FOREIGN", "CHECK"} {
		var at []int
		var constraints []constraint
		for i, line := range lines {
			s := token.Lex(line, token.Mode{ANSIQuotes: true})
			if !s.Is(0, "CONSTRAINT") || !s.Is(2, kind) || kind == "CHECK" && q.Mode.MariaDB {
				continue
			}
			order := s.Value(1)
			if kind == "CHECK" {
				order = strings.ToLower(order)
			} else if !q.Mode.MariaDB {
				order = strings.ToUpper(order)
			}
			at, constraints = append(at, i), append(constraints, constraint{order, strings.TrimSuffix(line, ",")})
		}
		sorted := slices.SortedFunc(slices.Values(constraints), func(a, b constraint) int { return cmp.Compare(a.order, b.order) })
		for n, i := range at {
			lines[i] = sorted[n].text + lines[i][len(constraints[n].text):]
		}
	}
	return strings.Join(lines, "\n")
}

func (q *question) showTrigger(ctx context.Context) (driver.Rows, error) {
	rows, err := q.read(ctx, home, q.call)
	if err != nil {
		return nil, err
	}
	const statement = 2
	for _, row := range rows.Values {
		sql := listing.Text(row[statement])
		s := token.Lex(sql, q.Mode)
		on := s.Find(s.All(), "ON") + 1
		_, next := s.Path(on)
		for _, t := range q.names.Layout.Tables {
			if !t.Broadcast && s.Value(next-1) == q.cat.Shape(t).Table {
				row[statement] = []byte(sql[:s.Tokens[on].Start] + token.QuoteName(t.Table) + sql[s.Tokens[next-1].End:])
			}
		}
	}
	return rows, nil
}

// A listKind is a SHOW that lists what a view of information_schema has.
type listKind struct {
	end            int // the index after its keywords
	view           string
	schema, table  string   // the view's columns that FROM and LIKE match
	columns, order []string // a column is its name in the view, a space and its name in the result
}

// listKind recognizes SHOW TABLES, SHOW TABLE STATUS and SHOW TRIGGERS.
func (q *question) listKind() *listKind {
	i := 1
	for q.Is(i, "EXTENDED", "FULL") {
		i++
	}
	tables := &listKind{end: i + 1, view: "TABLES", schema: "TABLE_SCHEMA", table: "TABLE_NAME", order: []string{"CAST(TABLE_NAME AS BINARY)"}}
	switch {
	case !q.Is(0, "SHOW"):
		return nil
	case q.Is(i, "TABLES"):
		if q.Is(i-1, "FULL") {
			tables.columns = []string{"TABLE_TYPE Table_type"}
		}
		return tables
	case q.Follows(1, "TABLE", "STATUS"):
		tables.end++
		tables.columns = []string{
			"TABLE_NAME Name", "ENGINE Engine", "VERSION Version", "ROW_FORMAT Row_format", "TABLE_ROWS Rows", "AVG_ROW_LENGTH Avg_row_length",
			"DATA_LENGTH Data_length", "MAX_DATA_LENGTH Max_data_length", "INDEX_LENGTH Index_length", "DATA_FREE Data_free",
			"AUTO_INCREMENT Auto_increment", "CREATE_TIME Create_time", "UPDATE_TIME Update_time", "CHECK_TIME Check_time",
			"TABLE_COLLATION Collation", "CHECKSUM Checksum", "CREATE_OPTIONS Create_options", "TABLE_COMMENT Comment",
		}
		if q.Mode.MariaDB {
			tables.columns = append(tables.columns, "MAX_INDEX_LENGTH Max_index_length", "TEMPORARY Temporary")
		}
		return tables
	case q.Is(i, "TRIGGERS"):
		return &listKind{
			end: i + 1, view: "TRIGGERS", schema: "EVENT_OBJECT_SCHEMA", table: "EVENT_OBJECT_TABLE",
			columns: []string{
				"TRIGGER_NAME Trigger", "EVENT_MANIPULATION Event", "EVENT_OBJECT_TABLE Table", "ACTION_STATEMENT Statement",
				"ACTION_TIMING Timing", "CREATED Created", "SQL_MODE sql_mode", "DEFINER Definer", "CHARACTER_SET_CLIENT character_set_client",
				"COLLATION_CONNECTION collation_connection", "DATABASE_COLLATION Database Collation",
			},
			order: []string{"CAST(EVENT_OBJECT_TABLE AS BINARY)", "FIELD(EVENT_MANIPULATION, 'INSERT', 'UPDATE') = 0", "EVENT_MANIPULATION", "ACTION_TIMING = 'AFTER'", "ACTION_ORDER"},
		}
	}
	return nil
}

// list answers from information_schema, as the server does.
func (q *question) list(ctx context.Context, kind *listKind) (driver.Rows, error) {
	i, database := kind.end, q.names.Home
	if q.Is(i, "FROM", "IN") {
		i, database = i+2, q.Value(i+1)
	}
	like, where := q.Is(i, "LIKE") && q.Kind(i+1) == token.String && i+2 == q.All().To, q.Is(i, "WHERE")
	if !q.names.InHome([]string{database, ""}) || database == "" || !like && !where && i != q.All().To {
		return q.conn.Query(ctx, home, txn.Aside, q.call)
	}
	m, err := q.newMapping(ctx)
	if err != nil {
		return nil, err
	}
	view, err := m.view(ctx, kind.view, q.Is(2, "STATUS"))
	if err != nil {
		return nil, err
	}
	columns, filter := kind.columns, kind.schema+" = "+q.Mode.QuoteString(q.names.Home)
	label := "Tables_in_" + database
	if like {
		label += " (" + q.Value(i+1) + ")"
		collation := "utf8mb4_bin"
		if q.names.Fold {
			collation = "utf8mb4_general_ci"
		}
		filter += " AND CONVERT(" + kind.table + " USING utf8mb4) COLLATE " + collation + " LIKE " + q.At(i+1)
	}
	if q.Is(kind.end-1, "TABLES") {
		columns = slices.Insert(columns, 0, "TABLE_NAME "+label)
	}
	var selected []string
	for _, column := range columns {
		name, label, _ := strings.Cut(column, " ")
		selected = append(selected, token.QuoteName(name)+" AS "+token.QuoteName(label))
	}
	sql := "SELECT " + strings.Join(selected, ", ") + " FROM " + view + " v WHERE " + filter
	if where {
		// HAVING sees the names of the result.
		sql += " HAVING " + q.between(i+1, q.All().To)
	}
	return q.conn.Query(ctx, home, txn.Aside, q.calling(sql+" ORDER BY "+strings.Join(kind.order, ", ")))
}
