// Package gormapp is a shop written with GORM.
package gormapp

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/shardmysql/shardmysql/compat/internal/trial"
)

type shop struct {
	*trial.Side
	db *gorm.DB
}

// Run runs the shop.
func Run(side *trial.Side) { run(side, false) }

// RunPrepared runs the shop in GORM's prepared mode, and with errors left
// untranslated so that their messages are compared.
func RunPrepared(side *trial.Side) { run(side, true) }

func run(side *trial.Side, prepared bool) {
	db, err := gorm.Open(mysql.New(mysql.Config{DriverName: side.Driver, DSN: side.DSN}),
		&gorm.Config{PrepareStmt: prepared, TranslateError: !prepared, Logger: logger.Discard})
	side.Must(err)
	pool, err := db.DB()
	side.Must(err)
	defer pool.Close()

	s := shop{side, db}
	models := []any{&Region{}, &User{}, &Profile{}, &Tag{}, &Order{}, &Item{}}
	s.Step("migrate", func() { s.Must(db.AutoMigrate(models...)) })
	s.StepWithoutDDL("migrate again", func() { s.Must(db.AutoMigrate(models...)) })
	s.Step("create with associations", s.create)
	s.Step("batch create", s.batch)
	s.Step("save", s.save)
	s.Step("upsert", s.upsert)
	s.Step("preload", s.preload)
	s.Step("join", s.join)
	s.Step("count", s.count)
	s.Step("page", s.page)
	s.Step("re-parent", s.reparent)
	s.Step("many to many", s.tags)
	s.Step("nested transactions", s.transactions)
	s.Step("locks", s.locks)
	s.Step("constraints", s.constraints)
	s.Step("soft delete", s.softDelete)
	s.Step("next release", s.nextRelease)
	s.StepWithoutDDL("next release again", func() { s.Must(db.AutoMigrate(&notedOrder{})) })
	s.Step("inspect", s.inspect)
	s.Step("migrate by hand", s.migrateByHand)
	s.Step("delete", s.delete)
	s.Step("drop", func() {
		s.Must(db.Migrator().DropTable(append(models, "order_tags")...))
		s.See(db.Migrator().GetTables())
	})
}

// see records a call's count and destination.
func (s shop) see(call *gorm.DB) {
	s.See(call.RowsAffected, call.Statement.Dest, call.Error)
}

func (s shop) user(name string) *User {
	var user User
	s.Must(s.db.Take(&user, "email = ?", name+"@example.com").Error)
	return &user
}

func (s shop) order(code string) *Order {
	var order Order
	s.Must(s.db.Take(&order, "code = ?", code).Error)
	return &order
}

func byID(db *gorm.DB) *gorm.DB { return db.Order("id") }

func (s shop) create() {
	s.see(s.db.Create(&User{
		Email:   "ann@example.com",
		Region:  &Region{Name: "north"},
		Profile: &Profile{Settings: map[string]string{"quote": `it's "\"`}, Born: time.Date(1990, 5, 6, 7, 8, 9, 0, time.UTC)},
		Orders: []Order{
			{Code: "ann-1", Amount: 10, Items: []Item{{SKU: "pen"}, {SKU: "ink"}}, Tags: []Tag{{"gift"}, {"rush"}}},
			{Code: "ann-2", Amount: 25, Items: []Item{{SKU: "pad"}}, Tags: []Tag{{"gift"}}},
		},
	}))
	s.see(s.db.Create(&Order{Code: "bob-1", Amount: 7, User: &User{Email: "bob@example.com"}}))
	s.see(s.db.Create(&Order{Code: "nobody's"}))
	s.see(s.db.Create(&Order{Model: gorm.Model{ID: 77}, Code: "imported", UserID: &s.user("bob").ID}))
	s.see(s.db.Model(&Order{}).Create(map[string]any{"code": "map", "amount": 3, "user_id": s.user("ann").ID}))
	for range 2 {
		s.see(s.db.Where(User{Email: "cy@example.com"}).FirstOrCreate(&User{}))
	}
}

func (s shop) batch() {
	users := make([]User, 8)
	for i := range users {
		users[i].Email = fmt.Sprintf("u%d@example.com", i)
		for j := range 3 {
			order := Order{Code: fmt.Sprintf("u%d-%d", i, j), Amount: (i*7 + j*13) % 40, Items: []Item{{SKU: fmt.Sprint("sku", i%3)}}}
			users[i].Orders = append(users[i].Orders, order)
		}
	}
	s.see(s.db.Create(&users))
	var orders []Order
	for i := range 10 {
		orders = append(orders, Order{Code: fmt.Sprint("batch-", i), Amount: i, UserID: &users[i%len(users)].ID})
	}
	s.Must(s.db.CreateInBatches(&orders, 4).Error)
	s.See(orders)
}

