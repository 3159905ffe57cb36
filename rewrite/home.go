package rewrite

import (
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
)

// home plans a statement that needs no shard.
func (u *unit) home() plan.Plan {
	if err := u.outOfSight(); err != nil {
		return &plan.Unread{Refusal: err}
	}
	home := &plan.Home{Effect: u.effect()}
	if len(u.common) == 0 || home.Effect > plan.Writes {
		return home // in DDL, LAST_INSERT_ID() is text to be stored
	}
	if home.Effect == plan.Reads && u.blocks == nil && u.Depth <= maxDepth {
		// Only for the names of its columns: a failure leaves the rest right.
		env := *u.env
		env.Table, u.env = nil, &env
		u.query(u.All(), nil)
	}
	edits := u.common.clone()
	u.keepNames(edits)
	home.SQL = u.whole(edits)
	return home
}

func (u *unit) effect() plan.Effect {
	switch verb := u.verb(); {
	case u.Is(0, "SELECT") && u.readsWarnings():
		return plan.Warnings
	case u.Is(verb, "SELECT", "(", "TABLE", "VALUES", "DESCRIBE", "DESC", "EXPLAIN"):
		return plan.Reads
	case u.Is(0, "SHOW") && u.Find(u.All(), "WARNINGS", "ERRORS") < min(6, u.All().To) && !u.Is(1, "CREATE", "COLUMNS", "INDEX", "FULL"), u.Is(0, "GET"):
		return plan.Warnings
	case u.Is(0, "SHOW", "UNLOCK", "USE", "KILL", "HELP"), len(u.Tokens) == 0:
		return plan.Aside
	case u.Is(0, "CREATE", "DROP") && u.Is(1, "TEMPORARY"), u.Follows(0, "CREATE", "OR", "REPLACE", "TEMPORARY"):
		return plan.Writes
	case u.Is(0, "CREATE", "ALTER", "DROP", "RENAME"):
		return plan.Defines
	case u.Is(0, "TRUNCATE", "LOCK", "ANALYZE", "OPTIMIZE", "CHECK", "REPAIR", "FLUSH", "GRANT", "REVOKE",
		"INSTALL", "UNINSTALL", "RESET", "CACHE", "START", "STOP", "CHANGE"):
		return plan.Commits
	}
	return plan.Writes
}

func (u *unit) readsWarnings() bool {
	for i := range u.Tokens {
		if name := u.systemVariable(i); name == "warning_count" || name == "error_count" {
			return true
		}
	}
	return false
}

// systemVariable is the session variable that token i names, in lower case, or "".
func (u *unit) systemVariable(i int) string {
	if u.Kind(i) != token.System {
		return ""
	}
	return strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(u.Value(i)), "session."), "local.")
}

// dynamic plans PREPARE, EXECUTE and DEALLOCATE, or returns nil for anything else.
func (u *unit) dynamic() plan.Plan {
	end := u.All().To
	using := u.Find(u.All(), "USING")
	d := &plan.Dynamic{Name: u.Value(1), Executes: u.Is(0, "EXECUTE"), Using: u.render(between(using+1, end), u.common)}
	switch {
	case u.Is(0, "PREPARE") && u.Is(2, "FROM") && end > 3 && using == end:
		d.Text = u.render(between(3, end), u.common)
	case u.Mode.MariaDB && u.Follows(0, "EXECUTE", "IMMEDIATE") && using > 2:
		d.Name, d.Text = "", u.render(between(2, using), u.common)
	case u.Is(0, "DEALLOCATE", "DROP") && u.Is(1, "PREPARE") && end == 3:
		d.Name = u.Value(2)
	case !d.Executes || using != 2:
		return nil
	}
	return d
}

// outOfSight refuses what would act on the connection where the driver cannot follow.
func (u *unit) outOfSight() error {
	switch {
	case u.Is(0, "XA") && !u.Is(1, "RECOVER"):
		return refusal.New("", "XA statements would collide with the driver's own commit protocol", "use BeginTx, which is atomic across servers")
	case u.Is(0, "USE") && !u.env.sameName(u.Value(1), u.env.Home):
		return refusal.New("", "USE would leave the home database", "qualify table names, or open a second DSN")
	}
	return nil
}
