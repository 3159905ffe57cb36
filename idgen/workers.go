package idgen

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"
)

// A lease is the sole right to the IDs of adjacent machine numbers in the Unix
// milliseconds [from, until). The zero lease covers nothing.
type lease struct {
	machine, width int64
	from, until    int64
}

// covers reports whether the lease holds the tick or a later one.
func (l lease) covers(tick int64) bool { return tick < l.until }

// workers is the table of leases. Each row holds the time up to which a machine
// number has been given out, and a claim moves that bound only if it is not yet
// past the claim's start. Leases therefore never overlap, whatever any clock
// says and however long a holder is paused: clocks decide only how closely IDs
// follow real time.
type workers struct {
	table
	layout snowflakeLayout
	clock  *clock
	// Machine numbers in [low, high) may be leased. The top runWidth of them
	// only go out together, so that a large batch can always find a run.
	low, high, runWidth int64
}

func newWorkers(db *sql.DB, spec Spec, layout snowflakeLayout, clock *clock) workers {
	w := workers{layout: layout, clock: clock, low: int64(spec.Datacenter) << layout.workerBits}
	const columns = "layout VARBINARY(64) NOT NULL, worker BIGINT NOT NULL, reserved_until BIGINT NOT NULL, PRIMARY KEY (layout, worker)"
	w.table = table{db, "`_shardmysql_workers`", columns}
	count := int64(1) << layout.workerBits
	if spec.Worker != nil {
		w.low, count = w.low+int64(*spec.Worker), 1
	}
	w.high = w.low + count
	w.runWidth = max(1, min(largestBatch>>layout.sequenceBits, count/4))
	return w
}

func (w workers) where(machine, width int64) string {
	return fmt.Sprintf(" WHERE layout = '%s' AND worker BETWEEN %d AND %d", w.layout.name(), machine, machine+width-1)
}

// setClock sets the clock by the server's.
func (w workers) setClock(ctx context.Context) error {
	asked := w.clock.elapsed()
	var micros int64
	if err := w.db.QueryRowContext(ctx, "SELECT "+serverMicros).Scan(&micros); err != nil {
		return fmt.Errorf("idgen: reading the database's clock: %w", err)
	}
	if err := checkTime(micros/1000, w.layout.epoch, w.layout.timeBits); err != nil {
		return err
	}
	w.clock.set(time.UnixMicro(micros), asked)
	return nil
}

// bounds returns the bound of each machine number that has ever been leased.
func (w workers) bounds(ctx context.Context) (map[int64]int64, error) {
	bounds := map[int64]int64{}
	return bounds, w.run(ctx, func() error {
		rows, err := w.db.QueryContext(ctx, "SELECT worker, reserved_until FROM "+w.name+w.where(w.low, w.high-w.low))
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var machine, bound int64
			if err := rows.Scan(&machine, &bound); err != nil {
				return err
			}
			bounds[machine] = bound
		}
		return rows.Err()
	})
}

// find leases width machine numbers for term, starting after the given tick.
// It returns the zero lease if all are held. No holder reserves more than
// longest ahead of the clock.
func (w workers) find(ctx context.Context, width, after int64, term, longest time.Duration) (lease, error) {
	// Processes that start together lose their first choice to each other, and spread out.
	for choices := 1; ; choices = min(choices*16, 1024) {
		bounds, err := w.bounds(ctx)
		if err != nil {
			return lease{}, err
		}
		if err := w.setClock(ctx); err != nil {
			return lease{}, err
		}
		now := max(w.clock.millis(), after+1)
		machine, from := w.choose(bounds, width, now, choices)
		// A bound further off than any lease was left by a clock that has since
		// gone back. Waiting will not help; start from it, ahead of the clock.
		if from > now && from <= now+(longest+firstTerm).Milliseconds() {
			return lease{}, nil
		}
		if err := w.addRows(ctx, bounds, machine, width); err != nil {
			return lease{}, err
		}
		l := lease{machine, width, from, from + term.Milliseconds()}
		if won, err := w.claim(ctx, l); err != nil {
			return lease{}, err
		} else if won {
			return l, nil
		}
	}
}

// choose picks one of the first few runs that are free now, or else the one
// that is free soonest. Single numbers are sought from the bottom and runs from
// the top, so that neither breaks up the other's range.
func (w workers) choose(bounds map[int64]int64, width, now int64, choices int) (machine, from int64) {
	first, step, count := w.high-width, -width, (w.high-w.low)/width
	if width == 1 {
		first, step = w.low, 1
		if w.runWidth > 1 {
			count -= w.runWidth
		}
	}
	var free []int64
	from = math.MaxInt64
	for i := int64(0); i < count && len(free) < choices; i++ {
		candidate, start := first+i*step, now
		for m := candidate; m < candidate+width; m++ {
			start = max(start, bounds[m])
		}
		if start == now {
			free = append(free, candidate)
		} else if start < from {
			machine, from = candidate, start
		}
	}
	if len(free) > 0 {
		return free[rand.IntN(len(free))], now
	}
	return machine, from
}

func (w workers) addRows(ctx context.Context, bounds map[int64]int64, machine, width int64) error {
	var rows []string
	for m := machine; m < machine+width; m++ {
		if _, ok := bounds[m]; !ok {
			rows = append(rows, fmt.Sprintf("('%s', %d, 0)", w.layout.name(), m))
		}
	}
	if rows == nil {
		return nil
	}
	_, _, err := w.exec(ctx, "INSERT IGNORE INTO "+w.name+" (layout, worker, reserved_until) VALUES "+strings.Join(rows, ", "))
	return err
}

// claim tries to take l. A run that is won only in part is left to lapse.
func (w workers) claim(ctx context.Context, l lease) (bool, error) {
	rows, _, err := w.exec(ctx, fmt.Sprintf("UPDATE %s SET reserved_until = %d%s AND reserved_until <= %d",
		w.name, l.until, w.where(l.machine, l.width), l.from))
	return rows == l.width, err
}

// giveBack returns the part of l after the last tick used, unless someone has
// claimed the time after l.
func (w workers) giveBack(ctx context.Context, l lease, used int64) error {
	if !l.covers(used + 1) {
		return nil
	}
	_, _, err := w.exec(ctx, fmt.Sprintf("UPDATE %s SET reserved_until = %d%s AND reserved_until = %d",
		w.name, max(l.from, used+1), w.where(l.machine, l.width), l.until))
	return err
}
