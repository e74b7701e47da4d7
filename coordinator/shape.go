package coordinator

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
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/train/learner"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/profile"
	"github.com/swarm/swarm/wire"
)

// frozenName, among the checkpoints, holds the frozen tensors of a model that
// workers define. A built-in model's stay in the folder that they came from.
const frozenName = "frozen.bin"

// A shape is what stays the same about a model once it is defined: by the job,
// by a checkpoint, or by the first worker.
type shape struct {
	*replica.Map
	description engine.Description
	train, eval dataset.Set
	frozen      *content // nil if nothing is frozen
}

// checkRoom refuses a model that this machine cannot hold.
func checkRoom(layout engine.Layout) error {
	need, free := learner.Memory(layout), profile.ReadLoad(context.Background(), "").FreeBytes
	if free > 0 && need > free {
		return fmt.Errorf("the coordinator needs %s for this model and its optimizer, and has %s free; use a larger machine for it, a smaller model, or --lora-rank",
			humanize.IBytes(uint64(need)), humanize.IBytes(uint64(free)))
	}
	return nil
}

// define makes model the run's.
func (r *run) define(model *learner.Model, d engine.Description) error {
	s := &shape{Map: model.Map, description: d, train: r.job.Train, eval: r.job.Eval}
	source, size := r.job.Frozen()
	release := func() {}
	if r.job.Spec.External() {
		s.train, s.eval = dataset.Numbers(d.TrainSamples), dataset.Numbers(d.EvalSamples)
		if size = int64(d.Layout.Len(engine.Frozen)); size > 0 {
			f, err := os.Open(r.dir.Path(rundir.Checkpoints, frozenName))
			if err != nil {
				return err
			}
			source, release = f, func() { _ = f.Close() }
		}
	}
	if size > 0 {
		s.frozen = &content{Offer: wire.Offer{Frozen: true, Size: size}, data: source, free: release}
		if err := s.frozen.name(); err != nil {
			release()
			return fmt.Errorf("reading the frozen weights: %w", err)
		}
	}
	r.model = model
	r.sched.SetMinBatch(d.MinBatch)
	r.shape.Store(s)
	return nil
}

// A supply is a new model's state on its way from the first worker: weights,
// buffers, and then frozen tensors.
type supply struct {
	*spool.Buffer
	size int64
}

// askForModel has a ready worker supply the model, if none is doing so.
func (r *run) askForModel() {
	for _, p := range r.peers {
		if r.supplier != nil || r.model != nil {
			return
		}
		if p.ready != nil {
			layout := p.ready.Engine.Layout
			size := replica.Size(layout) + int64(layout.Len(engine.Frozen))
			if err := checkRoom(layout); err != nil {
				r.fail(err)
				return
			}
			r.supplier = p
			p.supply.Store(&supply{r.uploadPool.New(), size})
			p.out.urgent(&wire.Fetch{})
		}
	}
}

// adopt starts the run from what p supplied.
func (r *run) adopt(p *peer, s *supply) {
	defer s.Release()
	if p.gone {
		return
	}
	r.supplier = nil
	d, state := p.ready.Engine, io.NewSectionReader(s, 0, s.size)
	model := learner.New(d.Layout, r.optimizer)
	_, err := io.ReadFull(state, raw.Bytes(model.Weights))
	_, buffersErr := io.ReadFull(state, model.Buffers)
	if err = errors.Join(err, buffersErr); err == nil && d.Layout.Len(engine.Frozen) > 0 {
		err = atomicfile.Write(r.dir.Path(rundir.Checkpoints, frozenName), 0o644, func(w io.Writer) error {
			_, err := io.Copy(w, state)
			return err
		})
	}
	if model.Start(); err == nil {
		err = r.define(model, d)
	}
	if err != nil {
		r.fail(fmt.Errorf("taking the model from %s: %w", p.row.Name, err))
		return
	}
	r.notef("%s supplied the model: %s parameters in %d tensors, and %s samples",
		p.row.Name, humanize.Comma(int64(len(model.Weights))), len(d.Layout), humanize.Comma(d.TrainSamples))
	for _, p := range r.peers {
		if p.ready != nil {
			r.enlist(p)
		}
	}
}

// mismatch says how a worker's model or data differs from the run's.
func (s *shape) mismatch(d engine.Description) error {
	if err := d.Layout.Match(s.Layout); err != nil {
		return fmt.Errorf("its model is not the run's: %w", err)
	}
	if want := s.description; d.TrainSamples != want.TrainSamples || d.EvalSamples != want.EvalSamples {
		return fmt.Errorf("its data set has %d training and %d held-out samples, and the run's has %d and %d",
			d.TrainSamples, d.EvalSamples, want.TrainSamples, want.EvalSamples)
	}
	return nil
}
