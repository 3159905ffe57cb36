package mysqltest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// contents are a table's rows, rendered and sorted.
type contents []string

// A place is a physical table.
type place struct{ database, table string }

func (p place) String() string { return p.database + "." + p.table }

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// places lists a table's shards, or else its copies. Where the rule says how
// rows are placed, they are the tables whose names start with its name.
func (w *World) places(table string) (places []place) {
	switch r := w.rules[table]; {
	case r == nil:
		return []place{{home, table}}
	case r.Broadcast:
		for alias := range w.stores {
			places = append(places, place{alias, table})
		}
	case r.Placed != "":
		for alias, s := range w.stores {
			names, err := tableNames(s.db)
			must(w.t, err)
			for _, name := range names {
				if name == table || strings.HasPrefix(name, table+"_") {
					places = append(places, place{alias, name})
				}
			}
		}
	default:
		for i := range r.Shards {
			alias := home
			if len(r.Databases) > 0 {
				alias = r.Databases[i%len(r.Databases)]
			}
			places = append(places, place{alias, fmt.Sprintf("%s_%d", table, i)})
		}
	}
	return places
}

// checkStored reads the physical tables behind the driver's back. There must be
// no others than the rules call for, and they must hold the plain side's rows,
// each in its place. It notes which tables Reset has to reload.
func (w *World) checkStored() error {
	plain, err := w.plainContents()
	if err != nil {
		return err
	}
	var faults []error
	expected := map[place]bool{}
	w.changed = map[string]bool{}
	for _, table := range slices.Sorted(maps.Keys(plain)) {
		for _, p := range w.places(table) {
			expected[p] = true
		}
		err := w.checkTable(table, plain[table])
		if err != nil || !slices.Equal(plain[table], w.baseline[table]) {
			w.changed[table] = true
		}
		faults = append(faults, err)
	}
	for alias, s := range w.stores {
		tables, err := tableNames(s.db)
		faults = append(faults, err)
		for _, table := range tables {
			if p := (place{alias, table}); !expected[p] && !strings.HasPrefix(table, "_shardmysql_") {
				faults = append(faults, fmt.Errorf("the table %s should not exist", p))
			}
		}
	}
	return errors.Join(faults...)
}

func (w *World) checkTable(table string, want contents) error {
	r := w.rules[table]
	sharded := r != nil && !r.Broadcast
	var union contents
	for shard, p := range w.places(table) {
		got, err := readTable(w.Physical(p.database), p.table)
		if err != nil {
			return fmt.Errorf("reading %s: %w", p, err)
		}
		if !sharded && !slices.Equal(want, got) {
			return fmt.Errorf("stored in %s: %s", p, difference(want, got))
		}
		if sharded && len(got) > 0 {
			if err := w.checkPlacement(table, shard, p); err != nil {
				return err
			}
		}
		union = append(union, got...)
	}
	if slices.Sort(union); sharded && !slices.Equal(want, union) {
		return fmt.Errorf("stored in the shards of %s: %s", table, difference(want, union))
	}
	return nil
}

// checkPlacement computes mod, or what the rule has under placed, in MySQL. For other rules, a shard's first keys
// must lead the driver to their rows.
func (w *World) checkPlacement(table string, shard int, p place) error {
	r, db := w.rules[table], w.Physical(p.database)
	if r.By == "mod" || r.Placed != "" {
		belongs := fmt.Sprintf("(IFNULL(%s, 0) %% %d + %[2]d) %% %[2]d = %d", quote(r.Key), r.Shards, shard)
		if r.Placed != "" {
			belongs = fmt.Sprintf("(%s) IN ('%s', '%s')", r.Placed, p.table, p)
		}
		var strays int
		err := db.QueryRow(fmt.Sprintf("SELECT COUNT(*) FROM %s WHERE (%s) IS NOT TRUE", quote(p.table), belongs)).Scan(&strays)
		if err == nil && strays > 0 {
			err = fmt.Errorf("%s holds %d rows of other shards", p, strays)
		}
		return err
	}
	rows, err := db.Query(fmt.Sprintf("SELECT %s, COUNT(*) FROM %s GROUP BY 1 LIMIT 50", quote(r.Key), quote(p.table)))
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var key any
		var here, found int
		if err := rows.Scan(&key, &here); err != nil {
			return err
		}
		err := w.Sharded.QueryRow(fmt.Sprintf("SELECT COUNT(*) FROM %s WHERE %s <=> ?", quote(table), quote(r.Key)), key).Scan(&found)
		if err != nil {
			return fmt.Errorf("looking up the key %s of %s: %w", render(key), p, err)
		}
		if found != here {
			return fmt.Errorf("%s holds %d rows with the key %s, and the driver finds %d", p, here, render(key), found)
		}
	}
	return rows.Err()
}

func (w *World) plainContents() (map[string]contents, error) {
	tables, err := tableNames(w.Plain)
	all := map[string]contents{}
	for i := 0; i < len(tables) && err == nil; i++ {
		all[tables[i]], err = readTable(w.Plain, tables[i])
	}
	return all, err
}

func readTable(db *sql.DB, table string) (contents, error) {
	r := query(context.Background(), db, false, "SELECT * FROM "+quote(table))
	slices.Sort(r.rows)
	return r.rows, r.err
}

func tableNames(db *sql.DB) (names []string, err error) {
	rows, err := db.Query("SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, rows.Err()
}
