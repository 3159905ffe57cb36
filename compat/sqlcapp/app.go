// Package sqlcapp is a shop on the queries that sqlc generates into store.
package sqlcapp

//go:generate go run github.com/sqlc-dev/sqlc/cmd/sqlc@v1.31.1 generate

import (
	"context"
	"database/sql"
	_ "embed"
	"fmt"

	"github.com/shardmysql/shardmysql/compat/internal/trial"
	"github.com/shardmysql/shardmysql/compat/sqlcapp/store"
)

//go:embed schema.sql
var schema string

type shop struct {
	*trial.Side
	ctx           context.Context
	db            *sql.DB
	q             *store.Queries
	users, orders []uint64
}

// Run runs the shop. The DSN must allow multiStatements.
func Run(side *trial.Side) {
	db := side.Open()

	s := &shop{Side: side, ctx: context.Background(), db: db, q: store.New(db)}
	s.Step("prepare too early", func() { s.Fails(store.Prepare(s.ctx, db)) })
	s.Step("migrate", func() { s.Must(db.Exec(schema)) })
	s.Step("create", s.create)
	s.Step("migrate again", func() { s.Must(db.Exec(schema)) })
	s.Step("read", s.read)
	s.Step("prepare", func() {
		prepared, err := store.Prepare(s.ctx, db)
		s.Must(err)
		s.q = prepared
	})
	s.Step("upsert", s.upsert)
	s.Step("save and re-parent", s.save)
	s.Step("work queue", s.workQueue)
	s.Step("constraints", s.constraints)
	s.Step("delete", s.delete)
	s.Step("read prepared", s.read)
	s.Step("drop", func() {
		s.Must(s.q.Close())
		s.Must(db.Exec("DROP TABLE orders; DROP TABLE users"))
	})
}

func email(i int) string { return fmt.Sprintf("u%d@example.com", i) }

func (s *shop) create() {
	tx, err := s.db.Begin()
	s.Must(err)
	defer tx.Rollback()
	q := s.q.WithTx(tx)
	for i := range 8 {
		user, err := q.CreateUser(s.ctx, email(i))
		s.Must(err)
		s.users = append(s.users, uint64(user))
		for j := range 2 {
			order, err := q.CreateOrder(s.ctx, store.CreateOrderParams{UserID: uint64(user), Code: fmt.Sprint(i, "-", j), Amount: fmt.Sprint(i*7%10+j, ".5")})
			s.Must(err)
			s.orders = append(s.orders, uint64(order))
		}
	}
	s.See(q.CreateGifts(s.ctx))
	s.See(s.users, s.orders, tx.Commit())
}

func (s *shop) read() {
	s.See(s.q.OrdersOfUsers(s.ctx, s.users[:3]))
	s.See(s.q.OrdersOfUsers(s.ctx, nil))
	s.See(s.q.OrderPage(s.ctx, store.OrderPageParams{Limit: 7, Offset: 1}))
	s.See(s.q.OrderPage(s.ctx, store.OrderPageParams{Email: sql.NullString{String: email(2), Valid: true}, Limit: 5}))
	s.See(s.q.Totals(s.ctx))
}

func (s *shop) upsert() {
	for _, i := range []int{3, 9, 9} {
		s.See(s.q.EnsureUser(s.ctx, email(i)))
	}
	for _, user := range s.users[:4] {
		s.See(s.q.UpsertOrder(s.ctx, store.UpsertOrderParams{UserID: user, Code: "fresh", Amount: "0.10"}))
	}
}

func (s *shop) save() {
	paid := store.NullOrdersState{OrdersState: store.OrdersStatePaid, Valid: true}
	for i, order := range s.orders[:6] {
		s.See(s.q.SaveOrder(s.ctx, store.SaveOrderParams{ID: order, UserID: s.users[i/2], Amount: "3", State: paid}))
		s.See(s.q.SaveOrder(s.ctx, store.SaveOrderParams{ID: order, UserID: s.users[7-i], Amount: "4"}))
		s.See(s.q.LockOrder(s.ctx, order))
	}
}

// workQueue has each of three workers take the oldest order that no other holds.
func (s *shop) workQueue() {
	for range 3 {
		tx, err := s.db.BeginTx(s.ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		s.Must(err)
		defer tx.Rollback()
		s.See(s.q.WithTx(tx).NextFreeOrder(s.ctx))
	}
}

func (s *shop) constraints() {
	s.Fails(s.q.CreateUser(s.ctx, email(1)))
	s.Fails(s.q.CreateGifts(s.ctx))
	s.Fails(s.q.CreateOrder(s.ctx, store.CreateOrderParams{UserID: 1 << 63, Code: "orphan", Amount: "1"}))
	s.Fails(s.q.LockOrder(s.ctx, 1<<63+1))
}

func (s *shop) delete() {
	s.See(s.q.SoftDeleteOrders(s.ctx, email(2)))
	s.See(s.q.DeleteUser(s.ctx, email(6)))
}
