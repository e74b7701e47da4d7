package autocodec

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/round/schedule"
)

func TestPickPrefersExactnessAndDoesNotFlap(t *testing.T) {
	codecs := []compress.Codec{{Kind: compress.None}, {Kind: compress.FP16}, {Kind: compress.LowBit}}
	for _, c := range []struct {
		times       [3]time.Duration
		inUse, want int
	}{
		{[3]time.Duration{6, 4, 9}, 0, 0},      // a cable
		{[3]time.Duration{30, 15, 20}, 0, 1},   // a slower one
		{[3]time.Duration{900, 450, 30}, 0, 2}, // WiFi
		{[3]time.Duration{14, 8, 30}, 0, 0},    // on the edge, either stays
		{[3]time.Duration{14, 8, 30}, 1, 1},
	} {
		got := pick(codecs, codecs[c.inUse], 4, func(k compress.Codec) time.Duration { return c.times[min(k.Kind, 2)] })
		if got != codecs[c.want] {
			t.Errorf("%+v gives %v", c, got.Kind)
		}
	}
}

func TestDownlinkSuitsThoseWhomTheRoundWaitsFor(t *testing.T) {
	rule := Rule{Uplinks: []compress.Codec{exact, lowBit}, Downlinks: []compress.Codec{exact, lowBit}, Values: 1e6}
	link := func(nanosecondsPerByte float64) *Link {
		meter := Meter{rate: 1e9 / nanosecondsPerByte}
		return &Link{Up: meter, Down: meter}
	}
	for policy, want := range map[schedule.Policy]compress.Codec{schedule.Balanced: exact, schedule.Profile: lowBit} {
		sched, near, far := schedule.New(policy), link(0.1), link(1e4)
		sched.Join(1, schedule.Member{Tasks: schedule.Train, Speed: 100})
		sched.Join(2, schedule.Member{Tasks: schedule.Train, Speed: 100})
		got := rule.Choose(sched, 32, map[schedule.WorkerID]*Link{1: near, 2: far}, exact)
		if got != want || near.Uplink != exact || far.Uplink != lowBit {
			t.Errorf("%s: the downlink is %v, and the uplinks %v and %v", policy, got.Kind, near.Uplink.Kind, far.Uplink.Kind)
		}
	}
}

func TestCoarseGridIsOnlyForLocalStepsByMany(t *testing.T) {
	cost := func(task schedule.Task, workers float64) float64 {
		r := Job{Values: 1000, Muon: true, Workers: workers}.Rule(task)
		if !slices.Contains(r.Uplinks, coarse) || !slices.Contains(r.Downlinks, coarse) {
			return math.Inf(1)
		}
		return r.Costs[coarse]
	}
	if two, eight := cost(schedule.StepLocally, 2), cost(schedule.StepLocally, 8); two < 0.3 || eight > 0.1 {
		t.Errorf("it costs two workers %v, and eight %v", two, eight)
	}
	if !math.IsInf(cost(schedule.StepLocally, 1), 1) || !math.IsInf(cost(schedule.Train, 8), 1) {
		t.Error("it is offered to a lone worker, or for gradients")
	}
}
