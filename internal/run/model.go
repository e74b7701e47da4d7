package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/proto/fingerprint"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/train/learner"
	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/profile"
	"github.com/swarm/swarm/wire"
)

// A model is what the run trains. The job defines it, or a checkpoint, or the first worker.
type model struct {
	*learner.Model
	description engine.Description
	train, eval dataset.Set
	frozen      *peer.Content // It is nil if nothing is frozen.

	// readers counts the goroutines that are copying the weights. An update waits for them.
	readers int

	// script is the fingerprint that every worker's must match, or nil. One from a
	// checkpoint is not yet in use, and gives way to that of the first worker.
	script      *fingerprint.Script
	scriptInUse bool
}

// epoch returns the samples in one pass over the data, or 0 for a nil model.
func (m *model) epoch() int64 {
	if m == nil {
		return 0
	}
	return m.train.Len()
}

// admit says why a ready worker cannot train this model, if it cannot.
func (m *model) admit(w *member, j *journal) error {
	d, want := w.ready.Engine, m.description
	if err := d.Layout.Match(m.Layout); err != nil {
		return fmt.Errorf("its model is not the run's: %w", err)
	}
	if d.TrainSamples != want.TrainSamples || d.EvalSamples != want.EvalSamples {
		return fmt.Errorf("its data set has %d training and %d held-out samples, and the run's has %d and %d",
			d.TrainSamples, d.EvalSamples, want.TrainSamples, want.EvalSamples)
	}
	if d.TrainSamples == 0 { // Its samples come from the coordinator.
		return nil
	}
	return m.admitScript(w, j)
}

func (m *model) admitScript(w *member, j *journal) error {
	script := w.ready.Script
	if script == nil {
		if m.script != nil || !w.Fingerprints {
			j.notef("%s sends no fingerprint of its script, so it is let in unchecked; a newer swarm there would send one", w.Name)
		}
		return nil
	}
	if m.script != nil {
		switch difference, doubt := m.script.Compare(script); {
		case difference != "" && m.scriptInUse:
			return fmt.Errorf("its script is not the run's: %s; give it the same script and data as the others, or restart the coordinator to go on with a changed script", difference)
		case difference != "":
			j.warnf("%s's script is not the one that this run was trained with: %s; the run goes on with the changed script", w.Name, difference)
		case doubt != "":
			j.warnf("%s may not have the run's script: %s", w.Name, doubt)
		}
	}
	if !m.scriptInUse {
		m.script, m.scriptInUse = script, true
	}
	return nil
}

// newLearner returns a model of zeros, unless this machine cannot hold it.
func newLearner(layout engine.Layout, optimizer optim.Kind) (*learner.Model, error) {
	if err := checkRoom(layout); err != nil {
		return nil, err
	}
	return learner.New(layout, optimizer), nil
}

func checkRoom(layout engine.Layout) error {
	need, free := learner.Memory(layout), profile.ReadLoad(context.Background(), "").FreeBytes
	if free > 0 && need > free {
		plan := profile.SafeUse(profile.DetectMemory())
		return fmt.Errorf("the coordinator needs %s for this model and its optimizer, and %s; %s, or choose a smaller model or --lora-rank",
			humanize.IBytes(uint64(need)), plan.MemoryLimit, plan.MemoryRemedy)
	}
	return nil
}

// define makes a learner that holds its weights the run's model.
func (r *Run) define(l *learner.Model, d engine.Description) (err error) {
	job := r.config.Job
	m := &model{Model: l, description: d, train: job.Train, eval: job.Eval}
	if job.Spec.External() {
		m.train, m.eval = dataset.Numbers(d.TrainSamples), dataset.Numbers(d.EvalSamples)
	}
	m.frozen, err = r.openFrozen(d.Layout)
	if err != nil {
		return fmt.Errorf("reading the frozen weights: %w", err)
	}
	r.model, r.rounds.model = m, m
	r.feeder = newFeeder(m, r.fleet, spool.NewPool(r.config.Store.Path(rundir.Spool), spoolBudget))
	r.fleet.codecs.define(len(l.Weights), r.plan.Optimizer == optim.Muon)
	r.fleet.sched.SetMinBatch(d.MinBatch)
	r.raiseReserves()
	return nil
}

