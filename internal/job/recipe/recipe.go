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
)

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
}

// A Request is a command's word on how to train.
type Request struct {
	Spec      modelspec.Spec
	Seed      uint64
	Optimizer optim.Kind
	ByProfile bool // The schedule sets the global batch.

	Asked, Defaults Choices
}

// A Plan is what makes two commands the same job. It is kept in job.json and in
// every checkpoint.
type Plan struct {
	Version int `json:"version"`

	// ID stays with the run for life. Epoch rises with each coordinator that takes it
	// over, and is kept from that coordinator's first step on.
	ID    string `json:"id"`
	Epoch int64  `json:"epoch"`

	Spec        modelspec.Spec `json:"spec"`
	Seed        uint64         `json:"seed,string"`
	Optimizer   optim.Kind     `json:"optimizer"`
	LR          float64        `json:"lr"`
	GlobalBatch int            `json:"global_batch"`
	Goal                       // It may change on resuming.

	Diverged bool `json:"diverged,omitempty"` // LR may then change too.

	// WithOverwrite says that the run began with --overwrite, and Overwrote that there
	// was something in its folder to replace.
	WithOverwrite bool `json:"with_overwrite,omitempty"`
	Overwrote     bool `json:"overwrote,omitempty"`
}

// New returns the plan of a new run.
func (r Request) New() Plan { return r.plan(Plan{}, r.Defaults) }

// Resume returns the plan that carries on from an earlier one, or says why it is
// another job. Choices that were left out keep the earlier values.
func (r Request) Resume(earlier Plan) (Plan, error) {
	if earlier.Version != version {
		return Plan{}, errors.New("was written by a newer swarm; use that one")
	}
	p := r.plan(earlier, Choices{earlier.Goal, earlier.LR, cmp.Or(earlier.GlobalBatch, r.Defaults.GlobalBatch)})
	if p.GlobalBatch == FleetBatch {
		p.GlobalBatch = cmp.Or(earlier.GlobalBatch, FleetBatch)
	}
	if difference := earlier.diff(p); difference != "" {
		return p, fmt.Errorf("holds a different job: %s; give the same flags to resume it, another --out to start anew, or --overwrite to replace it", difference)
	}
	return p, nil
}

func (r Request) plan(earlier Plan, fallback Choices) Plan {
	p := Plan{
		Version: version, ID: cmp.Or(earlier.ID, rand.Text()), Epoch: earlier.Epoch + 1, WithOverwrite: earlier.WithOverwrite, Overwrote: earlier.Overwrote,
		Spec: r.Spec, Seed: r.Seed, Optimizer: r.Optimizer, Goal: cmp.Or(r.Asked.Goal, fallback.Goal),
		LR: cmp.Or(r.Asked.LR, fallback.LR), GlobalBatch: cmp.Or(r.Asked.GlobalBatch, fallback.GlobalBatch),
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
	case p.LR != now.LR && !p.Diverged:
		return differs("lr", p.LR, now.LR)
	case (p.GlobalBatch == ProfileBatch) != (now.GlobalBatch == ProfileBatch):
		return "only one of the two has --schedule profile, which sets the global batch"
	case p.GlobalBatch != now.GlobalBatch:
		return differs("global-batch", p.GlobalBatch, now.GlobalBatch)
	}
	return ""
}
