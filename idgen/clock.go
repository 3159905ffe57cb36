package idgen

import (
	"sync/atomic"
	"time"
)

// A clock tells the time by the process's monotonic clock, so a step of the
// host's clock does not move it, and is set by the database, so that all
// processes agree.
type clock struct {
	elapsed    func() time.Duration
	origin     atomic.Int64 // Unix nanoseconds when elapsed was 0
	hostOrigin func() int64 // the same, by the host's clock as it stands now
}

func newClock() *clock {
	start := time.Now()
	c := &clock{
		elapsed: func() time.Duration { return time.Since(start) },
		hostOrigin: func() int64 {
			now := time.Now()
			return now.UnixNano() - int64(now.Sub(start))
		},
	}
	c.origin.Store(start.UnixNano())
	return c
}

// millis returns the Unix time in milliseconds.
func (c *clock) millis() int64 {
	return (c.origin.Load() + int64(c.elapsed())) / int64(time.Millisecond)
}

// set takes the server's time, read at some moment since elapsed was asked.
// The host's clock is believed as far as that reading allows: hosts that keep
// good time then agree more closely than a round trip can measure.
func (c *clock) set(server time.Time, asked time.Duration) {
	earliest, latest := server.UnixNano()-int64(c.elapsed()), server.UnixNano()-int64(asked)
	c.origin.Store(min(max(c.hostOrigin(), earliest), latest))
}
