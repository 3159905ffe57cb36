package rewrite

import (
	"database/sql"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
)

// control plans a transaction statement, or returns nil for any other.
func (u *unit) control() plan.Plan {
	c, i := &plan.Control{}, 1
	skip := func(words ...string) bool {
		ok := u.Follows(i, words...)
		if ok {
			i += len(words)
		}
		return ok
	}
	named := func(action plan.Action) {
		if c.Action, c.Name = action, u.Value(i); u.IsName(i) {
			i++
		} else {
			i = -1
		}
	}
	switch {
	case u.Is(0, "BEGIN") && !u.Is(1, "NOT"):
		skip("WORK")
	case u.Follows(0, "START", "TRANSACTION"):
		i = u.characteristics(2, c)
	case u.Is(0, "SAVEPOINT"):
		named(plan.Savepoint)
	case u.Is(0, "RELEASE") && skip("SAVEPOINT"):
		named(plan.Release)
	case u.Is(0, "COMMIT", "ROLLBACK"):
		if c.Action = plan.Commit; u.Is(0, "ROLLBACK") {
			c.Action = plan.Rollback
		}
		if skip("WORK"); c.Action == plan.Rollback && skip("TO") {
			skip("SAVEPOINT")
			named(plan.RollbackTo)
			break
		}
		c.Chain = skip("AND", "CHAIN")
		skip("AND", "NO", "CHAIN")
		skip("NO", "RELEASE")
	default:
		return nil
	}
	return u.ended(c, i)
}

func (u *unit) ended(c *plan.Control, i int) plan.Plan {
	if i != u.All().To {
		return &plan.Unread{Refusal: refusal.New("", "this form of "+strings.ToUpper(u.At(0))+" is not supported", "use its plain form")}
	}
	return c
}

// characteristics reads those of a transaction, and returns the index after them.
func (u *unit) characteristics(i int, c *plan.Control) int {
	levels := map[string]sql.IsolationLevel{
		"READ UNCOMMITTED": sql.LevelReadUncommitted, "READ COMMITTED": sql.LevelReadCommitted,
		"REPEATABLE READ": sql.LevelRepeatableRead, "SERIALIZABLE": sql.LevelSerializable,
	}
	for _, span := range u.List(between(i, u.All().To)) {
		var words []string
		for n := span.From; n < span.To; n++ {
			words = append(words, strings.ToUpper(u.At(n)))
		}
		text := strings.Join(words, " ")
		level, isLevel := strings.CutPrefix(text, "ISOLATION LEVEL ")
		switch {
		case text == "READ ONLY", text == "READ WRITE":
			c.ReadOnly = new(text == "READ ONLY")
		case text == "WITH CONSISTENT SNAPSHOT" && c.Action != plan.SetNext:
			c.Action = plan.BeginSnapshot
		case isLevel && levels[level] != 0 && c.Action == plan.SetNext:
			c.Isolation = driver.IsolationLevel(levels[level])
		default:
			return span.From - 1
		}
	}
	return u.All().To
}

// set plans a SET statement.
func (u *unit) set() (plan.Plan, error) {
	switch {
	case u.Is(1, "TRANSACTION"):
		c := &plan.Control{Action: plan.SetNext}
		return u.ended(c, u.characteristics(2, c)), nil
	case u.Is(1, "SESSION", "LOCAL") && u.Is(2, "TRANSACTION"):
		return &plan.Set{Variables: []string{"transaction_isolation", "transaction_read_only"}}, nil
	case u.Is(1, "PASSWORD", "ROLE", "DEFAULT", "RESOURCE"), u.Is(2, "TRANSACTION"):
		return &plan.Home{Effect: plan.Aside}, nil
	case u.Is(1, "STATEMENT"):
		if Mentions(u.Stream, u.env) {
			return u.unread(refusal.New("", "SET STATEMENT cannot be used with sharded or broadcast tables", "SET the variable for the session")), nil
		}
		return u.home(), nil
	}
	set, global := &plan.Set{}, false
	assignments := u.List(between(1, u.All().To))
	for _, span := range assignments {
		i := span.From
		if u.Is(i, "GLOBAL", "PERSIST", "PERSIST_ONLY", "SESSION", "LOCAL") {
			global = !u.Is(i, "SESSION", "LOCAL") // holds for the later ones too
			i++
		}
		scope, name, scoped := strings.Cut(strings.ToLower(u.Value(i)), ".")
		if !scoped {
			scope, name = "session", scope
		}
		switch {
		case u.Is(i, "NAMES", "CHARSET", "CHARACTER", "CHAR"):
			set.Variables = append(set.Variables, "character_set_client", "character_set_results", "character_set_connection", "collation_connection")
		case u.Kind(i) == token.Variable, global && u.Kind(i) != token.System, scope != "session" && scope != "local":
		case (name == "insert_id" || name == "sql_auto_is_null") && len(u.env.Layout.Tables) > 0 && !u.Is(i+2, "0", "OFF", "DEFAULT"):
			return &plan.Unread{Refusal: refusal.New("", name+" has no effect on the IDs that the driver generates", "give the ID in the INSERT, or use LAST_INSERT_ID()")}, nil
		case name == "completion_type" && !u.Is(i+2, "0", "NO_CHAIN", "'NO_CHAIN'", "DEFAULT"):
			return &plan.Unread{Refusal: refusal.New("", "completion_type has no effect on the driver's COMMIT", "write COMMIT AND CHAIN")}, nil
		case u.Kind(i) == token.System && !scoped && slices.Contains([]string{"transaction_isolation", "transaction_read_only", "tx_isolation", "tx_read_only"}, name):
			return &plan.Unread{Refusal: refusal.New("", "@@"+name+" without a scope would hold for home's next transaction alone", "use SET TRANSACTION, or SET SESSION")}, nil
		default:
			set.Variables = append(set.Variables, strings.Trim(name, "`"))
		}
	}
	if u.Depth > 0 && Mentions(u.Stream, u.env) {
		return u.setFromQuery(assignments)
	}
	if len(u.common) > 0 {
		set.SQL = u.whole(u.common)
	}
	return set, nil
}

// setFromQuery plans SET @v = (SELECT ...) as SELECT ... INTO @v.
func (u *unit) setFromQuery(assignments []token.Span) (plan.Plan, error) {
	var values []plan.Template
	var names []string
	for _, span := range assignments {
		if u.Kind(span.From) != token.Variable || !u.Is(span.From+1, "=", ":=") {
			return u.unread(refusal.New("", "a system variable cannot be set from a sharded table", "read the value first")), nil
		}
		names = append(names, u.At(span.From))
		values = append(values, u.render(between(span.From+2, span.To), nil))
	}
	query, err := u.subselect(plan.Join(values, ", ").Wrap("SELECT ", " INTO "+strings.Join(names, ", ")))
	return &plan.Set{Query: query}, err
}
