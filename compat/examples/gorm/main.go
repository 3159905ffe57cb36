// Gorm keeps shoppers and their purchases in 4 shards each, with GORM. SHARDMYSQL_DSN
// names a database in which it may create and drop these tables:
//
//	SHARDMYSQL_DSN='app:pw@tcp(localhost:3306)/shop' go run ./examples/gorm
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	_ "github.com/shardmysql/shardmysql"
)

// A Shopper is sharded by its ID.
type Shopper struct {
	ID        int64
	Email     string `gorm:"size:64;unique"`
	Purchases []Purchase
}

// A Purchase is in the same shard as its shopper, so MySQL enforces the foreign key.
type Purchase struct {
	ID        int64
	ShopperID int64
	Amount    int
}

const shards = "shard=shoppers:id:4,purchases:shopper_id:4"

func main() {
	dsn := os.Getenv("SHARDMYSQL_DSN")
	if dsn == "" {
		log.Fatal("set SHARDMYSQL_DSN to a database, such as app:pw@tcp(localhost:3306)/shop")
	}
	separator := "?"
	if strings.Contains(dsn, "?") {
		separator = "&"
	}
	if err := run(dsn + separator + shards); err != nil {
		log.Fatal(err)
	}
}

func run(dsn string) (err error) {
	// The only line that differs from a program without shards.
	db, err := gorm.Open(mysql.New(mysql.Config{DriverName: "shardmysql", DSN: dsn}), &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return err
	}
	// Unlike AutoMigrate, this fails rather than adopt tables that are then dropped.
	if err := db.Migrator().CreateTable(&Shopper{}, &Purchase{}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Migrator().DropTable(&Shopper{}, &Purchase{})) }()

	shoppers := []Shopper{
		{Email: "ann@example.com", Purchases: []Purchase{{Amount: 30}, {Amount: 12}}},
		{Email: "bob@example.com", Purchases: []Purchase{{Amount: 5}}},
		{Email: "cy@example.com", Purchases: []Purchase{{Amount: 20}}},
	}
	if err := db.Create(&shoppers).Error; err != nil {
		return err
	}

	// The purchase moves to its new shopper's shard.
	gift := shoppers[0].Purchases[1]
	gift.ShopperID = shoppers[1].ID
	if err := db.Save(&gift).Error; err != nil {
		return err
	}

	var totals []struct {
		Email string
		Total int
	}
	err = db.Model(&Shopper{}).Select("email, SUM(amount) AS total").
		Joins("JOIN purchases ON purchases.shopper_id = shoppers.id").Group("email").Order("total DESC").Scan(&totals).Error
	for _, t := range totals {
		fmt.Println(t.Email, t.Total)
	}
	return err
}
