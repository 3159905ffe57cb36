package ddl

import (
	"context"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
	"github.com/shardmysql/shardmysql/router"
)

// A statement is tokens, and the means to tell which tables they name.
type statement struct {
	*token.Stream
	names catalog.Resolver
}

// A mention is a table's name in a statement.
type mention struct {
	token.Span
	path  []string
	table *layout.Table // nil for a plain table
}

func (s statement) mentionAt(i int) mention {
	path, next := s.Path(i)
	return mention{token.Span{From: i, To: next}, path, s.names.Table(path)}
}

// mentionsFrom reads the first name of each item of the list that starts at i.
func (s statement) mentionsFrom(i int) (list []mention) {
	for _, item := range s.List(s.from(i)) {
		list = append(list, s.mentionAt(item.From))
	}
	return list
}

// firstTable is the first sharded or broadcast table among the mentions, or nil.
func firstTable(mentions []mention) *layout.Table {
	for _, m := range mentions {
		if m.table != nil {
			return m.table
		}
	}
	return nil
}

func sharded(mentions []mention) []mention {
	return slices.DeleteFunc(slices.Clone(mentions), func(m mention) bool { return m.table == nil || m.table.Broadcast })
}

func (s statement) from(i int) token.Span { return token.Span{From: i, To: s.All().To} }

func (s statement) between(from, to int) string { return s.Slice(token.Span{From: from, To: to}) }

// skip is the index after the words if they come at i, and otherwise i.
func (s statement) skip(i int, words ...string) int {
	if s.Follows(i, words...) {
		return i + len(words)
	}
	return i
}

// skipCondition passes IF EXISTS or IF NOT EXISTS.
func (s statement) skipCondition(i int) int {
	return s.skip(s.skip(i, "IF", "EXISTS"), "IF", "NOT", "EXISTS")
}

// object is the index of the word that says what CREATE, ALTER or DROP acts on.
func (s statement) object() int {
	i := 1
	for i < s.All().To && (s.Is(i-1, "=") || !s.Is(i, "TABLE", "TABLES", "INDEX", "VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT",
		"PACKAGE", "SEQUENCE", "DATABASE", "SCHEMA", "USER", "ROLE", "SERVER", "TABLESPACE")) {
		i = s.Next(i)
	}
	return i
}

// action is what runs the statement, or nil if home can.
func (s statement) action() action {
	switch {
	case s.Is(0, "CREATE", "ALTER", "DROP"):
		return s.definitionAction()
	case s.Is(0, "TRUNCATE"):
		return when(s.mentionAt(s.skip(1, "TABLE")).table, (*job).truncate)
	case s.Is(0, "RENAME") && s.Is(1, "TABLE", "TABLES"):
		return when(firstTable(slices.Concat(s.renamings()...)), (*job).rename)
	case s.Is(0, maintenanceVerbs()...):
		return when(firstTable(s.maintained()), (*job).maintain)
	case s.Is(0, "LOCK"):
		return refuse(firstTable(s.mentionsFrom(2)), "LOCK TABLES cannot hold its shards or copies", "use a transaction with SELECT ... FOR UPDATE, or GET_LOCK")
	case s.Is(0, "HANDLER"):
		return refuse(s.mentionAt(1).table, "HANDLER cannot read its shards or copies", "use SELECT")
	case s.Is(0, "LOAD"):
		return refuse(s.mentionAt(s.Find(s.All(), "TABLE")+1).table, "LOAD cannot spread rows over its shards or copies",
			"use INSERT, or load a plain table and use INSERT ... SELECT")
	case s.Is(0, "FLUSH"):
		return refuse(firstTable(s.mentionsFrom(s.Find(s.All(), "TABLE", "TABLES")+1)), "FLUSH does not reach its shards or copies",
			"flush the physical tables with the plain MySQL driver")
	case s.Is(0, "GRANT", "REVOKE"):
		i := s.skip(s.Find(s.All(), "ON")+1, "TABLE")
		if s.Is(i+1, ".") && !s.IsName(i+2) {
			return nil
		}
		return refuse(s.mentionAt(i).table, "rights on it would not cover its shards or copies",
			"set the rights on its databases, on each server")
	}
	return nil
}

func (s statement) definitionAction() action {
	i := s.object()
	name := s.mentionAt(s.skipCondition(i + 1))
	switch {
	case s.Is(i, "INDEX"):
		return when(s.indexed().table, (*job).alter)
	case s.Is(i, "TABLE", "TABLES") && s.Is(0, "DROP"):
		if s.Is(1, "TEMPORARY") {
			return nil
		}
		return when(firstTable(s.mentionsFrom(name.From)), (*job).drop)
	case s.Is(i, "TABLE") && s.Is(0, "CREATE"):
		return s.createAction(name)
	case s.Is(i, "TABLE"):
		return s.alterAction(name)
	case s.Is(i, "DATABASE", "SCHEMA") && s.Is(0, "DROP"):
		return s.dropDatabaseAction(name.path)
	case s.Is(i, "VIEW", "SEQUENCE") && s.Is(0, "CREATE") && name.table != nil:
		return refuse(name.table, "the config gives this name to a sharded or broadcast table", "choose another name")
	case s.Is(i, "TRIGGER"):
		return s.triggerAction(name)
	case s.Is(i, "VIEW", "PROCEDURE", "FUNCTION", "EVENT", "PACKAGE") && !s.Is(0, "DROP"):
		return s.programAction(s.from(name.To))
	}
	return nil
}

// indexed is the table of CREATE INDEX or DROP INDEX.
func (s statement) indexed() mention { return s.mentionAt(s.Find(s.All(), "ON") + 1) }

func (s statement) dropDatabaseAction(path []string) action {
	if len(path) != 1 || path[0] != s.names.Home {
		return nil
	}
	var first *layout.Table
	for _, t := range s.names.Layout.Tables {
		away := slices.ContainsFunc(t.Databases, func(alias string) bool { return alias != router.Home })
		if away && (first == nil || t.Table < first.Table) {
			first = t
		}
	}
	return refuse(first, "dropping home would leave its rows in other databases", "drop each database with the plain MySQL driver")
}

func when(t *layout.Table, a action) action {
	if t == nil {
		return nil
	}
	return a
}

func refuse(t *layout.Table, cause, wayOut string) action {
	return when(t, func(*job, context.Context) error { return refusal.New(t.Table, cause, wayOut) })
}

// A splice replaces a span of tokens, or inserts before From if the span is empty.
type splice struct {
	token.Span
	text string
}

// spliced is the text of a span with the splices, which are in order, made.
func (s statement) spliced(span token.Span, splices ...splice) string {
	var pieces []string
	for _, e := range splices {
		pieces = append(pieces, s.between(span.From, e.From), e.text)
		span.From = e.To
	}
	return strings.Join(slices.DeleteFunc(append(pieces, s.Slice(span)), func(piece string) bool { return piece == "" }), " ")
}

// canonical is the statement without comments and extra spaces.
func (s statement) canonical() string {
	var text strings.Builder
	for i := range s.All().To {
		if i > 0 && s.Tokens[i].Start > s.Tokens[i-1].End {
			text.WriteByte(' ')
		}
		text.WriteString(s.At(i))
	}
	return text.String()
}
