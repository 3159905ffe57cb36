package idgen

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A Spec is a scheme with its settings. The zero Spec is Twitter's snowflake
// with leased workers.
type Spec struct {
	Type           string        `yaml:"type,omitempty"`
	Epoch          time.Time     `yaml:"epoch,omitempty"`
	TimeBits       int           `yaml:"time_bits,omitempty"`
	DatacenterBits int           `yaml:"datacenter_bits,omitempty"`
	WorkerBits     int           `yaml:"worker_bits,omitempty"`
	SequenceBits   int           `yaml:"sequence_bits,omitempty"`
	Datacenter     int           `yaml:"datacenter,omitempty"`
	Worker         *int          `yaml:"worker,omitempty"`
	Lease          time.Duration `yaml:"lease,omitempty"`
}

func (s Spec) epochOr(millis int64) int64 {
	if s.Epoch.IsZero() {
		return millis
	}
	return s.Epoch.UnixMilli()
}

func (s Spec) validateAs(types ...string) error {
	if !slices.Contains(types, cmp.Or(s.Type, types[0])) {
		return fmt.Errorf("idgen: type is %q, not %s", s.Type, types[0])
	}
	return nil
}
