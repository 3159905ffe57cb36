package introspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/listing"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A mapping writes the SQL that turns physical names into logical ones.
type mapping struct {
	*question
	specimens []catalog.Site
	views     map[string]string
}

func (q *question) newMapping(ctx context.Context) (*mapping, error) {
	specimens, err := q.cat.Specimens(ctx, q.asks)
	return &mapping{question: q, specimens: specimens, views: map[string]string{}}, err
}

// view is a derived table with the logical rows of a view of
// information_schema, or "" if the view has nothing to map. The server merges
// it into the query, so conditions on the database still pick its tables alone.
func (m *mapping) view(ctx context.Context, name string, sizes bool) (string, error) {
	if sql, ok := m.views[name]; ok {
		return sql, nil
	}
	from := "information_schema." + token.QuoteName(name)
	header, err := m.read(ctx, home, backend.Call{SQL: "SELECT * FROM " + from + " LIMIT 0"})
	if err != nil {
		return "", err
	}
	first := func(columns ...string) string {
		for _, column := range columns {
			if slices.Contains(header.Names, column) {
				return column
			}
		}
		return ""
	}
	schema, table := first("TABLE_SCHEMA", "EVENT_OBJECT_SCHEMA", "CONSTRAINT_SCHEMA", "SCHEMA_NAME"), first("TABLE_NAME", "EVENT_OBJECT_TABLE")
	var filter string
	switch {
	case schema != "" && table != "":
		filter = m.visible(schema, table)
	case strings.EqualFold(name, "CHECK_CONSTRAINTS"): // MySQL's does not name the table
		// The LIMIT makes the server read the list once, and not for each constraint.
		filter = "(CONSTRAINT_SCHEMA, CONSTRAINT_NAME) IN (SELECT * FROM (SELECT CONSTRAINT_SCHEMA s, CONSTRAINT_NAME n FROM information_schema.TABLE_CONSTRAINTS " +
			"WHERE CONSTRAINT_TYPE = 'CHECK' AND " + m.visible("TABLE_SCHEMA", "TABLE_NAME") + " LIMIT 18446744073709551615) visible)"
	default:
		return "", nil
	}
	if strings.EqualFold(name, "TRIGGERS") { // those of a reshard
		filter += fmt.Sprintf(" AND LEFT(TRIGGER_NAME, %d) <> '%s'", len(catalog.OwnPrefix), catalog.OwnPrefix)
	}
	var totals map[string]map[string]uint64
	if sizes && strings.EqualFold(name, "TABLES") {
		if totals, err = m.totals(ctx); err != nil {
			return "", err
		}
	}
	selected := make([]string, len(header.Names))
	for i, column := range header.Names {
		value := token.QuoteName(column)
		switch column {
		case table:
			value = m.tableName(schema, column)
		case "REFERENCED_TABLE_NAME":
			value = m.tableName(first("REFERENCED_TABLE_SCHEMA", "UNIQUE_CONSTRAINT_SCHEMA"), column)
		case "CONSTRAINT_NAME":
			value = m.constraintName(column)
		case "TABLE_SCHEMA", "CONSTRAINT_SCHEMA", "INDEX_SCHEMA":
			value = m.schemaName(column, table)
		default:
			if total := totals[column]; len(total) > 0 {
				value = m.size(column, total)
			}
		}
		selected[i] = value + " AS " + token.QuoteName(column)
	}
	m.views[name] = "(SELECT " + strings.Join(selected, ", ") + " FROM " + from + " WHERE " + filter + ")"
	return m.views[name], nil
}

func (m *mapping) databaseOf(site catalog.Site) string { return cmp.Or(site.Name, m.names.Home) }

// visible is the condition that leaves out shards, copies and our own tables,
// but not specimens. It names only these two columns, so that MariaDB applies
// it before it opens a table.
func (m *mapping) visible(schema, table string) string {
	hidden := map[string][]string{m.names.Home: nil}
	for _, t := range m.names.Layout.Tables {
		for _, site := range m.cat.Sites(t) {
			if site.Server == home && site != m.cat.Shape(t) {
				hidden[m.databaseOf(site)] = append(hidden[m.databaseOf(site)], site.Table)
			}
		}
	}
	var conditions []string
	for _, database := range slices.Sorted(maps.Keys(hidden)) {
		condition := fmt.Sprintf("LEFT(%s, %d) = '%s'", table, len(catalog.OwnPrefix), catalog.OwnPrefix)
		if names := hidden[database]; len(names) > 0 {
			condition += " OR " + m.among(table, names)
		}
		var shown []string
		for _, site := range m.specimens {
			if m.databaseOf(site) == database {
				shown = append(shown, site.Table)
			}
		}
		if len(shown) > 0 {
			condition = "(" + condition + ") AND NOT (" + m.among(table, shown) + ")"
		}
		conditions = append(conditions, fmt.Sprintf("%s = %s AND (%s)", schema, m.Mode.QuoteString(database), condition))
	}
	return "NOT (" + strings.Join(conditions, " OR ") + ")"
}

