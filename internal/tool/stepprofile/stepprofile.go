// Package stepprofile times training steps and generation, operation by
// operation, against what the machine could do at best.
package stepprofile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/roofline"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/profile"
)

const maxPeakTime = 400 * time.Millisecond

// Options say what to time.
type Options struct {
	Spec    modelspec.Spec
	Time    time.Duration // to keep timing, after a warm-up; at least one repeat is timed
	Threads int           // zero: what a worker would use

	// Training.
	GlobalBatch int // samples in a step; zero picks by the model
	Batch       int // samples in a forward pass; zero: the profile's, as memory allows
	Codec       compress.Codec
	Torch       bool
	Python      string
	Device      string // for Torch: "cpu", "cuda", "mps", or "auto" for what a worker would use

	// Generation, for a Llama.
	Generate             bool
	Folder, Tokenizer    string // with the model's weights, and its tokenizer; either may be ""
	PromptTokens, Tokens int

	Baseline *Baseline
	Log      zerolog.Logger
}

// A session is one run of the profiler on one machine.
type session struct {
	Options
	hardware profile.Hardware
	plan     profile.Plan
	report   *Report
}

// Run profiles this machine.
func Run(ctx context.Context, o Options) (*Report, error) {
	if err := o.Baseline.suits(o.Generate); err != nil {
		return nil, err
	}
	s := session{Options: o, hardware: profile.Detect(ctx)}
	s.plan = profile.SafeUse(s.hardware)
	if s.Torch && s.hardware.GPUProblem != "" {
		s.Log.Warn().Msg(s.hardware.GPUProblem)
	}
	s.Threads = cmp.Or(o.Threads, s.plan.Threads)
	s.report = &Report{
		Version: reportVersion, Machine: s.hardware.Name, HardwareID: s.hardware.ID(), Model: o.Spec.Name,
		Engine: "native", Device: "cpu (" + kernel.Name() + ")", Threads: s.Threads,
	}
	for _, t := range o.Spec.Layout() {
		s.report.Parameters += int64(t.Len())
	}
	s.report.CPUPeaks = roofline.Measure(s.Threads, s.plan.MemoryBudget, min(o.Time, maxPeakTime))
	s.report.Caches = roofline.MeasureCaches(s.Threads, s.plan.MemoryBudget, min(o.Time, maxPeakTime))
	s.report.Peaks = s.report.CPUPeaks

	run := s.train
	if o.Generate {
		run = s.generate
	}
	if err := run(ctx); errors.Is(err, context.Canceled) {
		return nil, errors.New("interrupted before the profile was done; a shorter --time ends sooner")
	} else if err != nil {
		return nil, err
	}
	if load := profile.ReadLoad(ctx, ""); load.Throttled || s.hardware.Throttling != "" {
		s.report.Notes = append(s.report.Notes, "the chip was throttled, so it can do better; swarm doctor says why")
	}
	if s.report.passesPeak() {
		s.report.Notes = append(s.report.Notes, "an efficiency shown as ? passed 100%, so that time or its peak is wrong; run this again when the machine is quiet, with no more --threads than it has cores")
	}
	o.Baseline.grade(s.report)
	return s.report, nil
}

// repeat runs work, which must fail once cancelled, for the session's time. It
// returns how often and how long.
func (s *session) repeat(work func() error) (n int, took time.Duration, err error) {
	for start := time.Now(); n == 0 || took < s.Time; n, took = n+1, time.Since(start) {
		if err := work(); err != nil {
			return 0, 0, err
		}
	}
	return n, max(took, time.Nanosecond), nil
}

// needs refuses, before anything is allocated, what the machine has no room for.
func (s *session) needs(allocated, mapped int64, remedy string) error {
	if s.plan.Fits(allocated, mapped) {
		return nil
	}
	return fmt.Errorf("profiling %s takes %s, and the memory budget is %s, as %s; %s, or %s", s.Spec.Name,
		humanize.IBytes(uint64(allocated+mapped)), humanize.IBytes(uint64(s.plan.MemoryBudget)), s.plan.MemoryLimit, remedy, s.plan.MemoryRemedy)
}
