package recipe

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/swarm/swarm/internal/compute/model/convnet"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/train/optim"
)

// epoch is the samples in a text of a megabyte.
const epoch = 15000

func smallLlama(asked Choices) Request {
	r := request
	r.Spec = modelspec.Spec{
		Llama:  &llama.Config{Vocab: 256, Width: 128, Layers: 4, Context: 64, Heads: 4, KVHeads: 4, HeadDim: 32, FeedForward: 352, Tied: true},
		Format: records.Format{Vocab: 256, Context: 64},
	}
	r.Asked, r.EpochSize, r.Overlaps = asked, epoch, true
	return r
}

func equals(n int, speed, overhead float64) (f Fleet) {
	for range n {
		f.Add(Worker{Speed: speed, Overhead: overhead}, true)
	}
	return f
}

func TestWhatIsNamedIsKeptAndTheRestIsChosen(t *testing.T) {
	type recipe struct {
		optimizer    optim.Kind
		batch, local int
	}
	for name, c := range map[string]struct {
		change func(*Request)
		want   recipe
	}{
		"nothing":        {func(*Request) {}, recipe{optim.Muon, AutoBatch, AutoSteps}},
		"a rate":         {func(r *Request) { r.Asked.LR = 1 }, recipe{optim.AdamW, 32, 1}},
		"Muon, its rate": {func(r *Request) { r.Asked.LR, r.Asked.Optimizer = 1, optim.Muon }, recipe{optim.Muon, AutoBatch, 1}},
		"a batch":        {func(r *Request) { r.Asked.GlobalBatch = 8 }, recipe{optim.Muon, 8, 1}},
		"a schedule":     {func(r *Request) { r.Repeatable = true }, recipe{optim.Muon, 32, 1}},
		"a coarse codec": {func(r *Request) { r.CoarseCodec = true }, recipe{optim.AdamW, 32, 1}},
		"a base":         {func(r *Request) { r.Spec.Base = "weights" }, recipe{optim.AdamW, 32, 1}},
		"local steps":    {func(r *Request) { r.Asked.LR, r.Asked.LocalSteps = 1, 4 }, recipe{optim.AdamW, 32, 4}},
	} {
		r := smallLlama(Choices{})
		c.change(&r)
		p := r.New()
		resumed, err := smallLlama(Choices{}).Resume(p)
		if got := (recipe{p.Optimizer, p.GlobalBatch, p.LocalSteps}); got != c.want {
			t.Errorf("with %s: %+v, want %+v", name, got, c.want)
		}
		if got := (recipe{resumed.Optimizer, resumed.GlobalBatch, resumed.LocalSteps}); err == nil && got != c.want {
			t.Errorf("with %s, it resumes as %+v", name, got)
		}
	}
}

func TestKindOfRoundFollowsTheLink(t *testing.T) {
	p := smallLlama(Choices{Goal: Goal{Duration: time.Minute}}).New()
	for name, c := range map[string]struct {
		sync, local Fleet
		want        bool
	}{
		"two cores on a cable":                 {equals(2, 200, 0.01), equals(2, 200, 0.01), false},
		"eight Pis on WiFi":                    {equals(8, 25, 2), equals(8, 25, 1.4), true},
		"one machine behind a slow link":       {equals(1, 200, 0.3), equals(1, 200, 0.2), true},
		"only a slow worker takes local steps": {equals(4, 200, 0.1), equals(1, 20, 0.1), false},
		"no worker takes local steps":          {equals(4, 200, 9), Fleet{}, false},
	} {
		if got := p.PrefersLocal(c.sync, c.local, epoch, false); got != c.want {
			t.Errorf("%s: local steps are preferred: %v", name, got)
		}
	}
}

