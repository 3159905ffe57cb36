// Package xormapp is a shop written with xorm, which has neither associations
// nor foreign keys, upserts or nested transactions of its own.
package xormapp

import (
	"errors"
	"fmt"
	"io"
	"time"

	"xorm.io/builder"
	"xorm.io/xorm"
	"xorm.io/xorm/dialects"
	"xorm.io/xorm/log"

	"github.com/shardmysql/shardmysql/compat/internal/trial"
)

func init() { dialects.RegisterDriver("shardmysql", dialects.QueryDriver("mysql")) }

type user struct {
	ID    int64  `xorm:"'id' pk autoincr"`
	Email string `xorm:"varchar(64) unique"`
}

func (user) TableName() string { return "users" }

type order struct {
	ID      int64     `xorm:"'id' pk autoincr"`
	UserID  int64     `xorm:"'user_id' index"`
	Code    string    `xorm:"varchar(32) unique comment('on the invoice')"`
	Amount  int       `xorm:"notnull default 0"`
	Labels  []string  `xorm:"text"`
	Version int       `xorm:"version"`
	Created time.Time `xorm:"created"`
	Deleted time.Time `xorm:"deleted"`
}

func (order) TableName() string { return "orders" }

// notedOrder is order in the application's next release.
type notedOrder struct {
	Order order  `xorm:"extends"`
	Note  string `xorm:"varchar(40) index"`
}

func (notedOrder) TableName() string { return "orders" }

type shop struct {
	*trial.Side
	db    *xorm.Engine
	users []user
}

// Run runs the shop.
func Run(side *trial.Side) {
	db, err := xorm.NewEngine(side.Driver, side.DSN)
	side.Must(err)
	defer db.Close()
	db.SetLogger(log.NewSimpleLogger(io.Discard))

	s := &shop{Side: side, db: db}
	s.Step("sync", func() { s.Must(db.Sync(user{}, order{})) })
	s.StepWithoutDDL("sync again", func() { s.Must(db.Sync(user{}, order{})) })
	s.Step("insert", s.insert)
	s.Step("update", s.update)
	s.Step("join", s.join)
	s.Step("count and page", s.countAndPage)
	s.Step("re-parent", s.reparent)
	s.Step("transactions and locks", s.transactions)
	s.Step("prepared", s.prepared)
	s.Step("duplicates", s.duplicates)
	s.Step("delete", s.delete)
	s.Step("next release", func() {
		s.Must(db.Sync(notedOrder{}))
		s.See(db.Where("amount > ?", 30).Cols("note").NoVersionCheck().Update(&notedOrder{Note: "large"}))
	})
	s.StepWithoutDDL("next release again", func() { s.Must(db.Sync(notedOrder{})) })
	s.Step("inspect", s.inspect)
	s.Step("drop", func() {
		s.Must(db.DropIndexes(order{}))
		s.Must(db.DropTables(order{}, user{}))
		s.See(db.IsTableExist(order{}))
	})
}

func (s *shop) order(code string) *order {
	o := &order{Code: code}
	found, err := s.db.Get(o)
	s.Must(err)
	s.Assert(found)
	return o
}

func (s *shop) seeOrders(query *xorm.Session) {
	var orders []order
	s.Must(query.Find(&orders))
	s.See(orders)
}

func (s *shop) insert() {
	for i := range 8 {
		u := user{Email: fmt.Sprintf("u%d@example.com", i)}
		s.See(s.db.Insert(&u))
		s.users = append(s.users, u)
	}
	var orders []order
	for i := range 24 {
		orders = append(orders, order{UserID: s.users[i*3%8].ID, Code: fmt.Sprint("c", i), Amount: i * 17 % 50, Labels: []string{"it's"}})
	}
	s.See(s.db.Insert(&orders))
	s.See(s.db.Table("orders").Insert(map[string]any{"user_id": s.users[1].ID, "code": "map", "version": 1}))
	conditional := &order{UserID: s.users[2].ID, Code: "conditional"}
	s.See(s.db.Where("code = ?", "c5").Insert(conditional))
	s.See(s.users, conditional)
}

