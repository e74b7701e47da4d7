// Package recipe decides how a job is trained: its optimizer, rate, batch and length.
// It combines what was asked for, the model's defaults and what an earlier run began
// with into a [Plan], which is all that the run then reads.
package recipe

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/train/optim"
)

const version = 1

// These values of GlobalBatch are no count of samples.
const (
	// FleetBatch stands until the batch is picked from the workers that start the run.
	FleetBatch = -1
	// ProfileBatch makes each step the sum of its workers' quotas.
	ProfileBatch = 0
	// AutoBatch follows the fleet and the goal, from round to round.
	AutoBatch = -2
)

// AutoSteps, as LocalSteps, follows the fleet and its links, and may be synchronous.
const AutoSteps = -1

// A Goal is how long to train. At most one field is set.
type Goal struct {
	Steps    int64         `json:"steps,omitempty"`
	Epochs   float64       `json:"epochs,omitempty"`
	Duration time.Duration `json:"duration_ns,omitempty"`
}

// Choices are settings of training. A zero value is one that was not made.
type Choices struct {
	Goal
	LR          float64
	GlobalBatch int
	Optimizer   optim.Kind
	LocalSteps  int
}

// A Request is a command's word on how to train.
type Request struct {
	Spec      modelspec.Spec
	Seed      uint64
	EpochSize int64 // the samples in one pass over the data, if that is known
	ByProfile bool  // The schedule sets the global batch.
	Overlaps  bool  // The schedule lets workers take local steps while they wait for the link.

	// Repeatable says that the schedule or the codec was named, so nothing follows from timing.
	// CoarseCodec says that the codec is one that Muon's gradients do not bear.
	Repeatable, CoarseCodec bool

	Asked, Defaults Choices
}

// A Plan is what makes two commands the same job. It is kept in job.json and in
// every checkpoint.
type Plan struct {
	Version int `json:"version"`

	// ID stays with the run for life. Epoch is that of the coordinator that last took a
	// step in it, or 0.
	ID    string `json:"id"`
	Epoch int64  `json:"epoch"`

	Spec        modelspec.Spec `json:"spec"`
	Seed        uint64         `json:"seed,string"`
	Optimizer   optim.Kind     `json:"optimizer"`
	LR          float64        `json:"lr"` // It is 0 until swarm has chosen it, at the first round.
	GlobalBatch int            `json:"global_batch"`
	Goal                       // It may change on resuming, and so may LocalSteps.
	LocalSteps  int            `json:"local_steps,omitempty"` // 0 and 1 are synchronous.

	// BaseBatch is an AutoBatch where the steps are fixed. MaxEpochs, unless it is 0, ends
	// the run before its goal.
	BaseBatch int     `json:"base_batch,omitempty"`
	MaxEpochs float64 `json:"max_epochs,omitempty"`

	Overlaps bool `json:"-"` // as in the Request

	Diverged bool `json:"diverged,omitempty"` // LR may then change too.

	// WithOverwrite says that the run began with --overwrite, and Overwrote that there
	// was something in its folder to replace.
	WithOverwrite bool `json:"with_overwrite,omitempty"`
	Overwrote     bool `json:"overwrote,omitempty"`
}

// New returns the plan of a new run.
func (r Request) New() Plan {
	var p Plan
	c := r.choose()
	if r.fitted(c.Optimizer) {
		p.BaseBatch = r.Defaults.GlobalBatch
		p.MaxEpochs = usefulEpochs(float64(r.Spec.Layout().Len(engine.Trained)), float64(r.EpochSize)*float64(r.Spec.Format.Context))
	}
	return r.plan(p, c)
}

// Resume returns the plan that carries on from an earlier one, or says why it is
// another job. Choices that were left out keep the earlier values.
func (r Request) Resume(earlier Plan) (Plan, error) {
	if earlier.Version != version {
		return Plan{}, errors.New("was written by a newer swarm; use that one")
	}
	p := r.plan(earlier, Choices{earlier.Goal, earlier.LR, cmp.Or(earlier.GlobalBatch, r.Defaults.GlobalBatch), earlier.Optimizer, earlier.LocalSteps})
	if p.GlobalBatch == FleetBatch {
		p.GlobalBatch = cmp.Or(max(earlier.GlobalBatch, 0), FleetBatch)
	}
	if difference := earlier.diff(p); difference != "" {
		return p, fmt.Errorf("holds a different job: %s; give the same flags to resume it, another --out to start anew, or --overwrite to replace it", difference)
	}
	return p, nil
}

func (r Request) plan(earlier Plan, fallback Choices) Plan {
	p := Plan{
		Version: version, ID: cmp.Or(earlier.ID, rand.Text()), Epoch: earlier.Epoch, WithOverwrite: earlier.WithOverwrite, Overwrote: earlier.Overwrote,
		Spec: r.Spec, Seed: r.Seed, Optimizer: cmp.Or(r.Asked.Optimizer, fallback.Optimizer), Goal: cmp.Or(r.Asked.Goal, fallback.Goal),
		LR: cmp.Or(r.Asked.LR, fallback.LR), GlobalBatch: cmp.Or(r.Asked.GlobalBatch, fallback.GlobalBatch),
		LocalSteps: cmp.Or(r.Asked.LocalSteps, fallback.LocalSteps), BaseBatch: earlier.BaseBatch, MaxEpochs: earlier.MaxEpochs, Overlaps: r.Overlaps,
	}
	if r.Asked.Steps > 0 || r.Asked.Epochs > 0 { // What a command names, it gets.
		p.MaxEpochs = 0
	}
	if r.ByProfile {
		p.GlobalBatch = ProfileBatch
	}
	return p
}

// Repeats reports whether the request is for the very run that earlier describes,
// goal included.
func (r Request) Repeats(earlier Plan) bool {
	p, err := r.Resume(earlier)
	return err == nil && p.Goal == earlier.Goal
}

func (p Plan) diff(now Plan) string {
	differs := func(flag string, was, is any) string { return fmt.Sprintf("its --%s is %v, not %v", flag, was, is) }
	switch {
	case p.Spec.Diff(now.Spec) != "":
		return p.Spec.Diff(now.Spec)
	case p.Seed != now.Seed:
		return differs("seed", p.Seed, now.Seed)
	case p.Optimizer != now.Optimizer:
		return differs("optimizer", p.Optimizer, now.Optimizer)
	case p.LR != now.LR && p.LR != 0 && !p.Diverged:
		return differs("lr", p.LR, now.LR)
	case (p.GlobalBatch == ProfileBatch) != (now.GlobalBatch == ProfileBatch):
		return "only one of the two has --schedule profile, which sets the global batch"
	case p.GlobalBatch == AutoBatch && now.GlobalBatch != AutoBatch:
		return "swarm chooses its --global-batch"
	case p.GlobalBatch != now.GlobalBatch:
		return differs("global-batch", p.GlobalBatch, now.GlobalBatch)
	}
	return ""
}