func (m *mapping) among(column string, names []string) string {
	sql := []byte(column + " IN ")
	separator := byte('(')
	for _, name := range slices.Sorted(slices.Values(names)) {
		sql, separator = m.Mode.AppendString(append(sql, separator), name), ','
	}
	return string(sql) + ")"
}

// choose is the column's value, unless one of the WHEN clauses applies.
func choose(column string, whens []string) string {
	if len(whens) == 0 {
		return column
	}
	return "CASE " + strings.Join(whens, " ") + " ELSE " + column + " END"
}

func (m *mapping) when(schema, table string, site catalog.Site, then string) string {
	quote := m.Mode.QuoteString
	return fmt.Sprintf("WHEN %s = %s AND %s = %s THEN %s", table, quote(site.Table), schema, quote(m.databaseOf(site)), then)
}

func (m *mapping) tableName(schema, table string) string {
	var whens []string
	for _, site := range m.specimens {
		whens = append(whens, m.when(schema, table, site, m.Mode.QuoteString(m.stored(site.Config.Table))))
	}
	return choose(table, whens)
}

// stored is a table's name as the server would keep it.
func (m *mapping) stored(name string) string {
	if m.names.Fold {
		return strings.ToLower(name)
	}
	return name
}

// schemaName moves to home a shard that stands in for a missing shape.
func (m *mapping) schemaName(schema, table string) string {
	var whens []string
	for _, site := range m.specimens {
		if table != "" && m.databaseOf(site) != m.names.Home {
			whens = append(whens, m.when(schema, table, site, m.Mode.QuoteString(m.names.Home)))
		}
	}
	return choose(schema, whens)
}

// constraintName does in SQL what Site.LogicalConstraint does.
func (m *mapping) constraintName(column string) string {
	quote := m.Mode.QuoteString
	var whens []string
	marks := []string{catalog.ShapeMark}
	for _, site := range m.specimens {
		for _, kind := range []string{"_ibfk_", "_chk_"} {
			physical := quote(site.Table + kind)
			whens = append(whens, fmt.Sprintf("WHEN INSTR(%s, %s) = 1 THEN REPLACE(%[1]s, %[2]s, %s)", column, physical, quote(site.Config.Table+kind)))
		}
		if site.Shard >= 0 {
			marks = append(marks, site.Constraint(""))
		}
	}
	for _, mark := range marks {
		whens = append(whens, fmt.Sprintf("WHEN RIGHT(%s, %d) = %s THEN LEFT(%[1]s, CHAR_LENGTH(%[1]s) - %[2]d)", column, len(mark), quote(mark)))
	}
	return choose(column, whens)
}

func sizeColumns() []string {
	return []string{"TABLE_ROWS", "DATA_LENGTH", "INDEX_LENGTH", "DATA_FREE"}
}

func isSize(column string) bool {
	column = strings.ToUpper(column)
	return column == "AVG_ROW_LENGTH" || slices.Contains(sizeColumns(), column)
}

// totals adds up the servers' estimates for the shards, by column and logical table.
func (m *mapping) totals(ctx context.Context) (map[string]map[string]uint64, error) {
	totals := map[string]map[string]uint64{"AVG_ROW_LENGTH": {}}
	for _, column := range sizeColumns() {
		totals[column] = map[string]uint64{}
	}
	for _, d := range m.names.Layout.Databases {
		owners := map[string]string{}
		for _, specimen := range m.specimens {
			for _, site := range m.cat.Sites(specimen.Config) {
				if site.Alias == d.Alias {
					owners[m.stored(site.Table)] = site.Config.Table
				}
			}
		}
		if len(owners) == 0 {
			continue
		}
		database := "DATABASE()"
		if d.Name != "" {
			database = m.Mode.QuoteString(d.Name)
		}
		rows, err := m.read(ctx, d.Server, backend.Call{SQL: "SELECT TABLE_NAME, " + strings.Join(sizeColumns(), ", ") +
			" FROM information_schema.TABLES WHERE TABLE_SCHEMA = " + database + " LIMIT 18446744073709551615"})
		if err != nil {
			return nil, err
		}
		for _, row := range rows.Values {
			for i, column := range sizeColumns() {
				n, _ := strconv.ParseUint(listing.Text(row[i+1]), 10, 64)
				totals[column][owners[listing.Text(row[0])]] += n
			}
		}
	}
	for table, rows := range totals["TABLE_ROWS"] {
		totals["AVG_ROW_LENGTH"][table] = totals["DATA_LENGTH"][table] / max(rows, 1) * min(rows, 1)
	}
	return totals, nil
}

func (m *mapping) size(column string, total map[string]uint64) string {
	var whens []string
	for _, site := range m.specimens {
		whens = append(whens, m.when("TABLE_SCHEMA", "TABLE_NAME", site, strconv.FormatUint(total[site.Config.Table], 10)))
	}
	return "CAST(" + choose(column, whens) + " AS UNSIGNED)"
}