func (s shop) save() {
	order := s.order("ann-1")
	order.Amount++
	s.see(s.db.Save(order))
	s.see(s.db.Model(order).Update("amount", gorm.Expr("amount * ?", 2)))
	s.see(s.db.First(&Order{}, order.ID))
	s.see(s.db.Save(&Order{Model: gorm.Model{ID: 78}, Code: "missing", UserID: order.UserID}))
	s.see(s.db.Model(&Order{}).Where("amount > ?", 30).Or("user_id = ?", order.UserID).Updates(Order{State: "paid"}))

	var user User
	s.Must(s.db.Preload("Orders", byID).Preload("Orders.Items", byID).First(&user, s.user("u1").ID).Error)
	user.Orders[0].Amount, user.Orders[1].Items[0].SKU = 99, "changed"
	s.see(s.db.Session(&gorm.Session{FullSaveAssociations: true}).Save(&user))

	var orders []Order
	s.Must(s.db.Where("code LIKE ?", "batch-%").Order("code DESC").Find(&orders).Error)
	for i := range orders {
		orders[i].Amount += 100
	}
	s.see(s.db.Save(&orders))
}

func (s shop) upsert() {
	ann, bob := &s.user("ann").ID, &s.user("bob").ID
	amount := clause.OnConflict{DoUpdates: clause.AssignmentColumns([]string{"amount"})}
	s.see(s.db.Clauses(amount).Create(&Order{Code: "fresh", Amount: 1, UserID: ann}))
	s.see(s.db.Clauses(amount).Create(&Order{Code: "fresh", Amount: 2, UserID: ann}))
	s.see(s.db.Clauses(amount).Create(&Order{Code: "fresh", Amount: 3, UserID: bob}))
	s.see(s.db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&Order{Code: "fresh", Amount: 4, UserID: bob}))
	s.see(s.db.Clauses(clause.OnConflict{DoNothing: true}).Create(&User{Email: "ANN@example.com"}))
	s.see(s.db.Clauses(clause.Insert{Modifier: "IGNORE"}).Create(&Order{Code: "fresh", UserID: ann}))
	s.see(s.db.Where("user_id = ?", bob).Order("id").Find(&[]Order{}))
}

func (s shop) preload() {
	s.see(s.db.Preload("Region").Preload("Profile").Preload("Orders", byID).Preload("Orders.Items", byID).Order("email").Find(&[]User{}))
	s.see(s.db.Preload("User").Preload("Tags").Where("amount < ?", 12).Order("code").Find(&[]Order{}))
	s.see(s.db.Last(&Order{}))
	s.Fails(s.db.First(&Order{}, 12345).Error)
}

func (s shop) join() {
	s.see(s.db.Joins("User").Joins("User.Region").Order("orders.code").Limit(8).Find(&[]Order{}))
	s.see(s.db.InnerJoins("Profile").Joins("Region").Find(&[]User{}))
	s.see(s.db.Joins("JOIN items ON items.order_id = orders.id AND items.sku = ?", "sku1").Order("orders.id").Find(&[]Order{}))
	s.see(s.db.Where("user_id IN (?)", s.db.Model(&User{}).Select("id").Where("email < ?", "c")).Order("id").Find(&[]Order{}))
	s.see(s.db.Where("amount > (?)", s.db.Model(&Order{}).Select("AVG(amount)")).Order("id").Find(&[]Order{}))
	s.see(s.db.Table("users u").Select("u.email, i.sku, COUNT(*) AS n, SUM(o.amount) AS total").
		Joins("JOIN orders o ON o.user_id = u.id").Joins("LEFT JOIN items i ON i.order_id = o.id").
		Group("u.email, i.sku").Having("n > ?", 1).Order("1, 2").Find(&[]map[string]any{}))
}

func (s shop) count() {
	s.see(s.db.Model(&Order{}).Count(new(int64)))
	s.see(s.db.Model(&Order{}).Distinct("user_id").Count(new(int64)))
	s.see(s.db.Model(&Order{}).Group("state").Count(new(int64)))
	s.see(s.db.Model(&Item{}).Distinct().Order("sku").Pluck("sku", &[]string{}))
	s.See(s.db.Model(s.user("u2")).Association("Orders").Count())
}

