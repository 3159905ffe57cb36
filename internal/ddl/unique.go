package ddl

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// batchBytes bounds the memory that carrying values to home takes.
const batchBytes = 256 << 10

// spanning lists the new unique keys that no single shard can check.
func (a *alteration) spanning() []tabledef.Index {
	if len(a.table.Spanning()) == 0 {
		return nil
	}
	return slices.DeleteFunc(a.change.newUnique(), func(x tabledef.Index) bool { return !a.table.Spans(x.Has(a.table.Key.Name)) })
}

// checkUnique looks for duplicates across the shards, which all have the new
// keys. It starts when every writer checks them, so no new one can slip by.
func (a *alteration) checkUnique(ctx context.Context) error {
	if len(a.spanning()) == 0 {
		return nil
	}
	if err := a.editor.Save(ctx, a.name.table, a.record); err != nil {
		return err
	}
	if err := a.drain(ctx); err != nil {
		return err
	}
	keys, err := a.newKeyCheck(ctx)
	if err != nil {
		return err
	}
	defer keys.close(ctx)
	for _, site := range a.editor.Sites(a.name.table) {
		if err := keys.add(ctx, site); err != nil {
			return err
		}
	}
	return nil
}

// A keyCheck gathers the values of unique keys in a table in home that has the
// same keys, so that the server compares them and words the error.
type keyCheck struct {
	*job
	site    catalog.Site
	columns []string
	values  []string // as a shard gives them
	carried []string // as bytes that lose nothing on their way to another server
}

func (a *alteration) newKeyCheck(ctx context.Context) (*keyCheck, error) {
	k := &keyCheck{job: a.job, site: a.cat.KeyCheck(a.name.table)}
	var keys, selected []string
	for _, x := range a.spanning() {
		x.Parts, x.Options = slices.Clone(x.Parts), ""
		for i, part := range x.Parts {
			name, value := "c"+strconv.Itoa(len(k.columns)), part.Value()
			k.columns, k.values = append(k.columns, name), append(k.values, value)
			k.carried = append(k.carried, carried(value, a.table.Column(part.Column)))
			selected = append(selected, value+" AS "+name)
			x.Parts[i] = tabledef.Part{Column: name, Prefix: part.Prefix}
		}
		keys = append(keys, x.Clause())
	}
	if len(keys) == 0 {
		return k, nil
	}
	if err := a.dropSites(ctx, k.site); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(a.spanning(), func(x tabledef.Index) bool { return x.Name == "PRIMARY" }) {
		keys = append(keys, "n BIGINT AUTO_INCREMENT PRIMARY KEY") // which a server may require
	}
	return k, a.editor.Home.Exec(ctx, fmt.Sprintf("CREATE TABLE %s (%s) ENGINE=InnoDB SELECT %s FROM %s LIMIT 0",
		k.site.SQL(), strings.Join(keys, ", "), strings.Join(selected, ", "), a.cat.Trial(a.name.table).SQL()))
}

func carried(value string, column *schema.Column) string {
	if column != nil && column.Class() == schema.Float {
		value += " + 0e0" // a FLOAT prints with six digits
	} else if column != nil && column.Class() == schema.Other {
		value = "CONCAT(" + value + ")"
	}
	return "CAST(" + value + " AS BINARY)"
}

func (k *keyCheck) close(ctx context.Context) {
	if len(k.columns) > 0 {
		k.tidy(ctx, k.site)
	}
}

// add gathers the values of one table.
func (k *keyCheck) add(ctx context.Context, from catalog.Site) error {
	if len(k.columns) == 0 {
		return nil
	}
	insert := "INSERT INTO " + k.site.SQL() + " (" + tabledef.NameList(k.columns) + ") "
	if from.Server == home {
		return k.editor.Home.Exec(ctx, insert+"SELECT "+strings.Join(k.values, ", ")+" FROM "+from.SQL())
	}
	source, err := k.editor.On(ctx, from.Server)
	if err != nil {
		return err
	}
	values, targets := make([]sql.Null[[]byte], len(k.columns)), make([]any, len(k.columns))
	for i := range values {
		targets[i] = &values[i]
	}
	var batch []byte
	flush := func() error {
		if len(batch) == 0 {
			return nil
		}
		rows := string(batch[1:])
		batch = batch[:0]
		return k.editor.Home.Exec(ctx, insert+"VALUES "+rows)
	}
	err = source.Each(ctx, "SELECT "+strings.Join(k.carried, ", ")+" FROM "+from.SQL(), nil, func(rows *sql.Rows) error {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if batch = appendRow(batch, values); len(batch) > batchBytes {
			return flush()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}

// appendRow appends a comma and a row of VALUES.
func appendRow(sql []byte, values []sql.Null[[]byte]) []byte {
	separator := ",("
	for _, value := range values {
		if sql = append(sql, separator...); value.Valid {
			sql = fmt.Appendf(sql, "_binary X'%x'", value.V)
		} else {
			sql = append(sql, "NULL"...)
		}
		separator = ","
	}
	return append(sql, ')')
}
