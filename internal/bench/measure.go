package main

import (
	"context"
	"runtime/pprof"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A series is one side's part in a workload.
type series struct {
	client  *client
	call    func(*client) error
	perCall []float64 // nanoseconds, one for each round
	err     error     // what ended it early
}

// measure times the sides in turns, so that noise on the machine hits them alike.
// They come in the order plain, shardmysql, floor, other; a nil one takes no part.
func (l *lab) measure(w workload) ([4]*series, error) {
	sides := [4]*series{{client: l.plain, call: w.call}, {client: l.one, call: w.call}}
	if w.twoServers {
		sides[1].client = l.two
	}
	if w.floor != nil {
		sides[2] = &series{client: l.floor, call: w.floor}
	}
	if l.endpoint != nil {
		sides[3] = &series{client: l.endpoint, call: w.call}
	}
	active := slices.DeleteFunc(slices.Clone(sides[:]), func(s *series) bool { return s == nil })

	l.network.SetLatency(0)
	for _, s := range active {
		for table := range strings.FieldsSeq(w.tables) {
			if s.err == nil {
				s.err = s.client.need(table)
			}
		}
	}
	if err := l.analyze(); err != nil {
		return sides, err
	}
	l.network.SetLatency(l.latency)

	turn := l.timePerWorkload / time.Duration((l.rounds+1)*len(active))
	for round := range l.rounds + 1 {
		for i := range active {
			s := active[(i+round)%len(active)]
			if s.run(turn, l.goroutines); round == 0 {
				s.perCall = nil // a warm-up
			}
		}
	}
	return sides, nil
}

// run takes one turn, of at least one call for each goroutine.
func (s *series) run(turn time.Duration, goroutines int) {
	if s.err != nil {
		return
	}
	var calls atomic.Int64
	var group errgroup.Group
	start := time.Now()
	pprof.Do(context.Background(), pprof.Labels("side", s.client.name), func(context.Context) {
		for range goroutines {
			group.Go(func() error {
				for {
					calls.Add(1)
					if err := s.call(s.client); err != nil || time.Since(start) >= turn {
						return err
					}
				}
			})
		}
	})
	s.err = group.Wait()
	s.perCall = append(s.perCall, float64(time.Since(start))/float64(calls.Load()))
}

// ratio is the median, over the rounds, of s's time divided by base's.
func (s *series) ratio(base *series) float64 {
	ratios := make([]float64, len(s.perCall))
	for i := range ratios {
		ratios[i] = s.perCall[i] / base.perCall[i]
	}
	return median(ratios)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
