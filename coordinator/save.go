package coordinator

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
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
	Plan     plan               `json:"plan"`
	Progress progress           `json:"progress"`
	Health   health             `json:"health"`
	Engine   engine.Description `json:"engine"`
	Frozen   []byte             `json:"frozen,omitempty"` // their hash
	Workers  []savedWorker      `json:"workers"`
	LastEval *status.Evaluation `json:"last_evaluation,omitempty"`
}

type savedWorker struct {
	WorkerSummary
	Given string `json:"given_name"`
}

// A saver is the state of checkpointing.
type saver struct {
	saved   int64         // the step of the newest checkpoint
	begun   int64         // and of the last that was tried
	last    time.Duration // when that was
	took    time.Duration
	running *saving
}

// A saving is one checkpoint on its way to disk.
type saving struct {
	step int64
	done chan struct{}

	// Once done.
	err  error
	took time.Duration
}

func (r *run) saveIfDue() {
	s, step := &r.saver, r.model.Step
	trained := time.Duration(r.progress.TrainSeconds * float64(time.Second))
	gap := max(min(max(trained/20, minSaveGap), maxSaveGap), saveShare*s.took)
	// Once workers have trained a model of their own, none has its first weights.
	irreplaceable := s.begun == 0 && r.job.Spec.External()
	if step > s.begun && r.health.bad == 0 && (irreplaceable || r.now()-s.last >= gap || r.CheckpointEvery > 0 && step%r.CheckpointEvery == 0) {
		r.save()
	}
}

// save writes a checkpoint of the present step while the round goes on. Only the
// next update waits for it.
func (r *run) save() *saving {
	s, model := &r.saver, r.model
	if sv := s.running; sv != nil {
		if sv.step == model.Step && !r.over {
			return sv
		}
		<-sv.done // the update since has waited for it
		r.saveEnded(sv)
	}
	r.writeLine()
	state, err := json.Marshal(r.saved())
	step, began, sv := model.Step, r.now(), &saving{step: model.Step, done: make(chan struct{})}
	s.begun, s.last, s.running = step, began, sv
	r.readers.Add(1)
	go func() {
		if sv.err = errors.Join(err, r.metrics.Sync()); sv.err == nil {
			sv.err = r.store.Save(step, state, model.Sections())
		}
		if sv.err == nil {
			sv.err = atomicfile.Write(r.dir.Path(rundir.Usage), 0o644, model.Heat.WriteCounts)
		}
		sv.took = r.now() - began
		r.readers.Done()
		close(sv.done)
		r.post(func() { r.saveEnded(sv) })
	}()
	for _, p := range r.peers {
		p.order(wire.TypeCheckpoint)
	}
	return sv
}

// saveEnded takes note of a save that is done, unless that has been taken.
func (r *run) saveEnded(sv *saving) {
	s, step := &r.saver, sv.step
	if s.running != sv {
		return
	}
	s.running, s.took = nil, sv.took
	if sv.err != nil {
		r.refused(countFailedSave, "could not save step %d, and the checkpoints before it are kept: %v", step, sv.err)
	} else {
		s.saved = step
	}
}

func (r *run) saved() saved {
	shape := r.shape.Load()
	s := saved{Plan: r.plan, Progress: r.progress, Health: r.health, Engine: shape.description}
	s.Progress.Traffic = r.totalTraffic()
	if shape.frozen != nil {
		s.Frozen = shape.frozen.ID[:]
	}
	if e := r.history.lastEvaluation(); e.Step > 0 {
		s.LastEval = &e
	}
	for _, w := range r.roster.rows {
		s.Workers = append(s.Workers, savedWorker{w.summary(), w.given})
	}
	return s
}
