package main

import (
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/shardmysql/shardmysql/internal/idservice"
)

func newIDServeCommand(global *globalFlags) *cobra.Command {
	flags := idFlags{global: global}
	var names []string
	var address string
	var service idservice.Service
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve IDs over HTTP",
		Long: `Serve IDs over HTTP, without authentication, until SIGINT or SIGTERM.

  GET /ids?n=3&type=uuidv7   {"ids":["...","...","..."]}; n and type are optional
  GET /healthz               200, or 503 while the database is down

Any number of instances can share one database.`,
		Example: `  shardmysql id serve --dsn 'app:pw@tcp(db1:3306)/shop'
  shardmysql id serve --type uuidv7 --type objectid --listen 127.0.0.1:9000
  curl 'http://127.0.0.1:8080/ids?n=3'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if len(names) == 0 || service.MaxBatch < 1 || service.MaxRequests < 1 {
				return errors.New("--type must not be empty, and --max-batch and --max-requests must be at least 1")
			}
			opened, err := flags.open(names...)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, opened.Close()) }()
			service.Generators, service.Default = opened.generators, names[0]
			if opened.home != nil {
				service.Health = opened.home.PingContext
				if err := service.Health(cmd.Context()); err != nil {
					return fmt.Errorf("database home: %w", err)
				}
			}
			listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", address)
			if err != nil {
				return fmt.Errorf("%w; choose another address with --listen", err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Serving IDs on http://%s/ids\n", listener.Addr())
			return service.Serve(cmd.Context(), listener)
		},
	}
	cmd.Flags().StringSliceVarP(&names, "type", "t", []string{"snowflake"}, typeUsage()+"; repeat it to serve several, the first by default")
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:8080", "the address to listen on; port 0 picks a free one")
	cmd.Flags().IntVar(&service.MaxBatch, "max-batch", 10000, "the most IDs in one request")
	cmd.Flags().IntVar(&service.MaxRequests, "max-requests", 1024, "the most requests at a time; others get 429")
	flags.register(cmd)
	return cmd
}