func (s *shop) update() {
	o := s.order("c1")
	stale := *o
	o.Amount = 0
	s.See(s.db.ID(o.ID).AllCols().Update(o))
	s.See(s.db.ID(o.ID).Update(&stale))
	s.See(s.db.ID(o.ID).Incr("amount", 3).Update(o))
	s.See(s.db.Table("orders").Where("amount > ?", 10).Desc("amount").Limit(3).Update(map[string]any{"amount": 11}))
	s.See(s.db.Exec("INSERT INTO orders (user_id, code) VALUES (?, ?) ON DUPLICATE KEY UPDATE amount = amount + 1", s.users[7].ID, "c2"))
}

func (s *shop) join() {
	var rows []struct {
		Order order `xorm:"extends"`
		User  user  `xorm:"extends"`
	}
	s.Must(s.db.Table("orders").Join("INNER", "users", "users.id = orders.user_id").
		In("user_id", s.users[0].ID, s.users[1].ID, s.users[2].ID).Asc("code").Find(&rows))
	s.See(rows)
	s.seeOrders(s.db.In("user_id", builder.Select("id").From("users").Where(builder.Gt{"email": "u5"})).Asc("id"))
	s.See(s.db.QueryInterface("SELECT email, COUNT(*) n, MAX(amount) FROM orders JOIN users ON users.id = user_id GROUP BY email ORDER BY email"))
}

func (s *shop) countAndPage() {
	var page []order
	total, err := s.db.Desc("amount").Asc("code").Limit(5, 5).FindAndCount(&page)
	s.See(page, total, err)
	s.See(s.db.Distinct("user_id").Count(&order{}))
	s.See(s.db.Sums(&order{}, "amount", "version"))
	s.See(s.db.Exist(&order{UserID: s.users[3].ID}))
	s.See(s.db.IsTableEmpty(&order{}))
	s.Must(s.db.BufferSize(10).Asc("id").Iterate(&order{}, func(_ int, o any) error {
		s.See(o)
		return nil
	}))
}

func (s *shop) reparent() {
	o := s.order("c7")
	for _, u := range s.users[:4] {
		o.UserID = u.ID
		s.See(s.db.ID(o.ID).Update(o))
		s.seeOrders(s.db.Where("user_id = ?", u.ID).Asc("id"))
	}
}

func (s *shop) transactions() {
	id := s.order("c8").ID
	for i, result := range []error{errors.New("regret"), nil} {
		_, err := s.db.Transaction(func(tx *xorm.Session) (any, error) {
			s.See(tx.ID(id).ForUpdate().Get(&order{}))
			s.Fails(s.db.Query("SELECT code FROM orders WHERE id = ? FOR UPDATE NOWAIT", id))
			for j, u := range s.users {
				s.See(tx.Insert(&order{UserID: u.ID, Code: fmt.Sprint("tx", i, j)}))
			}
			s.See(tx.Count(&order{}))
			return nil, result
		})
		s.Assert(errors.Is(err, result))
	}
}

func (s *shop) prepared() {
	session := s.db.NewSession()
	defer session.Close()
	for _, u := range s.users {
		s.seeOrders(session.Prepare().Where("user_id = ?", u.ID).Desc("id").Limit(2))
	}
}

func (s *shop) duplicates() {
	s.Fails(s.db.Insert(&user{Email: "U3@example.com"}))
	s.Fails(s.db.Insert(&[]order{{UserID: s.users[0].ID, Code: "twin"}, {UserID: s.users[1].ID, Code: "twin"}}))
	s.Fails(s.db.ID(s.users[0].ID).Update(&user{Email: "u1@example.com"}))
}

func (s *shop) delete() {
	s.See(s.db.ID(s.order("c9").ID).Delete(&order{}))
	s.See(s.db.Delete(&order{UserID: s.users[4].ID}))
	s.seeOrders(s.db.Unscoped().Where("deleted IS NOT NULL").Asc("id"))
	s.See(s.db.Unscoped().Where("code LIKE ?", "tx%").Delete(&order{}))
}

func (s *shop) inspect() {
	tables, err := s.db.DBMetas()
	s.Must(err)
	described := map[string]any{}
	for _, table := range tables {
		described[table.Name] = []any{table.Columns(), table.Indexes, table.PrimaryKeys, table.AutoIncrement, table.StoreEngine}
	}
	s.See(described)
}
