package ddl

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/listing"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/internal/txn"
)

func maintenanceVerbs() []string {
	return []string{"ANALYZE", "OPTIMIZE", "CHECK", "CHECKSUM", "REPAIR"}
}

// maintained lists the tables of ANALYZE TABLE and the like.
func (s statement) maintained() (list []mention) {
	i := s.skip(s.skip(1, "NO_WRITE_TO_BINLOG"), "LOCAL")
	for ok := s.Is(i, "TABLE", "TABLES"); ok; ok = s.Is(i, ",") {
		list = append(list, s.mentionAt(i+1))
		i = list[len(list)-1].To
	}
	return list
}

// maintain runs the statement on each shard, and reports once what they all say.
func (j *job) maintain(ctx context.Context) error {
	mentions := j.maintained()
	if t := firstTable(sharded(mentions)); t != nil && j.Is(0, "CHECKSUM") {
		return refusal.New(t.Table, "the checksums of its shards do not make up that of the whole", "select a sum of CRC32 over its rows")
	}
	if !j.Is(0, "CHECKSUM") {
		if err := j.commit(ctx); err != nil {
			return err
		}
	}
	if firstTable(mentions) == nil {
		report, err := j.query(ctx, home, j.Text)
		j.rows = report
		return err
	}
	all := token.Span{From: mentions[0].From, To: mentions[len(mentions)-1].To}
	var report *listing.Rows
	for _, m := range mentions {
		part, err := j.maintainTable(ctx, m, all)
		if err != nil {
			return err
		}
		if report == nil {
			report = part
		} else {
			report.Values = append(report.Values, part.Values...)
		}
	}
	j.rows = report
	return nil
}

func (j *job) maintainTable(ctx context.Context, m mention, all token.Span) (*listing.Rows, error) {
	run := func(server int, name string) (*listing.Rows, error) {
		return j.query(ctx, server, j.spliced(j.All(), splice{all, name}))
	}
	if m.table == nil || j.Is(0, "CHECKSUM") {
		return run(home, j.Slice(m.Span))
	}
	snapshot, err := j.cat.Current(ctx)
	if err == nil {
		_, err = snapshot.Table(ctx, m.table.Table)
	}
	if catalog.Missing(err) {
		return run(home, j.Slice(m.Span))
	} else if err != nil {
		return nil, err
	}
	var report *listing.Rows
	var rows [][]driver.Value
	for _, site := range j.cat.Sites(m.table) {
		if report, err = run(site.Server, site.SQL()); err != nil {
			return nil, err
		}
		for _, row := range report.Values {
			row[0] = []byte(j.names.Home + "." + m.table.Table)
			if !slices.ContainsFunc(rows, func(seen []driver.Value) bool { return fmt.Sprint(seen) == fmt.Sprint(row) }) {
				rows = append(rows, row)
			}
		}
	}
	// Clients read the verdict from the last row, so an error must not be followed by OK.
	if slices.ContainsFunc(rows, func(row []driver.Value) bool { return strings.EqualFold(listing.Text(row[2]), "error") }) {
		rows = slices.DeleteFunc(rows, func(row []driver.Value) bool { return listing.Text(row[3]) == "OK" })
	}
	report.Values = rows
	return report, nil
}

func (j *job) query(ctx context.Context, server int, sql string) (*listing.Rows, error) {
	rows, err := j.conn.Query(ctx, server, txn.Aside, backend.Call{SQL: sql, Once: true})
	if err != nil {
		return nil, err
	}
	return listing.Read(rows)
}
