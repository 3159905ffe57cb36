package introspect

import (
	"context"
	"strings"

	"github.com/shardmysql/shardmysql/internal/token"
)

func isView(s *token.Stream, i int) bool {
	return s.IsName(i) && s.At(i+1) == "." && s.IsName(i+2) && s.At(i-1) != "." && strings.EqualFold(s.Value(i), "information_schema")
}

// rewrite puts a derived table in the place of each view that has tables' names.
func (q *question) rewrite(ctx context.Context) (string, error) {
	m, err := q.newMapping(ctx)
	if err != nil {
		return "", err
	}
	replaced := map[int]string{} // by token
	for i := range q.Tokens {
		if !isView(q.Stream, i) {
			continue
		}
		view, err := m.view(ctx, q.Value(i+2), q.wantsSizes())
		switch {
		case err != nil:
			return "", err
		case view == "":
			continue
		case q.At(i+3) == ".": // it qualifies a column
			view = ""
		case q.isAlias(i + 3):
			replaced[i+2] = ""
		}
		if q.Is(i-1, "TABLE") {
			replaced[i-1] = "SELECT * FROM"
		}
		replaced[i], replaced[i+1] = view+" ", ""
	}
	labels := q.labels(replaced)
	var sql strings.Builder
	done := 0
	for i, t := range q.Tokens {
		if text, ok := replaced[i]; ok {
			sql.WriteString(q.Text[done:t.Start] + text)
			done = int(t.End)
		}
		if label, ok := labels[i]; ok {
			sql.WriteString(q.Text[done:t.End] + " AS " + token.QuoteName(label))
			done = int(t.End)
		}
	}
	return sql.String() + q.Text[done:], nil
}

// isAlias reports whether what follows a table at i is its alias.
func (q *question) isAlias(i int) bool {
	return q.IsName(i) && !q.Is(i, "JOIN", "INNER", "CROSS", "LEFT", "RIGHT", "NATURAL", "STRAIGHT_JOIN", "ON", "USING", "SET") && !q.endsSelectList(i)
}

func (q *question) endsSelectList(i int) bool {
	return q.Is(i, "FROM", "INTO", "WHERE", "GROUP", "HAVING", "WINDOW", "ORDER", "LIMIT", "OFFSET", "FETCH", "FOR", "LOCK", "UNION", "INTERSECT", "EXCEPT", ")", ";")
}

// labels has, by their last tokens, the names of the selected expressions that
// the rewriting would otherwise rename.
func (q *question) labels(replaced map[int]string) map[int]string {
	const longest = 255
	labels := map[int]string{}
	for i := range q.Tokens {
		for _, item := range q.selected(i) {
			last := item.To - 1
			if path, next := q.Path(item.From); next == item.To && len(path) > 0 {
				// MariaDB names a view's column as the query spells it, and a derived table's not.
				if q.Mode.MariaDB {
					labels[last] = path[len(path)-1]
				}
				continue
			}
			changes := false
			for t := range replaced {
				changes = changes || item.Contains(t)
			}
			if text := q.Slice(item); changes && !q.Is(last, "*") && !q.endsInAlias(last) {
				labels[last] = strings.TrimSpace(strings.ToValidUTF8(text[:min(len(text), longest)], ""))
			}
		}
	}
	return labels
}

// selected is the select list that starts at i, if one does.
func (q *question) selected(i int) []token.Span {
	if !q.Is(i, "SELECT") {
		return nil
	}
	for i++; q.Is(i, "ALL", "DISTINCT", "DISTINCTROW", "STRAIGHT_JOIN", "SQL_NO_CACHE", "SQL_CALC_FOUND_ROWS"); {
		i++
	}
	end := i
	for end < len(q.Tokens) && !q.endsSelectList(end) {
		end = q.Next(end)
	}
	return q.List(token.Span{From: i, To: min(end, len(q.Tokens))})
}

func (q *question) endsInAlias(last int) bool {
	if !q.IsName(last) && q.Kind(last) != token.String || q.Is(last, "END", "NULL", "TRUE", "FALSE", "UNKNOWN") {
		return false
	}
	return q.Is(last-1, ")") || q.Kind(last-1) != token.Symbol && !q.Is(last-1, "AND", "OR", "XOR", "NOT", "LIKE", "REGEXP", "COLLATE", "DIV", "MOD")
}

// wantsSizes reports whether the statement may read a table's number of rows or bytes.
func (q *question) wantsSizes() bool {
	for i := range q.Tokens {
		if q.Is(i, "*") && q.Is(i-1, "SELECT", ",", ".") || q.Is(i, "TABLE") || q.IsName(i) && isSize(q.Value(i)) {
			return true
		}
	}
	return false
}
