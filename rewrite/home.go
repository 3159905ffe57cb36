package rewrite

import (
	"strings"

	"github.com/shardmysql/shardmysql/internal/layout"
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
	case u.Is(verb, "SELECT", "(", "TABLE", "VALUES", "DESCRIBE", "DESC", "EXPLAIN"):
		return plan.Reads
	case u.Is(0, "SHOW") && u.Find(u.All(), "WARNINGS", "ERRORS") < min(4, len(u.Tokens)), u.Is(0, "GET"):
		return plan.Warnings
	case u.Is(0, "SHOW", "UNLOCK", "USE", "KILL", "HELP", "PREPARE", "DEALLOCATE"), len(u.Tokens) == 0:
		return plan.Aside
	case u.Is(0, "CREATE", "DROP") && u.Is(1, "TEMPORARY", "PREPARE"), u.Follows(0, "CREATE", "OR", "REPLACE", "TEMPORARY"):
		return plan.Writes
	case u.Is(0, "CREATE", "ALTER", "DROP", "RENAME"):
		return plan.Defines
	case u.Is(0, "TRUNCATE", "LOCK", "ANALYZE", "OPTIMIZE", "CHECK", "REPAIR", "FLUSH", "GRANT", "REVOKE",
		"INSTALL", "UNINSTALL", "RESET", "CACHE", "START", "STOP", "CHANGE"):
		return plan.Commits
	}
	return plan.Writes
}

// outOfSight refuses what would act on the connection or on copies where the
// driver cannot follow.
func (u *unit) outOfSight() error {
	switch {
	case u.Is(0, "XA") && !u.Is(1, "RECOVER"):
		return refusal.New("", "XA statements would collide with the driver's own commit protocol", "use BeginTx, which is atomic across servers")
	case u.Is(0, "USE") && !u.env.sameName(u.Value(1), u.env.Home):
		return refusal.New("", "USE would leave the home database", "qualify table names, or open a second DSN")
	case u.Is(0, "PREPARE") || u.Follows(0, "EXECUTE", "IMMEDIATE"):
		text := 2
		if u.Is(0, "PREPARE") {
			text = 3
		}
		known := u.Kind(text) == token.String && u.Kind(text+1) != token.String
		for name, t := range u.env.Layout.Tables {
			if t.Broadcast && (!known || mentions(token.Lex(u.Value(text), u.Mode), u.env, func(m *layout.Table) bool { return m == t })) {
				return refusal.New(name, strings.ToUpper(u.At(0))+" as SQL text could write one copy of a broadcast table only", "use db.Prepare")
			}
		}
	}
	return nil
}
