package plan

// Hole is a place in a template that is filled at execution.
type Hole uint8

// The holes.
const (
	None     Hole = iota
	Arg           // argument N
	Lifted        // lifted literal N
	Table         // the physical table of reference N
	InList        // the values of an IN list that belong to the shard at hand
	Gathered      // the rows of source N, as a derived table
	Filter        // a further condition, after a WHERE clause
	Hint          // where the statement's optimizer hints go
	Cell          // computed value N of the row at hand
	Reach         // how many rows a LIMIT can reach, offset included
	RowCount      // ROW_COUNT()
	LastID        // LAST_INSERT_ID()
	Database      // DATABASE()
)

// Part is a piece of SQL and the hole that follows it.
type Part struct {
	Text string
	List *List
	N    int32
	Hole Hole
}

// Template is SQL with holes.
type Template []Part

// SQL is a template without holes.
func SQL(text string) Template { return Template{{Text: text}} }

// Gap is a template of one hole.
func Gap(hole Hole, n int) Template { return Template{{Hole: hole, N: int32(n)}} }

// Concat makes a new template of others.
func Concat(templates ...Template) Template { return Join(templates, "") }

// Join makes a new template of others, with a separator between them.
func Join(templates []Template, separator string) Template {
	var joined Template
	for i, t := range templates {
		if i > 0 && separator != "" {
			joined = append(joined, Part{Text: separator})
		}
		joined = append(joined, t...)
	}
	return joined
}

// Wrap makes a new template with text on both sides of t.
func (t Template) Wrap(before, after string) Template { return Concat(SQL(before), t, SQL(after)) }

// Around makes a new template with t between each two of the pieces.
func Around(t Template, pieces []string) Template {
	around := SQL(pieces[0])
	for _, piece := range pieces[1:] {
		around = append(append(around, t...), Part{Text: piece})
	}
	return around
}

// Has reports whether the template has a hole of the kind.
func (t Template) Has(hole Hole) bool {
	for _, part := range t {
		if part.Hole == hole {
			return true
		}
	}
	return false
}
