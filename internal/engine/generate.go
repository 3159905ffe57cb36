package engine

import (
	"context"
	"database/sql/driver"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/ids"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/txn"
	"github.com/shardmysql/shardmysql/router"
)

type generatedKey struct{}

// WithGeneratedIDs makes statements append the IDs that they generate to list.
func WithGeneratedIDs(ctx context.Context, list *[]any) context.Context {
	return context.WithValue(ctx, generatedKey{}, list)
}

var numericPrefix = regexp.MustCompile(`^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?`)

// asksForID reports whether a value stands for "generate one": NULL, or in an
// AUTO_INCREMENT column whatever is stored as 0.
func (n *insertion) asksForID(c *schema.Column, value any) bool {
	strict := n.strict() && !n.Ignore
	return value == nil || c.AutoIncrement && !strings.Contains(n.SQLMode, "NO_AUTO_VALUE_ON_ZERO") && storesZero(c, value, strict)
}

// strict reports whether a value that does not fit is an error.
func (x *execution) strict() bool { return strings.Contains(x.SQLMode, "STRICT_") }

func storesZero(c *schema.Column, value any, strict bool) bool {
	switch v := value.(type) {
	case int64:
		return v == 0 || v < 0 && !strict && c.Unsigned()
	case uint64:
		return v == 0
	case bool:
		return !v
	case float64:
		return math.Abs(v) <= 0.5 || v < 0 && !strict && c.Unsigned()
	case router.Hex:
		return !slices.ContainsFunc(v, func(b byte) bool { return b != 0 })
	case plan.Unknown:
		return storesZero(c, v.Value, strict)
	case string, []byte, router.Decimal:
		text := fmt.Sprintf("%s", v)
		prefix := numericPrefix.FindString(text)
		if strict && (prefix == "" || strings.TrimSpace(text[len(prefix):]) != "") {
			return false // the server rejects it
		}
		f, _ := strconv.ParseFloat(strings.TrimSpace(prefix), 64)
		return math.Abs(f) < 0.5 || f < 0 && !strict && c.Unsigned()
	}
	return false
}

func (n *insertion) generated(row int) bool { return n.ids != nil && n.ids[row] != nil }

func (n *insertion) idSource() *ids.Source { return n.planned.snapshot.IDs(n.table) }

// generate gives IDs to rows, in their order.
func (n *insertion) generate(rows []int, placed bool) (err error) {
	if len(rows) == 0 {
		return nil
	}
	var shards []int
	if placed {
		shards = room(n.few.hinted[:], len(rows))
		for i, row := range rows {
			shards[i] = n.shards[row]
		}
	}
	made := room(n.few.ids[:], len(rows))
	if n.consecutive, err = n.idSource().Fill(n.ctx, made, shards); err != nil {
		return err
	}
	if n.ids = made; len(rows) < len(n.shards) {
		n.ids = make([]driver.Value, len(n.shards))
	}
	cell := slices.Index(n.Watched, n.ID)
	for i, row := range rows {
		n.ids[row], n.cells[row][cell] = made[i], made[i]
	}
	return nil
}

// uncertain reports whether the server's reply may not tell which rows with
// generated IDs were inserted, so that they have to be looked for.
func (n *insertion) uncertain() bool {
	if n.ids == nil || len(n.ids) == 1 && (n.table.ID.AutoIncrement || n.Conflict == plan.Skip) && !n.Returning {
		return false
	}
	return n.Ignore || n.Conflict == plan.Update &&
		slices.ContainsFunc(n.table.Indexes, func(index *schema.Index) bool { return index.Unique && !index.Has(n.table.ID) })
}

// report makes the outcome and LAST_INSERT_ID() those of one MySQL, which gives
// the first generated ID that was inserted.
func (n *insertion) report(out *outcome) error {
	inserted, err := n.inserted(out)
	if err != nil {
		return err
	}
	out.generated = inserted
	if len(inserted) == 0 {
		return n.reportGiven(out)
	}
	first, isInteger := inserted[0].(int64)
	if out.native, out.id = nil, first; isInteger && len(inserted) > 1 && !n.consecutive {
		out.idErr = errScatteredIDs
	}
	return nil
}

// reportGiven is report where no generated ID was inserted. One MySQL then gives
// the value of LAST_INSERT_ID(expr), or if any row was written the last row's ID.
func (n *insertion) reportGiven(out *outcome) (err error) {
	last := len(n.shards) - 1
	switch {
	case out.native != nil || !n.table.Sharded() || out.id == 0:
	case n.assignedID != 0:
		out.id = n.assignedID
	case n.lastRowID != 0:
		out.id = n.lastRowID
	case n.Conflict == plan.Update:
		out.id, err = n.idOfHit(last)
	default:
		id, _ := plan.Whole(n.cells[last][slices.IndexFunc(n.Watch.Columns, isAutomatic)])
		out.id = int64(id)
	}
	return err
}

