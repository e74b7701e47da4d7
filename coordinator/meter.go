package coordinator

import (
	"cmp"
	"math"
	"time"
)

const (
	// A transfer of bulkBytes shows a link's real rate. A smaller one may fit a
	// router's burst allowance, or be mostly latency.
	bulkBytes = 256 << 10

	// A bulk transfer is believed over small ones for this many times its own
	// length, so that finding a link still slow costs a hundredth of the time.
	bulkTrust = 100

	unmeasuredRate = 10e6  // bytes per second
	packingRate    = 30e6  // below which packing samples pays
	ampleRate      = 125e6 // at which auto has left lowbit behind
)

// A meter follows one direction of a link, by the time that transfers add to
// rounds. That includes latency, so it errs slow, the safe side for a codec.
type meter struct {
	rate      float64 // bytes per second; 0 until measured
	bulkRate  float64
	bulkUntil time.Duration
}

func (m *meter) observe(now time.Duration, bytes int64, took time.Duration) {
	took = max(took, 20*time.Microsecond)
	rate := float64(bytes) / took.Seconds()
	switch {
	case bytes == 0:
		return
	case bytes >= bulkBytes:
		m.bulkRate, m.bulkUntil = rate, now+bulkTrust*took
	case took < 20*time.Millisecond && rate < m.rate:
		// Too small to tell. A fast link that was timed in a bad moment gets the
		// benefit of the doubt, or it would never again be sent enough to be timed.
		if m.slow() || m.rate >= ampleRate || now < m.bulkUntil {
			return
		}
		rate = 2 * m.rate
	case now < m.bulkUntil:
		rate = min(rate, m.bulkRate)
	}
	// One stall, of a laptop's lid or of the link, at most halves the estimate.
	m.rate = math.Sqrt(max(rate, m.rate/4) * cmp.Or(m.rate, rate))
}

func (m meter) time(bytes int64) time.Duration {
	return time.Duration(min(float64(bytes)/cmp.Or(m.rate, unmeasuredRate), 1e6) * float64(time.Second))
}

func (m meter) slow() bool { return m.rate < packingRate }
