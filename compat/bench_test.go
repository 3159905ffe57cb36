package compat_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/mysqldialect"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/shardmysql/shardmysql/internal/mysqltest"
)

const (
	benchRows    = 160_000
	rowsPerUser  = 10
	singleRows   = 2_000 // of benchRows, created one at a time
	benchUsers   = benchRows / rowsPerUser
	callsPerTurn = 20
)

type order struct {
	ID        int64 `bun:",pk,autoincrement"`
	UserID    int64 `gorm:"index"`
	Amount    int64
	Note      string `gorm:"size:64"`
	UpdatedAt time.Time
}

// A client is one side of the benchmark.
type client struct {
	gorm    *gorm.DB
	bun     *bun.DB
	random  *rand.Rand
	singles []order
}

// BenchmarkAgainstOneTable reports the time on 16 shards of one server, divided
// by the time with the plain driver on one table. The sides take short turns, so
// that noise hits them alike, and the ratio is the median over the turns.
func BenchmarkAgainstOneTable(b *testing.B) {
	server := mysqltest.Start(b, "--innodb-buffer-pool-size=1G", "--innodb-file-per-table=ON",
		"--loose-innodb-redo-log-capacity=512M", "--loose-innodb-log-file-size=512M")
	plain := newClient(b, "mysql", server.NewDatabase(b)+"?parseTime=true")
	sharded := newClient(b, "shardmysql", server.NewDatabase(b)+"?parseTime=true&shard=orders:user_id:16")
	for _, work := range []struct {
		name string
		call func(*client) error
	}{
		{"gorm Find by key", (*client).gormFind},
		{"gorm First by ID", (*client).gormFirst},
		{"bun select by key", (*client).bunSelect},
		{"gorm Save", (*client).gormSave},
		{"gorm Create", (*client).gormCreate},
		{"bun insert", (*client).bunInsert},
	} {
		b.Run(work.name, func(b *testing.B) {
			var plainTimes, shardedTimes, ratios []float64
			for b.Loop() {
				p, s := plain.turn(b, work.call), sharded.turn(b, work.call)
				plainTimes, shardedTimes, ratios = append(plainTimes, p), append(shardedTimes, s), append(ratios, s/p)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(plainTimes), "plain-µs")
			b.ReportMetric(median(shardedTimes), "sharded-µs")
			b.ReportMetric(median(ratios), "ratio")
		})
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func newClient(b *testing.B, driver, dsn string) *client {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	pool := mysqltest.Open(b, driver, dsn)
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: pool}), &gorm.Config{Logger: logger.Discard})
	must(err)
	must(db.AutoMigrate(&order{}))
	rows := make([]order, benchRows)
	for i := range rows {
		rows[i] = order{UserID: int64(1 + i%benchUsers), Amount: int64(i % 1000), Note: "leave it at the door"}
	}
	must(db.CreateInBatches(rows[singleRows:], 2000).Error)
	for i := range singleRows {
		must(db.Create(&rows[i]).Error)
	}
	must(db.Exec("ANALYZE TABLE orders").Error)
	return &client{db, bun.NewDB(pool, mysqldialect.New()), rand.New(rand.NewPCG(1, 2)), slices.Clone(rows[:singleRows])}
}

// turn returns the microseconds that one call takes.
func (c *client) turn(b *testing.B, call func(*client) error) float64 {
	start := time.Now()
	for range callsPerTurn {
		if err := call(c); err != nil {
			b.Fatal(err)
		}
	}
	return time.Since(start).Seconds() * 1e6 / callsPerTurn
}

func (c *client) anyUser() int64 { return 1 + c.random.Int64N(benchUsers) }

func (c *client) anySingle() *order { return &c.singles[c.random.IntN(singleRows)] }

func (c *client) newOrder() *order {
	return &order{UserID: c.anyUser(), Amount: c.random.Int64N(1000), Note: "ring twice", UpdatedAt: time.Now()}
}

func complete(orders []order, err error) error {
	if err == nil && len(orders) < rowsPerUser {
		return errors.New("some of a user's orders are missing")
	}
	return err
}

func (c *client) gormFind() error {
	var orders []order
	err := c.gorm.Where("user_id = ?", c.anyUser()).Find(&orders).Error
	return complete(orders, err)
}

func (c *client) gormFirst() error { return c.gorm.First(&order{}, c.anySingle().ID).Error }

func (c *client) gormCreate() error { return c.gorm.Create(c.newOrder()).Error }

func (c *client) gormSave() error {
	o := c.anySingle()
	o.Amount++
	return c.gorm.Save(o).Error
}

func (c *client) bunSelect() error {
	var orders []order
	err := c.bun.NewSelect().Model(&orders).Where("user_id = ?", c.anyUser()).Scan(context.Background())
	return complete(orders, err)
}

func (c *client) bunInsert() error {
	_, err := c.bun.NewInsert().Model(c.newOrder()).Exec(context.Background())
	return err
}
