package reshard

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/cutover"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A trigger is one of the user's, under its logical name.
type trigger struct{ name, moment, body, mode, definer, collation string }

func readTriggers(ctx context.Context, s *catalog.Session, site catalog.Site) (triggers []trigger, err error) {
	const query = `SELECT TRIGGER_NAME, CONCAT(ACTION_TIMING, ' ', EVENT_MANIPULATION), ACTION_STATEMENT, SQL_MODE, DEFINER, COLLATION_CONNECTION
		FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = ? AND EVENT_OBJECT_TABLE = ? ORDER BY 2, ACTION_ORDER`
	err = s.Each(ctx, query, []any{site.Name, site.Table}, func(rows *sql.Rows) error {
		var t trigger
		err := rows.Scan(&t.name, &t.moment, &t.body, &t.mode, &t.definer, &t.collation)
		if !strings.HasPrefix(t.name, catalog.OwnPrefix) {
			triggers = append(triggers, t)
		}
		return err
	})
	for i := range triggers {
		t := &triggers[i]
		if err == nil {
			t.body, err = exactBody(ctx, s, site.Name, t.name, t.mode)
		}
		t.name = site.LogicalConstraint(t.name)
	}
	return triggers, err
}

// exactBody is a trigger's body as it was written. information_schema drops the escapes of its strings.
func exactBody(ctx context.Context, s *catalog.Session, database, name, mode string) (body string, err error) {
	err = s.Each(ctx, "SHOW CREATE TRIGGER "+token.QuoteName(database)+"."+token.QuoteName(name), nil, func(rows *sql.Rows) error {
		var text string
		var skip sql.RawBytes
		if err := rows.Scan(&skip, &skip, &text, &skip, &skip, &skip, &skip); err != nil {
			return err
		}
		statement := token.Lex(text, token.NewMode(mode, s.MariaDB, 0))
		i := statement.Find(statement.All(), "EACH") + len([]string{"EACH", "ROW"})
		if statement.Is(i, "FOLLOWS", "PRECEDES") {
			i += 2
		}
		body = statement.Slice(token.Span{From: i, To: statement.All().To})
		return nil
	})
	return body, err
}

// create makes the trigger on a table. On another server its definer may be
// unknown, so there it gets this login, as it would from CREATE TRIGGER.
func (t trigger) create(ctx context.Context, d *database, name, table string, keepDefiner bool) error {
	definer := ""
	if at := strings.LastIndexByte(t.definer, '@'); keepDefiner && at >= 0 {
		definer = "DEFINER = " + token.QuoteName(t.definer[:at]) + "@" + token.QuoteName(t.definer[at+1:])
	}
	return d.write(func(w *session) error {
		return w.exec(ctx, "SET NAMES utf8mb4, collation_connection = "+quote(t.collation)+", sql_mode = "+quote(t.mode),
			fmt.Sprintf("CREATE %s TRIGGER %s %s ON %s FOR EACH ROW %s", definer, d.sql(name), t.moment, d.sql(table), t.body),
			"SET NAMES binary, "+carry.AnyValue)
	})
}

// addTriggers gives the new tables the user's triggers. It comes after the last
// row, which must not fire them.
func (j *job) addTriggers(ctx context.Context) error {
	return j.eachNew(func(m *move, site catalog.Site, d *database) error {
		for _, t := range m.triggers {
			if err := t.create(ctx, d, j.namers[d].name(site, t.name), staged(site).Table, d.host == j.home().host); err != nil {
				return err
			}
		}
		return nil
	})
}

// removeTriggers undoes addTriggers, for a switch that was not made.
func (j *job) removeTriggers(ctx context.Context) error {
	for _, d := range j.databases {
		steps, err := d.dropTriggers(ctx, func(name, table string) bool {
			return strings.HasPrefix(table, cutover.StagedPrefix) && !strings.HasPrefix(name, catalog.OwnPrefix)
		})
		if err == nil {
			err = runSteps(ctx, steps)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// dropTriggers lists the steps that drop some of the database's triggers.
func (d *database) dropTriggers(ctx context.Context, unwanted func(name, table string) bool) (steps []step, err error) {
	rows, err := d.admin.table(ctx, "SELECT TRIGGER_NAME, EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = "+quote(d.name))
	for _, row := range rows {
		if unwanted(row[0], row[1]) {
			steps = append(steps, step{d, "DROP TRIGGER IF EXISTS " + d.sql(row[0])})
		}
	}
	return steps, err
}
