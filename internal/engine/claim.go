package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/router"
)

// A claim is a row's values for one unique key.
type claim struct {
	*plan.Unique
	values []any
	shard  int // where the row is written
}

// claims lists the values of rows for the unique keys that pass a test. A key
// with a NULL in it claims nothing.
func (x *execution) claims(watch *plan.Watch, rows [][]any, shards []int, wanted func(row int, u *plan.Unique) bool) ([]claim, error) {
	var claims []claim
	var questions []question
	for u := range watch.Uniques {
		unique := &watch.Uniques[u]
		for i, cells := range rows {
			if !wanted(i, unique) {
				continue
			}
			c := claim{unique, make([]any, len(unique.Parts)), shards[i]}
			for n, part := range unique.Parts {
				if part.Plain >= 0 && watch.Columns[part.Plain].Suits(cells[part.Plain]) {
					c.values[n] = cells[part.Plain]
				} else {
					questions = append(questions, question{part.SQL, cells, &c.values[n]})
				}
			}
			claims = append(claims, c)
		}
	}
	err := x.ask(questions)
	return slices.DeleteFunc(claims, func(c claim) bool { return slices.Contains(c.values, nil) }), err
}

func (c *claim) writeCondition(w *plan.Writer) {
	for i, part := range c.Parts {
		if i > 0 {
			w.SQL(" AND ")
		}
		w.SQL(part.Part, " = ")
		w.Computed(c.values[i])
	}
}

func (c *claim) text() string {
	parts := make([]string, len(c.values))
	for i, value := range c.values {
		switch v := value.(type) {
		case []byte, router.Hex:
			parts[i] = fmt.Sprintf("%s", v)
		default:
			parts[i] = fmt.Sprint(v)
		}
	}
	return strings.Join(parts, "-")
}

// folded is the same for most claims that a collation takes for equal.
func (c *claim) folded() string {
	return c.Index.Name + "." + strings.ToLower(strings.TrimRight(c.text(), " "))
}

// repeats reports whether two of the claims look alike.
func repeats(claims []claim) bool {
	seen := make(map[string]bool, len(claims))
	for i := range claims {
		seen[claims[i].folded()] = true
	}
	return len(seen) < len(claims)
}
