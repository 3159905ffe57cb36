// Package sqlxapp is a shop written with sqlx, in SQL that no tool would generate.
package sqlxapp

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"

	"github.com/shardmysql/shardmysql/compat/internal/trial"
)

var tables = []struct{ name, columns string }{
	{"users", "id bigint primary key auto_increment, email varchar(64) not null unique"},
	{"orders", `id bigint primary key auto_increment, user_id bigint not null, code varchar(32) not null,
		amount decimal(8, 2) not null default 0, deleted_at datetime(3),
		unique key one_code (code), constraint buyer foreign key (user_id) references users (id) on delete cascade`},
	{"items", "order_id bigint not null references orders (id), sku varchar(32), quantity int not null, primary key (order_id, sku)"},
}

type user struct {
	ID    int64
	Email string
}

type order struct {
	ID        int64
	UserID    int64 `db:"user_id"`
	Code      string
	Amount    string
	DeletedAt sql.NullTime `db:"deleted_at"`
}

const insertOrder = "insert into orders (id, user_id, code, amount) values (:id, :user_id, :code, :amount)"

type shop struct {
	*trial.Side
	db    *sqlx.DB
	users []user
}

// Run runs the shop.
func Run(side *trial.Side) {
	db, err := sqlx.Connect(side.Driver, side.DSN)
	side.Must(err)
	defer db.Close()

	s := &shop{Side: side, db: db}
	s.Step("migrate", s.migrate)
	s.StepWithoutDDL("migrate again", s.migrate)
	s.Step("create", s.create)
	s.Step("connection state", s.connectionState)
	s.Step("save and upsert", s.save)
	s.Step("join", s.join)
	s.Step("count and page", s.countAndPage)
	s.Step("re-parent", s.reparent)
	s.Step("savepoints", s.savepoints)
	s.Step("locks", s.locks)
	s.Step("constraints", s.constraints)
	s.Step("delete", s.delete)
	s.Step("drop", func() { s.Must(db.Exec("drop table items, orders, users")) })
}

func (s *shop) migrate() {
	for _, table := range tables {
		_, err := s.db.Exec("select 1 from " + table.name + " limit 0")
		if errors.Is(err, &mysql.MySQLError{Number: 1146}) {
			s.Fails(err)
			_, err = s.db.Exec("create table " + table.name + " (" + table.columns + ")")
		}
		s.Must(err)
	}
}

// see records the names and values of a query's columns.
func (s *shop) see(db sqlx.Queryer, query string, args ...any) {
	rows, err := db.Queryx(query, args...)
	s.Must(err)
	defer rows.Close()
	s.See(rows.Columns())
	for rows.Next() {
		values, err := rows.SliceScan()
		s.See(fmt.Sprintf("%s", values), err)
	}
	s.Must(rows.Err())
}

func (s *shop) order(code string) (o order) {
	s.Must(s.db.Get(&o, "select * from orders where code = ?", code))
	return o
}

func (s *shop) create() {
	for i := range 8 {
		s.users = append(s.users, user{Email: fmt.Sprintf("u%d@example.com", i)})
	}
	s.See(s.db.NamedExec("insert into users (id, email) values (:id, :email)", s.users))
	s.Must(s.db.Select(&s.users, "select * from users order by id"))
	var orders []order
	for i := range 24 {
		orders = append(orders, order{UserID: s.users[i*3%8].ID, Code: fmt.Sprint("c", i), Amount: fmt.Sprint(i*17%50, ".25")})
	}
	s.See(s.db.NamedExec(insertOrder, orders[:20]))
	insert, err := s.db.PrepareNamed(insertOrder)
	s.Must(err)
	defer insert.Close()
	for _, o := range orders[20:] {
		s.See(insert.Exec(o))
	}
	s.See(s.db.Exec("insert into items select id, concat('sku', floor(amount) % 3), 1 + floor(amount) % 4 from orders"))
}

