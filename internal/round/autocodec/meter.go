package autocodec

import (
	"cmp"
	"math"
	"time"

	"github.com/swarm/swarm/compress"
)

const (
	// A transfer of bulkBytes, or one that takes longTransfer, shows a link's real
	// rate. Any other may fit a router's burst allowance, or be mostly latency.
	bulkBytes    = 256 << 10
	longTransfer = 20 * time.Millisecond

	// Such a transfer is believed over smaller ones for this many times its own
	// length, so that finding a link still slow costs a hundredth of the time.
	ceilingLasts = 100

	// These rates are in bytes per second.
	unmeasuredRate = 10e6
	slowRate       = 30e6  // Below it, packing samples pays.
	ampleRate      = 125e6 // At it, auto has left lowbit behind.
)

// A Link is what is known of one worker's link. The zero value is unmeasured.
type Link struct {
	Up, Down  Meter
	RoundTrip time.Duration
	Uplink    compress.Codec // in use
}

// ObserveUpload takes in a transfer from the worker. Until its first large one, the
// link is taken to be symmetric, since the first snapshot has timed the other way.
func (l *Link) ObserveUpload(now time.Duration, bytes int64, took time.Duration) {
	l.Up = l.up()
	l.Up.Observe(now, bytes, took)
}

// Ease takes the link to have become that many times as fast, since others have left it.
// Its next transfers correct that if it is wrong.
func (l *Link) Ease(times float64) {
	l.Up, l.Down = Meter{rate: times * l.Up.rate}, Meter{rate: times * l.Down.rate}
}

func (l *Link) up() Meter { return cmp.Or(l.Up, l.Down) }

// A Meter follows one direction of a link, by the time that transfers add to
// rounds. That includes latency, so it errs slow, the safe side for a codec.
type Meter struct {
	rate    float64
	ceiling ceiling
}

// A ceiling is the rate of the last transfer that was large enough to believe.
// Smaller transfers cannot raise the estimate past it while it lasts.
type ceiling struct {
	bytes int64
	rate  float64
	until time.Duration
}

// Observe takes in a transfer that ended at now.
func (m *Meter) Observe(now time.Duration, bytes int64, took time.Duration) {
	if bytes == 0 {
		return
	}
	took = max(took, 20*time.Microsecond)
	rate, capped := float64(bytes)/took.Seconds(), now < m.ceiling.until
	switch {
	case bytes >= bulkBytes || capped && 4*bytes >= 3*m.ceiling.bytes || !capped && took >= longTransfer:
		if rate < m.rate && rate > m.ceiling.rate/2 && m.ceiling.rate < m.rate/4 {
			m.rate = rate // The link is as slow as it last proved, and small transfers had hidden that.
		}
		m.ceiling = ceiling{bytes, rate, now + ceilingLasts*took}
	case took < longTransfer && rate < m.rate:
		// This is too small to tell. A fast link that was timed in a bad moment gets
		// the benefit of the doubt, or it would never again be sent enough to be timed.
		if m.Slow() || m.rate >= ampleRate || capped {
			return
		}
		rate = 2 * m.rate
	case capped:
		rate = min(rate, m.ceiling.rate)
	}
	// One stall, of a laptop's lid or of the link, at most halves the estimate.
	m.rate = math.Sqrt(max(rate, m.rate/4) * cmp.Or(m.rate, rate))
}

// Rate returns the estimate in bytes per second, or 0 before the first transfer.
func (m Meter) Rate() float64 { return m.rate }

// Time predicts how long a transfer takes.
func (m Meter) Time(bytes int64) time.Duration {
	return time.Duration(min(float64(bytes)/cmp.Or(m.rate, unmeasuredRate), 1e6) * float64(time.Second))
}

// Slow reports whether compressing samples for this link takes less time than it saves.
func (m Meter) Slow() bool { return m.rate < slowRate }
