package catalog

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/ids"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/mysqltest"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/txn"
	"github.com/shardmysql/shardmysql/router"
)

func TestMain(m *testing.M) { mysqltest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newCatalog shards orders by user_id, with one shard in each database: home, then b.
func newCatalog(t *testing.T, dsns ...string) *Catalog {
	t.Helper()
	orders := &layout.Table{Rule: router.Rule{Table: "orders", Key: "user_id", Shards: len(dsns), Databases: []string{"home", "b"}[:len(dsns)]}}
	must(t, orders.Normalize())
	l := &layout.Layout{Databases: map[string]layout.Database{}, Tables: map[string]*layout.Table{"orders": orders}, Options: mysql.NewConfig()}
	for i, dsn := range dsns {
		config, err := mysql.ParseDSN(dsn)
		must(t, err)
		config.Logger = &mysql.NopLogger{}
		connector, err := mysql.NewConnector(config)
		must(t, err)
		alias := orders.Databases[i]
		l.Servers = append(l.Servers, layout.Server{Alias: alias, Connector: connector})
		l.Databases[alias] = layout.Database{Alias: alias, Server: i, Name: config.DBName}
	}
	cluster := txn.NewCluster(l)
	set := ids.NewSet(cluster.DB(home), nil)
	t.Cleanup(func() { set.Close(); cluster.Close() })
	return New(l, cluster, set)
}

func exec(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := db.Exec(statement)
		must(t, err)
	}
}

func table(t *testing.T, c *Catalog, name string) (*Snapshot, *schema.Table) {
	t.Helper()
	s, err := c.Current(t.Context())
	must(t, err)
	table, err := s.Table(t.Context(), name)
	must(t, err)
	return s, table
}

func TestColumnsAndKeys(t *testing.T) {
	dsn := mysqltest.Shared(t, 0).NewDatabase(t)
	db := mysqltest.Open(t, "mysql", dsn)
	exec(t, db, `CREATE TABLE orders_0 (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, user_id INT NOT NULL DEFAULT -5,
		odd VARCHAR(20) NOT NULL DEFAULT 'it''s \\ é\n😀', word VARCHAR(30) DEFAULT 'NULL', latin CHAR(2) CHARACTER SET latin1 DEFAULT 'é',
		bytes BINARY(4) NOT NULL DEFAULT X'00FF41', few VARBINARY(4) DEFAULT '', bits BIT(9) DEFAULT b'101', price DECIMAL(5, 2) DEFAULT 1.5,
		seen DATETIME(3) DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3) COMMENT 'NOT NULL', hidden INT INVISIBLE,
		computed VARCHAR(40) DEFAULT (CONCAT('a''b\\é', user_id)), made VARCHAR(50) AS (CONCAT('a''b\\é', user_id)) VIRTUAL,
		KEY plain (price DESC), UNIQUE a (word(3)), UNIQUE b (hidden), UNIQUE z (odd), FULLTEXT words (word))`,
		"CREATE TRIGGER t BEFORE UPDATE ON orders_0 FOR EACH ROW SET NEW.price = 1",
		"CREATE TABLE notes (o BIGINT UNSIGNED, CONSTRAINT fk FOREIGN KEY (o) REFERENCES orders_0 (id) ON DELETE CASCADE)",
		"INSERT INTO orders_0 (user_id) VALUES (7)")
	// The application's sql_mode must not change what is read.
	s, orders := table(t, newCatalog(t, dsn+"?sql_mode='ANSI,NO_BACKSLASH_ESCAPES'"), "orders")

	for name, want := range map[string]string{
		"user_id": "-5", "odd": "it's \\ é\n😀", "word": "NULL", "latin": "é", "bytes": "\x00\xffA\x00", "few": "", "bits": "\x00\x05", "price": "1.50",
	} {
		if got := orders.Column(name).Default; got == nil {
			t.Errorf("%s has no default, want %q", name, want)
		} else if *got != want {
			t.Errorf("%s has the default %q, want %q", name, *got, want)
		}
	}
	for _, expression := range []string{orders.Column("computed").DefaultSQL, orders.Column("made").Generated} {
		var got string
		if must(t, db.QueryRow("SELECT "+expression+" FROM orders_0").Scan(&got)); got != `a'b\é7` {
			t.Errorf("%s gives %q", expression, got)
		}
	}
	seen, hidden := orders.Column("seen"), orders.Column("hidden")
	if !strings.EqualFold(seen.DefaultSQL, "CURRENT_TIMESTAMP(3)") || seen.Default != nil || !seen.OnUpdateNow || seen.Scale != 3 || !seen.Nullable {
		t.Errorf("seen is %+v", seen)
	}
	if !hidden.Invisible || hidden.Default != nil || hidden.DefaultSQL != "" {
		t.Errorf("hidden is %+v", hidden)
	}
	var keys []string
	for _, x := range orders.Indexes {
		p := x.Parts[0]
		keys = append(keys, fmt.Sprint(x.Name, " ", x.Unique, x.Ordered, " ", p.Column.Name, " ", p.Prefix, p.Descending))
	}
	const want = "PRIMARY true true id 0 false; z true true odd 0 false; b true true hidden 0 false; a true true word 3 false; " +
		"plain false true price 0 true; words false false word 0 false"
	if got := strings.Join(keys, "; "); got != want {
		t.Errorf("the keys are\n%s, want\n%s", got, want)
	}
	if orders.ID != orders.Column("id") || s.IDs(orders) == nil || orders.Triggers != (schema.Events{Update: true}) || orders.Shape != "`_shardmysql_shape_orders`" {
		t.Errorf("orders is %+v", orders)
	}
	if got := fmt.Sprint(orders.Children); !strings.HasPrefix(got, "[{fk notes [o] [id] ") || !strings.HasSuffix(got, " CASCADE}]") {
		t.Errorf("its children are %s", got)
	}
}

