package coordinator

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/internal/watch/status"
)

const (
	planVersion = 1

	// A resumed run has met --min-workers once. It waits this long for them to
	// come back, and for their engines, and then goes on with whoever has.
	returnWait = 10 * time.Second
)

// A plan is what makes two commands the same job. It is kept in job.json and in
// every checkpoint.
type plan struct {
	Version     int            `json:"version"`
	Spec        modelspec.Spec `json:"spec"`
	Seed        uint64         `json:"seed,string"`
	Optimizer   optim.Kind     `json:"optimizer"`
	LR          float64        `json:"lr"`
	GlobalBatch int            `json:"global_batch"` // 0 under --schedule profile, and Fleet until it is picked

	// The goal, which may change on resuming.
	Steps    int64         `json:"steps,omitempty"`
	Epochs   float64       `json:"epochs,omitempty"`
	Duration time.Duration `json:"duration_ns,omitempty"`

	Diverged bool `json:"diverged,omitempty"` // so LR may change too
}

// progress is how far the job has come.
type progress struct {
	Step         int64   `json:"step"`
	Steps        int64   `json:"steps"`    // to go to; it moves if the goal is in time or samples
	Batch        int     `json:"batch"`    // of the latest round
	Position     int64   `json:"position"` // in the stream of samples
	Samples      int64   `json:"samples"`
	Loss         float64 `json:"loss"`
	Rate         float64 `json:"rate"`
	TrainSeconds float64 `json:"train_seconds"`

	Traffic status.Traffic   `json:"traffic"` // Up and Down leave out this process's
	Counts  map[string]int64 `json:"counts"`
}

// makePlan combines the flags with what the folder's earlier run did, if it had
// one. Flags that are left out keep that run's values.
func (r *run) makePlan(earlier *plan) (plan, error) {
	d := r.job.Defaults
	base := plan{LR: d.LR, GlobalBatch: d.GlobalBatch, Steps: d.Steps, Epochs: d.Epochs}
	if earlier != nil {
		base = *earlier
	}
	p := plan{
		Version: planVersion, Spec: r.job.Spec, Seed: r.Seed, Optimizer: r.optimizer,
		LR: cmp.Or(r.LR, base.LR), GlobalBatch: cmp.Or(r.GlobalBatch, base.GlobalBatch, d.GlobalBatch),
		Steps: r.Steps, Epochs: r.Epochs, Duration: r.Duration,
	}
	if p.Steps == 0 && p.Epochs == 0 && p.Duration == 0 {
		p.Steps, p.Epochs, p.Duration = base.Steps, base.Epochs, base.Duration
	}
	if r.policy == schedule.Profile {
		p.GlobalBatch = 0
	}
	if earlier == nil {
		return p, nil
	}
	if earlier.Version != planVersion {
		return p, fmt.Errorf("%s was written by a newer swarm; use that one", r.dir.Root)
	}
	if p.GlobalBatch == Fleet {
		p.GlobalBatch = cmp.Or(earlier.GlobalBatch, Fleet)
	}
	if difference := earlier.diff(p); difference != "" {
		return p, fmt.Errorf("%s holds a different job: %s; give the same flags to resume it, or another --out to start anew", r.dir.Root, difference)
	}
	return p, nil
}

func (p plan) diff(now plan) string {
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
	case (p.GlobalBatch == 0) != (now.GlobalBatch == 0):
		return "only one of the two has --schedule profile, which sets the global batch"
	case p.GlobalBatch != now.GlobalBatch:
		return differs("global-batch", p.GlobalBatch, now.GlobalBatch)
	}
	return ""
}

// start reports whether training has begun, and begins it if enough workers hold
// the weights.
func (r *run) start() bool {
	if r.started {
		return true
	}
	building := func(p *peer) bool { return p.legacy == nil && p.ready == nil && !p.silent && p.aside == "" }
	waited := r.resumed && r.now() > returnWait && r.countPeers(building) == 0
	if n := r.countPeers((*peer).holdsWeights); n == 0 || n < r.MinWorkers && !waited {
		return false
	}
	if r.started = true; r.Started != nil {
		r.Started()
	}
	r.chooseCodecs()
	if r.plan.GlobalBatch == Fleet {
		r.plan.GlobalBatch = max(r.sched.FleetBatch(), r.job.Defaults.GlobalBatch)
		r.notef("the global batch is %d, which uses every worker", r.plan.GlobalBatch)
	}
	if least := r.shape.Load().description.MinBatch; r.plan.GlobalBatch > 0 && r.plan.GlobalBatch < least {
		r.fail(configErrorf("--global-batch is %d, and this model's batch statistics need at least %d", r.plan.GlobalBatch, least))
		return false
	}
	if err := r.dir.WriteJSON(rundir.Job, r.plan); err != nil {
		r.refused(countFailedSave, "cannot write %s: %v", rundir.Job, err)
	}
	r.saver.last = r.now()
	r.reviewWaiting()
	for _, p := range r.peers {
		r.feed(p)
	}
	return true
}

// retarget turns the goal into steps, before a step of that many samples and
// seconds. A goal in time or in samples follows the fleet's pace.
func (r *run) retarget(samples int64, seconds float64) {
	g := &r.progress
	var left float64 // steps, this one included
	switch p := r.plan; {
	case p.Duration > 0:
		left = math.Round((p.Duration.Seconds() - g.TrainSeconds) / cmp.Or(r.history.pace, seconds))
	case p.Epochs > 0:
		left = math.Ceil((r.epochSamples() - float64(g.Samples)) / float64(samples))
	default:
		g.Steps = p.Steps
		return
	}
	g.Steps = min(g.Step+int64(min(max(left, 1), maxSteps)), maxSteps)
}

func (r *run) epochSamples() float64 {
	return math.Ceil(r.plan.Epochs * float64(r.shape.Load().train.Len()))
}

func (r *run) reachedGoal() bool {
	switch p, g := r.plan, r.progress; {
	case p.Duration > 0:
		return g.Step > 0 && g.Step >= g.Steps
	case p.Epochs > 0:
		return float64(g.Samples) >= r.epochSamples()
	default:
		return g.Step >= p.Steps
	}
}
