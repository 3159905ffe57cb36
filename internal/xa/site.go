package xa

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/refusal"
	"github.com/shardmysql/shardmysql/internal/token"
)

const tableName = "_shardmysql_commits"

// A row says that a transaction committed, and lists the places of its
// branches. The comment is a random token that gives the database its Place:
// unlike a host name or server ID, it survives a move or a failover.
const createTable = "CREATE TABLE IF NOT EXISTS %s (id BINARY(16) NOT NULL PRIMARY KEY, branches BLOB NOT NULL) ENGINE=InnoDB COMMENT='%s'"

const (
	errUnknownXID = 1397
	errNoRecover  = 1401
	errRolledBack = 1402
	errLockNoWait = 3572
)

// errUndecided means that the client is still committing.
var errUndecided = errors.New("the transaction is still open")

// A Server is what the protocol needs to know of one.
type Server struct {
	Alias string
	DB    *sql.DB // in autocommit
	// Databases are the application's, with "" for DB's default one. This
	// process records its decisions in the first.
	Databases []string
}

type site struct {
	Server
	ready atomic.Pointer[ledger] // of Databases[0], once the table and the grant are known to be there
}

// A ledger is one decision table.
type ledger struct {
	site  *site
	place Place
	table string // quoted, with its database
}

func table(database string) string {
	if database == "" {
		return tableName
	}
	return token.QuoteName(database) + "." + tableName
}

// Ready checks that a server can take part in a commit across servers, and
// makes its decision table if need be. After one success it does no I/O.
func (co *Coordinator) Ready(ctx context.Context, server int) (Place, error) {
	l, err := co.sites[server].own(ctx)
	return l.place, err
}

// own returns the ledger that this process writes to.
func (s *site) own(ctx context.Context) (ledger, error) {
	if l := s.ready.Load(); l != nil {
		return *l, nil
	}
	l, err := s.setUp(ctx)
	if err != nil {
		return ledger{}, backend.Blame(s.Alias, err)
	}
	s.ready.Store(&l)
	return l, nil
}

func (s *site) setUp(ctx context.Context) (ledger, error) {
	if _, err := s.prepared(ctx); err != nil {
		return ledger{}, err
	}
	found, err := s.find(ctx, s.Databases[:1])
	if err == nil && len(found) == 0 {
		create := fmt.Sprintf(createTable, table(s.Databases[0]), rand.Text())
		if _, err := s.DB.ExecContext(ctx, create); err != nil {
			return ledger{}, fmt.Errorf("writing to several servers at once needs the table %s; grant CREATE, or run %q: %w", tableName, create, err)
		}
		found, err = s.find(ctx, s.Databases[:1])
	}
	if err != nil {
		return ledger{}, err
	}
	if len(found) != 1 {
		return ledger{}, fmt.Errorf("found %d tables named %s instead of one", len(found), tableName)
	}
	return found[0], nil
}

// find lists the decision tables of some databases.
func (s *site) find(ctx context.Context, databases []string) (found []ledger, err error) {
	var list []string
	var args []any
	for _, database := range databases {
		if database == "" {
			list = append(list, "DATABASE()")
		} else {
			list, args = append(list, "?"), append(args, database)
		}
	}
	rows, err := s.DB.QueryContext(ctx, "SELECT table_schema, table_comment FROM information_schema.tables "+
		"WHERE table_name = '"+tableName+"' AND table_schema IN ("+strings.Join(list, ", ")+")", args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var name, token string
		if err := rows.Scan(&name, &token); err != nil {
			return nil, err
		}
		if token == "" {
			return nil, fmt.Errorf("the table %s has lost the comment that identifies it; drop it while no commit is under way", tableName)
		}
		found = append(found, ledger{s, placeOf(name, token), table(name)})
	}
	return found, rows.Err()
}

func (s *site) ledgers(ctx context.Context) ([]ledger, error) {
	known := s.ready.Load()
	found, err := s.find(ctx, s.Databases)
	if err == nil && known != nil && !slices.Contains(found, *known) {
		s.ready.CompareAndSwap(known, nil) // the table was dropped
	}
	return found, err
}

// prepared lists the server's prepared branches that have our format.
func (s *site) prepared(ctx context.Context) ([]xid, error) {
	rows, err := s.DB.QueryContext(ctx, "XA RECOVER")
	if err != nil {
		return nil, s.explainGrant(ctx, err)
	}
	defer rows.Close()
	var found []xid
	for rows.Next() {
		var (
			format                     int64
			globalLength, branchLength int
			data                       string
		)
		if err := rows.Scan(&format, &globalLength, &branchLength, &data); err != nil {
			return nil, err
		}
		if x, ok := parseXID(format, globalLength, data); ok {
			found = append(found, x)
		}
	}
	return found, s.explainGrant(ctx, rows.Err())
}

func (s *site) explainGrant(ctx context.Context, err error) error {
	var account string
	if refusal.Number(err) != errNoRecover || s.DB.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&account) != nil {
		return err
	}
	account = strings.ReplaceAll(account, "'", "''")
	if at := strings.LastIndexByte(account, '@'); at >= 0 {
		account = account[:at] + "'@'" + account[at+1:]
	}
	return fmt.Errorf("writing to several servers at once needs the right to recover from a crash; run GRANT XA_RECOVER_ADMIN ON *.* TO '%s': %w", account, err)
}

// committed reads a decision. A plain read would take a client between steps
// 2 and 3 for a dead one.
func (l ledger) committed(ctx context.Context, id ID) (bool, error) {
	var one int
	err := l.site.DB.QueryRowContext(ctx, fmt.Sprintf("SELECT 1 FROM %s WHERE id = X'%x' FOR UPDATE NOWAIT", l.table, id.tx[:])).Scan(&one)
	switch n := refusal.Number(err); {
	case errors.Is(err, sql.ErrNoRows):
		return false, nil
	case n == errLockNoWait || n == refusal.LockTimeout:
		return false, errUndecided
	}
	return err == nil, err
}

func (x xid) finish(commit bool) string {
	if commit {
		return "XA COMMIT " + x.sql()
	}
	return "XA ROLLBACK " + x.sql()
}

// detachPause must pass between checkOrphan and finish. While MariaDB closes a
// connection, it briefly accepts XA COMMIT for its branch without committing:
// the branch then holds its locks, unlisted, until the server restarts.
const detachPause = 200 * time.Millisecond

// checkOrphan returns errUndecided while the branch's connection holds its [Owner.Claim].
func (s *site) checkOrphan(ctx context.Context, x xid) error {
	var free bool
	err := s.DB.QueryRowContext(ctx, "SELECT IS_USED_LOCK("+x.owner.lock()+") IS NULL").Scan(&free)
	if err == nil && !free {
		return errUndecided
	}
	return err
}

// finish ends a prepared branch from a connection other than its own.
func (s *site) finish(ctx context.Context, x xid, commit bool) error {
	_, err := s.DB.ExecContext(ctx, x.finish(commit))
	switch refusal.Number(err) {
	case errRolledBack: // MariaDB, for a branch that changed nothing
		return nil
	case errUnknownXID: // finished by someone else or, on MariaDB, still held by its connection
		left, err := s.prepared(ctx)
		if slices.Contains(left, x) {
			return errUndecided
		}
		return err
	}
	return err
}

// SnapshotRead returns a statement that makes a branch take its snapshot, by
// reading the one InnoDB table that is sure to be there.
func (co *Coordinator) SnapshotRead(ctx context.Context, server int) (string, error) {
	l, err := co.sites[server].own(ctx)
	return "SELECT 1 FROM " + l.table + " LIMIT 1", err
}
