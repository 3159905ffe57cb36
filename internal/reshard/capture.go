package reshard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/cutover"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/internal/txn"
)

const (
	capturePrefix = catalog.OwnPrefix + "c"
	guardPrefix   = catalog.OwnPrefix + "g"
)

// An ownTrigger is one that a reshard puts on a table.
type ownTrigger struct {
	site                  catalog.Site
	logical               string
	name, moment, program string
}

func newOwnTrigger(prefix string, site catalog.Site, table, moment, program string) ownTrigger {
	timing, event, _ := strings.Cut(strings.ToLower(moment), " ")
	t := ownTrigger{site, site.Config.Table, prefix + timing[:1] + event[:1] + "_" + catalog.Stem(site.Table), moment, program}
	t.site.Table = table
	return t
}

func (t ownTrigger) create(d *database) string {
	return fmt.Sprintf("CREATE TRIGGER %s %s ON %s FOR EACH ROW BEGIN %s END", d.sql(t.name), t.moment, d.sql(t.site.Table), t.program)
}

// turnAway fails the write of a session whose mark is below lowest.
func turnAway(lowest, why string) string {
	return fmt.Sprintf("IF IFNULL(%s, 0) < %s THEN SIGNAL SQLSTATE '%s' SET MESSAGE_TEXT = %s; END IF; ",
		txn.MarkVariable, lowest, cutover.FencedState, quote("shardmysql: "+why))
}

// captureTriggers log the changes of the old tables. They read the fence with a
// lock, so raising it waits for every transaction that has written.
func (j *job) captureTriggers() (triggers []ownTrigger) {
	const variable = catalog.OwnPrefix + "lowest"
	fence := fmt.Sprintf("DECLARE %s BIGINT; SELECT mark INTO %[1]s FROM %s WHERE id = %d LOCK IN SHARE MODE; ", variable, cutover.FenceTable, cutover.RowFence) +
		turnAway(variable, "this table is being replaced by shardmysql reshard; write through the driver")
	for _, m := range j.moves {
		log := func(row string) string {
			return fmt.Sprintf("INSERT INTO %s VALUES (UUID_SHORT(), %s); ", token.QuoteName(logName(m.name)), m.logValues(prefixed(row, m.primaryNames())))
		}
		for _, old := range m.old {
			add := func(moment, program string) {
				if program != "" {
					triggers = append(triggers, newOwnTrigger(capturePrefix, old.Site, old.Table, moment, program))
				}
			}
			if slices.Contains(m.sources, old.Site) {
				add("AFTER INSERT", fence+log("NEW"))
				add("AFTER UPDATE", fence+log("NEW")+"IF "+differ(m.def, m.primaryNames())+" THEN "+log("OLD")+"END IF;")
				add("AFTER DELETE", fence+log("OLD"))
			}
			onDelete, onUpdate, _ := j.cascades(old) // checkCascades has seen the error
			add("BEFORE DELETE", onDelete)
			add("BEFORE UPDATE", onUpdate)
		}
	}
	return triggers
}

// guardTriggers keep a write that was meant for an earlier table of the same name,
// and has been on its way ever since, out of a new one.
func (j *job) guardTriggers() (triggers []ownTrigger) {
	epoch := j.state.Epoch + 1
	lowest := fmt.Sprint(cutover.Mark(epoch, 0))
	guard := turnAway(lowest, "write through the driver, or SET "+txn.MarkVariable+" = "+lowest+", or run reshard --drop-old")
	for _, m := range j.moves {
		if m.because != "" { // the old name has the same rows
			continue
		}
		for _, site := range m.targets {
			retired := j.state.Databases[site.Alias].Retired
			earlier := slices.ContainsFunc(retired, func(name string) bool { return strings.HasSuffix(name, "_"+catalog.Stem(site.Table)) })
			if !slices.Contains(j.state.Run.Old[site.Alias], site.Table) && (!earlier || m.to == nil) {
				continue
			}
			for _, event := range []string{"INSERT", "UPDATE", "DELETE"} {
				triggers = append(triggers, newOwnTrigger(fmt.Sprint(guardPrefix, epoch), site, cutover.Staged(site.Table), "BEFORE "+event, guard))
			}
		}
	}
	return triggers
}

