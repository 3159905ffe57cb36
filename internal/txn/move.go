package txn

import (
	"context"
	"slices"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/xa"
)

// MarkVariable holds what a session has declared. It is named in stored triggers.
const MarkVariable = "@_shardmysql_mark"

// Next returns the cluster of a later layout, which shares the servers that
// stay. Both must be closed.
func (cl *Cluster) Next(l *layout.Layout) *Cluster {
	next := newCluster(l, cl.servers)
	next.commits.Store(cl.commits.Load())
	next.crossServerCommits.Store(cl.crossServerCommits.Load())
	next.failedCommits.Store(cl.failedCommits.Load())
	cl.mu.Lock()
	idle, stop := cl.idle, cl.stopWatch
	cl.idle = nil
	cl.mu.Unlock()
	if stop != nil {
		stop()
		_ = next.watch() // it fails only once closed
	}
	for _, c := range idle {
		_ = c.Close() // it has only read
	}
	return next
}

// MoveTo takes the session and its transaction to a later cluster, between two
// statements. A transaction that needs a server which that lacks fails with cause.
func (c *Conn) MoveTo(ctx context.Context, next *Cluster, cause error) {
	if next == c.cluster {
		return
	}
	places := make([]int, len(c.links))
	for i := range c.links {
		places[i] = slices.IndexFunc(next.servers, func(s server) bool { return s.Server == c.cluster.servers[i].Server })
		if places[i] < 0 && c.links[i].joined {
			c.Doom(ctx, cause)
		}
	}
	links := make([]link, len(next.servers))
	for i, place := range places {
		if place < 0 {
			c.links[i].Drop()
			continue
		}
		if links[place] = c.links[i]; c.tx.first == &c.links[i] {
			c.tx.first = &links[place]
		}
	}
	for i := range links {
		links[i].owner, links[i].server = c, i
	}
	c.cluster, c.links = next, links
}

// Underway reports whether the connection may hold locks or a snapshot.
func (c *Conn) Underway() bool { return c.tx.first != nil || c.tablesLocked }

// Joined reports whether the open transaction has reached a server.
func (c *Conn) Joined(server int) bool { return c.links[server].joined }

// Rewind undoes all work of the open transaction, and leaves it open.
func (c *Conn) Rewind(ctx context.Context) {
	c.rollBackParts(ctx)
	c.tx.id = xa.ID{}
}

// Doom rolls the open transaction back, as a deadlock does.
func (c *Conn) Doom(ctx context.Context, cause error) {
	c.fail(cause)
	c.rollBackParts(ctx)
}

// Declare gives MarkVariable a value, which a server learns before its next write.
func (c *Conn) Declare(mark int64) { c.mark = mark }

func (l *link) declare(ctx context.Context, a Access) error {
	if a != Write || l.mark == l.owner.mark {
		return nil
	}
	err := l.Run(ctx, "SET "+MarkVariable+" = "+strconv.FormatInt(l.owner.mark, 10))
	if err == nil {
		l.mark = l.owner.mark
	}
	return err
}
