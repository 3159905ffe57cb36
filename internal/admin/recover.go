package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/shardmysql/shardmysql/internal/engine"
	"github.com/shardmysql/shardmysql/internal/xa"
)

// A Branch is a prepared part of a transaction. It holds its locks until it is resolved.
type Branch struct {
	Database  string `json:"database"`
	DecidedBy string `json:"decidedBy"`
	XID       string `json:"xid"`
}

// A Resolution is a branch that is no longer prepared.
type Resolution struct {
	Branch
	// Outcome is "committed", "rolled back", or "ended by another client".
	Outcome string `json:"outcome"`
}

// Recovery is what became of the branches that were prepared when it began.
type Recovery struct {
	Resolved []Resolution `json:"resolved"`
	// Remaining have a client that is still at work, or met one of the Errors.
	Remaining []Branch `json:"remaining"`
	Errors    []string `json:"errors"`
}

// Recover commits or rolls back the branches that dead clients left prepared.
func Recover(ctx context.Context, e *engine.Engine) (*Recovery, error) {
	before, beforeErr := unresolved(ctx, e)
	limited, cancel := context.WithTimeout(ctx, xa.Timeout)
	defer cancel()
	committed, recoverErr := e.Cluster().Resolve(limited)
	after, afterErr := unresolved(ctx, e)
	r := &Recovery{Resolved: []Resolution{}, Remaining: []Branch{}, Errors: messages(errors.Join(beforeErr, recoverErr, afterErr))}
	// A server that failed on the way would make its branches seem gone.
	unsure := len(messages(errors.Join(beforeErr, afterErr))) > len(messages(beforeErr))
	for _, b := range before {
		switch commit, finished := committed[b.XID]; {
		case commit:
			r.Resolved = append(r.Resolved, Resolution{b, "committed"})
		case finished:
			r.Resolved = append(r.Resolved, Resolution{b, "rolled back"})
		case unsure || slices.Contains(after, b):
			r.Remaining = append(r.Remaining, b)
		default:
			r.Resolved = append(r.Resolved, Resolution{b, "ended by another client"})
		}
	}
	return r, ctx.Err()
}

func unresolved(ctx context.Context, e *engine.Engine) ([]Branch, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	found, err := e.Cluster().Unresolved(ctx)
	branches := make([]Branch, len(found))
	for i, b := range found {
		branches[i] = Branch(b)
	}
	return branches, err
}
