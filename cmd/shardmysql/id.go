package main

import (
	"bufio"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/shardmysql/shardmysql/idgen"
)

func newIDCommand(global *globalFlags) *cobra.Command {
	id := newGroup("id", "Make, decode and serve IDs",
		newIDNewCommand(global), newIDDecodeCommand(global), newIDServeCommand(global))
	id.Example = `  shardmysql id new --type uuidv7 -n 3
  shardmysql id decode --type snowflake 1212092628029698048
  shardmysql id serve --type snowflake`
	return id
}

func newIDNewCommand(global *globalFlags) *cobra.Command {
	flags := idFlags{global: global}
	var name string
	var count int
	cmd := &cobra.Command{
		Use:   "new",
		Short: "Print new IDs, one a line",
		Long:  "Print new IDs, one a line. The UUIDs, objectid and hibernate need no database.",
		Example: `  shardmysql id new --type uuidv7 -n 3
  shardmysql id new --dsn 'app:pw@tcp(db1:3306)/shop'
  shardmysql id new --type sequence --name orders
  shardmysql id new --type pattern --pattern 'ORD-{YYYY}{MM}{DD}-{n:6}' --zone Asia/Tokyo`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if count < 1 {
				return fmt.Errorf("-n is %d; ask for at least 1", count)
			}
			opened, err := flags.open(name)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, opened.Close()) }()
			out := bufio.NewWriter(cmd.OutOrStdout())
			ids := make([]idgen.ID, min(count, 1<<16))
			for ; count > 0; count -= len(ids) {
				ids = ids[:min(count, len(ids))]
				if err := errors.Join(cmd.Context().Err(), opened.generators[name].Fill(cmd.Context(), ids)); err != nil {
					return err
				}
				for _, id := range ids {
					fmt.Fprintln(out, id)
				}
				if err := out.Flush(); err != nil {
					return err
				}
			}
			return nil
		},
	}
	cmd.Flags().StringVarP(&name, "type", "t", "snowflake", typeUsage())
	cmd.Flags().IntVarP(&count, "count", "n", 1, "how many IDs to print")
	flags.register(cmd)
	return cmd
}

func newIDDecodeCommand(global *globalFlags) *cobra.Command {
	flags := idFlags{global: global}
	var name string
	cmd := &cobra.Command{
		Use:   "decode ID",
		Short: "Print the fields of an ID, with its time in UTC",
		Example: `  shardmysql id decode 1212092628029698048
  shardmysql id decode --datacenter-bits 5 1212092628029698048
  shardmysql id decode --type objectid 507f1f77bcf86cd799439011`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, specs, err := flags.specs(name)
			if err != nil {
				return err
			}
			fields, err := specs[name].Decode(args[0])
			if err != nil {
				return err
			}
			out := bufio.NewWriter(cmd.OutOrStdout())
			for _, field := range fields {
				fmt.Fprintf(out, "%s: %s\n", field.Name, field.Value)
			}
			return out.Flush()
		},
	}
	cmd.Flags().StringVarP(&name, "type", "t", "snowflake", typeUsage())
	flags.register(cmd)
	return cmd
}