// openFrozen returns the frozen tensors, or nil if there are none. A built-in model's
// stay in the folder that they came from.
func (r *Run) openFrozen(layout engine.Layout) (*peer.Content, error) {
	offer := wire.Offer{Frozen: true, Size: int64(layout.Len(engine.Frozen))}
	switch {
	case offer.Size == 0:
		return nil, nil
	case !r.config.Job.Spec.External():
		data, _ := r.config.Job.Frozen()
		return peer.NewContent(offer, data, func() {})
	}
	file, err := os.Open(r.config.Store.Path(rundir.Checkpoints, rundir.Frozen))
	if err != nil {
		return nil, err
	}
	return peer.NewContent(offer, file, func() { _ = file.Close() })
}

// raiseReserves lets the spools hold in memory what a run cannot do without, should the
// disk fail. That is a few copies of the weights, and under Even, which adds no result
// until all are in, one more for each worker.
func (r *Run) raiseReserves() {
	const copies = 4
	if r.model == nil {
		return
	}
	uploads := int64(copies)
	if r.config.Policy == schedule.Even {
		uploads += int64(len(r.fleet.members))
	}
	r.host.Uploads.RaiseReserve(uploads * r.feeder.replicaBytes)
	r.feeder.pool.RaiseReserve(copies * r.feeder.replicaBytes)
}

// askForModel has a ready worker supply the model, if none is doing so.
func (r *Run) askForModel() {
	for _, m := range r.fleet.members {
		if r.origin.supplier != nil || r.model != nil {
			return
		}
		if m.ready == nil {
			continue
		}
		layout := m.ready.Engine.Layout
		if err := checkRoom(layout); err != nil {
			r.fail(err)
			return
		}
		r.origin.supplier = m
		m.Send(peer.AskForModel{Size: replica.Size(layout) + int64(layout.Len(engine.Frozen))})
	}
}

// adopt starts the run from what m supplied. Its script is the one that others must match.
func (r *Run) adopt(m *member, state *spool.Buffer) {
	defer state.Release()
	r.origin.supplier = nil
	if r.phase.over() {
		return
	}
	d := m.ready.Engine
	if err := r.defineFrom(d, state); err != nil {
		r.fail(fmt.Errorf("taking the model from %s: %w", m.Name, err))
		return
	}
	r.journal.notef("%s supplied the model: %s parameters in %d tensors, and %s samples",
		m.Name, humanize.Comma(int64(len(r.model.Weights))), len(d.Layout), humanize.Comma(d.TrainSamples))
	r.enlist(m)
	for _, other := range r.fleet.members {
		if other != m && other.ready != nil {
			r.enlist(other)
		}
	}
}

// defineFrom takes a new model's weights, buffers and frozen tensors from state.
func (r *Run) defineFrom(d engine.Description, state io.ReaderAt) error {
	l, replicaBytes := learner.New(d.Layout, r.plan.Optimizer), replica.Size(d.Layout)
	values := io.NewSectionReader(state, 0, replicaBytes)
	_, weightsErr := io.ReadFull(values, raw.Bytes(l.Weights))
	_, buffersErr := io.ReadFull(values, l.Buffers)
	if err := errors.Join(weightsErr, buffersErr); err != nil {
		return err
	}
	if frozenBytes := int64(d.Layout.Len(engine.Frozen)); frozenBytes > 0 {
		r.claim()
		if err := r.config.Store.SaveFrozen(io.NewSectionReader(state, replicaBytes, frozenBytes)); err != nil {
			return err
		}
	}
	l.Start()
	return r.define(l, d)
}
