package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardmysql/shardmysql/internal/schema"
)

// checkCopies looks for a row that some copies of a broadcast table lack, or hold
// with other bytes.
func (c *tableCheck) checkCopies(ctx context.Context, total int64) error {
	all := newSessions(c.engine)
	defer all.close()
	stored := slices.DeleteFunc(slices.Clone(c.table.Columns), func(column *schema.Column) bool { return column.Generated != "" })
	identity := columnTerms(c.table.Identity()...)
	by := sorting{digest: digestOf(list(columnTerms(stored...), term.content)), terms: identity}
	if identity == nil {
		by.terms = columnTerms(stored[:min(3, len(stored))]...) // only to name the row
	}
	listed := map[string]bool{} // a row that differs has several digests
	return c.walk(ctx, by, c.newMeter("copies", total), func(digest []byte, samples []sample) error {
		if i := slices.IndexFunc(samples, func(s sample) bool { return s.shard == c.sound[0] }); i >= 0 {
			c.rows += int64(samples[i].rows)
		}
		if len(samples) == len(c.sound) && !slices.ContainsFunc(samples, func(s sample) bool { return s.rows != samples[0].rows }) {
			return nil
		}
		where := fmt.Sprintf("%s = X'%x'", by.digest, digest)
		if identity != nil {
			where = equals(identity, samples[0].values)
		}
		if listed[where] {
			return nil
		}
		f, err := c.compareRow(ctx, all, by.digest, where)
		if f.Where == nil {
			return err
		}
		if listed[where] = true; len(listed) > mostListed {
			c.report(Finding{Kind: Copies, Message: fmt.Sprintf("the copies differ in more rows than these %d", mostListed)})
			return errEnough
		}
		f.Message = "the copies disagree on the row with " + describe(by.terms, samples[0].values)
		c.report(f)
		return nil
	})
}

// compareRow names the copies that differ from the first in the rows that meet a condition.
func (c *tableCheck) compareRow(ctx context.Context, all sessions, digest, where string) (Finding, error) {
	const none = "0"
	questions := make([]question, len(c.sound))
	for i, l := range c.sound {
		questions[i] = question{l, "CONCAT(COUNT(*), IFNULL(MAX(HEX(" + digest + ")), ''))", where}
	}
	answers, err := askAtOnce(ctx, all, questions)
	f := Finding{Kind: Copies}
	for i, answer := range answers {
		detail := "%s has it otherwise than %s"
		switch {
		case answer == answers[0]:
			continue
		case answer == none:
			detail = "%s lacks it, and %s has it"
		case answers[0] == none:
			detail = "%s has it, and %s lacks it"
		}
		f.Where, f.Details = append(f.Where, c.sound[i]), append(f.Details, fmt.Sprintf(detail, c.sound[i].Database, c.sound[0].Database))
	}
	return f, err
}

// content is SQL for short text that changes with any byte of the value.
func (t term) content() string {
	value := t.carried()
	if t.typed.Class() == schema.JSON {
		value = t.sql // the text, also of a document that cannot be carried
	}
	return "IFNULL(SHA2(CAST(" + value + " AS BINARY), 256), 'NULL')"
}
