package ddl

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A rendering fits the clauses of CREATE TABLE or ALTER TABLE to one physical table.
type rendering struct {
	*job
	site catalog.Site
	// logical and physical are the definitions so far of the table and of the
	// site. They are empty for a new table.
	logical, physical *tabledef.Table
	// shard leaves out all that concerns foreign keys, which a shard gets under
	// the names, and with the indexes, that the server chose in home.
	shard bool
}

func (r rendering) list(span token.Span, extra []string) string {
	var clauses []string
	for _, item := range r.List(span) {
		if sql, keep := r.clause(item); keep {
			clauses = append(clauses, sql)
		}
	}
	return strings.Join(append(clauses, extra...), ", ")
}

func (r rendering) clause(item token.Span) (sql string, keep bool) {
	if name, foreign := r.constraintNamed(item, r.logical); name > 0 {
		if foreign && r.shard {
			return "", false
		}
		return r.spliced(item, splice{one(name), r.existing(r.Value(name), foreign)}), true
	}
	start := r.skip(item.From, "ADD")
	if open := r.skipCondition(r.skip(start, "COLUMN")); start > item.From && r.Is(open, "(") {
		inner := r.list(r.Inside(open), nil)
		return r.spliced(item, splice{r.Inside(open), inner}), inner != "" || !r.shard
	}
	if r.shard && r.isForeignKey(start) {
		return "", false
	}
	var splices []splice
	for i := start; i < item.To; i = r.Next(i) {
		name := r.skipCondition(i + 1)
		switch {
		case r.Is(i, "CONSTRAINT") && r.Is(name+1, "REFERENCES") && r.shard:
			return r.spliced(token.Span{From: item.From, To: i}, splices...) + " " + r.between(r.referenceEnd(name+1), item.To), true
		case r.Is(i, "REFERENCES") && r.shard:
			return r.spliced(token.Span{From: item.From, To: i}, splices...) + " " + r.between(r.referenceEnd(i), item.To), true
		case r.Is(i, "REFERENCES"):
			if parent := r.mentionAt(i + 1); parent.table != nil {
				splices = append(splices, splice{parent.Span, r.shapeFor(parent).SQL()})
			}
		case r.Is(i, "CONSTRAINT") && (r.Is(name+1, "FOREIGN", "REFERENCES") || r.Is(name+1, "CHECK") && !r.Mode.MariaDB),
			// MariaDB gives an unnamed foreign key the name of its index.
			r.Mode.MariaDB && r.Is(i, "KEY") && r.Is(i-1, "FOREIGN") && i-1 == r.skip(start, "CONSTRAINT") && r.IsName(name):
			splices = append(splices, splice{one(name), token.QuoteName(r.site.Constraint(r.Value(name)))})
		}
	}
	return r.spliced(item, splices...), true
}

// shapeFor is the table in home that a foreign key of this site refers to.
func (r rendering) shapeFor(parent mention) catalog.Site {
	if parent.table == r.site.Config {
		return r.site
	}
	return r.cat.Shape(parent.table)
}

// existing is the site's name for a constraint that the table already has.
func (r rendering) existing(logical string, foreign bool) string {
	name := r.site.Constraint(logical)
	shape := r.cat.Shape(r.site.Config)
	if foreign {
		if i := indexOfForeignKey(shape, r.logical, logical); i >= 0 && r.site == shape {
			name = r.logical.ForeignKeys[i].Name
		}
		return token.QuoteName(name)
	}
	if r.Mode.MariaDB { // where a CHECK constraint's name need only be unique in its table
		name = logical
	}
	// Shards that we did not make have names of their own.
	if i := indexOfCheck(shape, r.logical, logical); i >= 0 && r.physical.Check(name) == nil {
		for _, check := range r.physical.Checks {
			if check.SQL == r.logical.Checks[i].SQL {
				name = check.Name
			}
		}
	}
	return token.QuoteName(name)
}

func indexOfForeignKey(at catalog.Site, def *tabledef.Table, logical string) int {
	return slices.IndexFunc(def.ForeignKeys, func(k tabledef.ForeignKey) bool { return strings.EqualFold(at.LogicalConstraint(k.Name), logical) })
}

func indexOfCheck(at catalog.Site, def *tabledef.Table, logical string) int {
	return slices.IndexFunc(def.Checks, func(c tabledef.Check) bool { return strings.EqualFold(at.LogicalConstraint(c.Name), logical) })
}

// constraintNamed finds the name in a clause that drops or alters a foreign
// key or CHECK constraint. It is 0 in any other clause.
func (r rendering) constraintNamed(item token.Span, def *tabledef.Table) (name int, foreign bool) {
	i := item.From
	switch {
	case r.Follows(i, "DROP", "FOREIGN", "KEY"):
		name, foreign = r.skipCondition(i+3), true
	case r.Is(i, "DROP", "ALTER") && r.Is(i+1, "CHECK"):
		name = r.skipCondition(i + 2)
	case r.Is(i, "DROP", "ALTER") && r.Is(i+1, "CONSTRAINT"):
		name = r.skipCondition(i + 2)
		shape := r.cat.Shape(r.site.Config)
		if foreign = indexOfForeignKey(shape, def, r.Value(name)) >= 0; !foreign && indexOfCheck(shape, def, r.Value(name)) < 0 {
			return 0, false // a unique key, whose name is the same everywhere
		}
	}
	if name >= item.To || !r.IsName(name) {
		return 0, false
	}
	return name, foreign
}

func (s statement) isForeignKey(i int) bool {
	if s.Is(i, "CONSTRAINT") {
		if i = s.skipCondition(i + 1); !s.Is(i, "FOREIGN") {
			i++
		}
	}
	return s.Follows(i, "FOREIGN", "KEY")
}

// referenceEnd is the index after the REFERENCES clause at i.
func (s statement) referenceEnd(i int) int {
	if _, i = s.Path(i + 1); s.Is(i, "(") {
		i = s.Next(i)
	}
	for {
		switch {
		case s.Is(i, "MATCH"):
			i += 2
		case s.Is(i, "ON") && s.Is(i+2, "SET", "NO"):
			i += 4
		case s.Is(i, "ON") && s.Is(i+2, "CASCADE", "RESTRICT"):
			i += 3
		default:
			return i
		}
	}
}

// parents lists the tables that the statement's foreign keys refer to.
func (s statement) parents() (list []mention) {
	for i := range s.Tokens {
		if s.Is(i, "REFERENCES") {
			list = append(list, s.mentionAt(i+1))
		}
	}
	return list
}

// declaresIndex reports whether the statement spells out a key on exactly these columns.
func (s statement) declaresIndex(columns []string) bool {
	for i := range s.Tokens {
		if !s.Is(i, "KEY", "INDEX") || s.Is(i-1, "FOREIGN", "DROP", "RENAME", "ALTER") {
			continue
		}
		if open := s.Find(s.from(i), "(", ",", ")"); s.Is(open, "(") {
			same := func(part token.Span, column string) bool { return strings.EqualFold(s.Value(part.From), column) }
			if slices.EqualFunc(s.List(s.Inside(open)), columns, same) {
				return true
			}
		}
	}
	return false
}

func one(i int) token.Span { return token.Span{From: i, To: i + 1} }