func (j *job) missing(ctx context.Context, triggers []ownTrigger) (missing []ownTrigger, err error) {
	existing := map[*database]names{}
	for _, t := range triggers {
		d := j.of(t.site)
		if _, read := existing[d]; !read {
			if existing[d], err = d.triggers(ctx); err != nil {
				return nil, err
			}
		}
		if !existing[d].has(t.name) {
			missing = append(missing, t)
		}
	}
	return missing, nil
}

// capture starts to log changes.
func (j *job) capture(ctx context.Context) error {
	missing, err := j.missing(ctx, j.captureTriggers())
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		home := j.home()
		if copied, err := home.admin.value(ctx, "SELECT 1 FROM "+home.sql(progressTable)+" LIMIT 1"); err != nil || copied != "" {
			return cmp.Or(err, errChanged(missing[0].logical))
		}
	}
	var steps []step
	for _, t := range missing {
		steps = append(steps, step{j.of(t.site), t.create(j.of(t.site))})
	}
	const errNeedsSuper = 1419
	if err := j.alterLive(ctx, steps); refusal.Number(err) == errNeedsSuper {
		return fmt.Errorf("%w; set log_bin_trust_function_creators or use a login with SUPER, and run this again", err)
	} else if err != nil {
		return err
	}
	return j.outlastBranches(ctx)
}

// outlastBranches waits for the prepared branches that there are now. On MariaDB one
// whose client is gone does not hold up CREATE TRIGGER, and would commit unlogged.
func (j *job) outlastBranches(ctx context.Context) error {
	left, err := j.from.cluster.Unresolved(ctx)
	for err == nil && len(left) > 0 {
		if err := cmp.Or(j.from.cluster.Recover(ctx), sleep(ctx, 100*time.Millisecond)); err != nil {
			return err
		}
		now, err := j.from.cluster.Unresolved(ctx)
		if err != nil {
			return err
		}
		left = common(left, now)
	}
	return err
}

func common[T comparable](a, b []T) []T {
	return slices.DeleteFunc(a, func(item T) bool { return !slices.Contains(b, item) })
}

func (m *move) primaryNames() (columns []string) {
	for _, part := range m.def.Index("PRIMARY").Parts {
		columns = append(columns, part.Column)
	}
	return columns
}

func prefixed(row string, columns []string) (qualified []string) {
	for _, column := range columns {
		qualified = append(qualified, row+"."+token.QuoteName(column))
	}
	return qualified
}

// differ is true if an update changes one of the columns, if only in letter case.
func differ(def *tabledef.Table, columns []string) string {
	var same []string
	for _, column := range columns {
		name := token.QuoteName(column)
		before, after := zoneless(def, column, "OLD."+name), zoneless(def, column, "NEW."+name)
		same = append(same, fmt.Sprintf("%s <=> %s AND CAST(%[1]s AS BINARY) <=> CAST(%[2]s AS BINARY)", before, after))
	}
	return "NOT (" + strings.Join(same, " AND ") + ")"
}

// zoneless takes a value of a TIMESTAMP column as seconds. A trigger would otherwise see it
// in the writer's time zone, where two instants look alike when the clocks go back.
func zoneless(def *tabledef.Table, column, value string) string {
	if strings.HasPrefix(def.Column(column).Type, "timestamp") {
		return "UNIX_TIMESTAMP(" + value + ")"
	}
	return value
}

// logValues lists the values of a primary key as the log has them.
func (m *move) logValues(values []string) string {
	var list []string
	for i, column := range m.primaryNames() {
		list = append(list, zoneless(m.def, column, values[i]))
	}
	return strings.Join(list, ", ")
}
