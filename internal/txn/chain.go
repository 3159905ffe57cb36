package txn

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/xa"
)

// chainAfter is how many transactions in a row make it likely that another follows.
const chainAfter = 8

// A chain saves the round trip of BEGIN for a connection that runs nothing but
// transactions on home, as a loop over an ORM's Create does: COMMIT AND CHAIN opens
// the next one, which has no locks and no snapshot until its first statement.
type chain struct {
	streak  int  // of plain transactions with nothing between them
	chained bool // the server is in an empty transaction, in the session's mode
}

// commitAndChain reports whether the part that commits now should open the next.
func (l *link) commitAndChain() bool {
	c := l.owner
	// A chain keeps the mode, which the transaction may have changed for the session.
	unchanged := c.tx.mode == c.mode && l.mode == c.mode && c.autocommit && !c.chains
	if l.server != home || !l.plain || !unchanged || c.tx.id != (xa.ID{}) {
		l.streak = 0
		return false
	}
	l.streak++
	return l.streak >= chainAfter
}

// unchain must precede all that does not belong in a plain transaction.
func (l *link) unchain(ctx context.Context) error {
	if l.streak = 0; !l.chained {
		return nil
	}
	err := l.Run(ctx, l.owner.ending(false))
	l.chained = err != nil
	return err
}
