package autocodec

import (
	"testing"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/round/schedule"
)

func TestMeterIsNotFooledByBurstsAndFollowsChange(t *testing.T) {
	var m Meter
	now := time.Second
	steady := func(bytes int64, took time.Duration, lowest, highest float64) {
		t.Helper()
		for range 16 {
			m.Observe(now, bytes, took)
		}
		if m.rate < lowest || m.rate > highest {
			t.Errorf("after %d bytes in %v the rate is %g", bytes, took, m.rate)
		}
	}
	steady(2.5e6, time.Second, 2.4e6, 2.6e6)
	steady(80e3, time.Millisecond, 2.4e6, 2.6e6)   // within a router's burst
	steady(100, 5*time.Millisecond, 2.4e6, 2.6e6)  // all latency
	steady(80e3, 400*time.Millisecond, 19e4, 21e4) // it has faded
	now += time.Hour
	steady(80e3, time.Millisecond, 70e6, 90e6) // and has been plugged in

	steady(500e3, 10*time.Millisecond, 49e6, 51e6) // a bad moment
	steady(20e3, 3*time.Millisecond, 49e6, 51e6)
	now += time.Minute
	steady(20e3, 3*time.Millisecond, 100e6, 200e6) // is not held against it for good
}

var autoCodecs = Auto(Gradients, 0).Uplinks

// trainOver returns how long 3,000 steps take over a link whose router passes the
// first 16 kB of a transfer at once, and the share of transfers that were lowbit.
func trainOver(bytesPerSecond float64, values int, codecs []compress.Codec) (total time.Duration, lowbit float64) {
	const steps, batch, compute, burst = 3000, 32, 30 * time.Millisecond, 16 << 10
	takes := func(bytes int64) time.Duration {
		return 50*time.Microsecond + time.Duration(float64(max(bytes-burst, 0))/bytesPerSecond*float64(time.Second))
	}
	rule, sched, link := Rule{Uplinks: codecs, Downlinks: codecs, Values: values}, schedule.New(schedule.Balanced), new(Link)
	sched.Join(1, schedule.Member{Tasks: schedule.Train, Speed: batch / compute.Seconds()})
	link.Down.Observe(0, 4*int64(values), takes(4*int64(values)))

	downlink := codecs[0]
	for range steps {
		downlink = rule.Choose(sched, batch, map[schedule.WorkerID]*Link{1: link}, downlink)
		up, down := link.Uplink.Estimate(values), downlink.Estimate(values)
		total += compute + takes(up) + takes(down)
		link.ObserveUpload(total, up, takes(up))
		link.Down.Observe(total, down, takes(down))
		for _, used := range []compress.Codec{link.Uplink, downlink} {
			if used.Kind == compress.LowBit {
				lowbit += 0.5 / steps
			}
		}
	}
	return total, lowbit
}

func TestAutoFollowsASteadyLink(t *testing.T) {
	for _, values := range []int{30_000, 117_000, 235_000, 837_000} {
		for _, mbit := range []float64{2, 20} {
			auto, _ := trainOver(mbit*1e6/8, values, autoCodecs)
			lowbit, _ := trainOver(mbit*1e6/8, values, autoCodecs[2:])
			if ratio := auto.Seconds() / lowbit.Seconds(); ratio > 1.05 {
				t.Errorf("%d values at %v Mbit/s: auto takes %.2f times as long as lowbit", values, mbit, ratio)
			}
		}
		if _, lowbit := trainOver(1e9, values, autoCodecs); lowbit > 0 {
			t.Errorf("%d values at 8 Gbit/s: %.2f of the transfers are lowbit", values, lowbit)
		}
	}
}
