package idgen

import (
	"cmp"
	"errors"
	"fmt"
)

const twitterEpoch = 1288834974657 // 2010-11-04T01:42:54.657Z

// A snowflakeLayout divides an ID's bits: from the top, milliseconds since the
// epoch, datacenter, worker, sequence. Datacenter and worker make the machine.
type snowflakeLayout struct {
	epoch                                              int64 // Unix milliseconds
	timeBits, datacenterBits, workerBits, sequenceBits int
}

func (s Spec) snowflakeLayout() snowflakeLayout {
	machineBits, sequenceBits := 10, 12
	if s.Type == "snowflake53" {
		machineBits, sequenceBits = 5, 7
	}
	return snowflakeLayout{
		epoch:          s.epochOr(twitterEpoch),
		timeBits:       cmp.Or(s.TimeBits, 41),
		datacenterBits: s.DatacenterBits,
		workerBits:     cmp.Or(s.WorkerBits, machineBits-s.DatacenterBits),
		sequenceBits:   cmp.Or(s.SequenceBits, sequenceBits),
	}
}

func checkSnowflake(s Spec) error {
	l, limit := s.snowflakeLayout(), Spec{Type: s.Type}.snowflakeLayout().bits()
	switch {
	case min(l.timeBits, l.workerBits, l.sequenceBits) < 1 || l.datacenterBits < 0:
		return errors.New("timeBits, workerBits and sequenceBits must be at least 1, and datacenterBits at least 0")
	case max(l.timeBits, l.datacenterBits, l.workerBits, l.sequenceBits) > limit || l.bits() > limit:
		return fmt.Errorf("%d time + %d datacenter + %d worker + %d sequence bits are more than %d: make a field narrower",
			l.timeBits, l.datacenterBits, l.workerBits, l.sequenceBits, limit)
	case s.Datacenter < 0 || s.Datacenter >= 1<<l.datacenterBits:
		return fmt.Errorf("datacenter %d does not fit %d datacenterBits", s.Datacenter, l.datacenterBits)
	case s.Worker != nil && (*s.Worker < 0 || *s.Worker >= 1<<l.workerBits):
		return fmt.Errorf("worker %d does not fit %d workerBits", *s.Worker, l.workerBits)
	case s.Lease != 0 && s.Lease < firstTerm:
		return fmt.Errorf("lease %v is too short: give at least %v", s.Lease, firstTerm)
	}
	return nil
}

func decodeSnowflake(s Spec, text string) ([]Field, error) {
	l := s.snowflakeLayout()
	id, err := parseInt(text, l.bits())
	if err != nil {
		return nil, err
	}
	machine := lowBits(id>>l.sequenceBits, l.machineBits())
	fields := []Field{timeField(l.epoch + id>>(l.machineBits()+l.sequenceBits))}
	if l.datacenterBits > 0 {
		fields = append(fields, intField("datacenter", machine>>l.workerBits))
	}
	return append(fields, intField("worker", lowBits(machine, l.workerBits)), intField("sequence", lowBits(id, l.sequenceBits))), nil
}

func (l snowflakeLayout) machineBits() int { return l.datacenterBits + l.workerBits }
func (l snowflakeLayout) bits() int        { return l.timeBits + l.machineBits() + l.sequenceBits }

// name is stored with each lease: generators share worker numbers when their
// IDs could collide.
func (l snowflakeLayout) name() string {
	return fmt.Sprintf("%d/%d/%d", l.epoch, l.machineBits(), l.sequenceBits)
}

// first returns the lowest ID of a machine in a Unix millisecond.
func (l snowflakeLayout) first(millis, machine int64) int64 {
	return ((millis-l.epoch)<<l.machineBits() | machine) << l.sequenceBits
}

// hint guesses a shard. Mixing in the upper bits keeps id mod n even when most
// rows go to one shard. Stored IDs depend on this function: it must not change.
func (l snowflakeLayout) hint(id int64, shards int) int {
	const golden = 0x9e3779b97f4a7c15
	mixed := uint64(id>>l.sequenceBits) * golden
	mixed = (mixed ^ mixed>>32) * golden >> 32
	return int((mixed + uint64(lowBits(id, l.sequenceBits))) % uint64(shards))
}

func lowBits(n int64, bits int) int64 { return n & (1<<bits - 1) }

// checkTime reports whether a time field of the given width can hold a Unix millisecond.
func checkTime(millis, epoch int64, bits int) error {
	switch {
	case millis <= epoch:
		return fmt.Errorf("idgen: the clock says %s, which is not after the epoch %s: correct one of them",
			formatMillis(millis), formatMillis(epoch))
	case (millis-epoch)>>bits != 0:
		return fmt.Errorf("%w: the %d time bits ran out at %s and the clock says %s: correct the clock or move to a layout with more time bits",
			ErrExhausted, bits, formatMillis(epoch+1<<bits), formatMillis(millis))
	}
	return nil
}