// The losses are those of llama-small on Shakespeare, each at its best rate.
func TestWorthOrdersRunsAsTheirLossesDo(t *testing.T) {
	var last float64
	for _, run := range []struct {
		steps, batch int
		loss         float64
	}{{64, 256, 2.019}, {290, 12, 1.872}, {100, 128, 1.784}, {250, 32, 1.729}, {177, 56, 1.713}, {171, 96, 1.667}, {410, 40, 1.607}, {910, 18, 1.596}} {
		p := smallLlama(Choices{Goal: Goal{Steps: int64(run.steps)}, GlobalBatch: run.batch}).New()
		learnt := float64(run.steps*run.batch) * p.Worth(Shape{Batch: run.batch}, equals(1, 200, 0), epoch)
		if learnt <= last {
			t.Errorf("%+v is worth %.0f samples, and a worse run %.0f", run, learnt, last)
		}
		last = learnt
	}
}

func TestLongRunOnASlowLinkKeepsItsSteps(t *testing.T) {
	p, f := smallLlama(Choices{Goal: Goal{Duration: 10 * time.Minute}}).New(), equals(8, 25, 2)
	if steps := p.ExpectedSteps(p.Shape(Progress{}, f, false, 100*epoch), f, 100*epoch); steps < 150 || !p.PrefersLocal(f, f, 100*epoch, false) {
		t.Errorf("synchronous rounds would make %.0f steps, or are preferred", steps)
	}
}

func TestTeamLeavesOutOnlyThoseWhoHinder(t *testing.T) {
	p := smallLlama(Choices{Goal: Goal{Duration: time.Minute}}).New()
	desk, pi := Worker{Speed: 200, Overhead: 0.01}, Worker{Speed: 25, Overhead: 1}
	for name, c := range map[string]struct {
		workers []Worker
		left    []int
	}{
		"eight Pis":                 {slices.Repeat([]Worker{pi}, 8), nil},
		"an equal behind a link":    {[]Worker{desk, {Speed: 200, Overhead: 0.2}}, nil},
		"an equal behind a modem":   {[]Worker{{Speed: 200, Overhead: 20}, desk}, []int{0}},
		"a Pi behind a link":        {[]Worker{desk, desk, {Speed: 25, Overhead: 5}}, []int{2}},
		"one that was not measured": {[]Worker{desk, {Speed: 25, Overhead: 0.5, Guessed: true}}, nil},
	} {
		if team := p.Team(c.workers, epoch); !slices.Equal(team.Left, c.left) || (team.Gain > 1) != (c.left != nil) {
			t.Errorf("%s: the team is %+v", name, team)
		}
	}
	p.LocalSteps = 16
	if team := p.Team([]Worker{desk, {Speed: 1, Overhead: 100}}, epoch); len(team.Left) > 0 {
		t.Errorf("local steps that were asked for leave out %v", team.Left)
	}
}

func TestTeamIsCutToWhatASharedLinkCanFeed(t *testing.T) {
	p := smallLlama(Choices{Goal: Goal{Duration: 4 * time.Minute}}).New()
	crowd := slices.Repeat([]Worker{{Speed: 900, Overhead: 0.2, Intake: 90}}, 40) // The link feeds four.
	if team := p.Team(crowd, 1000*epoch); !team.Shared || len(team.Left) < 32 || len(team.Left) > 37 {
		t.Errorf("the team is %+v", team)
	}
}

func TestHeadStartCoversTheWaitAndEndsWithTheRun(t *testing.T) {
	p, f := smallLlama(Choices{Goal: Goal{Duration: time.Minute}}).New(), equals(8, 25, 1)
	p.LR = 1
	var g Progress
	var ahead []float32
	for !p.Reached(g, epoch) {
		s := p.Shape(g, f, true, epoch)
		var rates []float32
		g.Steps, rates = p.Rates(g, s, s.Pace(f), epoch)
		if len(ahead) >= len(rates) || !slices.EqualFunc(ahead, rates[:len(ahead)], func(a, b float32) bool { return math.Abs(float64(a-b)) < 0.02 }) {
			t.Fatalf("step %d has the rates %v, and its head start had %v", g.Step, rates, ahead)
		}
		if waits := f.Overhead - float64(len(ahead))*s.stepTime(f); g.Step > g.Steps/4 && waits > 0 {
			t.Errorf("before step %d, workers wait for %v s", g.Step, waits)
		}
		ahead = p.HeadStart(g, s, f, epoch)
		g = g.after(len(rates), s, s.Pace(f))
	}
	if len(ahead) > 0 || math.Abs(g.TrainSeconds-60) > 0.5 {
		t.Errorf("the run ends after %v s, with a head start of %v", g.TrainSeconds, ahead)
	}
}

