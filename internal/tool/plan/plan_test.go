package plan

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/swarm/swarm/coordinator"
)

var text = []byte(strings.Repeat("The quick brown fox jumps over the lazy dog. ", 2000))

// on returns the options of a job on --profiles, and on --link unless that is "".
func on(t testing.TB, job coordinator.Config, profiles, link string) Options {
	t.Helper()
	o := Options{Job: job}
	for group := range strings.FieldsSeq(profiles) {
		g, err := ParseGroup(group)
		if err != nil {
			t.Fatal(err)
		}
		o.Groups = append(o.Groups, g)
	}
	if link != "" {
		var err error
		o.Link, err = ParseLink(link)
		if err != nil {
			t.Fatal(err)
		}
	}
	return o
}

// mustMake returns the plan, and its text.
func mustMake(t testing.TB, o Options) (*Report, string) {
	t.Helper()
	r, err := Make(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	return r, written(t, r)
}

func written(t testing.TB, r *Report) string {
	t.Helper()
	var words strings.Builder
	_, err := json.Marshal(r) // JSON refuses a number that is not finite.
	if err := errors.Join(err, r.WriteText(&words)); err != nil {
		t.Fatal(err)
	}
	return words.String()
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(got >= want*(1-tolerance) && got <= want*(1+tolerance)) {
		t.Errorf("%s: got %.4g, want within %g%% of %.4g", what, got, 100*tolerance, want)
	}
}

func says(t *testing.T, words string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(words, want) {
			t.Errorf("the plan does not say %q:\n%s", want, words)
		}
	}
}

// synchronous is a job of 300 steps of that batch, with AdamW.
func synchronous(batch int) coordinator.Config {
	return coordinator.Config{Steps: 300, GlobalBatch: batch, LR: 2e-3}
}

func TestTimeFollowsFromAGivenSpeed(t *testing.T) {
	r, words := mustMake(t, on(t, synchronous(256), "laptop:speed=100", ""))
	near(t, "the training time", r.TrainSeconds, 300*256/100, 0.03)
	near(t, "the whole time", r.Seconds, r.StartSeconds+r.TrainSeconds+r.EvalSeconds, 0)
	if !r.Fits || r.Steps != 300 || r.Samples != 300*256 || r.EndsBy != BySteps || r.Alone != nil || len(r.Measured) > 0 || strings.Contains(words, "guess") {
		t.Errorf("got %+v:\n%s", r.Forecast, words)
	}
	near(t, "the gain from one more", r.Upgrades[0].TimesSooner, 2, 0.1)
	says(t, words, "100 samples/s (given)", "adamw", "synchronous rounds")
}

func TestProfilesAreCalledGuesses(t *testing.T) {
	r, words := mustMake(t, on(t, coordinator.Config{Duration: 10 * time.Minute}, "8xrpi4", "20mbit"))
	headline, _, _ := strings.Cut(words, "\n")
	says(t, headline, "of 8 workers", "guess")
	says(t, words, "(guessed)", "20 Mbit/s")
	near(t, "the training time", r.TrainSeconds, 600, 0.1)
	if r.EndsBy != ByDuration || r.Alone.TimesSooner < 1 || r.Alone.TimesSooner > 8 || len(r.Measured) > 0 {
		t.Errorf("it ends by %s, %.2f times sooner than one Pi, and has measured %q", r.EndsBy, r.Alone.TimesSooner, r.Measured)
	}
}

func TestLimits(t *testing.T) {
	exact, even := synchronous(32), synchronous(256)
	exact.Compress, even.Schedule = "none", "even"
	for _, c := range []struct {
		job            coordinator.Config
		profiles, link string
		kind           LimitKind
		says           string
	}{
		{synchronous(512), "2xrpi4", "", CoresLimit, "computing takes"},
		{exact, "laptop", "20mbit", LinkLimit, "transfers"},
		{even, "desktop rpi3", "", CoresLimit, "slowest worker"},
		{coordinator.Config{Steps: 300, GlobalBatch: 8}, "server", "100gbit", CoordinatorLimit, "wait for it"},
		{coordinator.Config{Steps: 300, GlobalBatch: 1, LocalSteps: 50}, "rpi4", "", StepsLimit, "however small"},
	} {
		r, _ := mustMake(t, on(t, c.job, c.profiles, c.link))
		if r.Limit.Kind != c.kind || !strings.Contains(r.Limit.Text, c.says) {
			t.Errorf("%s: got %+v, want %s and %q", c.profiles, r.Limit, c.kind, c.says)
		}
	}
}

func TestVerySlowMachineDoesNotHelp(t *testing.T) {
	r, words := mustMake(t, on(t, synchronous(32), "laptop rpi3:speed=0.5", ""))
	if fast, slow := r.Workers[0], r.Workers[1]; fast.Working != 1 || slow.Working != 0 || slow.Share > 0.01 || slow.Reason == "" {
		t.Errorf("the workers are %+v", r.Workers)
	}
	near(t, "the gain over the laptop alone", r.Alone.TimesSooner, 1, 0.05)
	says(t, words, "with 1 of 2 workers", "standing by")
}

func TestWorkerBesideTheCoordinatorIsSparedTheLink(t *testing.T) {
	behind, _ := mustMake(t, on(t, synchronous(32), "laptop", "1mbit"))
	beside, _ := mustMake(t, on(t, synchronous(32), "laptop:link=local", "1mbit"))
	if beside.Seconds > behind.Seconds/5 {
		t.Errorf("it takes %.0f s beside the coordinator, and %.0f s behind the link", beside.Seconds, behind.Seconds)
	}
}

