package schedule

import (
	"cmp"
	"slices"
	"time"
)

// A bid is what one worker offers a division of samples. Times are in seconds
// from now.
type bid struct {
	worker *worker
	cost   cost
	free   float64 // when it could start, less the time that its head start saves
	begun  int     // the samples of that head start
	share  int     // the outcome
}

// capacity returns the samples that b can safely finish by t.
func (b *bid) capacity(t float64, minBatch int) int {
	if t-b.free < b.cost.entry(minBatch) {
		return 0
	}
	return max(b.reach(t, minBatch), minBatch) // whatever the rounding
}

// reach returns the samples that b can finish by t, with no margin.
func (b *bid) reach(t float64, minBatch int) int {
	switch n := (t - b.free - b.cost.overhead) / b.cost.perSample; {
	case n >= MaxRound:
		return MaxRound
	case n >= float64(minBatch):
		return int(n)
	}
	return 0
}

func (b *bid) finish() float64 { return b.free + b.cost.predict(float64(b.share)) }

func capacity(bids []bid, t float64, minBatch int) (samples int64) {
	for i := range bids {
		samples += int64(bids[i].capacity(t, minBatch))
	}
	return samples
}

// earliest returns the first time by which the bids can finish samples.
func earliest(bids []bid, samples, minBatch int) float64 {
	high := Never.Seconds()
	for i := range bids {
		b := &bids[i]
		high = min(high, b.free+b.cost.entry(minBatch)+float64(samples+1)*b.cost.perSample)
	}
	return bisect(high, func(t float64) int64 { return capacity(bids, t, minBatch) - int64(samples) })
}

// bisect returns the first time up to high with samples to spare, or just enough.
func bisect(high float64, spare func(t float64) int64) float64 {
	for low := 0.0; high-low > 1e-5*high+1e-12; {
		if mid := (low + high) / 2; spare(mid) >= 0 {
			high = mid
		} else {
			low = mid
		}
	}
	return high
}

// divide sets the shares so that all finish together, as early as they can, and
// returns that time. Each share is 0 or at least minBatch, and they add up to
// samples. bids must not be empty.
func divide(bids []bid, samples, minBatch int) float64 {
	t := earliest(bids, samples, minBatch)
	excess, linkBound := -int64(samples), true
	for i := range bids {
		b := &bids[i]
		b.share = b.capacity(t, minBatch)
		excess, linkBound = excess+int64(b.share), linkBound && b.cost.overhead > t/2
	}
	if linkBound || excess > int64(len(bids)*minBatch) {
		excess = tighten(bids, t, samples, minBatch)
	}
	surplus := int(excess)
	order := make([]*bid, 0, len(bids))
	for i := range bids {
		if bids[i].share > 0 {
			order = append(order, &bids[i])
		}
	}
	// Whole samples overshoot. Take them back from those who would finish last:
	// single samples while there are any to spare, and then whole shares.
	slices.SortStableFunc(order, func(a, b *bid) int { return cmp.Compare(b.finish(), a.finish()) })
	for spare := order; surplus > 0 && len(spare) > 0; {
		var next []*bid
		for _, b := range spare {
			if surplus > 0 && b.share > minBatch {
				b.share--
				surplus--
				next = append(next, b)
			}
		}
		spare = next
	}
	for ; surplus > 0 && len(order) > 1; order = order[1:] {
		surplus -= order[0].share
		order[0].share = 0
	}
	order[len(order)-1].share -= surplus
	return t
}

// tighten sets the shares where t is not the time that the samples take, but the
// entry of workers who can do far more by then, as when links take most of a round.
// Those who all but make that entry take part too. It returns the samples to spare.
func tighten(bids []bid, t float64, samples, minBatch int) int64 {
	const allBut = 1.1
	share := func(end float64) int64 {
		spare := -int64(samples)
		for i := range bids {
			if b := &bids[i]; b.free+b.cost.entry(minBatch) <= allBut*t {
				b.share = b.reach(end, minBatch)
				spare += int64(b.share)
			}
		}
		return spare
	}
	return share(bisect(t, share))
}

// Forecast returns how long a training round of samples would take with the given
// overheads, if those who stand by for being slow were woken. Only Balanced can
// leave a worker out: other policies wait for the longest overhead.
func (s *Scheduler) Forecast(samples int, overhead func(WorkerID) time.Duration) time.Duration {
	bids := make([]bid, 0, len(s.byID))
	var longest time.Duration
	for _, w := range s.workers {
		if !w.canTakeLease() || w.Speed == 0 || w.crowded {
			continue
		}
		c := w.train
		c.overhead = 0
		if s.policy == Balanced {
			c.overhead = overhead(w.id).Seconds()
		} else {
			longest = max(longest, overhead(w.id))
		}
		bids = append(bids, bid{cost: c})
	}
	if len(bids) == 0 {
		return 0
	}
	return longest + seconds(earliest(bids, samples, s.minBatch))
}

// FleetBatch returns the smallest round in which every available worker has a
// share, with a margin for first estimates.
func (s *Scheduler) FleetBatch() int {
	const margin = 1.5
	var bids []bid
	var t float64
	for _, w := range s.workers {
		if w.available() {
			bids = append(bids, bid{cost: w.train})
			t = max(t, margin*w.train.entry(s.minBatch))
		}
	}
	return int(min(capacity(bids, t, s.minBatch), MaxRound))
}