func TestLease(t *testing.T) {
	dsn := mysqltest.Shared(t, 0).NewDatabase(t)
	db, c := mysqltest.Open(t, "mysql", dsn), newCatalog(t, dsn)
	exec(t, db, "CREATE TABLE p (a INT)", "CREATE VIEW v AS SELECT a FROM p")
	first, _ := table(t, c, "p")
	if _, view := table(t, c, "v"); len(view.Columns) != 1 {
		t.Errorf("the view is %+v", view)
	}
	if _, none := table(t, c, "none"); none != nil {
		t.Errorf("a missing plain table is %+v", none)
	}
	if _, err := first.Table(t.Context(), "orders"); !Missing(err) || !strings.Contains(err.Error(), ".orders'") {
		t.Errorf("a missing sharded table gives %v", err)
	}
	ctx := t.Context()
	if n := testing.AllocsPerRun(1000, func() { _, _ = c.Current(ctx) }); n != 0 {
		t.Errorf("Current allocates %v times", n)
	}
	time.Sleep(lease)
	if renewed, _ := table(t, c, "p"); renewed != first || c.Recheck(ctx, first) {
		t.Error("the snapshot changed though no table did")
	}

	exec(t, db, "ALTER TABLE p ADD b INT")
	newCatalog(t, dsn).Changed(ctx)
	time.Sleep(lease)
	second, p := table(t, c, "p")
	if len(p.Columns) != 2 {
		t.Error("another process's DDL went unnoticed")
	}
	exec(t, db, "ALTER TABLE p ADD c INT")
	if !c.Recheck(ctx, second) {
		t.Error("DDL behind the driver's back went unnoticed")
	}
	if _, p := table(t, c, "p"); len(p.Columns) != 3 {
		t.Error("Recheck left the old snapshot")
	}
}

func TestHomeGoesDown(t *testing.T) {
	network := mysqltest.NewNetwork()
	dsns := []string{mysqltest.Shared(t, 0).NewDatabase(t), mysqltest.Shared(t, 0).NewDatabase(t)}
	for shard, dsn := range dsns {
		exec(t, mysqltest.Open(t, "mysql", dsn), fmt.Sprintf("CREATE TABLE orders_%d (user_id INT)", shard))
	}
	table(t, newCatalog(t, dsns...), "orders")
	c := newCatalog(t, network.DSN(dsns[0]), dsns[1])
	before, err := c.Current(t.Context())
	must(t, err)

	network.RefuseDials(true)
	network.Inject(mysqltest.Fault{Action: mysqltest.DropBefore})
	time.Sleep(lease)
	if _, err := c.Current(t.Context()); err == nil || !strings.Contains(err.Error(), `database "home"`) {
		t.Errorf("without home: got error %v, want one that names it", err)
	}

	network.RefuseDials(false)
	if after, orders := table(t, c, "orders"); after != before || orders.Key == nil {
		t.Errorf("with home back, the snapshot is another or the table is %+v", orders)
	}
}

// Users' databases hold these names.
func TestStoredNames(t *testing.T) {
	c := newCatalog(t, "/shop")
	orders := c.layout.Tables["orders"]
	long := &layout.Table{Rule: router.Rule{Table: strings.Repeat("é", 60)}}
	shard, shape := c.Site(orders, 0), c.Shape(orders)
	for got, want := range map[string]string{
		shape.Table:                               "_shardmysql_shape_orders",
		c.Shape(long).Table:                       "_shardmysql_shape_" + strings.Repeat("é", 23) + "_d53a99d9",
		shard.Constraint("fk_user"):               "fk_user__s0",
		shard.Constraint("orders_ibfk_2"):         "orders_0_ibfk_2",
		shard.Constraint("users_chk_1"):           "users_chk_1__s0",
		shard.Constraint(strings.Repeat("x", 57)): strings.Repeat("x", 47) + "_0f86549c__s0",
		shape.Constraint("fk_user"):               "fk_user",
		shape.Constraint("orders_chk_1"):          "_shardmysql_shape_orders_chk_1",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
