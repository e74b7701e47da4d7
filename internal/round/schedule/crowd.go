package schedule

import (
	"slices"
	"time"
)

// Every worker that gets weights takes a delta and sends a gradient each round.
// Where workers share a link, or the coordinator's processor, each so adds a traffic
// cost to the round, which can be more than its work saves. No lease's timing shows
// that, since a crowded link looks like a slow one. So the cost is found by
// experiment, from how rounds change when the number of workers does. Until then
// the worst is assumed, which is what starts the first experiment.

const (
	// A reading is the median of at least this many rounds, and seconds.
	readingRounds  = 5
	readingSeconds = 2.0

	// After this many readings the traffic cost is doubted: taken for too low one time,
	// and for too high the next.
	doubtEvery = 100
)

// A reading is how rounds went while the same workers got weights.
type reading struct {
	inUse   int
	round   float64 // seconds
	outside float64 // of those, what the workers' summed speed does not explain
}

// A crowd is what is known of how the workers hinder each other.
type crowd struct {
	rounds  []float64 // in seconds, towards the next reading
	elapsed float64   // their sum
	readAt  time.Duration
	count   int // of readings
	last    reading

	trafficCost float64 // seconds per round and worker
	measured    bool
	fixed       float64 // the rest of the time outside, when the traffic cost was measured
	anchor      reading // what the next measurement compares with
	moved       bool    // workers were woken or stood by at the anchor, for a gain

	// The last waking, and the seconds by which rounds were longer until the next reading.
	wokeAt  time.Duration
	waking  bool
	harm    float64
	onTrial *worker // woken only to be measured again

	called   *worker // the first of the last reserves
	calledAt time.Duration
}

// measureRound counts a finished training round towards a reading, and acts on each.
func (s *Scheduler) measureRound(now time.Duration, r *round) {
	c, took := &s.crowd, (now - r.opened).Seconds()
	if c.waking {
		c.harm += took - c.last.round
	}
	c.rounds, c.elapsed = append(c.rounds, took), c.elapsed+took
	// Rounds that have grown far longer, as when the fastest worker has left, are
	// read early. One long round alone may be a stall of the network.
	muchSlower := c.count > 0 && len(c.rounds) > 1 && min(took, c.rounds[len(c.rounds)-2]) > 3*c.last.round &&
		c.elapsed > readingSeconds+3*readingRounds*c.last.round
	switch {
	case now < c.readAt+maxBackoff && s.anyWorker(func(w *worker) bool { return w.getsWeights() && !w.arrived && w.Tasks&r.Task != 0 }):
		// Its snapshot is no part of a traffic cost.
	case !muchSlower && (len(c.rounds) < readingRounds || c.elapsed < readingSeconds):
		return
	default:
		if inUse, reserves := s.bySpeed(); len(inUse) > 0 {
			c.read(now, float64(r.Samples)+float64(len(inUse))*r.effort(0), inUse)
			s.resize(now, r, inUse, reserves)
		}
	}
	c.rounds, c.elapsed = c.rounds[:0], 0
}

// read takes a reading of rounds that are that many samples' worth of work, and learns
// what it can of the traffic cost.
func (c *crowd) read(now time.Duration, effort float64, inUse []*worker) {
	var overhead float64
	for _, w := range inUse {
		overhead += w.train.overhead
	}
	for _, w := range inUse {
		const noise = 1e-3 // seconds
		w.weight = (w.train.overhead + noise) / (overhead/float64(len(inUse)) + noise)
	}
	slices.Sort(c.rounds)
	round := c.rounds[(len(c.rounds)-1)/2]
	c.last = reading{len(inUse), round, max(round-effort/summedSpeed(inUse), 0)}
	c.readAt, c.waking = now, false
	c.count++

	// A change of under a fifth that promised no gain is lost in the noise.
	switch more := len(inUse) - c.anchor.inUse; {
	case more == 0 || c.anchor.inUse == 0:
		c.anchor = c.last
	case c.moved || 5*max(more, -more) >= len(inUse):
		c.trafficCost, c.measured = max((c.last.outside-c.anchor.outside)/float64(more), 0), true
		c.anchor, c.fixed = c.last, max(c.last.outside-c.trafficCost*float64(len(inUse)), 0)
	}
	if unexplained := c.last.outside - c.fixed - c.trafficCost*float64(len(inUse)); unexplained > round/4 {
		c.measured = false // a link has got worse
	}
	c.moved = false
	switch c.count % (2 * doubtEvery) {
	case doubtEvery:
		c.measured = false
	case 0:
		c.trafficCost /= 4
	}
	if worst := c.last.outside / float64(len(inUse)); !c.measured || c.trafficCost > worst {
		c.trafficCost = worst
	}
}
