// Package entapp is a shop on the client that ent generates into ent.
package entapp

//go:generate go run -modfile=generator.mod generator.go

import (
	"context"
	"fmt"
	"slices"
	"time"

	"entgo.io/ent/dialect"
	"entgo.io/ent/dialect/sql"

	"github.com/shardmysql/shardmysql/compat/entapp/ent"
	"github.com/shardmysql/shardmysql/compat/entapp/ent/migrate"
	"github.com/shardmysql/shardmysql/compat/entapp/ent/order"
	"github.com/shardmysql/shardmysql/compat/entapp/ent/user"
	"github.com/shardmysql/shardmysql/compat/internal/trial"
)

type shop struct {
	*trial.Side
	ctx   context.Context
	db    *ent.Client
	users []*ent.User
}

// Run runs the shop.
func Run(side *trial.Side) {
	pool := side.Open()
	db := ent.NewClient(ent.Driver(sql.OpenDB(dialect.MySQL, pool)))

	s := &shop{Side: side, ctx: context.Background(), db: db}
	up := func() { s.Must(db.Schema.Create(s.ctx, migrate.WithDropColumn(true), migrate.WithDropIndex(true))) }
	s.Step("migrate", up)
	s.Step("create", s.create)
	s.StepWithoutDDL("migrate again", up)
	s.Step("update", s.update)
	s.Step("upsert", s.upsert)
	s.Step("edges", s.edges)
	s.Step("traverse", s.traverse)
	s.Step("count and page", s.countAndPage)
	s.Step("transactions and locks", s.transactions)
	s.Step("constraints", s.constraints)
	s.Step("delete", s.delete)
	s.Step("drift", func() {
		s.Must(pool.Exec("ALTER TABLE orders DROP FOREIGN KEY orders_users_orders, DROP COLUMN deleted_at, ADD stray int, MODIFY code varchar(20)"))
		s.Must(pool.Exec("DROP INDEX email ON users"))
	})
	s.Step("migrate the drift away", up)
	s.StepWithoutDDL("migrate once more", up)
	s.Step("drop", func() { s.Must(pool.Exec("DROP TABLE orders, users")) })
}

func (s *shop) order(code string) *ent.Order {
	o, err := s.db.Order.Query().Where(order.Code(code)).Only(s.ctx)
	s.Must(err)
	return o
}

func byID(q *ent.OrderQuery) { q.Order(order.ByID()) }

func (s *shop) create() {
	var err error
	s.users, err = s.db.User.MapCreateBulk(make([]int, 8), func(c *ent.UserCreate, i int) {
		c.SetEmail(fmt.Sprintf("u%d@example.com", i))
	}).Save(s.ctx)
	s.See(s.users, err)
	s.See(s.db.Order.MapCreateBulk(make([]int, 24), func(c *ent.OrderCreate, i int) {
		if c.SetUser(s.users[i*3%8]).SetCode(fmt.Sprint("c", i)).SetAmount(i * 17 % 50); i >= 12 {
			c.SetCourier(s.users[i%5])
		}
	}).Save(s.ctx))
	first, err := s.db.Order.Create().SetUser(s.users[0]).SetCode("C0").Save(s.ctx)
	s.See(first, err)
	s.See(s.db.User.Create().SetEmail("courier@example.com").AddDeliveries(first, s.order("c1")).Save(s.ctx))
}

func (s *shop) update() {
	s.See(s.order("c2").Update().AddAmount(3).Save(s.ctx))
	s.See(s.db.Order.Update().Where(order.HasCourierWith(user.EmailHasPrefix("u1"))).AddAmount(100).Save(s.ctx))
	s.FailsWith(ent.IsNotFound, s.db.Order.UpdateOneID(5).SetAmount(1).Exec(s.ctx))
}

func (s *shop) upsert() {
	for i, u := range s.users[:3] {
		s.See(s.db.Order.Create().SetUser(u).SetCourier(u).SetCode("fresh").SetAmount(i).OnConflict().UpdateNewValues().ID(s.ctx))
	}
	s.See(s.db.User.Create().SetEmail("u4@example.com").OnConflict().Ignore().ID(s.ctx))
	s.Must(s.db.Order.MapCreateBulk([]int{3, 30, 4, 31}, func(c *ent.OrderCreate, i int) {
		c.SetUser(s.users[i]).SetCode(fmt.Sprint("c", []int{3, 30, 4, 31}[i])).SetAmount(60 + i)
	}).OnConflict().UpdateNewValues().Exec(s.ctx))
}

