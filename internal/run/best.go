package run

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/store"
	"github.com/swarm/swarm/internal/watch/status"
)

// best is the state of keeping the weights of the lowest held-out loss.
//
// Each new best's weights go to disk at once. Making model folders of them may take far longer,
// so that gets at most one part in saveShare of the time, and is brought up to date at the end.
type best struct {
	*store.Best      // It is nil until a trained step has been evaluated.
	misses      int  // evaluations since, none of them better
	warned      bool // of an upturn since

	exportDue, exporting bool
	exportAt             time.Duration // the earliest for the next
}

func (b *best) turnedUp(e status.Evaluation) bool {
	return b.Best != nil && e.ClearlyWorse(b.Evaluation)
}

// restoreBest takes up the best that is on disk. It may be of a later step than the run resumes from.
func (r *Run) restoreBest() {
	switch b := r.config.Store.ReadBest(r.plan.ID); {
	case b == nil:
		r.best = best{}
	case r.model != nil && b.HeldOut != r.evalSamples():
		r.journal.warnf("step %d's best held-out loss was over %d samples, not %d, so the next evaluation takes its place", b.Step, b.HeldOut, r.evalSamples())
		r.best, r.history.first = best{}, nil
	default:
		r.best.Best, r.best.exportDue = b, true
		if b.Step >= r.progress.Step {
			r.best.misses = 0
		}
	}
}

// judge compares an evaluation of the present step with the best.
func (r *Run) judge(e status.Evaluation) {
	b := &r.best
	switch {
	case b.Best == nil || e.Loss < b.Loss:
		b.Best, b.misses, b.warned = &store.Best{Run: r.plan.ID, Evaluation: e, HeldOut: r.evalSamples()}, 0, false
		b.exportDue = true
		r.model.readers++
		r.config.Store.SaveBest(*b.Best, r.model.Sections()[:store.ModelSections], func() { r.post(modelRead{}) })
	case e.Step > b.Step:
		b.misses++
		if b.turnedUp(e) && !b.warned {
			b.warned = true
			r.journal.warnf("the held-out loss has turned upward, from %.4f at step %d to %.4f; the model may be learning its training data by heart. Step %[2]d is kept as the best, and --patience ends a run like this early",
				b.Loss, b.Step, e.Loss)
		}
	}
}

// passedBest reports whether the run has left its best behind, and no checkpoint has. One is then
// due, so that a resumed run does not take those steps again and come to another best.
func (r *Run) passedBest() bool { return r.best.misses > 0 && r.saver.lastStep < r.best.Step }

func (r *Run) outOfPatience() bool {
	return r.config.Patience > 0 && r.best.misses >= r.config.Patience
}

// exportBestIfDue has the best model's folders written while training goes on.
func (r *Run) exportBestIfDue() {
	b, began := &r.best, r.clock.Now()
	if b.exportDue && !b.exporting && began >= b.exportAt && r.saver.claimed && !r.phase.over() {
		b.exportDue, b.exporting = false, true
		r.config.Store.ExportBest(r.plan.ID, r.exporter(), func() { r.post(bestExported{began}) })
	}
}

func (r *Run) bestExported(e bestExported) {
	now := r.clock.Now()
	r.best.exporting, r.best.exportAt = false, now+saveShare*(now-e.began)
}

// exporter writes a model as other tools load it. That is the replica, on which the held-out
// loss was measured, and not the master weights a rounding away.
func (r *Run) exporter() store.Exporter {
	job, layout, frozen := r.config.Job, r.model.Layout, r.model.frozen
	export := func(name, dir string, sections [][]byte) error {
		if len(sections) < store.ModelSections || len(sections[0]) != 4*layout.Len(engine.Trained) || len(sections[1]) != layout.Len(engine.Buffer) {
			return errors.New("the weights on disk are not this model's")
		}
		state := engine.State{Weights: raw.Slice[float32](sections[0]), Buffers: sections[1]}
		if frozen != nil && job.Spec.External() {
			state.Frozen = make([]byte, frozen.Size)
			if _, err := io.ReadFull(io.NewSectionReader(frozen, 0, frozen.Size), state.Frozen); err != nil {
				return err
			}
		}
		return job.Export(name, dir, layout, state)
	}
	return store.Exporter{Folders: job.Folders(), Export: export, Bytes: job.ExportBytes(layout)}
}

// overfitting returns a warning if the last model is clearly worse than the best, or the best no
// better than the untrained one.
func (r *Run) overfitting() string {
	switch b, first, last := r.best, r.history.first, r.history.lastEvaluation(); {
	case b.Best == nil:
	case first != nil && b.Loss >= first.Loss && r.config.Job.Spec.Base != "":
		return fmt.Sprintf("its held-out loss was never lower than before training, when it was %.4f", first.Loss)
	case last.Step > b.Step && b.turnedUp(last):
		return fmt.Sprintf("its held-out loss rose from %.4f at step %d to %.4f, so use the best model and not the last", b.Loss, b.Step, last.Loss)
	}
	return ""
}
