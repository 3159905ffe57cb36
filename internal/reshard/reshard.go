// Package reshard moves tables to another layout while the application uses them.
//
// A run makes the new tables under staged names, has triggers log the primary keys
// of changed rows, copies, replays the log, compares both sides at a snapshot, and
// switches as package cutover describes. Every step first looks whether it has been
// taken, so a run that was killed is resumed by starting it again.
package reshard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/catalog"
	"github.com/shardmysql/shardmysql/internal/cutover"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/router"
)

// Options are those of one command.
type Options struct {
	// From is the config that the application runs with, and To the goal. They have
	// the same home, and DSNs in place of connectors. Only Run and Preview need To.
	From, To *layout.Layout
	// Rate is the most rows to copy in a second, or 0 for no limit.
	Rate int64
	// Say is told of each step, and Progress of the rows copied. Neither may be nil,
	// and Say may be called from several goroutines.
	Say      func(string)
	Progress func(copied, estimate int64)
}

// A Move is what happens to one table.
type Move struct {
	Table    string
	From, To string // the rules, with "" for a plain table
	Rows     int64  // an estimate
	// Because is the table that a foreign key ties this one to, if that alone makes it move.
	Because string
}

// control is the command's hold on a home: its state, and sessions on its servers.
type control struct {
	Options
	*fleet
	homeSide side
	lock     *session
	state    *cutover.State
	released time.Time // the last hold
}

// A job is a run before its switch.
type job struct {
	*control
	*plan
	namers map[*database]namer
}

