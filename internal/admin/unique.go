package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/schema"
)

// unenforced is the unique keys that the shards' own indexes do not vouch for:
// those without the shard key, trusted or not, and all once a row is misplaced.
func (c *tableCheck) unenforced() []*schema.Index {
	if len(c.sound) < 2 {
		return nil
	}
	if slices.ContainsFunc(c.findings, func(f Finding) bool { return f.Kind == Misplaced }) {
		return slices.DeleteFunc(slices.Clone(c.table.Indexes), func(x *schema.Index) bool { return !x.Unique })
	}
	table, config := *c.table, *c.config
	table.Config, config.TrustUnique = &config, false
	return table.Spanning()
}

// checkUnique looks for a value of the key in more than one shard.
func (c *tableCheck) checkUnique(ctx context.Context, index *schema.Index) error {
	all := newSessions(c.engine)
	defer all.close()
	parts, err := c.keyTerms(ctx, all, index)
	if err != nil {
		return err
	}
	identity := columnTerms(c.table.Identity()...)
	by := sorting{digest: digestOf(list(parts, term.weight)), terms: slices.Concat(parts, identity)}
	found := 0
	return c.walk(ctx, by, c.newMeter("unique key "+index.Name, c.rows), func(_ []byte, samples []sample) error {
		if len(samples) < 2 {
			return nil
		}
		slices.SortFunc(samples, func(a, b sample) int { return a.shard.Shard - b.shard.Shard })
		holders, err := sharing(ctx, all, by.terms, len(parts), samples)
		if len(holders) < 2 {
			return err
		}
		if found++; found > mostListed {
			c.report(Finding{Kind: Duplicate, Message: fmt.Sprintf("key %s has more duplicates than these %d", index.Name, mostListed)})
			return errEnough
		}
		f := Finding{Kind: Duplicate, Message: fmt.Sprintf("key %s: %s is in %d shards", index.Name, describe(parts, holders[0].values), len(holders))}
		for _, h := range holders {
			f.Where = append(f.Where, h.shard)
			f.Details = append(f.Details, strings.TrimSuffix(h.shard.String()+": "+describe(identity, h.values[len(parts):]), ": "))
		}
		c.report(f)
		return nil
	})
}

// sharing returns the samples whose rows have, now and by the server's comparison, the
// same values for the first n terms. The other terms identify a row.
func sharing(ctx context.Context, all sessions, terms []term, n int, samples []sample) (holders []sample, err error) {
	questions := make([]question, len(samples))
	for i, s := range samples {
		questions[i] = question{s.shard, "COUNT(*)", equals(terms, slices.Concat(samples[0].values[:n], s.values[n:]))}
	}
	counts, err := askAtOnce(ctx, all, questions)
	for i, count := range counts {
		if count != "0" {
			holders = append(holders, samples[i])
		}
	}
	return holders, err
}

// weight is SQL for text that is the same for values that compare as equal.
func (t term) weight() string {
	switch collation := t.typed.Collation; {
	case t.typed.Class() != schema.Text:
		return "HEX(CAST(" + t.carried() + " AS BINARY))"
	case strings.Contains(collation, "_0900_") || strings.Contains(collation, "nopad"):
		return "HEX(WEIGHT_STRING(" + t.sql + "))"
	}
	// The other collations ignore trailing spaces, and whatever weighs the same.
	space := fmt.Sprintf("WEIGHT_STRING(CONVERT(' ' USING %s) COLLATE %s)", t.typed.Charset, t.typed.Collation)
	return "HEX(TRIM(TRAILING " + space + " FROM WEIGHT_STRING(RTRIM(" + t.sql + "))))"
}

func (c *tableCheck) keyTerms(ctx context.Context, all sessions, index *schema.Index) (terms []term, err error) {
	for _, part := range index.Parts {
		var t term
		switch {
		case part.Column == nil:
			t = term{name: part.Expression, sql: "(" + part.Expression + ")"}
			err = all.with(ctx, c.sound[0].server, func(s *session) error {
				t.typed, err = typeOf(ctx, s, t.sql, c.sound[0])
				return err
			})
			if err != nil {
				return nil, fmt.Errorf("key %s of %s was not checked: %w", index.Name, c.config.Table, err)
			}
		case part.Prefix > 0:
			t = term{fmt.Sprintf("%s(%d)", part.Column.Name, part.Prefix), fmt.Sprintf("LEFT(%s, %d)", part.Column.Quoted(), part.Prefix), part.Column}
		default:
			t = columnTerms(part.Column)[0]
		}
		terms = append(terms, t)
	}
	return terms, nil
}

func typeOf(ctx context.Context, s *session, expression string, shard Location) (*schema.Column, error) {
	rows, err := s.QueryContext(ctx, fmt.Sprintf("SELECT %[1]s, CHARSET(%[1]s), COLLATION(%[1]s) FROM (SELECT 1 AS _shardmysql_one) one LEFT JOIN %s ON FALSE", expression, shard.quoted))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	if err != nil || !rows.Next() {
		return nil, cmp.Or(err, rows.Err())
	}
	var charset, collation string
	err = rows.Scan(new(any), &charset, &collation)
	_, scale, _ := types[0].DecimalSize()
	return carry.TypeOf(types[0].DatabaseTypeName(), scale, charset, collation), err
}
