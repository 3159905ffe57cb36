// Package gooseapp migrates a shop with goose, which sends a file's statements
// one by one in a transaction.
package gooseapp

import (
	"context"
	"embed"
	"io/fs"
	"strings"

	"github.com/pressly/goose/v3"

	"github.com/shardmysql/shardmysql/compat/internal/trial"
)

//go:embed migrations
var files embed.FS

// Run migrates up, past a failure, and down again.
func Run(s *trial.Side) {
	db := s.Open()
	migrations, err := fs.Sub(files, "migrations")
	s.Must(err)
	provider, err := goose.NewProvider(goose.DialectMySQL, db, migrations)
	s.Must(err)

	ctx := context.Background()
	up := func() {
		results, err := provider.Up(ctx)
		s.See(len(results), err)
		s.See(provider.GetDBVersion(ctx))
	}
	s.Step("tables", func() { s.Must(provider.UpByOne(ctx)) })
	s.Step("up to a duplicate", func() {
		// Which of two equal values the error names is up to the server's sort.
		_, err := provider.Up(ctx)
		s.Assert(err != nil)
		s.See(strings.ToLower(err.Error()))
		s.See(provider.GetDBVersion(ctx))
	})
	s.Step("mend the data", func() { s.See(db.Exec("UPDATE users SET email = 'anna' WHERE BINARY email = 'ANN'")) })
	s.Step("up", up)
	s.StepWithoutDDL("up again", up)
	s.Step("use", func() {
		s.See(db.Exec("INSERT INTO orders (user_id, reference) SELECT id, email FROM users ORDER BY id"))
		s.Fails(db.Exec("INSERT INTO users (email) VALUES ('BOB')"))
		s.See(db.Exec("DELETE FROM users WHERE email = 'cy'"))
		s.SeeQuery("SELECT email, spent, SUM(doubled) FROM users JOIN orders ON user_id = users.id GROUP BY email, spent ORDER BY email")
	})
	s.Step("down one", func() { s.Must(provider.Down(ctx)) })
	s.Step("down", func() { s.Must(provider.DownTo(ctx, 0)) })
}