func TestMemory(t *testing.T) {
	job := coordinator.Config{Model: "llama-medium", Steps: 20}
	r, words := mustMake(t, on(t, job, "2xrpi4:memory=32MiB", ""))
	if m := r.Workers[0].Memory; r.Fits || r.Forecast != nil || m.Fits || m.Bytes <= m.BudgetBytes {
		t.Errorf("got %+v and %+v", r, m)
	}
	says(t, words, "does not fit the memory of any worker", "may use 32 MiB")

	r, words = mustMake(t, on(t, job, "rpi4:memory=32MiB laptop", ""))
	if !r.Fits || r.Workers[0].Share != 0 || r.Workers[1].Share != 1 {
		t.Errorf("the workers are %+v", r.Workers)
	}
	says(t, words, "cannot join")

	job.LocalSteps = 10
	r, words = mustMake(t, on(t, job, "rpi4:memory=200MiB", ""))
	if m := r.Workers[0].Memory; !m.Fits || m.Bytes > m.BudgetBytes || m.LocalStepsNeedBytes <= m.BudgetBytes || r.Recipe.LocalSteps != 1 {
		t.Errorf("got %+v and %+v", m, r.Recipe)
	}
	says(t, words, "local steps would need")
}

func TestDataIsCounted(t *testing.T) {
	r, _ := mustMake(t, on(t, coordinator.Config{Text: text, Epochs: 2}, "laptop", ""))
	near(t, "the passes", r.Epochs, 2, 0.05)
	capped, words := mustMake(t, on(t, coordinator.Config{Text: text, Duration: time.Hour}, "laptop", ""))
	if r.EndsBy != ByEpochs || capped.EndsBy != ByEpochCap || capped.TrainSeconds > 600 {
		t.Errorf("they end by %s and by %s, the second after %.0f s", r.EndsBy, capped.EndsBy, capped.TrainSeconds)
	}
	says(t, words, "memorise", "The data has")
}

func TestThisMachineIsMeasuredOnce(t *testing.T) {
	r, words := mustMake(t, on(t, coordinator.Config{Model: "llama-tiny", Steps: 20}, "this:cores=1 2xthis:cores=1/8", ""))
	whole, part := r.Workers[0], r.Workers[1]
	if whole.SpeedSource != Measured || part.SpeedSource != Scaled {
		t.Errorf("the speeds are %s and %s", whole.SpeedSource, part.SpeedSource)
	}
	near(t, "an eighth of a core", part.SamplesPerSecond, whole.SamplesPerSecond/8, 1e-9)
	says(t, words, "this machine now computes", "The coordinator is this machine")
}

func TestLargeModelIsTimedOnASlice(t *testing.T) {
	p, err := newPlanner(t.Context(), on(t, coordinator.Config{Model: "llama-medium", Layers: 64}, "server", ""))
	if err != nil {
		t.Fatal(err)
	}
	slice := p.work.slice()
	if slice.sampleOps > sliceOps || slice.sampleOps < sliceOps/4 || p.work.spec.Llama.Layers != 64 {
		t.Errorf("the slice has %.3g operations of %.3g, and left the model %d layers", slice.sampleOps, p.work.sampleOps, p.work.spec.Llama.Layers)
	}
}

func TestOnlyTheFastestKindsAreCompared(t *testing.T) {
	r, words := mustMake(t, on(t, coordinator.Config{Steps: 5}, "rpi3 rpi4 unknown laptop-light laptop desktop server server", ""))
	tried := func(name string) bool {
		return slices.ContainsFunc(r.Upgrades, func(u Upgrade) bool { return u.Worker == name })
	}
	if len(r.Upgrades) != maxKinds+len(linkFactors) || tried("rpi3") || !tried("rpi4") {
		t.Errorf("the upgrades are %+v", r.Upgrades)
	}
	says(t, words, "fastest kinds")
}

func TestLargestJobIsAnswered(t *testing.T) {
	r, _ := mustMake(t, on(t, coordinator.Config{Model: "mlp", GlobalBatch: 1 << 24, Steps: 100_000}, "laptop", ""))
	if r.Samples != 100_000<<24 {
		t.Errorf("it has %d samples", r.Samples)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		job            coordinator.Config
		profiles, want string
	}{
		{coordinator.Config{}, "512xrpi4 laptop", "up to 512"},
		{coordinator.Config{MinWorkers: 3}, "2xrpi4", "never start"},
		{coordinator.Config{MinWorkers: 2}, "rpi4 rpi4:memory=1MiB", "never start"},
		{coordinator.Config{Epochs: 1}, "rpi4", "give --data"},
		{coordinator.Config{Model: "torch", Steps: 1}, "rpi4", "--http"},
		{coordinator.Config{}, "this:cores=1024", "give such a worker speed="},
	} {
		if _, err := Make(t.Context(), on(t, c.job, c.profiles, "")); !errors.As(err, new(OptionError)) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.profiles, err, c.want)
		}
	}
	if _, err := Make(t.Context(), on(t, synchronous(1<<24), "rpi3:speed=0.0001", "")); err == nil || !strings.Contains(err.Error(), "out of the fleet's reach") {
		t.Errorf("rounds of millennia gave %v", err)
	}
}