func isAutomatic(c *schema.Column) bool { return c.AutoIncrement }

// idOfHit reads the ID of the row that a row of an upsert has left unchanged.
func (n *insertion) idOfHit(row int) (id int64, err error) {
	claims, err := n.claimsOf([]int{row}, func(*plan.Unique) bool { return true })
	column, place := n.Watch.Columns[slices.IndexFunc(n.Watch.Columns, isAutomatic)], n.table.Places[n.lastRowShard]
	for i := 0; i < len(claims) && id == 0 && err == nil; i++ {
		err = n.each(place.Server, n.callIn(true, func(w *plan.Writer) {
			w.SQL("SELECT ", column.Quoted(), " FROM ", place.Name, " WHERE ")
			claims[i].writeCondition(w)
			w.SQL(n.lock(false, true))
		}), func(row []driver.Value) error {
			whole, _ := plan.Whole(row[0])
			id = int64(whole)
			return nil
		})
	}
	return id, err
}

// noteAssignedID finds out whether the ID that a statement has reported came from
// LAST_INSERT_ID(expr). If each row was inserted, it may be just the last one's.
func (n *insertion) noteAssignedID(server int, rows []int, part outcome) error {
	last := rows[len(rows)-1]
	if !n.planned.Uses.SetsID || part.id == 0 || n.generated(last) && n.ids[last] == any(part.id) {
		return nil
	}
	if len(rows) > 1 || part.affected == 1 {
		b, err := n.all(server, txn.Aside, backend.Call{SQL: "SELECT LAST_INSERT_ID()"}, "")
		if err != nil {
			return err
		}
		if id, _ := plan.Whole(b.Rows[0][0]); int64(id) != part.id {
			return nil
		}
	}
	n.assignedID = part.id
	return nil
}

// inserted lists the generated IDs that are now in the table.
func (n *insertion) inserted(out *outcome) (inserted []driver.Value, err error) {
	if n.ids == nil {
		return nil, nil
	}
	if len(n.ids) == 1 && !n.uncertain() {
		updated := n.Conflict == plan.Update && n.table.ID.AutoIncrement && !n.Returning && n.ids[0] != any(out.id)
		if out.affected == 0 || updated {
			return nil, nil
		}
		return n.ids, nil
	}
	found := map[string]bool{}
	sure := !n.uncertain() || n.Conflict == plan.Skip && out.affected == int64(len(n.ids))
	if !sure {
		if found, err = n.findGenerated(); err != nil {
			return nil, err
		}
	}
	for _, id := range n.ids {
		if id != nil && (sure || found[idText(id)]) {
			inserted = append(inserted, id)
		}
	}
	return inserted, nil
}

func (n *insertion) findGenerated() (map[string]bool, error) {
	var rows []int
	for row := range n.ids {
		if n.generated(row) {
			rows = append(rows, row)
		}
	}
	found, id := map[string]bool{}, n.table.ID.Quoted()
	for _, s := range n.statements(rows) {
		place := n.table.Places[s.shard]
		if err := n.each(place.Server, n.callIn(false, func(w *plan.Writer) {
			w.SQL("SELECT ", id, " FROM ", place.Name, " WHERE ", id, " IN (")
			for i, row := range s.rows {
				w.Comma(i)
				w.Computed(n.ids[row])
			}
			w.SQL(")")
		}), func(row []driver.Value) error {
			found[idText(row[0])] = true
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func idText(id any) string {
	if b, ok := id.([]byte); ok {
		return string(b)
	}
	return fmt.Sprint(id)
}

// announce passes on the IDs of a statement that has succeeded.
func (x *execution) announce(out *outcome) {
	_, inserts := x.planned.Plan.(*plan.Insert)
	_, changes := x.planned.Plan.(*plan.Change)
	assigned := x.planned.Uses.SetsID && !inserts && (out.id != 0 || changes && out.affected > 0)
	if assigned || out.id != 0 && out.generated != nil {
		x.conn.setLastID(out.id)
	}
	if out.generated == nil {
		return
	}
	if list, ok := x.ctx.Value(generatedKey{}).(*[]any); ok {
		for _, id := range out.generated {
			*list = append(*list, id)
		}
	}
}
