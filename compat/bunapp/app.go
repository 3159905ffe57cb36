// Package bunapp is a shop written with bun, which puts every value into the SQL text.
package bunapp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/mysqldialect"
	"github.com/uptrace/bun/migrate"

	"github.com/shardmysql/shardmysql/compat/internal/trial"
)

// A User is sharded by its own ID.
type User struct {
	ID     int64    `bun:",pk,autoincrement"`
	Email  string   `bun:",unique,notnull"`
	Orders []*Order `bun:"rel:has-many,join:id=user_id" json:",omitempty"`
}

// An Order lives with its user.
type Order struct {
	ID        int64 `bun:",pk,autoincrement"`
	UserID    int64
	User      *User  `bun:"rel:belongs-to,join:user_id=id" json:",omitempty"`
	Code      string `bun:",unique"`
	Amount    int
	Weight    float64
	Receipt   []byte
	Details   map[string]any
	Items     []*Item   `bun:"rel:has-many,join:id=order_id" json:",omitempty"`
	CreatedAt time.Time `bun:",nullzero,notnull,default:current_timestamp"`
	DeletedAt time.Time `bun:",soft_delete,nullzero"`
}

// An Item is sharded by its order.
type Item struct {
	ID      int64 `bun:",pk,autoincrement"`
	OrderID int64
	Order   *Order `bun:"rel:belongs-to,join:order_id=id" json:",omitempty"`
	SKU     string
}

type shop struct {
	*trial.Side
	ctx   context.Context
	db    *bun.DB
	users []*User
}

// Run runs the shop.
func Run(side *trial.Side) {
	db := bun.NewDB(side.Open(), mysqldialect.New())

	s := &shop{Side: side, ctx: context.Background(), db: db}
	migrations := migrate.NewMigrations()
	migrations.Add(migrate.Migration{Name: "1", Up: createTables, Down: dropTables})
	migrator := migrate.NewMigrator(db, migrations)
	up := func() {
		s.Must(migrator.Lock(s.ctx))
		group, err := migrator.Migrate(s.ctx)
		s.Must(errors.Join(err, migrator.Unlock(s.ctx)))
		s.See(group.String())
	}
	s.Step("init", func() { s.Must(migrator.Init(s.ctx)) })
	s.Step("migrate", up)
	s.StepWithoutDDL("migrate again", up)
	s.Step("create", s.create)
	s.Step("save", s.save)
	s.Step("bulk update", s.bulkUpdate)
	s.Step("upsert", s.upsert)
	s.Step("relations", s.relations)
	s.Step("count and page", s.countAndPage)
	s.Step("re-parent", s.reparent)
	s.Step("nested transactions", s.transactions)
	s.Step("locks", s.locks)
	s.Step("constraints", s.constraints)
	s.Step("delete", s.delete)
	s.Step("drop", func() { s.Must(migrator.Rollback(s.ctx)) })
}

func createTables(ctx context.Context, m *migrate.Migrator, _ *migrate.Migration) error {
	for _, model := range []any{(*User)(nil), (*Order)(nil), (*Item)(nil)} {
		if _, err := m.DB().NewCreateTable().Model(model).IfNotExists().WithForeignKeys().Exec(ctx); err != nil {
			return err
		}
	}
	_, err := m.DB().NewCreateIndex().Model((*Order)(nil)).Index("by_amount").Column("user_id", "amount").Exec(ctx)
	return err
}

func dropTables(ctx context.Context, m *migrate.Migrator, _ *migrate.Migration) error {
	_, err := m.DB().NewDropTable().Table("items", "orders", "users").IfExists().Exec(ctx)
	return err
}

// see runs a query and records its model.
func (s *shop) see(query *bun.SelectQuery) {
	s.Must(query.Scan(s.ctx))
	s.See(query.GetModel().Value())
}

func (s *shop) order(code string) *Order {
	var order Order
	s.Must(s.db.NewSelect().Model(&order).Where("code = ?", code).Scan(s.ctx))
	return &order
}

func byID(q *bun.SelectQuery) *bun.SelectQuery { return q.Order("id") }