func (s shop) page() {
	for page := range 3 {
		s.see(s.db.Order("amount DESC, code").Limit(5).Offset(5 * page).Find(&[]Order{}))
	}
	var orders []Order
	s.Must(s.db.Select("id", "code").FindInBatches(&orders, 16, func(tx *gorm.DB, _ int) error {
		s.See(orders)
		return tx.Model(&orders).UpdateColumn("amount", gorm.Expr("amount + 1")).Error
	}).Error)
}

func (s shop) reparent() {
	order := s.order("ann-1")
	for i := range 4 {
		user := s.user(fmt.Sprint("u", i))
		s.Must(s.db.Model(user).Association("Orders").Append(order))
		s.see(s.db.Where("user_id = ?", user.ID).Order("id").Find(&[]Order{}))
	}
	order.UserID = &s.user("cy").ID
	s.see(s.db.Save(order))
	s.Must(s.db.Model(s.user("u5")).Association("Orders").Replace(s.order("u6-0"), s.order("u5-1")))
	s.Must(s.db.Model(s.user("u7")).Association("Orders").Clear())
	s.Must(s.db.Model(s.order("u4-0")).Association("User").Replace(s.user("bob")))
	s.see(s.db.Model(&Item{}).Where("sku = ?", "sku2").Update("order_id", order.ID))
	s.see(s.db.Preload("Items", byID).First(&Order{}, order.ID))
	s.see(s.db.Where("user_id IS NULL").Order("id").Find(&[]Order{}))
}

func (s shop) tags() {
	order := s.order("ann-2")
	s.Must(s.db.Model(order).Association("Tags").Append(&Tag{"fragile"}, &Tag{"gift"}))
	s.Must(s.db.Model(s.order("ann-1")).Association("Tags").Replace(&Tag{"fragile"}))
	var tags []Tag
	s.Must(s.db.Model(order).Order("name").Association("Tags").Find(&tags))
	s.See(tags, s.db.Model(order).Association("Tags").Count())
}

func (s shop) transactions() {
	var users []User
	s.Must(s.db.Order("id").Find(&users).Error)
	orderForAll := func(tx *gorm.DB, prefix string) error {
		for i, user := range users {
			if err := tx.Create(&Order{Code: fmt.Sprint(prefix, i), UserID: &user.ID}).Error; err != nil {
				return err
			}
		}
		return nil
	}
	regret := errors.New("regret")
	s.Must(s.db.Transaction(func(tx *gorm.DB) error {
		s.see(tx.Create(&Tag{"outer"}))
		s.Fails(tx.Transaction(func(tx *gorm.DB) error {
			s.Must(tx.Transaction(func(tx *gorm.DB) error { return orderForAll(tx, "undone-") }))
			s.see(tx.Model(&Order{}).Count(new(int64)))
			return regret
		}))
		s.Fails(tx.Create(&[]Order{{Code: "half", UserID: &users[3].ID}, {Code: "ann-2", UserID: &users[4].ID}}).Error)
		return tx.Transaction(func(tx *gorm.DB) error { return orderForAll(tx, "kept-") })
	}))
	s.Fails(s.db.Transaction(func(tx *gorm.DB) error { return errors.Join(orderForAll(tx, "lost-"), regret) }))
	s.Fails(s.db.Transaction(func(tx *gorm.DB) error {
		s.see(tx.Joins("JOIN items ON items.order_id = orders.id").Model(&Order{}).Count(new(int64)))
		return orderForAll(tx, "read-only-")
	}, &sql.TxOptions{ReadOnly: true}))
}

func (s shop) locks() {
	first, second := s.order("u0-0"), s.order("u1-0")
	holder, rival := s.db.Begin(), s.db.Begin()
	defer holder.Rollback()
	defer rival.Rollback()
	s.see(holder.Clauses(clause.Locking{Strength: "UPDATE"}).First(&Order{}, first.ID))
	s.Fails(rival.Clauses(clause.Locking{Strength: "UPDATE", Options: "NOWAIT"}).First(&Order{}, first.ID).Error)
	s.see(rival.Clauses(clause.Locking{Strength: "UPDATE", Options: "SKIP LOCKED"}).Find(&[]Order{}, []uint{first.ID, second.ID}))
	s.Must(rival.Rollback().Error)
	s.see(holder.Clauses(clause.Locking{Strength: "SHARE"}).Order("id").Find(&[]Order{}, "user_id = ?", second.UserID))
	s.see(holder.Model(first).Update("state", "done"))
	s.Must(holder.Commit().Error)
}

