// Package autocodec is the rule behind --compress auto: from measured links, it
// picks the most exact codecs that keep a round short.
package autocodec

import (
	"slices"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/round/schedule"
)

// codingTime is what a codec is taken to cost, in seconds per value at both ends
// together. It is about twice what a Xeon's core takes, so that a slower machine
// does not lose by coding. lowbit then wins below about 500 Mbit/s.
var codingTime = map[compress.Kind]float64{
	compress.FP16: 1.5e-9, compress.TopK: 20e-9, compress.QSGD: 5e-9, compress.LowBit: 30e-9,
}

// A more exact codec is worth this share of a round. The one in use is kept
// until it costs twice that, so that noise does not flip the choice.
const exactnessWorth = 0.02

// A Rule chooses codecs for one run.
type Rule struct {
	Uplinks, Downlinks []compress.Codec // those allowed, the most exact first
	Values             int              // in a gradient or a delta
}

// Choose sets each link's uplink, and returns the downlink for all, for rounds of
// batch samples. links must hold every worker whose speed sched knows.
func (r Rule) Choose(sched *schedule.Scheduler, batch int, links map[schedule.WorkerID]*Link, inUse compress.Codec) compress.Codec {
	compute := sched.Forecast(batch, func(schedule.WorkerID) time.Duration { return 0 })
	slack := max(time.Duration(exactnessWorth*float64(compute)), 200*time.Microsecond)
	for _, l := range links {
		l.Uplink = pick(r.Uplinks, l.Uplink, slack, func(c compress.Codec) time.Duration { return r.sendTime(c, l.up()) })
	}
	return pick(r.Downlinks, inUse, slack, func(c compress.Codec) time.Duration {
		return sched.Forecast(batch, func(id schedule.WorkerID) time.Duration { return r.Overhead(links[id], c) })
	})
}

// Overhead predicts the time that a lease over l spends outside its engine.
func (r Rule) Overhead(l *Link, downlink compress.Codec) time.Duration {
	return l.RoundTrip + r.sendTime(downlink, l.Down) + r.sendTime(l.Uplink, l.up())
}

func (r Rule) sendTime(c compress.Codec, m Meter) time.Duration {
	return m.Time(c.Estimate(r.Values)) + time.Duration(codingTime[c.Kind]*float64(r.Values)*float64(time.Second))
}

// pick returns the most exact codec that takes at most slack longer than the
// quickest.
func pick(codecs []compress.Codec, inUse compress.Codec, slack time.Duration, takes func(compress.Codec) time.Duration) compress.Codec {
	times := make([]time.Duration, len(codecs))
	for i, c := range codecs {
		if times[i] = takes(c); c == inUse {
			times[i] -= slack
		}
	}
	best := slices.Min(times)
	return codecs[slices.IndexFunc(times, func(t time.Duration) bool { return t <= best+slack })]
}
