package txn

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/xa"
)

// membership is a server's standing in the open transaction.
type membership struct {
	joined     bool
	branch     bool // in XA
	plain      bool // begun by a bare START TRANSACTION, or its like
	wrote      bool // under Conn.joining
	borrowed   bool // we turned autocommit off in place of BEGIN
	savepoints []int
}

func (l *link) part() xa.Part {
	return xa.Part{Session: l, Server: l.server, Branch: l.branch, Owner: l.identity, Wrote: l.wrote}
}

// join opens the server's part of the transaction. XA cannot be chosen later,
// so every server after the first starts a branch, in case it comes to write.
func (l *link) join(ctx context.Context) error {
	c, tx := l.owner, &l.owner.tx
	c.joining.Lock()
	if tx.first == nil {
		defer c.joining.Unlock()
		err := l.begin(ctx, false)
		if err == nil {
			tx.first = l
		}
		return err
	}
	branch := tx.origin != bySnapshot && !tx.mode.readOnly && !l.holdsTableLocks() && l.canBranch(ctx)
	c.joining.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	return l.begin(ctx, branch)
}

// canBranch names the transaction, if the servers are set up for that. If they
// are not, it can still read everywhere and write to one.
func (l *link) canBranch(ctx context.Context) bool {
	tx, coordinator := &l.owner.tx, l.owner.cluster.coordinator
	if tx.unready != nil {
		return false
	}
	var err error
	if tx.id == (xa.ID{}) {
		var place xa.Place
		if place, err = coordinator.Ready(ctx, tx.first.server); err == nil {
			tx.id = xa.NewID(place)
		}
	}
	if err == nil && tx.snapshot {
		_, err = coordinator.Ready(ctx, l.server)
	}
	if ctx.Err() == nil {
		tx.unready = err
	}
	return err == nil
}

func (l *link) begin(ctx context.Context, branch bool) error {
	c, tx := l.owner, &l.owner.tx
	if branch && l.identity == (xa.Owner{}) {
		identity := xa.NewOwner()
		if c.session.MariaDB {
			if err := l.Run(ctx, identity.Claim()); err != nil {
				return err
			}
		}
		l.identity = identity
	}
	var steps []string
	if l.stray && (tx.origin != byAutocommitOff || branch || tx.mode != l.mode) {
		steps = append(steps, c.ending(true))
	}
	// With autocommit off no START TRANSACTION is needed, and it would release
	// the locks of LOCK TABLES.
	quiet := !branch && l.server == home && (c.tablesLocked || tx.origin == byAutocommitOff)
	plain := steps == nil && !branch && !quiet && !tx.snapshot && tx.mode == l.mode && c.autocommit
	if plain && l.chained {
		l.joined, l.plain, l.chained = true, true, false
		return nil
	} else if !plain {
		if err := l.unchain(ctx); err != nil {
			return err
		}
	}
	start := "START TRANSACTION"
	switch {
	case tx.mode == l.mode:
	case tx.mode.isolation == l.mode.isolation && tx.mode.readOnly && !branch && !quiet && !tx.snapshot:
		start += " READ ONLY"
	default:
		steps = append(steps, "SET TRANSACTION "+tx.mode.sql())
	}
	known := l.mode
	l.mode = mode{} // until the transaction has begun, and so used up SET TRANSACTION
	switch {
	case branch:
		steps = append(steps, tx.id.Start(l.identity))
	case quiet && c.autocommit:
		steps = append(steps, "SET autocommit = 0")
	case quiet:
	case tx.snapshot:
		steps = append(steps, start+" WITH CONSISTENT SNAPSHOT")
	default:
		steps = append(steps, start)
	}
	for _, sql := range steps {
		if err := l.Run(ctx, sql); err != nil {
			return err
		}
	}
	l.mode, l.stray = known, false
	l.joined, l.plain, l.branch, l.borrowed = true, plain, branch, quiet && c.autocommit
	if branch && tx.snapshot {
		return l.takeSnapshot(ctx)
	}
	return nil
}

// takeSnapshot stands in for WITH CONSISTENT SNAPSHOT, which XA START lacks.
func (l *link) takeSnapshot(ctx context.Context) error {
	if l.owner.tx.mode.isolation != repeatableRead {
		return nil // MySQL ignores the clause too
	}
	read, err := l.owner.cluster.coordinator.SnapshotRead(ctx, l.server)
	if err != nil {
		return err
	}
	return l.Run(ctx, read)
}

var errPlainParts = errors.New("shardmysql: cannot write to several servers in a transaction that began as a read or under LOCK TABLES")

// admitWrite lets the server write, if the transaction could then still commit atomically.
func (l *link) admitWrite(ctx context.Context) error {
	c, tx := l.owner, &l.owner.tx
	if tx.mode.readOnly { // the server refuses all but temporary tables
		return nil
	}
	c.joining.Lock()
	defer c.joining.Unlock()
	for i := range c.links {
		other := &c.links[i]
		if !other.wrote {
			continue
		}
		for _, needed := range [...]*link{tx.first, other, l} {
			if needed.holdsTableLocks() {
				return errors.New("shardmysql: cannot write to several servers atomically while LOCK TABLES is in force; run UNLOCK TABLES first")
			}
			if needed != tx.first && !needed.branch {
				return cmp.Or(tx.unready, errPlainParts)
			}
			if _, err := c.cluster.coordinator.Ready(ctx, needed.server); err != nil {
				return err
			}
		}
	}
	l.wrote = true
	return nil
}

// End implements [xa.Session].
func (l *link) End(ctx context.Context, commit bool) error {
	l.stray = false
	if commit && l.commitAndChain() {
		err := l.Run(ctx, "COMMIT AND CHAIN") // which opens nothing if it fails
		l.chained = err == nil
		return err
	}
	if err := l.Run(ctx, l.owner.ending(commit)); err != nil {
		return err
	}
	if l.borrowed && l.Run(ctx, "SET autocommit = 1") != nil {
		l.Drop()
	}
	return nil
}

func (c *Conn) ending(commit bool) string {
	sql := "ROLLBACK"
	if commit {
		sql = "COMMIT"
	}
	if c.chains {
		sql += " AND NO CHAIN NO RELEASE"
	}
	return sql
}

func (l *link) holdsTableLocks() bool { return l.server == home && l.owner.tablesLocked }

var sessionVerb = regexp.MustCompile(`(?is)^(?:\s|/\*M?!\d*|/\*.*?\*/|(?:--\s|#)[^\n]*\n)*(lock\s+table|unlock\s+table|use\b)`)

// notice follows the statements on home that change what the session is, and
// that no variable shows: LOCK TABLES, UNLOCK TABLES and USE.
func (c *Conn) notice(call backend.Call) {
	if len(call.Args) > 0 || len(call.SQL) < 2 {
		return
	}
	if first, second := call.SQL[0]|0x20, call.SQL[1]|0x20; first >= 'a' && first != 'l' && (first != 'u' || second == 'p') {
		return // most statements, without the cost of the pattern
	}
	match := sessionVerb.FindStringSubmatch(call.SQL[:min(len(call.SQL), 4096)])
	if match == nil {
		return
	}
	switch strings.ToLower(match[1][:2]) {
	case "lo":
		c.tablesLocked = true
	case "un":
		c.tablesLocked = false
	default:
		c.links[home].conn.Forget() // a prepared statement stays with its database
		c.movedDatabase = true
	}
}
