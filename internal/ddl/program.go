package ddl

import (
	"maps"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/token"
)

// tablesIn lists the names that stand where a query or a stored program names a table.
func (s statement) tablesIn(span token.Span) (list []mention) {
	listing := []bool{false} // for each open parenthesis: whether a comma is followed by a table
	for i := span.From; i < span.To; i++ {
		top := len(listing) - 1
		introduced := s.Is(i-1, "FROM", "JOIN", "STRAIGHT_JOIN", "INTO", "UPDATE", "TABLE", "TABLES", "INSERT", "REPLACE", "IGNORE",
			"LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "TRUNCATE", "USING", "EXISTS") && !s.Is(i-2, "KEY") || listing[top] && s.Is(i-1, ",", "(")
		switch {
		case s.Is(i, "("):
			listing = append(listing, introduced && !s.Is(i-1, "USING", "INSERT", "REPLACE", "TRUNCATE"))
		case s.Is(i, ")"):
			listing = listing[:max(1, top)]
		case s.Is(i, "FROM", "UPDATE", "TABLE", "TABLES"):
			listing[top] = !s.Is(i-1, "KEY", "FOR")
		case s.Is(i, "SELECT", "WHERE", "SET", "GROUP", "ORDER", "HAVING", "LIMIT", "WINDOW", "INTO", ";"):
			listing[top] = false
		case introduced && s.IsName(i):
			list = append(list, s.mentionAt(i))
		}
	}
	return list
}

// programAction judges the body of a view, routine, event or trigger that
// stays in home, where the server runs it without the driver.
func (s statement) programAction(body token.Span) action {
	tables := s.tablesIn(body)
	if t := firstTable(sharded(tables)); t != nil {
		return refuse(t, "a view, routine, event or trigger runs inside one server and cannot reach its shards", "send the statements from the application")
	}
	if t := s.seenIndirectly(body, tables); t != nil {
		return refuse(t, "a view, routine, event or trigger would not find it in information_schema or from SQL that it builds", "send the statements from the application")
	}
	if i := s.object(); s.Is(i, "VIEW") {
		if s.Find(token.Span{To: i}, "TEMPTABLE") < i {
			return nil
		}
		return refuse(firstTable(tables), "a write through a view would change only home's copy", "make the view read-only with ALGORITHM=TEMPTABLE")
	}
	for i := body.From; i < body.To; i++ {
		if !s.Is(i, "INSERT", "REPLACE", "UPDATE", "DELETE", "TRUNCATE", "ALTER", "DROP", "RENAME") || s.Is(i+1, "(") || s.Is(i-1, "FOR", "KEY") {
			continue
		}
		write := token.Span{From: i, To: s.Find(token.Span{From: i, To: body.To}, ";", "SELECT", "SET", "WHERE", "VALUES")}
		if t := firstTable(s.tablesIn(write)); t != nil {
			return refuse(t, "a routine, event or trigger would change only home's copy", "send the write from the application")
		}
	}
	return nil
}

// seenIndirectly finds a table that a program could look for in information_schema,
// or that it names in the text of dynamic SQL.
func (s statement) seenIndirectly(body token.Span, tables []mention) *layout.Table {
	if slices.ContainsFunc(tables, func(m mention) bool { return len(m.path) == 2 && strings.EqualFold(m.path[0], "information_schema") }) {
		for _, name := range slices.Sorted(maps.Keys(s.names.Layout.Tables)) {
			if t := s.names.Layout.Tables[name]; !t.Broadcast {
				return t
			}
		}
	}
	var named *layout.Table
	dynamic := false
	for i := body.From; i < body.To; i++ {
		if dynamic = dynamic || s.Is(i, "EXECUTE"); named == nil && s.Kind(i) == token.String {
			text := statement{token.Lex(s.Value(i), s.Mode), s.names}
			named = firstTable(text.tablesIn(text.All()))
		}
	}
	if !dynamic {
		return nil
	}
	return named
}