// take reads home's state. If exclusive, it first makes sure that no other command is at work.
func take(ctx context.Context, o Options, exclusive bool) (_ *control, err error) {
	if o.From.Databases[router.Home].Name == "" {
		return nil, errors.New("shardmysql: the DSN names no database; add it after the slash, as in tcp(host:3306)/shop")
	}
	c := &control{Options: o, fleet: &fleet{}, homeSide: openSide(o.From)}
	defer func() {
		if err != nil {
			c.release()
		}
	}()
	if exclusive {
		if c.lock, err = connect(ctx, backend.NewServer(o.From.Servers[0].Connector), router.Home); err != nil {
			return nil, err
		}
		if got, err := c.lock.lock(ctx, "CONCAT('shardmysql.reshard.', HEX(CRC32(DATABASE())))", 1); err != nil {
			return nil, err
		} else if !got {
			return nil, refusal.New("", "another shardmysql reshard is at work on this database", "wait for it, or stop it and run this again")
		}
	}
	// The hold of a killed command lasts as long as its RENAME.
	for {
		if c.state, err = cutover.Read(ctx, c.homeSide.cluster.DB(0)); err != nil || !exclusive || !c.state.Held {
			return c, err
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func (c *control) release() {
	c.close()
	c.homeSide.close()
	if c.lock != nil {
		_ = c.lock.Close() // it holds only its lock
	}
}

// reach opens sessions on the servers of some databases.
func (c *control) reach(ctx context.Context, databases []string) error {
	known, err := c.state.Reach(c.From, databases)
	if err != nil {
		return err
	}
	layouts := []*layout.Layout{known}
	if c.To != nil {
		layouts = []*layout.Layout{c.To, known}
	}
	f, err := openFleet(ctx, databases, layouts, c.Say)
	if err != nil {
		return err
	}
	// A transaction is known by its session's default database, which may be any of its server's.
	for _, h := range f.hosts {
		for _, l := range layouts {
			for _, d := range l.Databases {
				h.schemas = append(h.schemas, d.Name)
			}
		}
	}
	c.fleet = f
	return nil
}

func (c *control) save(ctx context.Context, table string, state *cutover.State) error {
	text, err := json.Marshal(state)
	if err != nil {
		return err
	}
	return c.home().admin.exec(ctx, fmt.Sprintf("REPLACE INTO %s VALUES (1, %d, X'%x')", table, state.Attempt, text))
}

// planning lends work the plan from the recorded layout to the goal.
func (c *control) planning(ctx context.Context, work func(*plan) error) error {
	current, err := c.state.Follow(c.From)
	if err != nil {
		return err
	}
	if err := locate(c.state, current, c.To); err != nil {
		return err
	}
	p := &plan{from: openSide(current), to: openSide(c.To)}
	defer p.from.close()
	defer p.to.close()
	tables, err := p.existing(ctx)
	if err == nil {
		err = p.read(ctx, tables)
	}
	if err == nil {
		err = checkLogins(ctx, c.state, c.From, p.run())
	}
	if err != nil {
		return err
	}
	return work(p)
}

func (p *plan) describe() (moves []Move) {
	for _, m := range p.moves {
		moves = append(moves, Move{m.name, cutover.Fingerprint(m.from), cutover.Fingerprint(m.to), m.rows, m.because})
	}
	return moves
}

// Preview lists what Run would move, or why it would refuse to.
func Preview(ctx context.Context, o Options) (moves []Move, err error) {
	c, err := take(ctx, o, false)
	if err != nil {
		return nil, err
	}
	defer c.release()
	if run := c.state.Run; run != nil && run.Switched {
		return nil, errUnfinished(run)
	}
	err = c.planning(ctx, func(p *plan) error { moves = p.describe(); return nil })
	return moves, err
}

func errUnfinished(run *cutover.Run) error {
	tables := strings.Join(run.Tables, ", ")
	switch {
	case run.Switched:
		return refusal.New("", "the reshard of "+tables+" has switched, and is not yet tidied up", "run it again to finish it; to go back, then reshard to the old config")
	case run.Aborting:
		return refusal.New("", "the reshard of "+tables+" is partly undone", "run with --abort again")
	}
	return refusal.New("", "a reshard of "+tables+" is unfinished, with another goal or other table definitions", "run that one again, or end it with --abort")
}

// Run moves the tables whose rules differ between the recorded layout and the goal,
// or goes on with a run that has begun. It returns the tables that it has moved.
func Run(ctx context.Context, o Options) (moved []string, err error) {
	c, err := take(ctx, o, true)
	if err != nil {
		return nil, err
	}
	defer c.release()
	if run := c.state.Run; run != nil && run.Switched {
		if err = c.reach(ctx, aliases(run)); err == nil {
			c.Say("Tidying up")
			err = c.finish(ctx)
		}
		if err != nil {
			return nil, err
		}
		c.close()
		c.fleet, moved = &fleet{}, run.Tables
	}
	err = c.planning(ctx, func(p *plan) error {
		if run := c.state.Run; run != nil && (run.Aborting || run.Digest != p.run().Digest) {
			return errUnfinished(run)
		} else if len(p.moves) == 0 {
			return nil
		}
		moved = append(moved, p.run().Tables...)
		return (&job{control: c, plan: p}).carryOut(ctx)
	})
	return moved, err
}

func (j *job) carryOut(ctx context.Context) error {
	for _, s := range []struct {
		title string
		take  func(context.Context) error
	}{
		{"", j.begin},
		{"Creating the new tables", j.stage},
		{"", j.removeTriggers},
		{"Starting to log changes", j.capture},
		{"Copying", j.copy},
		{"Building indexes", j.complete},
		{"Comparing", j.verify},
		{"Switching", j.switchOver},
		{"Tidying up", j.finish},
	} {
		if s.title != "" {
			j.Say(s.title)
		}
		if err := s.take(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) begin(ctx context.Context) error {
	run := j.run()
	if err := j.reach(ctx, aliases(run)); err != nil {
		return err
	}
	if err := j.eachHost(func(h *host) error { return h.checkServer(ctx) }); err != nil {
		return err
	}
	if j.state.Run == nil {
		for _, d := range j.databases {
			tables, err := d.tables(ctx)
			if err != nil {
				return err
			}
			for _, table := range run.New[d.alias] {
				if tables.has(cutover.Staged(table)) {
					return refusal.New("", "database "+d.alias+" already has a table "+cutover.Staged(table), "drop it, unless another reshard uses it")
				}
			}
		}
	}
	if err := j.home().admin.exec(ctx, "CREATE TABLE IF NOT EXISTS "+cutover.StateTable+" "+cutover.StateColumns); err != nil {
		return err
	}
	j.state.Run = run
	return j.save(ctx, cutover.StateTable, j.state)
}

// Abort removes all that an unfinished run has made, and returns its tables.
func Abort(ctx context.Context, o Options) (tables []string, err error) {
	c, err := take(ctx, o, true)
	if err != nil {
		return nil, err
	}
	defer c.release()
	run := c.state.Run
	if run == nil {
		return nil, nil
	} else if run.Switched {
		return nil, errUnfinished(run)
	}
	if err := c.reach(ctx, aliases(run)); err != nil {
		return nil, err
	}
	run.Aborting = true
	if err := c.save(ctx, cutover.StateTable, c.state); err != nil {
		return nil, err
	}
	if err := c.dropLiveTriggers(ctx, capturePrefix); err != nil {
		return nil, err
	}
	for alias, d := range c.databases {
		if c.state.Databases[alias].Switched > 0 {
			err = d.admin.exec(ctx, fmt.Sprintf("UPDATE %s SET mark = 0 WHERE id = %d", d.sql(cutover.FenceTable), cutover.RowFence))
		} else {
			err = d.drop(ctx, []string{cutover.FenceTable})
		}
		if err != nil {
			return nil, err
		}
	}
	// An alias that only this run has used may be given to another database.
	maps.DeleteFunc(c.state.Databases, func(_ string, d *cutover.Database) bool { return d.Switched == 0 })
	return run.Tables, c.end(ctx)
}

// DropOld drops the tables that switches have retired, and the triggers that guard
// their names. It returns how many tables there were.
func DropOld(ctx context.Context, o Options) (dropped int, err error) {
	c, err := take(ctx, o, true)
	if err != nil {
		return 0, err
	}
	defer c.release()
	if run := c.state.Run; run != nil {
		return 0, refusal.New("", "the reshard of "+strings.Join(run.Tables, ", ")+" is unfinished", "finish it, or end it with --abort")
	}
	var holding []string
	for alias, d := range c.state.Databases {
		if len(d.Retired) > 0 {
			holding = append(holding, alias)
		}
	}
	if holding == nil {
		return 0, nil
	}
	if err := c.reach(ctx, holding); err != nil {
		return 0, err
	}
	if err := c.dropLiveTriggers(ctx, guardPrefix); err != nil {
		return 0, err
	}
	for _, alias := range holding {
		d := c.state.Databases[alias]
		// Others can write to home, and must not make this login drop what they name.
		retired := slices.DeleteFunc(d.Retired, func(table string) bool { return !strings.HasPrefix(table, catalog.OwnPrefix) })
		if err := c.databases[alias].drop(ctx, retired); err != nil {
			return 0, err
		}
		dropped, d.Retired = dropped+len(retired), nil
	}
	return dropped, c.save(ctx, cutover.StateTable, c.state)
}
