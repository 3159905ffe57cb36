package gormapp

import (
	"time"

	"gorm.io/gorm"
)

// A User is sharded by its own ID.
type User struct {
	gorm.Model
	Email    string `gorm:"size:64;uniqueIndex"`
	RegionID *uint
	Region   *Region  `json:",omitempty"`
	Profile  *Profile `json:",omitempty" gorm:"constraint:OnDelete:CASCADE"`
	Orders   []Order  `json:",omitempty"`
}

// A Region is copied to every database.
type Region struct {
	ID   uint
	Name string `gorm:"size:32;unique"`
}

// A Profile lives with its user.
type Profile struct {
	ID       uint
	UserID   uint              `gorm:"uniqueIndex"`
	Settings map[string]string `gorm:"serializer:json"`
	Born     time.Time
}

// An Order lives with its user.
type Order struct {
	gorm.Model
	UserID *uint
	User   *User  `json:",omitempty"`
	Code   string `gorm:"size:32;unique"`
	Amount int    `gorm:"check:amount >= 0"`
	State  string `gorm:"size:16;default:new;index"`
	Items  []Item `json:",omitempty"`
	Tags   []Tag  `json:",omitempty" gorm:"many2many:order_tags"`
}

// An Item is sharded by its order, and so is seldom in the same shard.
type Item struct {
	ID      uint
	OrderID uint
	SKU     string `gorm:"size:32"`
}

// A Tag is in a plain table.
type Tag struct {
	Name string `gorm:"size:16;primaryKey"`
}

// notedOrder has the columns that the application's next release adds to orders.
type notedOrder struct {
	ID     uint
	UserID *uint
	Note   string `gorm:"size:100;default:none;index:idx_note"`
	Ref    *int   `gorm:"uniqueIndex"`
}

func (notedOrder) TableName() string { return "orders" }
