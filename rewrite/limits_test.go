package rewrite_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/internal/randomsql"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/rewrite"
)

func FuzzPlan(f *testing.F) {
	env := twoServers(f)
	_, statements := statementsIn(f, selectPlans)
	random, names := randomsql.NewSchema(1, false), strings.NewReplacer("t0", "users", "t1", "orders", "t2", "items", ".k", ".id")
	for seed := range uint64(30) {
		statements = append(statements, names.Replace(random.Query(seed).SQL))
	}
	for _, sql := range append(statements,
		"INSERT INTO orders (id, user_id) SELECT id, id FROM users ON DUPLICATE KEY UPDATE qty = qty + 1",
		"UPDATE orders o JOIN items i ON i.id = o.item_id SET qty = price WHERE user_id IN (1, ?)",
		"DELETE FROM orders WHERE qty > 1 ORDER BY id LIMIT 3",
	) {
		f.Add(sql, false)
	}
	f.Fuzz(func(t *testing.T, sql string, mariaDB bool) {
		s := token.Lex(sql, token.Mode{MariaDB: mariaDB})
		if statement, err := rewrite.Plan(s, env, true); (statement == nil) == (err == nil) {
			t.Errorf("got the plan %v and the error %v", statement, err)
		}
	})
}

// TestBrokenStatements plans every statement with a run of its tokens left out.
func TestBrokenStatements(t *testing.T) {
	env := twoServers(t)
	_, statements := statementsIn(t, selectPlans)
	for _, sql := range statements {
		tokens := token.Lex(sql, token.Mode{}).Tokens
		for i, from := range tokens {
			for _, to := range append(tokens[i:min(i+3, len(tokens)):min(i+3, len(tokens))], tokens[len(tokens)-1]) {
				broken := sql[:from.Start] + sql[to.End:]
				if statement, err := rewrite.Plan(token.Lex(broken, token.Mode{}), env, true); statement == nil && err == nil {
					t.Errorf("%s has neither a plan nor an error", broken)
				}
			}
		}
	}
}

func TestHugeStatementsAreRefused(t *testing.T) {
	env := twoServers(t)
	for cause, sql := range map[string]string{
		"nested deeper than":    "SELECT " + strings.Repeat("(", 100_000) + "1" + strings.Repeat(")", 100_000) + " FROM users",
		"an expression of more": "SELECT " + strings.Repeat("1+", 8<<20) + "1 FROM users",
		"more than 1000 tables": "SELECT 1 FROM users" + strings.Repeat(" JOIN users", 100_000),
		"joined by AND":         "SELECT 1 FROM users WHERE 1" + strings.Repeat(" AND 1", 100_000),
	} {
		if _, err := rewrite.Plan(token.Lex(sql, token.Mode{}), env, true); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.40s: got %v, want a refusal with %q", sql, err, cause)
		}
	}
}

// BenchmarkLongStatements shows whether planning is linear: the time for an
// element should not grow with their number.
func BenchmarkLongStatements(b *testing.B) {
	env := twoServers(b)
	for _, form := range []struct {
		name, before, element, after string
		most                         int
	}{
		{"in", "SELECT COUNT(*) FROM orders WHERE user_id IN (0", ", %d", ")", 50_000},
		{"or", "SELECT COUNT(*) FROM orders WHERE user_id = 0", " OR user_id = %d", "", 20_000},
		{"and", "SELECT 1 FROM orders JOIN items ON items.id = item_id WHERE qty > 0", " AND qty <> %d", "", 20_000},
		{"items", "SELECT id", ", qty + %d", " FROM orders ORDER BY qty", 4000},
		{"sums", "SELECT 1", ", SUM(qty + %d)", " FROM orders", 4000},
	} {
		for _, n := range []int{form.most / 10, form.most} {
			sql := []byte(form.before)
			for i := range n {
				sql = fmt.Appendf(sql, form.element, i)
			}
			b.Run(fmt.Sprint(form.name, "/", n), func(b *testing.B) {
				for b.Loop() {
					if _, err := rewrite.Plan(token.Lex(string(sql)+form.after, token.Mode{}), env, true); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/element")
			})
		}
	}
}
