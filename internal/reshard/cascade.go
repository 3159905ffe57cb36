package reshard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/catalog/tabledef"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
)

// A cascade is what a foreign key's action does to some rows of a table.
type cascade struct {
	table       oldTable
	row         string            // their alias
	from, where []string          // the join that finds them
	assigned    map[string]string // new values by column in lower case; nil if the rows are deleted
	path        []*tabledef.ForeignKey
}

func (p *plan) checkCascades() error {
	for _, m := range p.moves {
		for _, old := range m.old {
			if _, _, err := p.cascades(old); err != nil {
				return err
			}
		}
	}
	return nil
}

// cascades logs, before a row is deleted or updated, the rows that foreign keys will
// change with it. Those changes fire no triggers of their own.
func (p *plan) cascades(parent oldTable) (onDelete, onUpdate string, err error) {
	assigned := map[string]string{}
	for _, c := range parent.def.Columns {
		assigned[strings.ToLower(c.Name)] = "NEW." + token.QuoteName(c.Name)
	}
	if onDelete, err = p.follow(cascade{table: parent, row: "OLD"}); err == nil {
		onUpdate, err = p.follow(cascade{table: parent, row: "OLD", assigned: assigned})
	}
	return onDelete, onUpdate, err
}

func (p *plan) follow(parent cascade) (program string, err error) {
	for _, m := range p.moves {
		for _, child := range m.old {
			for i := range child.def.ForeignKeys {
				k := &child.def.ForeignKeys[i]
				next, acts := parent.through(child, k)
				if !acts {
					continue
				}
				if slices.Contains(parent.path, k) {
					return "", refusal.New(m.name, "foreign key "+k.Name+" cascades in a circle, which no trigger can follow", "drop its action for the time of the reshard")
				}
				deeper, err := p.follow(next)
				if err != nil {
					return "", err
				}
				if deeper = next.log(m, deeper != "") + deeper; deeper != "" && parent.path == nil && parent.assigned != nil {
					deeper = "IF " + differ(parent.table.def, k.ParentColumns) + " THEN " + deeper + "END IF; "
				}
				program += deeper
			}
		}
	}
	return program, nil
}

// through is the cascade that a child's foreign key makes of c, if it makes one.
func (c cascade) through(child oldTable, k *tabledef.ForeignKey) (next cascade, acts bool) {
	action := k.OnDelete
	if c.assigned != nil {
		action = k.OnUpdate
	}
	if child.Server != c.table.Server || cmp.Or(k.Database, child.Name) != c.table.Name || k.Parent != c.table.Table || action != "CASCADE" && action != "SET NULL" {
		return next, false
	}
	next = cascade{table: child, row: fmt.Sprint("t", len(c.path)), where: slices.Clone(c.where), path: append(slices.Clone(c.path), k)}
	next.from = append(slices.Clone(c.from), child.SQL()+" "+next.row)
	assigned, reached := map[string]string{}, c.assigned == nil
	for i, column := range k.Columns {
		next.where = append(next.where, prefixed(next.row, k.Columns)[i]+" = "+prefixed(c.row, k.ParentColumns)[i])
		value, changes := c.assigned[strings.ToLower(k.ParentColumns[i])]
		if reached = reached || changes; action == "SET NULL" {
			assigned[strings.ToLower(column)] = "NULL"
		} else if changes {
			assigned[strings.ToLower(column)] = value
		}
	}
	if c.assigned != nil || action == "SET NULL" {
		next.assigned = assigned
	}
	return next, reached
}

// log is the statements that log the rows. If they have children, it locks them
// against new ones, as the cascade itself is about to.
func (c cascade) log(m *move, parents bool) (program string) {
	if !slices.Contains(m.sources, c.table.Site) {
		return ""
	}
	before, lock := prefixed(c.row, m.primaryNames()), "LOCK IN SHARE MODE"
	if parents {
		lock = "FOR UPDATE"
	}
	after := slices.Clone(before)
	for i, column := range m.primaryNames() {
		after[i] = cmp.Or(c.assigned[strings.ToLower(column)], after[i])
	}
	for _, columns := range slices.Compact([]string{m.logValues(before), m.logValues(after)}) {
		program += fmt.Sprintf("INSERT INTO %s SELECT UUID_SHORT(), %s FROM %s WHERE %s %s; ", tabledef.Qualified(c.table.Name, logName(m.name)),
			columns, strings.Join(c.from, " STRAIGHT_JOIN "), strings.Join(c.where, " AND "), lock)
	}
	return program
}
