package run

import (
	"bytes"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/proto/fingerprint"
	"github.com/swarm/swarm/internal/store"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
)

// A checkpoint is taken every twentieth of the time trained so far, within these
// bounds, which spares an SD card on a long run. Saving gets at most one part in
// saveShare of the time.
const (
	minSaveGap = 20 * time.Second
	maxSaveGap = 10 * time.Minute
	saveShare  = 30
)

// saved is a checkpoint's state, beside the model's sections.
type saved struct {
	Plan       recipe.Plan            `json:"plan"`
	Progress   savedProgress          `json:"progress"`
	Health     health                 `json:"health"`
	Averaging  bool                   `json:"averaging,omitempty"` // see learner.Model
	Engine     engine.Description     `json:"engine"`
	Script     *fingerprint.Script    `json:"script,omitempty"`
	Frozen     []byte                 `json:"frozen,omitempty"` // the hash of the frozen tensors
	Workers    []status.WorkerSummary `json:"workers"`
	LastEval   *status.Evaluation     `json:"last_evaluation,omitempty"`
	FailedEval int64                  `json:"failed_evaluation,omitempty"` // its step
	FirstEval  *status.Evaluation     `json:"first_evaluation,omitempty"`
	Misses     int                    `json:"evaluations_since_best,omitempty"`
}

type savedProgress struct {
	recipe.Progress
	Traffic status.Traffic   `json:"traffic"`
	Counts  map[string]int64 `json:"counts"`
}

// A saver is the state of the run's writing.
type saver struct {
	claimed bool     // The store has been told that the folder is this run's.
	peers   []string // as peers.json has them
	names   []byte   // for names.json

	paused   bool          // A restart is to find the run paused.
	eventsAt time.Duration // when events.json was last written

	// These are of the last checkpoint that was begun.
	lastStep        int64
	lastBegan, took time.Duration
	pending         *pendingSave // It is nil once that has ended.
}

// A pendingSave is a checkpoint on its way to disk.
type pendingSave struct {
	step    int64
	began   time.Duration
	replies []chan<- error // to those who asked for it
}

// due reports whether it is time for a checkpoint, after that much training.
func (s *saver) due(now, trained time.Duration) bool {
	return s.pending == nil && now-s.lastBegan >= max(min(max(trained/20, minSaveGap), maxSaveGap), saveShare*s.took)
}

// claim lets the store change the folder. A run does that only once it has something
// of its own to put there.
func (r *Run) claim() {
	if r.saver.claimed {
		return
	}
	r.saver.claimed = true
	r.config.Store.Claim(store.Claim{Run: r.plan.ID, Job: rundir.JSON(r.plan), Afresh: r.origin.replaces, ForeignModel: r.plan.Overwrote, Resumed: r.origin.summary})
	r.rememberPeers()
	r.rememberNames(r.saver.names)
	r.saveEvents(false)
	r.saveWritings()
}

func (r *Run) checkpointIfDue() {
	s, step, every := &r.saver, r.progress.Step, r.config.CheckpointEvery
	// Once workers have trained a model of their own, none has its first weights.
	irreplaceable := s.lastStep == 0 && r.config.Job.Spec.External()
	trained := time.Duration(r.progress.TrainSeconds * float64(time.Second))
	if step > s.lastStep && r.health.usable() && (irreplaceable || r.passedBest() || every > 0 && step%every == 0 || s.due(r.clock.Now(), trained)) {
		r.checkpoint()
	}
}

// checkpoint has the present step saved while the round goes on. Only the next update
// waits, and only until the weights have been copied.
func (r *Run) checkpoint() *pendingSave {
	s := &r.saver
	if s.pending != nil && s.pending.step == r.progress.Step {
		return s.pending
	}
	p := &pendingSave{step: r.progress.Step, began: r.clock.Now()}
	s.pending, s.lastStep, s.lastBegan = p, p.step, p.began
	r.model.readers++
	r.config.Store.SaveCheckpoint(r.collect(), func() { r.post(modelRead{}) }, func(err error) { r.post(checkpointEnded{p, err}) })
	r.fleet.broadcast(peer.Saving{})
	return p
}

func (r *Run) checkpointEnded(e checkpointEnded) {
	if s := &r.saver; s.pending == e.pendingSave {
		s.pending, s.took = nil, r.clock.Now()-e.began
	}
	if e.err != nil {
		r.journal.incident(status.CountFailedSave, "could not save step %d, and the run goes on: %v", e.step, e.err)
	}
	if len(e.replies) > 0 {
		r.publish()
	}
	for _, reply := range e.replies {
		reply <- e.err
	}
}

// collect returns a checkpoint of the present step, for this run's folder.
func (r *Run) collect() store.Checkpoint {
	r.claim()
	r.writeLine()
	return r.present()
}

// present returns all that a checkpoint of the present step holds. A file that should be
// replaced with each checkpoint is added to its Files here.
func (r *Run) present() store.Checkpoint {
	m, now := r.model, r.describe()
	summary := now.Summary()
	s := saved{
		Plan: r.plan, Progress: savedProgress{r.progress, now.Traffic, now.Counts}, Health: r.health, Averaging: m.Averaging,
		Engine: m.description, Script: m.script, Workers: summary.Workers, FailedEval: r.evaluation.lastFailed,
		FirstEval: r.history.first, Misses: r.best.misses,
	}
	if m.frozen != nil {
		s.Frozen = m.frozen.ID[:]
	}
	if e, ok := now.LastEvaluation(); ok {
		s.LastEval = &e
	}
	var usage bytes.Buffer
	_ = m.Heat.WriteCounts(&usage) // A Buffer takes every write.
	return store.Checkpoint{
		Step: r.progress.Step, State: rundir.JSON(s), Sections: m.Sections(), Summary: summary, LastGood: r.health.LastGood,
		Files: map[string][]byte{rundir.Job: rundir.JSON(r.plan), rundir.Usage: usage.Bytes()},
	}
}