func (s *shop) edges() {
	o := s.order("c5")
	for _, u := range s.users[:4] {
		s.See(o.Update().SetUser(u).ClearCourier().Save(s.ctx))
		s.Must(u.Update().AddDeliveries(o).Exec(s.ctx))
		s.See(u.QueryOrders().Order(order.ByID()).All(s.ctx))
		s.See(u.QueryDeliveries().Order(order.ByID()).IDs(s.ctx))
	}
	// Not its text, which lists the two in the order of a Go map.
	s.Assert(ent.IsConstraintError(s.users[7].Update().AddDeliveries(s.order("c6"), o).Exec(s.ctx)))
	s.Must(s.users[2].Update().ClearDeliveries().Exec(s.ctx))
}

func (s *shop) traverse() {
	s.See(s.db.User.Query().WithOrders(byID).WithDeliveries(byID).Order(user.ByEmail()).All(s.ctx))
	s.See(s.db.Order.Query().WithUser().WithCourier().Where(order.AmountGT(40)).Order(order.ByID()).All(s.ctx))
	s.See(s.order("c13").QueryCourier().Only(s.ctx))
	s.See(s.db.User.Query().Where(user.EmailLT("u4")).QueryOrders().QueryCourier().Order(user.ByEmail()).All(s.ctx))
	s.See(s.db.User.Query().Where(user.Not(user.HasDeliveries()), user.HasOrdersWith(order.AmountGT(30))).Order(user.ByID()).IDs(s.ctx))
	s.See(s.db.User.Query().Order(user.ByDeliveriesCount(sql.OrderDesc()), user.ByEmail()).All(s.ctx))
	s.See(s.db.Order.Query().Order(order.ByUserField(user.FieldEmail), order.ByCode()).Limit(9).Select(order.FieldCode).Strings(s.ctx))
}

func (s *shop) countAndPage() {
	s.See(s.db.Order.Query().Count(s.ctx))
	s.See(s.db.Order.Query().QueryCourier().Count(s.ctx))
	s.See(s.db.Order.Query().Where(order.CodeContainsFold("FRE")).Exist(s.ctx))
	s.See(s.db.Order.Query().Order(order.ByAmount(sql.OrderDesc()), order.ByCode()).Offset(22).All(s.ctx))
	type total struct {
		UserID int `json:"user_id"`
		Sum    int
		Avg    float64
	}
	var totals []total
	s.Must(s.db.Order.Query().GroupBy(order.FieldUserID).Aggregate(ent.Sum(order.FieldAmount), ent.Mean(order.FieldAmount)).Scan(s.ctx, &totals))
	slices.SortFunc(totals, func(a, b total) int { return a.UserID - b.UserID })
	s.See(totals)
}

func (s *shop) transactions() {
	id := s.order("c8").ID
	for i, end := range []func(*ent.Tx) error{(*ent.Tx).Rollback, (*ent.Tx).Commit} {
		tx, err := s.db.Tx(s.ctx)
		s.Must(err)
		defer tx.Rollback() //nolint:errcheck // a no-op after the end
		s.See(tx.Order.Query().Where(order.ID(id)).ForUpdate().Only(s.ctx))
		s.Fails(s.db.Order.Query().Where(order.ID(id)).ForUpdate(sql.WithLockAction(sql.NoWait)).Only(s.ctx))
		for j, u := range s.users {
			s.See(tx.Order.Create().SetUser(u).SetCourier(u).SetCode(fmt.Sprint("tx", i, j)).Save(s.ctx))
		}
		s.See(tx.Order.Query().Count(s.ctx))
		s.Must(end(tx))
	}
}

func (s *shop) constraints() {
	s.FailsWith(ent.IsConstraintError, s.db.User.Create().SetEmail("u1@example.com").Exec(s.ctx))
	s.FailsWith(ent.IsConstraintError, s.order("c9").Update().SetCode("c20").Exec(s.ctx))
	s.Fails(s.order("c9").Update().SetAmount(-1).Exec(s.ctx))
}

func (s *shop) delete() {
	s.See(s.db.Order.Update().Where(order.AmountLT(10)).SetDeletedAt(time.Now()).Save(s.ctx))
	s.Must(s.db.Order.DeleteOne(s.order("c11")).Exec(s.ctx))
	s.See(s.db.Order.Delete().Where(order.DeletedAtNotNil(), order.HasUserWith(user.EmailGT("u3"))).Exec(s.ctx))
}
