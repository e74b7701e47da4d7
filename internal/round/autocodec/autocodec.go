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
	compress.FP16: 1.5e-9, compress.TopK: 20e-9, compress.QSGD: 5e-9, compress.LowBit: 30e-9, compress.Grid: 40e-9, compress.Coarse: 30e-9,
}

// A more exact codec is worth this share of a round. The one in use is kept
// until it costs twice that, so that noise does not flip the choice.
const exactnessWorth = 0.02

// A Use is what a round sends up. It decides which codecs are worth having, and what
// each costs in loss.
type Use uint8

// The uses.
const (
	Gradients     Use = iota // for AdamW or SGD
	MuonGradients            // Muon magnifies their small directions, and any noise there.
	LocalSteps               // how far a worker's own steps moved the weights
)

var (
	exact, half  = compress.Codec{Kind: compress.None}, compress.Codec{Kind: compress.FP16}
	eightBit     = compress.Codec{Kind: compress.QSGD, Bits: 8}
	fourBit      = compress.Codec{Kind: compress.QSGD, Bits: 4}
	grid, lowBit = compress.Codec{Kind: compress.Grid}, compress.Codec{Kind: compress.LowBit}
	coarse       = compress.Codec{Kind: compress.Coarse}
)

// Auto returns the rule of --compress auto for a use.
func Auto(use Use, values int) Rule {
	r := rules[use]
	r.Values = values
	return r
}

// A Job is what the rules depend on, beside the links.
type Job struct {
	Uplink, Downlink *compress.Codec // those that were named, or nil
	Values           int             // in a gradient
	Muon             bool            // Gradients are for Muon.
	Workers          float64         // how many equal ones the fleet is like
}

// Rule returns the rule for a kind of round.
func (j Job) Rule(task schedule.Task) Rule {
	r := Auto(Gradients, j.Values)
	if task == schedule.StepLocally {
		r = Auto(LocalSteps, j.Values)
	} else if j.Muon {
		r = Auto(MuonGradients, j.Values)
	}
	if task == schedule.StepLocally && j.Workers >= 2 { // The mean of many evens out a coarse grid's errors.
		r.Uplinks, r.Downlinks = append(slices.Clip(r.Uplinks), coarse), append(slices.Clip(r.Downlinks), coarse)
		r.Costs = map[compress.Codec]float64{grid: r.Costs[grid], coarse: r.Costs[grid] + 1.5/(j.Workers*j.Workers)}
	}
	if j.Uplink != nil {
		r.Uplinks = []compress.Codec{*j.Uplink}
	}
	if j.Downlink != nil {
		r.Downlinks = []compress.Codec{*j.Downlink}
	}
	return r
}

var rules = map[Use]Rule{
	Gradients: {
		Uplinks: []compress.Codec{exact, half, lowBit}, Downlinks: []compress.Codec{exact, half, lowBit},
		Costs: map[compress.Codec]float64{lowBit: 0.1},
	},
	MuonGradients: {
		Uplinks: []compress.Codec{exact, half, eightBit, fourBit}, Downlinks: []compress.Codec{exact, half, grid},
		Costs: map[compress.Codec]float64{fourBit: 0.5, grid: 0.05},
	},
	LocalSteps: {
		Uplinks: []compress.Codec{exact, half, grid}, Downlinks: []compress.Codec{exact, half, grid},
		Costs: map[compress.Codec]float64{grid: 0.05},
	},
}

// A Rule chooses codecs for one kind of round.
type Rule struct {
	Uplinks, Downlinks []compress.Codec // those allowed, the most exact first
	Values             int              // in a gradient or a delta

	// Costs gives the share of more samples that a codec needs for the same loss, in each
	// direction that uses it.
	Costs map[compress.Codec]float64
}

// Choose sets each link's uplink, and returns the downlink for all, for rounds of
// batch samples. links must hold every worker whose speed sched knows.
func (r Rule) Choose(sched *schedule.Scheduler, batch int, links map[schedule.WorkerID]*Link, inUse compress.Codec) compress.Codec {
	compute := sched.Forecast(batch, func(schedule.WorkerID) time.Duration { return 0 })
	slack := max(time.Duration(exactnessWorth*float64(compute)), 200*time.Microsecond)
	lost := func(c compress.Codec) time.Duration { return time.Duration(r.Costs[c] * float64(compute)) }
	for _, l := range links {
		l.Uplink = pick(r.Uplinks, l.Uplink, slack, func(c compress.Codec) time.Duration { return r.sendTime(c, l.up()) + lost(c) })
	}
	return pick(r.Downlinks, inUse, slack, func(c compress.Codec) time.Duration {
		return lost(c) + sched.Forecast(batch, func(id schedule.WorkerID) time.Duration { return r.Overhead(links[id], c) })
	})
}

// Overhead predicts the time that a lease over l spends outside its engine.
func (r Rule) Overhead(l *Link, downlink compress.Codec) time.Duration {
	return l.RoundTrip + r.sendTime(downlink, l.Down) + r.sendTime(l.Uplink, l.up())
}

// LeastOverhead is Overhead with the codecs that suit l best, each charged for its loss
// on its own time.
func (r Rule) LeastOverhead(l *Link) time.Duration {
	least := func(codecs []compress.Codec, m Meter) time.Duration {
		best := schedule.Never
		for _, c := range codecs {
			best = min(best, time.Duration((1+r.Costs[c])*float64(r.sendTime(c, m))))
		}
		return best
	}
	return l.RoundTrip + least(r.Downlinks, l.Down) + least(r.Uplinks, l.up())
}

func (r Rule) sendTime(c compress.Codec, m Meter) time.Duration {
	return m.Time(c.Estimate(r.Values)) + time.Duration(codingTime[c.Kind]*float64(r.Values)*float64(time.Second))
}

// pick returns the most exact codec that takes at most slack longer than the
// quickest.
func pick(codecs []compress.Codec, inUse compress.Codec, slack time.Duration, takes func(compress.Codec) time.Duration) compress.Codec {
	times := make([]time.Duration, len(codecs))
	for i, c := range codecs {
		times[i] = takes(c)
		if c == inUse {
			times[i] -= slack
		}
	}
	best := slices.Min(times)
	return codecs[slices.IndexFunc(times, func(t time.Duration) bool { return t <= best+slack })]
}
