package engine

import "sync/atomic"

// Stats counts what a connector has done since it was made.
type Stats struct {
	// PlanHits and PlanMisses count statements by whether their plan was cached.
	PlanHits, PlanMisses uint64
	// StatementHits and StatementMisses count the uses of server-side statements
	// by whether the connection already had the statement.
	StatementHits, StatementMisses uint64
	// Scatters counts queries that ran in several shards, and Gathers those that
	// had to be finished over the shards' rows.
	Scatters, Gathers uint64
	// Commits counts transactions, the driver's own too; CrossServerCommits those
	// that wrote to several servers, and FailedCommits those that returned an error.
	Commits, CrossServerCommits, FailedCommits uint64
	// ReplicaReads counts the reads that replicas served, and ReplicaFallbacks
	// those that the primary took over.
	ReplicaReads, ReplicaFallbacks uint64
}

type counters struct {
	planHits, planMisses    atomic.Uint64
	scatters, gathers       atomic.Uint64
	replicaReads, fallbacks atomic.Uint64
}

// Stats reads the counters.
func (e *Engine) Stats() Stats {
	c, below := e.counters, e.course.held.Load().engine.cluster.Counts()
	return Stats{
		PlanHits: c.planHits.Load(), PlanMisses: c.planMisses.Load(),
		StatementHits: below.StatementHits, StatementMisses: below.StatementMisses,
		Scatters: c.scatters.Load(), Gathers: c.gathers.Load(),
		Commits: below.Commits, CrossServerCommits: below.CrossServerCommits, FailedCommits: below.FailedCommits,
		ReplicaReads: c.replicaReads.Load(), ReplicaFallbacks: c.fallbacks.Load(),
	}
}
