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

	// A writing is cut short once the run has waited this long for it.
	writingGrace = 300 * time.Millisecond
)

// A writer is the state of having a language model write something at each evaluation. The
// coordinator does that itself, while the workers evaluate and then compute the next round.
type writer struct {
	cancel   context.CancelFunc // It is nil unless a writing is under way.
	hurried  bool
	lastStep int64 // of the latest that was begun, or -1
	off      bool  // One has failed, and so would the next.

	shown   []status.Writing // It is only appended to or replaced, so statuses can share it.
	unsaved []status.Writing // They wait for the folder to be claimed.
}

func (w *writer) show(writing status.Writing) {
	w.lastStep = writing.Step
	w.shown = append(w.shown, writing)
	if len(w.shown) > 1+shownWritings {
		w.shown = slices.Concat(w.shown[:1], w.shown[2:])
	}
}

// hurry says that the run now waits for the writing, if one is under way.
func (w *writer) hurry() {
	if w.cancel != nil && !w.hurried {
		w.hurried = true
		time.AfterFunc(writingGrace, w.cancel)
	}
}

// write begins the writing of the present step.
func (r *Run) write() {
	w, job, m := &r.writer, r.config.Job, r.model
	if w.off || w.lastStep == m.Step || !job.Writes() {
		return
	}
	if frozen := int64(m.Layout.Len(engine.Frozen)); frozen > 0 && w.lastStep < 0 {
		if free := profile.ReadLoad(context.Background(), "").FreeBytes; free > 0 && frozen > free/2 {
			w.off = true
			r.journal.notef("this machine has too little memory to run the model itself, so it shows nothing that the model writes")
			return
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	w.cancel, w.hurried, w.lastStep = cancel, false, m.Step
	m.readers++
	e := written{Writing: status.Writing{Step: m.Step}}
	r.helpers.Go(func() {
		defer cancel()
		e.Prompt, e.Text, e.err = job.Write(ctx, m.Weights)
		r.post(e)
	})
}

func (r *Run) written(e written) {
	w := &r.writer
	r.model.readers--
	w.cancel = nil
	if e.err != nil {
		w.off = true
		r.journal.warnf("cannot show what the model writes: %v", e.err)
		return
	}
	w.show(e.Writing)
	w.unsaved = append(w.unsaved, e.Writing)
	r.saveWritings()
}

func (r *Run) saveWritings() {
	if r.saver.claimed && r.phase < ended {
		for _, writing := range r.writer.unsaved {
			r.config.Store.AppendWriting(writing)
		}
		r.writer.unsaved = nil
	}
}
