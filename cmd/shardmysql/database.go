package main

import (
	"database/sql"
	"errors"

	"github.com/spf13/cobra"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/engine"
)

// withDB lends f the DSN's database, opened with the driver.
func (g *globalFlags) withDB(f func(*sql.DB) error) error {
	config, err := g.config()
	if err != nil {
		return err
	}
	connector, err := shardmysql.NewConnector(config)
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	return errors.Join(f(db), db.Close())
}

// withEngine lends f the engine behind the DSN's database.
func (g *globalFlags) withEngine(cmd *cobra.Command, f func(*engine.Engine) error) error {
	return g.withDB(func(db *sql.DB) error {
		e, err := engine.Behind(cmd.Context(), db)
		if err == nil {
			e, err = e.Following(cmd.Context())
		}
		if err != nil {
			return err
		}
		return f(e)
	})
}