func (s *shop) connectionState() {
	tx, err := s.db.BeginTxx(context.Background(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	s.Must(err)
	defer tx.Rollback()
	s.See(tx.Exec("insert into users set email = 'state@example.com'"))
	s.Must(tx.Exec("set @buyer = last_insert_id()"))
	s.See(tx.Exec("insert into orders (user_id, code) values (last_insert_id(), 'state')"))
	s.See(tx.Exec("insert into items values (last_insert_id(), 'pen', 1), (last_insert_id(), 'ink', 2)"))
	s.see(tx, "select row_count(), last_insert_id()")
	s.see(tx, "select code from orders where user_id = @buyer")
	s.Must(tx.Exec("select max(amount) into @most from orders"))
	s.See(tx.Exec("update orders set amount = @most + 1 where user_id = @buyer"))
	s.Must(tx.Exec("set time_zone = '+05:30'"))
	s.see(tx, "select distinct from_unixtime(86400 + 0 * length(code)) from orders")
	s.Must(tx.Exec("set time_zone = default"))
	s.Must(tx.Commit())
}

func (s *shop) save() {
	o := s.order("c1")
	o.Amount = "1.005"
	s.See(s.db.NamedExec("update orders set user_id = :user_id, code = :code, amount = :amount where id = :id", o))
	s.See(s.db.NamedExec(insertOrder+" on duplicate key update amount = amount + values(amount)", []order{
		{UserID: s.users[5].ID, Code: "fresh", Amount: "1"},
		{UserID: s.users[6].ID, Code: "c2", Amount: "2"},
		{UserID: s.users[7].ID, Code: "fresh", Amount: "4"},
	}))
	s.See(s.db.Exec(`update orders o join (select order_id, sum(quantity) n from items group by order_id) i on i.order_id = o.id
		set o.amount = o.amount * i.n where i.n > ?`, 2))
}

func (s *shop) join() {
	query, args, err := sqlx.In(`select o.*, u.id "buyer.id", u.email "buyer.email"
		from orders o left join users u on u.id = o.user_id where o.user_id in (?) order by o.id`,
		[]int64{s.users[0].ID, s.users[3].ID, s.users[6].ID})
	s.Must(err)
	var rows []struct {
		order
		Buyer user
	}
	s.Must(s.db.Select(&rows, s.db.Rebind(query), args...))
	s.See(rows)
	s.see(s.db, `select email, group_concat(distinct sku order by sku), sum(quantity * amount)
		from users u join orders o on o.user_id = u.id join items on order_id = o.id group by email order by 3 desc, 1`)
	s.see(s.db, "select email, (select code from orders where user_id = users.id order by amount desc, id limit 1) best from users order by id")
}

func (s *shop) countAndPage() {
	s.see(s.db, "select count(*), count(distinct user_id), avg(amount), min(code) from orders")
	s.see(s.db, "select * from orders order by amount, id limit ?, ?", 6, 4)
	last := s.order("c3")
	s.see(s.db, "select * from orders where (amount, id) > (?, ?) order by amount, id limit 4", last.Amount, last.ID)
}

func (s *shop) reparent() {
	for i, from := range s.users[:3] {
		to := s.users[i+1]
		s.See(s.db.Exec("update orders set user_id = ? where user_id = ?", to.ID, from.ID))
		s.see(s.db, "select code from orders where user_id = ? order by id", to.ID)
	}
}

func (s *shop) savepoints() {
	tx, err := s.db.Beginx()
	s.Must(err)
	defer tx.Rollback()
	s.See(tx.Exec("update users set email = 'first@example.com' where id = ?", s.users[0].ID))
	s.Must(tx.Exec("savepoint before_sale"))
	s.See(tx.Exec("update orders set amount = amount / 2"))
	s.Must(tx.Exec("rollback to before_sale"))
	s.Must(tx.Exec("release savepoint before_sale"))
	s.Fails(tx.Exec("rollback to before_sale"))
	s.See(tx.Exec("update items set quantity = quantity + 1 where sku = 'sku1'"))
	s.Must(tx.Commit())
}

func (s *shop) locks() {
	tx, err := s.db.Beginx()
	s.Must(err)
	defer tx.Rollback()
	id := s.order("c4").ID
	s.see(tx, "select o.code, u.email from orders o join users u on u.id = o.user_id where o.id = ? for update", id)
	s.Fails(s.db.Get(new(string), "select code from orders where id = ? for update nowait", id))
	s.see(tx, "select get_lock(concat(database(), '.billing'), 0)")
	s.see(s.db, "select get_lock(concat(database(), '.billing'), 0)")
	s.see(tx, "select release_lock(concat(database(), '.billing'))")
}

func (s *shop) constraints() {
	s.Fails(s.db.NamedExec(insertOrder, order{UserID: s.users[0].ID, Code: "C5", Amount: "0"}))
	s.Fails(s.db.NamedExec(insertOrder, order{UserID: 5, Code: "orphan", Amount: "0"}))
	s.Fails(s.db.Exec("update orders set code = 'same' where amount > 30"))
	s.Fails(s.db.Exec("insert into orders (user_id) values (?)", s.users[0].ID))
}

func (s *shop) delete() {
	s.See(s.db.Exec("update orders set deleted_at = now(3) where deleted_at is null order by amount, id limit 5"))
	s.See(s.db.Exec("delete items from items join orders on orders.id = order_id where deleted_at is not null or user_id = ?", s.users[3].ID))
	s.See(s.db.Exec("delete from users where id = ?", s.users[3].ID))
	s.See(s.db.Exec("delete from users where not exists (select 1 from orders where user_id = users.id)"))
}
