package rewrite

import (
	"slices"

	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A mark says what a token means for where and how often it may be evaluated.
type mark uint8

const (
	volatile   mark = 1 << iota // another value on each evaluation
	pinned                      // has its meaning or effect on home's connection only
	aggregates                  // an aggregate function, also as a window function
	fullText
	clock
	bare // needs no parentheses
)

var functionMarks = map[string]mark{
	"RAND": volatile, "UUID": volatile, "UUID_SHORT": volatile, "UUID_V4": volatile, "UUID_V7": volatile,
	"SYS_GUID": volatile, "SYSDATE": volatile, "RANDOM_BYTES": volatile, "SLEEP": volatile,

	"GET_LOCK": pinned, "RELEASE_LOCK": pinned, "RELEASE_ALL_LOCKS": pinned, "IS_FREE_LOCK": pinned, "IS_USED_LOCK": pinned,
	"CONNECTION_ID": pinned, "USER": pinned, "SESSION_USER": pinned, "SYSTEM_USER": pinned, "VERSION": pinned,
	"CURRENT_USER": pinned | bare, "CURRENT_ROLE": pinned | bare, "FOUND_ROWS": pinned, "LOAD_FILE": pinned,
	"NEXTVAL": pinned | volatile, "LASTVAL": pinned, "SETVAL": pinned, "ROWNUM": pinned | volatile,

	"COUNT": aggregates, "SUM": aggregates, "AVG": aggregates, "MIN": aggregates, "MAX": aggregates,
	"BIT_AND": aggregates, "BIT_OR": aggregates, "BIT_XOR": aggregates, "GROUP_CONCAT": aggregates,
	"JSON_ARRAYAGG": aggregates, "JSON_OBJECTAGG": aggregates, "ST_COLLECT": aggregates, "GROUPING": aggregates,
	"STD": aggregates, "STDDEV": aggregates, "STDDEV_POP": aggregates, "STDDEV_SAMP": aggregates,
	"VARIANCE": aggregates, "VAR_POP": aggregates, "VAR_SAMP": aggregates,

	"MATCH": fullText,

	"NOW": clock, "CURDATE": clock, "CURTIME": clock, "UNIX_TIMESTAMP": clock,
	"CURRENT_TIMESTAMP": clock | bare, "CURRENT_DATE": clock | bare, "CURRENT_TIME": clock | bare,
	"LOCALTIME": clock | bare, "LOCALTIMESTAMP": clock | bare,
	"UTC_DATE": clock | bare, "UTC_TIME": clock | bare, "UTC_TIMESTAMP": clock | bare,
}

// markWords sets the marks, notes the state that the statement uses, and makes
// holes of the functions whose values only the logical connection knows.
func (u *unit) markWords() {
	u.marks = make([]mark, len(u.Tokens))
	for i, t := range u.Tokens {
		switch t.Kind {
		case token.Word:
			u.markWord(i)
		case token.Variable:
			if name := u.Value(i); len(u.uses.Variables) < 64 && slices.Contains(u.uses.Variables, name) {
				continue
			}
			u.uses.Variables = append(u.uses.Variables, u.Value(i))
		case token.System:
			if name := u.systemVariable(i); (name == "last_insert_id" || name == "identity") && (!u.Is(0, "SET") || !u.Is(i+1, "=", ":=")) {
				u.uses.LastID = true
				u.common.replace(one(i), plan.Gap(plan.LastID, 0))
			} else {
				u.marks[i] = pinned
			}
		case token.Symbol:
			if t.End-t.Start == 2 && u.At(i) == ":=" && u.Kind(i-1) == token.Variable {
				u.marks[i] = pinned | volatile
			}
		default:
		}
	}
}

func (u *unit) markWord(i int) {
	var buffer [20]byte
	word, called := u.At(i), u.At(i+1) == "("
	if len(word) > len(buffer) {
		return
	}
	upper := buffer[:len(word)]
	for n := range upper {
		if upper[n] = word[n]; 'a' <= word[n] && word[n] <= 'z' {
			upper[n] -= 'a' - 'A'
		}
	}
	m := functionMarks[string(upper)]
	switch {
	case u.At(i-1) == ".":
		if called && u.Is(i-3, "SELECT", "WHERE", "AND", "OR", ",", "(", "=") {
			u.marks[i] = pinned // a stored function of a named database
		}
	case m != 0 && (called || m&bare != 0):
		u.marks[i] = m
		u.uses.Clock = u.uses.Clock || m&clock != 0 && (string(upper) != "UNIX_TIMESTAMP" || u.At(i+2) == ")")
		u.uses.FoundRows = u.uses.FoundRows || string(upper) == "FOUND_ROWS"
	case string(upper) == "VALUE" && u.Is(i+1, "FOR"): // NEXT VALUE FOR sequence
		u.marks[i] = pinned | volatile
	case !called:
	case u.At(i+2) != ")":
		u.uses.SetsID = u.uses.SetsID || string(upper) == "LAST_INSERT_ID"
	case string(upper) == "LAST_INSERT_ID":
		u.uses.LastID = true
		u.common.replace(between(i, i+3), plan.Gap(plan.LastID, 0))
	case string(upper) == "ROW_COUNT":
		u.common.replace(between(i, i+3), plan.Gap(plan.RowCount, 0))
	case string(upper) == "DATABASE", string(upper) == "SCHEMA":
		if len(u.env.Layout.Servers) > 1 && Mentions(u.Stream, u.env) {
			u.common.replace(between(i, i+3), plan.Gap(plan.Database, 0))
		}
	}
}

// marked reports whether a token of the span has any of the marks.
func (u *unit) marked(span token.Span, marks mark) bool {
	return span.Len() > 0 && slices.ContainsFunc(u.marks[span.From:span.To], func(m mark) bool { return m&marks != 0 })
}