func (s *shop) create() {
	for i := range 8 {
		s.users = append(s.users, &User{Email: fmt.Sprintf("u%d@example.com", i)})
	}
	s.Must(s.db.NewInsert().Model(&s.users).Exec(s.ctx))
	odd := &Order{
		UserID: s.users[0].ID, Code: `o'\1 ?; -- é😀`, Amount: -3, Weight: 1e-7,
		Receipt: []byte{0, 255, '\''}, Details: map[string]any{"from": "orders", "quote": `"\`},
	}
	s.Must(s.db.NewInsert().Model(odd).Exec(s.ctx))
	var orders []*Order
	for i := range 24 {
		orders = append(orders, &Order{UserID: s.users[i*3%8].ID, Code: fmt.Sprint("c", i), Amount: i * 17 % 50, Weight: float64(i) / 4})
	}
	s.Must(s.db.NewInsert().Model(&orders).Exec(s.ctx))
	var items []*Item
	for i, order := range orders {
		items = append(items, &Item{OrderID: order.ID, SKU: fmt.Sprint("sku", i%3)})
	}
	s.Must(s.db.NewInsert().Model(&items).Exec(s.ctx))
	s.See(s.users, odd, orders, items, s.order(odd.Code))
}

func (s *shop) save() {
	for _, code := range []string{"c1", "c2", "c3"} {
		order := s.order(code)
		order.Amount, order.Receipt = -order.Amount, []byte(code)
		s.See(s.db.NewUpdate().Model(order).WherePK().Exec(s.ctx))
		s.See(s.db.NewUpdate().Model(order).WherePK().Exec(s.ctx))
		s.see(s.db.NewSelect().Model(&Order{ID: order.ID}).WherePK())
	}
	s.See(s.db.NewUpdate().Model((*Order)(nil)).Set("amount = amount + ?", 5).Where("weight > ?", 4.5).Exec(s.ctx))
}

// bulkUpdate fails on MariaDB, which cannot parse what bun sends.
func (s *shop) bulkUpdate() {
	var version string
	s.Must(s.db.NewRaw("SELECT VERSION()").Scan(s.ctx, &version))
	var orders []*Order
	s.Must(s.db.NewSelect().Model(&orders).Order("id").Limit(9).Scan(s.ctx))
	for i, order := range orders {
		order.Amount = 200 + i
	}
	update := s.db.NewUpdate().Model(&orders).Column("amount").Bulk()
	if strings.Contains(version, "MariaDB") {
		_, err := update.Exec(s.ctx)
		s.Assert(err != nil)
		return
	}
	s.See(update.Exec(s.ctx))
}

func (s *shop) upsert() {
	for i, user := range s.users[:3] {
		order := &Order{UserID: user.ID, Code: "fresh", Amount: i}
		s.Must(s.db.NewInsert().Model(order).On("DUPLICATE KEY UPDATE").Exec(s.ctx))
		s.See(order)
	}
	again := []*Order{{UserID: s.users[5].ID, Code: "c4", Amount: 1}, {UserID: s.users[6].ID, Code: "c5", Amount: 2}}
	s.Must(s.db.NewInsert().Model(&again).On("DUPLICATE KEY UPDATE").Set("amount = amount + VALUES(amount)").Exec(s.ctx))
	ignored, replacement := &User{Email: "U1@example.com"}, &Order{UserID: s.users[7].ID, Code: "fresh"}
	s.Must(s.db.NewInsert().Model(ignored).Ignore().Exec(s.ctx))
	s.Must(s.db.NewInsert().Model(replacement).Replace().Exec(s.ctx))
	s.See(ignored, replacement)
}

func (s *shop) relations() {
	s.see(s.db.NewSelect().Model(&[]User{}).Relation("Orders", byID).Relation("Orders.Items", byID).Order("email"))
	s.see(s.db.NewSelect().Model(&[]Item{}).Relation("Order").Relation("Order.User").Where("sku = ?", "sku1").Order("item.id"))
	rich := s.db.NewSelect().Model((*Order)(nil)).Column("user_id").Group("user_id").Having("SUM(amount) > ?", 250)
	s.see(s.db.NewSelect().With("rich", rich).Model(&[]User{}).Join("JOIN rich ON rich.user_id = user.id").Order("email"))
	s.see(s.db.NewSelect().Model(&[]User{}).Where("id NOT IN (?)", rich).Order("email"))
	var rows []map[string]any
	s.Must(s.db.NewSelect().Model((*Order)(nil)).Column("code", "weight").
		ColumnExpr("RANK() OVER (ORDER BY amount DESC) AS place").Order("place", "code").Limit(5).Scan(s.ctx, &rows))
	s.See(rows)
}

func (s *shop) countAndPage() {
	for page := range int64(3) {
		var orders []Order
		total, err := s.db.NewSelect().Model(&orders).Order("amount DESC", "code").Limit(4).Offset(4 * page).ScanAndCount(s.ctx)
		s.See(orders, total, err)
	}
	s.See(s.db.NewSelect().Model((*Order)(nil)).Column("user_id").Group("user_id").Count(s.ctx))
	s.See(s.db.NewSelect().Model((*Item)(nil)).Column("sku").Distinct().Count(s.ctx))
	s.See(s.db.NewSelect().Model((*Order)(nil)).Where("user_id = ?", s.users[1].ID).Exists(s.ctx))
	s.See(s.db.NewSelect().Model((*Order)(nil)).Where("code = ?", "none").Exists(s.ctx))
}

func (s *shop) reparent() {
	order := s.order("c7")
	for _, user := range s.users[:4] {
		order.UserID = user.ID
		s.See(s.db.NewUpdate().Model(order).WherePK().Exec(s.ctx))
		s.see(byID(s.db.NewSelect().Model(&[]Order{}).Where("user_id = ?", user.ID)))
	}
	s.See(s.db.NewUpdate().Model((*Item)(nil)).Set("order_id = ?", order.ID).Where("sku = ?", "sku2").Exec(s.ctx))
	s.see(s.db.NewSelect().Model(order).Relation("Items", byID).WherePK())
}

func (s *shop) transactions() {
	orderForAll := func(prefix string, result error) func(context.Context, bun.Tx) error {
		return func(ctx context.Context, tx bun.Tx) error {
			for i, user := range s.users {
				s.Must(tx.NewInsert().Model(&Order{UserID: user.ID, Code: fmt.Sprint(prefix, i)}).Exec(ctx))
			}
			s.See(tx.NewSelect().Model((*Order)(nil)).Count(ctx))
			return result
		}
	}
	regret := errors.New("regret")
	s.Must(s.db.RunInTx(s.ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		s.Fails(tx.RunInTx(ctx, nil, orderForAll("undone", regret)))
		return tx.RunInTx(ctx, nil, orderForAll("kept", nil))
	}))
	s.Fails(s.db.RunInTx(s.ctx, nil, orderForAll("lost", regret)))
}

func (s *shop) locks() {
	order := s.order("c8")
	s.Must(s.db.RunInTx(s.ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		s.see(tx.NewSelect().Model(order).WherePK().For("UPDATE"))
		s.Fails(s.db.NewSelect().Model(&Order{ID: order.ID}).WherePK().For("UPDATE NOWAIT").Scan(ctx))
		s.see(byID(s.db.NewSelect().Model(&[]Order{}).Column("code").For("UPDATE SKIP LOCKED")))
		return nil
	}))
}

func (s *shop) constraints() {
	s.Fails(s.db.NewInsert().Model(&[]User{{Email: "new@example.com"}, {Email: "u3@example.com"}}).Exec(s.ctx))
	s.Fails(s.db.NewInsert().Model(&Order{UserID: s.users[2].ID, Code: "c9"}).Exec(s.ctx))
	s.Fails(s.db.NewInsert().Model(&Order{UserID: 5, Code: "orphan"}).Exec(s.ctx))
	s.Fails(s.db.NewDelete().Model(s.users[0]).WherePK().Exec(s.ctx))
}

func (s *shop) delete() {
	s.See(s.db.NewDelete().Model(s.order("c10")).WherePK().Exec(s.ctx))
	s.See(s.db.NewDelete().Model((*Order)(nil)).Where("amount < ?", 5).Exec(s.ctx))
	var gone []Order
	s.see(byID(s.db.NewSelect().Model(&gone).WhereDeleted()))
	s.See(s.db.NewDelete().Model((*Item)(nil)).Where("order_id IN (?)", s.db.NewSelect().Model((*Order)(nil)).Column("id").WhereDeleted()).Exec(s.ctx))
	s.See(s.db.NewDelete().Model(&gone).WherePK().ForceDelete().Exec(s.ctx))
	s.Must(s.db.NewTruncateTable().Model((*Item)(nil)).Exec(s.ctx))
}
