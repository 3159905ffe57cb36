package engine

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/carry"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/txn"
)

// A question is a value that a server has to compute from a row's watched values.
type question struct {
	sql    plan.Template
	cells  []any
	answer *any
}

// ask answers questions, many to a query.
func (x *execution) ask(questions []question) error {
	for chunk := range slices.Chunk(questions, 500) {
		call := x.callIn(true, func(w *plan.Writer) {
			w.SQL("SELECT ")
			for i, q := range chunk {
				w.Comma(i)
				w.Template(q.sql, &plan.Scope{Cells: q.cells})
				w.SQL(" AS v")
			}
		})
		// A statement that is kept would convert later arguments to the types of these.
		call.Once = true
		b, err := x.all(0, txn.Aside, call, "")
		if err != nil {
			return err
		}
		for i, answer := range b.computed(0, 0, len(chunk)) {
			*chunk[i].answer = answer
		}
	}
	return nil
}

// asStored is a value for a column after the changes that the server makes and
// CAST does not. In strict mode it rejects a NULL instead, in whatever shard.
func (x *execution) asStored(c *schema.Column, value any) any {
	if f, ok := value.(float64); ok && c.Class() == schema.Integer {
		return math.RoundToEven(f)
	}
	if value == nil && !c.Nullable {
		return c.Implicit(x.Mode.MariaDB)
	}
	if b, ok := value.([]byte); ok && (c.DataType == "enum" || c.DataType == "year") {
		value = string(b)
	}
	text, isText := value.(string)
	switch {
	case isText && c.DataType == "enum":
		return strings.TrimRight(text, " ")
	case value != nil && c.DataType == "year":
		// Only the number 0 and the text 0000 are the year 0.
		if year, err := strconv.ParseUint(idText(value), 10, 8); err == nil && year < 100 && (year > 0 || isText && len(text) != 4) {
			return int64(1970 + (year+30)%100)
		}
	}
	return value
}

// foreseeable refuses a DOUBLE that a text column would round to fit, by rules
// that no CAST follows.
func foreseeable(t *schema.Table, watch *plan.Watch, cells []any) error {
	for i, cell := range cells {
		if f, ok := cell.(float64); ok {
			c := watch.Columns[i]
			if class := c.Class(); (class == schema.Text || class == schema.Bytes) && len(strconv.FormatFloat(f, 'f', -1, 64)) > int(c.Length) {
				return refusal.New(t.Name, "column "+c.Name+" is given a DOUBLE that it would round", "give it as a string")
			}
		}
	}
	return nil
}

// cell is a computed value in the form of a watched one.
func (x *execution) cell(value any) any {
	if _, isFloat := value.(float64); isFloat {
		return value // also where an argument would be interpolated as a DECIMAL
	}
	return x.Plain(value)
}

// route finds the shard of each row from its watched values.
func (x *execution) route(t *schema.Table, watch *plan.Watch, rows [][]any, shards []int) error {
	var questions []question
	var asked []int
	for i, cells := range rows {
		ok := false
		if n := watch.Key.Plain; n >= 0 {
			shards[i], ok = t.Router.Store(cells[n])
		}
		if !ok {
			questions, asked = append(questions, question{plan.Around(watch.Key.SQL, carry.ReadKey(t.Key)), cells, new(any)}), append(asked, i)
		}
	}
	if err := x.ask(questions); err != nil {
		return err
	}
	keys := make([]any, len(questions))
	for n, q := range questions {
		keys[n] = carry.Bytes(*q.answer)
	}
	if err := t.CheckOpen(keys...); err != nil { // all new periods at once
		return err
	}
	for n, key := range keys {
		var err error
		if shards[asked[n]], err = shardOfStored(t, key); err != nil {
			return err
		}
	}
	return nil
}

// shardOfStored is the shard for a key that was read with carry.ReadKey.
func shardOfStored(t *schema.Table, key any) (int, error) {
	shard, ok := t.Router.Store(carry.Key(t.Key, key))
	if !ok {
		return 0, cmp.Or[error](t.CheckOpen(key),
			refusal.New(t.Name, "the shard for this value of "+t.Key.Name+" cannot be told", "give the key as a plain value of the column's type, for which the table's rule has a shard"))
	}
	return shard, nil
}