func TestShapeFollowsTheBudgetAndTheFleet(t *testing.T) {
	shape := func(d time.Duration, f Fleet) Shape {
		return smallLlama(Choices{Goal: Goal{Duration: d}}).New().Shape(Progress{Step: 50, Steps: 100}, f, true, epoch)
	}
	one, longer := shape(36*time.Second, equals(1, 200, 0.02)), shape(144*time.Second, equals(1, 200, 0.02))
	if one.Batch != 15 || longer.Batch != 31 || one.Outer != 0 {
		t.Errorf("one worker gets %+v, and for four times as long %+v", one, longer)
	}
	pis, slower := shape(time.Minute, equals(8, 25, 1)), shape(time.Minute, equals(8, 25, 4))
	if pis.Batch < 4*8 || math.Abs(pis.Outer-0.6) > 1e-9 || math.Abs(float64(slower.LocalSteps-2*pis.LocalSteps)) > 1 {
		t.Errorf("eight get %+v, and on a link four times as slow %+v", pis, slower)
	}

	mixed := equals(8, 25, 0)
	if mixed.Add(Worker{Speed: 5000}, true); mixed.Workers > 1.1 {
		t.Errorf("a GPU beside eight Pis counts as %v workers", mixed.Workers)
	}
}

func TestLocalStepsEndWithTheRun(t *testing.T) {
	for _, goal := range []Goal{{Steps: 95}, {Epochs: 0.1}, {Duration: 10 * time.Second}, {Duration: 100 * time.Hour}} {
		p := smallLlama(Choices{Goal: goal}).New()
		p.LR = 1
		g, shape, last := Progress{}, Shape{Batch: 16, LocalSteps: 30}, float32(0)
		for !p.Reached(g, epoch) {
			steps, rates := p.Rates(g, shape, 0.1, epoch)
			n := int64(len(rates))
			g = Progress{Step: g.Step + n, Steps: steps, Samples: g.Samples + 16*n, TrainSeconds: g.TrainSeconds + 0.1*float64(n)}
			last = rates[n-1]
		}
		// The last goal is cut short, at the passes that the text bears.
		want := map[Goal]int64{{Steps: 95}: 95, {Epochs: 0.1}: 94, {Duration: 10 * time.Second}: 100}[goal]
		if want == 0 {
			want = int64(math.Ceil(p.MaxEpochs * epoch / 16))
		}
		if g.Step != want || last > 0.01 || p.MaxEpochs > 12 {
			t.Errorf("%+v ends after %d steps, want %d, at rate %v", goal, g.Step, want, last)
		}
	}
}

func TestAConvnetsRateFollowsItsPicturesOnlyUnderMuon(t *testing.T) {
	for _, c := range []struct {
		pictures    int64
		asked, want Choices
	}{
		{300, Choices{}, Choices{Optimizer: optim.Muon, LR: 0.02}},
		{60000, Choices{}, Choices{Optimizer: optim.Muon, LR: 0.004}},
		{300, Choices{Optimizer: optim.AdamW}, Choices{Optimizer: optim.AdamW, LR: 0.002}},
		{300, Choices{LR: 0.001}, Choices{Optimizer: optim.AdamW, LR: 0.001}},
	} {
		r := Request{Spec: modelspec.Spec{Convnet: new(convnet.Config)}, EpochSize: c.pictures, Asked: c.asked, Defaults: Choices{LR: 0.002, GlobalBatch: 32}}
		if p := r.New(); p.Optimizer != c.want.Optimizer || p.LR != c.want.LR || p.GlobalBatch != 32 || p.MayStepLocally() {
			t.Errorf("%d pictures and %+v give %+v", c.pictures, c.asked, p)
		}
	}
}
