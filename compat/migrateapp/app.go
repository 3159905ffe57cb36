// Package migrateapp migrates a shop with golang-migrate, which sends each file
// whole while it holds a named lock.
package migrateapp

import (
	"embed"
	"errors"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database/mysql"
	"github.com/golang-migrate/migrate/v4/source/iofs"

	"github.com/shardmysql/shardmysql/compat/internal/trial"
)

//go:embed migrations
var files embed.FS

// Run migrates up, past a failure, down and up, and drops everything. The DSN
// must allow multiStatements.
func Run(s *trial.Side) {
	db := s.Open()
	target, err := mysql.WithInstance(db, &mysql.Config{})
	s.Must(err)
	source, err := iofs.New(files, "migrations")
	s.Must(err)
	m, err := migrate.NewWithInstance("iofs", source, "mysql", target)
	s.Must(err)
	defer m.Close()

	s.Step("tables", func() { s.Must(m.Steps(1)) })
	s.Step("up to a duplicate", func() {
		s.Fails(m.Up())
		s.See(m.Version())
	})
	s.Step("mend the data", func() {
		s.See(db.Exec("UPDATE orders SET email = NULL WHERE state = 'sent'"))
		s.Must(m.Force(3))
	})
	s.Step("up", func() { s.Must(m.Up()) })
	s.StepWithoutDDL("up again", func() { s.Assert(errors.Is(m.Up(), migrate.ErrNoChange)) })
	s.Step("use", func() {
		s.Fails(db.Exec("INSERT INTO orders (user_id, email) SELECT id, 'bob' FROM users WHERE email = 'cy'"))
		s.Fails(db.Exec("INSERT INTO orders (user_id) VALUES (5)"))
		s.SeeQuery("SELECT * FROM orders LEFT JOIN items ON order_id = orders.id ORDER BY state, orders.id")
	})
	s.Step("down", func() { s.Must(m.Down()) })
	s.Step("tables again", func() { s.Must(m.Steps(1)) })
	s.Step("drop", func() { s.Must(m.Drop()) })
}
