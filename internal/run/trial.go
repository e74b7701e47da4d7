package run

import (
	"context"
	"slices"
	"time"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/profile"
)

const (
	// Watchers see the first writing, and this many of the latest.
	shownWritings = 3

	// A trial is cut short once the run has waited this long for it: in its course, and at its end.
	trialGrace     = 300 * time.Millisecond
	lastTrialGrace = 5 * time.Second

	// confusionSamples is how many a confusion matrix counts, before the run's last.
	confusionSamples = 2048
)

// trials is the state of trying the model at each evaluation, for people to see: what a
// language model writes, or which classes a classifier confuses. The coordinator does that
// itself, while the workers evaluate and then compute the next round.
type trials struct {
	cancel   context.CancelFunc // It is nil unless a trial is under way.
	hurried  bool
	lastStep int64 // of the latest that was begun, or -1
	off      bool  // One has failed, and so would the next.
	fits     bool  // This machine was seen to have the memory for one.

	shown   []status.Writing // It is only appended to or replaced, so statuses can share it.
	unsaved []status.Writing // They wait for the folder to be claimed.

	confusion *status.Confusion
}

func (w *trials) show(writing status.Writing) {
	w.lastStep = writing.Step
	w.shown = append(w.shown, writing)
	if len(w.shown) > 1+shownWritings {
		w.shown = slices.Concat(w.shown[:1], w.shown[2:])
	}
}

// hurry says that the run now waits for the trial, if one is under way.
func (w *trials) hurry(grace time.Duration) {
	if w.cancel != nil && !w.hurried {
		w.hurried = true
		time.AfterFunc(grace, w.cancel)
	}
}

// try begins the trial of the present step.
func (r *Run) try() {
	w, job, m := &r.trials, r.config.Job, r.model
	if w.off || w.lastStep == m.Step || !job.Writes() && !job.Confuses() {
		return
	}
	if frozen := int64(m.Layout.Len(engine.Frozen)); frozen > 0 && !w.fits {
		if free := profile.ReadLoad(context.Background(), "").FreeBytes; free > 0 && frozen > free/2 {
			w.off = true
			r.journal.notef("this machine has too little memory to run the model itself, so it shows nothing that the model writes")
			return
		}
		w.fits = true
	}
	ctx, cancel := context.WithCancel(context.Background())
	w.cancel, w.hurried, w.lastStep = cancel, false, m.Step
	m.readers++
	step, samples := m.Step, r.evalSamples()
	if !r.complete() && r.phase != stopping {
		samples = min(samples, confusionSamples)
	}
	r.helpers.Go(func() {
		defer cancel()
		var e tried
		if job.Writes() {
			e.writing = &status.Writing{Step: step}
			e.writing.Prompt, e.writing.Text, e.err = job.Write(ctx, m.Weights)
		} else {
			e.confusion = &status.Confusion{Step: step}
			e.confusion.Classes, e.confusion.Counts, e.err = job.Confusion(ctx, m.Weights, samples)
		}
		r.post(e)
	})
}

func (r *Run) tried(e tried) {
	w := &r.trials
	r.model.readers--
	w.cancel = nil
	switch {
	case e.err != nil:
		w.off = true
		r.journal.warnf("cannot try the model on this machine, so the dashboard shows only its losses: %v", e.err)
	case e.writing != nil:
		w.show(*e.writing)
		w.unsaved = append(w.unsaved, *e.writing)
		r.saveWritings()
	default:
		w.confusion = e.confusion
	}
}

func (r *Run) saveWritings() {
	if r.saver.claimed && r.phase < ended {
		for _, writing := range r.trials.unsaved {
			r.config.Store.AppendWriting(writing)
		}
		r.trials.unsaved = nil
	}
}
