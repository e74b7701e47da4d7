package run

import (
	"sync"
	"time"
)

const (
	clockReadEvery = 100 * time.Millisecond

	// A longer gap between two readings means that the process was not running.
	longestAwakeGap = time.Second
)

// A clock counts only the time in which this process runs. So a coordinator that was
// stopped, or whose machine slept, charges that time to no worker and to no budget.
// It is safe for concurrent use.
type clock struct {
	mu     sync.Mutex
	read   time.Time
	now    time.Duration
	wokeAt time.Duration
	slept  bool // since hasSlept was last called
}

// newClock starts above zero, which stands for no time at all.
func newClock() *clock { return &clock{read: time.Now(), now: 1} }

// watch reads the clock until done, so that a gap in the readings can only be sleep.
func (c *clock) watch(done <-chan struct{}) {
	for ticks := time.Tick(clockReadEvery); ; {
		select {
		case <-ticks:
			c.Now()
		case <-done:
			return
		}
	}
}

// Now returns how long the process has run since the clock was made.
func (c *clock) Now() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	read := time.Now()
	if gap := read.Sub(c.read); gap > longestAwakeGap {
		c.wokeAt, c.slept = c.now, true
	} else {
		c.now += gap
	}
	c.read = read
	return c.now
}

// awakeFor returns the time since the process last slept.
func (c *clock) awakeFor() time.Duration {
	now := c.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	return now - c.wokeAt
}

// hasSlept reports whether the process has slept since the last call.
func (c *clock) hasSlept() bool {
	c.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	slept := c.slept
	c.slept = false
	return slept
}
