package fleetsim

import (
	"math"
	"slices"
	"testing"

	"github.com/swarm/swarm/internal/job"
)

// The assumptions, which the page states too.
var (
	pi      = device{"Pi", 10, 8, 8}
	laptop  = device{"laptop", 100, 32, 1}
	desktop = device{"desktop", 300, 64, 1}
	server  = device{"server", 1000, 256, 1}
	mixed   = slices.Concat(many(20, pi), many(10, laptop), many(10, desktop), many(1, server))

	cable    = network{"cable", 940, 940, 0.0005}
	wifi     = network{"WiFi", 100, 0, 0.005}
	uplink   = network{"uplink", 10, 50, 0.03}
	networks = []network{cable, wifi, uplink}

	models = []string{"llama-small", "llama-medium"}
)

// A fleet settles for both this many rounds and seconds, and is then measured.
const settlingRounds, settlingSeconds, measuredRounds = 100, 60, 200

func many(n int, d device) []device { return slices.Repeat([]device{d}, n) }

// An outcome is a fleet's steady state.
type outcome struct {
	seconds, speed float64            // of a round; in samples per second
	ofSum          float64            // speed over the sum of the machines'
	working        map[device]float64 // how many have a part in the mean round
}

func simulate(net network, model string, batch int, devices []device) outcome {
	spec, err := job.Shape(job.Options{Model: model})
	if err != nil {
		panic(err)
	}
	f := newFleet(1, net, spec, batch, devices)
	settled := f.now + settlingSeconds
	for f.run(settlingRounds); f.now < settled; {
		f.run(1)
	}
	for _, m := range f.machines {
		m.shares = 0
	}
	o := outcome{seconds: f.run(measuredRounds), working: make(map[device]float64)}
	o.speed = float64(batch) / o.seconds
	var sum float64
	for _, m := range f.machines {
		sum += m.speed
		o.working[m.device] += float64(m.shares) / measuredRounds
	}
	o.ofSum = o.speed / sum
	return o
}

func TestMediumIsSharedEqually(t *testing.T) {
	c := new(clock)
	m := &medium{clock: c, rate: 100}
	var ends []float64
	end := func() { ends = append(ends, c.now) }
	m.send(300, end)
	c.after(1, func() { m.send(100, end) })
	for c.agenda.Len() > 0 {
		c.tick()
	}
	if !slices.Equal(ends, []float64{3, 4}) {
		t.Errorf("the transfers end at %v, want 3 and 4", ends)
	}
}

// By hand: 512 samples of 0.334 GFLOP at 300 GFLOP/s; 82 kB and 35 kB of samples
// at 10 Mbit/s; 82 kB at 50; a round trip; and 837k values coded four times and stepped.
func TestLoneMachineMatchesArithmetic(t *testing.T) {
	const want = 0.570 + 0.094 + 0.013 + 0.030 + 0.019
	if got := simulate(uplink, "llama-small", 512, many(1, desktop)).seconds; math.Abs(got-want) > 0.02*want {
		t.Errorf("a round takes %.3f s, want %.3f", got, want)
	}
}

// A fleet that stood everyone by would never be slower, so it must also gain where it can.
func TestMoreMachinesHelpWhereTheyCanAndCostLittleElsewhere(t *testing.T) {
	const trials = 0.93 // Trying the idle machines again costs some time.
	for _, c := range []struct {
		net       network
		batch     int
		few, more []device
		least     float64 // of the speed of the few
	}{
		{wifi, 32, many(1, server), mixed, trials},
		{uplink, 32, many(1, server), mixed, trials},
		{uplink, 512, many(1, server), mixed, trials},
		{uplink, 512, many(4, desktop), many(40, desktop), trials},
		{wifi, 512, many(1, desktop), many(40, desktop), 2.5},
		{wifi, 4096, many(1, server), mixed, 2.5},
		{cable, 4096, many(4, desktop), many(40, desktop), 3.5},
	} {
		few, more := simulate(c.net, "llama-small", c.batch, c.few), simulate(c.net, "llama-small", c.batch, c.more)
		if more.speed < c.least*few.speed {
			t.Errorf("%s, batch %d: %d machines do %.0f samples/s, and %d of them %.0f", c.net.name, c.batch, len(c.more), more.speed, len(c.few), few.speed)
		}
	}
}