func (s shop) constraints() {
	duplicate := func(err error) bool { return errors.Is(err, gorm.ErrDuplicatedKey) == s.db.TranslateError }
	for i := range 4 {
		user := s.user(fmt.Sprint("u", i))
		s.FailsWith(duplicate, s.db.Create(&User{Email: user.Email}).Error)
		s.Fails(s.db.Create(&Order{Code: "ann-2", UserID: &user.ID}).Error)
		s.Fails(s.db.Create(&Order{Model: gorm.Model{ID: 77}, Code: "same ID", UserID: &user.ID}).Error)
		s.Fails(s.db.Model(user).Update("email", "bob@example.com").Error)
	}
	s.Fails(s.db.Create(&Order{Code: "orphan", UserID: new(uint(5))}).Error)
	s.Fails(s.db.Model(s.order("ann-2")).Update("user_id", 6).Error)
	s.Fails(s.db.Create(&User{Email: "lost@example.com", RegionID: new(uint(5))}).Error)
	s.Fails(s.db.Create(&Order{Code: "negative", Amount: -1, UserID: &s.user("ann").ID}).Error)
	s.Fails(s.db.Unscoped().Delete(s.user("bob")).Error)
	s.Fails(s.db.Delete(&Region{}, "name = ?", "north").Error)
	s.Fails(s.db.Select("nothing").Find(&[]Order{}).Error)
}

func (s shop) softDelete() {
	order := s.order("u2-1")
	s.see(s.db.Delete(order))
	s.see(s.db.Delete(order))
	s.see(s.db.Select("Orders").Delete(s.user("u3")))
	s.see(s.db.Unscoped().Where("deleted_at IS NOT NULL").Order("id").Find(&[]Order{}))
	s.see(s.db.Unscoped().Model(order).Update("deleted_at", nil))
}

func (s shop) nextRelease() {
	s.Must(s.db.AutoMigrate(&notedOrder{}))
	s.see(s.db.Create(&notedOrder{UserID: &s.user("u0").ID, Ref: new(1)}))
	s.Fails(s.db.Create(&notedOrder{UserID: &s.user("u1").ID, Ref: new(1)}).Error)
	s.see(s.db.First(&notedOrder{}, s.order("ann-1").ID))
}

func (s shop) inspect() {
	m := s.db.Migrator()
	tables, err := m.GetTables()
	s.See(slices.Sorted(slices.Values(tables)), err)
	s.See(m.HasTable("orders"), m.HasTable("orders_0"), m.HasColumn(&Order{}, "note"), m.HasIndex(&Order{}, "idx_note"),
		m.HasConstraint(&User{}, "Orders"), m.HasConstraint(&Order{}, "Items"), m.HasConstraint(&Order{}, "chk_orders_amount"))
	columns, err := m.ColumnTypes(&Order{})
	s.Must(err)
	for _, column := range columns {
		s.See(column.Name(), column.DatabaseTypeName(), column.ScanType().String())
		s.See(column.Unique())
		s.See(column.AutoIncrement())
		s.See(column.DefaultValue())
	}
	s.See(m.GetIndexes(&Order{}))
}

func (s shop) migrateByHand() {
	m := s.db.Migrator()
	s.Must(m.RenameIndex(&notedOrder{}, "idx_note", "idx_memo"))
	s.Must(m.RenameColumn(&notedOrder{}, "note", "memo"))
	s.Must(m.DropColumn(&notedOrder{}, "ref"))
	s.Must(m.DropConstraint(&Order{}, "chk_orders_amount"))
	s.Must(m.DropConstraint(&User{}, "Orders"))
	s.Must(m.CreateConstraint(&User{}, "Orders"))
	s.see(s.db.First(&notedOrder{}, s.order("ann-1").ID))
}

func (s shop) delete() {
	ann := s.user("ann")
	var orders []Order
	s.Must(s.db.Order("id").Find(&orders, "user_id = ?", ann.ID).Error)
	s.see(s.db.Unscoped().Select("Items", "Tags").Delete(&orders))
	s.see(s.db.Unscoped().Delete(ann))
	s.see(s.db.Where("sku LIKE ?", "sku%").Order("id DESC").Limit(5).Delete(&Item{}))
}
