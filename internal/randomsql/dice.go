// Package randomsql makes seeded schemas, rows and queries for comparing the
// driver with one MySQL. Every query has just one right answer: LIMIT and
// numbered windows come with a total order, and no result shows which of several
// strings that a collation calls equal stands for a group.
package randomsql

import "math/rand/v2"

// dice makes the choices. Each is known by the random number behind it, so that
// it can be overruled, and 0 is always the simplest outcome.
type dice struct {
	source    *rand.PCG
	overruled map[uint64]bool
	thrown    []uint64 // the choices that were not 0
}

func (d *dice) below(n int) int {
	throw := d.source.Uint64()
	outcome := int(throw % uint64(n))
	if outcome == 0 || d.overruled[throw] {
		return 0
	}
	d.thrown = append(d.thrown, throw)
	return outcome
}

func (d *dice) oneIn(n int) bool {
	throw := d.source.Uint64()
	if throw%uint64(n) != 0 || d.overruled[throw] {
		return false
	}
	d.thrown = append(d.thrown, throw)
	return true
}

// apart gives a part of a query dice of its own until resume is called. A simpler
// part then leaves the rest of the query as it was.
func (d *dice) apart() (resume func()) {
	outer := d.source
	d.source = rand.NewPCG(outer.Uint64(), 0)
	return func() { d.source = outer }
}

func pick[T any](d *dice, options ...T) T { return options[d.below(len(options))] }
