package rewrite_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/rewrite"
	"github.com/shardmysql/shardmysql/router"
)

var update = flag.Bool("update", false, "write the plans in testdata anew")

const selectPlans = "testdata/select.plans"

// twoServers has users and orders under one rule and items under another. All
// columns are INT, and the first is the primary key.
func twoServers(t testing.TB) *rewrite.Env {
	tables := map[string]*schema.Table{}
	l := &layout.Layout{Servers: make([]layout.Server, 2), Tables: map[string]*layout.Table{}}
	add := func(name, key string, shards int, columns ...string) {
		rule := router.Rule{Table: name, Key: key, By: "mod", Shards: shards, Databases: []string{"home", "b"}}
		def := &schema.Table{Name: name, Config: &layout.Table{Rule: rule}}
		for _, c := range columns {
			def.Columns = append(def.Columns, &schema.Column{Column: router.Column{Name: c, DataType: "int", ColumnType: "int"}})
		}
		def.Key = def.Column(key)
		def.Indexes = []*schema.Index{{Name: "PRIMARY", Unique: true, Ordered: true, Parts: []schema.Part{{Column: def.Columns[0]}}}}
		for i := range shards {
			def.Places = append(def.Places, schema.Place{Server: i % 2, Name: name + "_" + strconv.Itoa(i)})
		}
		var err error
		if def.Router, err = router.New(&def.Config.Rule, def.Key.Column); err != nil {
			t.Fatal(err)
		}
		tables[name], l.Tables[name] = def, def.Config
	}
	add("users", "id", 2, "id", "age")
	add("orders", "user_id", 2, "id", "user_id", "item_id", "qty")
	add("items", "id", 3, "id", "price")
	return &rewrite.Env{Layout: l, Home: "shop", Table: func(name string) (*schema.Table, error) { return tables[name], nil }}
}

// describeSelect lists the SQL that a read gives each shard, or its refusal.
func describeSelect(env *rewrite.Env, sql string) (lines []string) {
	statement, err := rewrite.Plan(token.Lex(sql, token.Mode{}), env, false)
	if err != nil {
		return []string{err.Error()}
	}
	s, ok := statement.Plan.(*plan.Select)
	if !ok {
		return []string{fmt.Sprintf("%T", statement.Plan)}
	}
	b := &plan.Binding{Session: &plan.Session{}}
	write := func(label string, shard int, parts ...plan.Template) {
		text, _ := b.Build(func(w *plan.Writer) {
			w.Template(plan.Concat(parts...), &plan.Scope{Refs: s.Refs, Shard: shard, Reach: 99, Source: func(w *plan.Writer, n int) { w.SQL("source ", strconv.Itoa(n)) }})
		})
		text = strings.NewReplacer("`", "", "_shardmysql_", "_").Replace(text)
		lines = append(lines, label+": "+strings.Join(strings.Fields(text), " "))
	}
	shards := b.Shards(&s.Refs[0])
	switch {
	case len(shards) == 1 && !slices.ContainsFunc(s.Refs, func(r plan.Ref) bool { return !slices.Equal(b.Shards(&r), shards) }):
		write("direct", shards[0], s.Direct.SQL)
	case s.Scatter != nil:
		for _, shard := range b.Shards(&s.Refs[s.Scatter.Ref]) {
			order := s.Scatter.Order
			if order != nil {
				order = order.Wrap(" ORDER BY ", "")
			}
			write("scatter", shard, plan.SQL("SELECT"), s.Scatter.Items, s.Scatter.From, order, plan.SQL(s.Scatter.Lock))
		}
	case s.Gather != nil:
		for n, source := range s.Gather.Sources {
			var fields []plan.Template
			for _, f := range source.Fields {
				fields = append(fields, f.SQL)
			}
			shards := b.Shards(&s.Refs[source.Ref])
			write(fmt.Sprint("source ", n, shards), shards[0], plan.Join(fields, ", ").Wrap("SELECT ", ""), source.From, source.Tail, plan.SQL(source.Lock))
			if r := source.Reduce; r != nil {
				write("  only where", 0, r.Target.SQL, plan.SQL(" is among "), r.Origin.Fields[0].SQL)
			}
		}
		write("final", 0, s.Gather.Final)
	default:
		lines = []string{s.Refusal.Error()}
	}
	return lines
}

// statementsIn reads a file in which each statement is followed by its plan, indented.
func statementsIn(t testing.TB, path string) (text string, statements []string) {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		if line != "\n" && line[0] != '\t' {
			statements = append(statements, strings.TrimSpace(line))
		}
	}
	return string(data), statements
}

func TestSelectPlans(t *testing.T) {
	env := twoServers(t)
	want, statements := statementsIn(t, selectPlans)
	var all []string
	for _, sql := range statements {
		got := sql + "\n\t" + strings.Join(describeSelect(env, sql), "\n\t") + "\n"
		if all = append(all, got); !*update && !strings.Contains("\n"+want+"\n", "\n"+got+"\n") {
			t.Errorf("the plan has changed; if that is meant, run with -update:\n%s", got)
		}
	}
	if *update {
		if err := os.WriteFile(selectPlans, []byte(strings.Join(all, "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}
