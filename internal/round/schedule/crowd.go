package schedule

import (
	"slices"
	"time"
)

// Every worker that is fed takes a delta and sends a gradient each round. Where
// they share a link, or the coordinator's processor, each so adds a toll to the
// round, which can be more than its work saves. No lease's timing shows that: a
// crowded link looks like a slow one. So the toll is found by experiment, from how
// rounds change when the number of fed workers does. Until then the worst is
// assumed, which is what starts the first experiment.

const (
	// A reading is the median of at least this many rounds, and seconds.
	readingRounds  = 5
	readingSeconds = 2.0

	// After this many readings the toll is doubted: taken for too low one time,
	// and for too high the next.
	doubtEvery = 100
)

// A reading is how rounds went while the same workers were fed.
type reading struct {
	fed     int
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

	toll     float64 // seconds per round and worker
	measured bool
	fixed    float64 // the rest of the time outside, when the toll was measured
	anchor   reading // what the next measurement compares with
	moved    bool    // workers were woken or stood by at the anchor, for a gain

	// The last waking, and the seconds by which rounds were longer until the next reading.
	wokeAt time.Duration
	waking bool
	harm   float64
	guest  *worker // woken only to be measured again

	called   *worker // the first of the last reserves
	calledAt time.Duration
}

// takeStock counts a finished training round towards a reading, and acts on each.
func (s *Scheduler) takeStock(now time.Duration, r *round) {
	c, took := &s.crowd, (now - r.opened).Seconds()
	if c.waking {
		c.harm += took - c.last.round
	}
	c.rounds, c.elapsed = append(c.rounds, took), c.elapsed+took
	upset := c.count > 0 && c.elapsed > readingSeconds+3*readingRounds*c.last.round // as when the fastest has left
	switch {
	case now < c.readAt+maxBackoff && s.anyWorker(func(w *worker) bool { return w.fed() && !w.arrived }):
		// Its snapshot is no part of a toll.
	case !upset && (len(c.rounds) < readingRounds || c.elapsed < readingSeconds):
		return
	default:
		if fed, reserves := s.muster(); len(fed) > 0 {
			c.read(now, r.Samples, fed)
			s.reseat(now, r, fed, reserves)
		}
	}
	c.rounds, c.elapsed = c.rounds[:0], 0
}

// read takes a reading, and learns what it can of the toll.
func (c *crowd) read(now time.Duration, samples int, fed []*worker) {
	var overhead float64
	for _, w := range fed {
		overhead += w.train.overhead
	}
	for _, w := range fed {
		const noise = 1e-3 // seconds
		w.weight = (w.train.overhead + noise) / (overhead/float64(len(fed)) + noise)
	}
	slices.Sort(c.rounds)
	round := c.rounds[len(c.rounds)/2]
	c.last = reading{len(fed), round, max(round-float64(samples)/summedSpeed(fed), 0)}
	c.readAt, c.waking = now, false
	c.count++

	// A change of under a fifth that promised no gain is lost in the noise.
	switch more := len(fed) - c.anchor.fed; {
	case more == 0 || c.anchor.fed == 0:
		c.anchor = c.last
	case c.moved || 5*max(more, -more) >= len(fed):
		c.toll, c.measured = max((c.last.outside-c.anchor.outside)/float64(more), 0), true
		c.anchor, c.fixed = c.last, max(c.last.outside-c.toll*float64(len(fed)), 0)
	}
	if unexplained := c.last.outside - c.fixed - c.toll*float64(len(fed)); unexplained > round/4 {
		c.measured = false // a link has got worse
	}
	switch c.moved = false; c.count % (2 * doubtEvery) {
	case doubtEvery:
		c.measured = false
	case 0:
		c.toll /= 4
	}
	if worst := c.last.outside / float64(len(fed)); !c.measured || c.toll > worst {
		c.toll = worst
	}
}
