package nn

import (
	"slices"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/optrace"
)

const (
	gatherOp = "gather gradients" // adds up lanes' gradients and hands them over
	waitOp   = "wait for lanes"
)

type lane struct {
	gradient   []float32
	start, end int  // of the runner's samples
	cancelled  bool // written by the lane's first thread, for all of them
}

// divide gives each active lane a run of samples, with nearly equal rows.
func (r *Runner) divide() {
	n := len(r.samples)
	r.active = r.plan.lanesFor(n)
	r.busy.Store(int32(r.active))
	start := 0
	for i := range r.active {
		end, _ := slices.BinarySearch(r.rows, int(int64(r.rows[n])*int64(i+1)/int64(r.active)))
		end = min(max(end, start+1), n-(r.active-1-i)) // no lane is empty
		r.lanes[i].start, r.lanes[i].end, start = start, end, end
	}
	for i := range r.params.list {
		r.params.list[i].arrivals.Store(0)
	}
}

// nextPass returns the end of the pass that begins at sample start. It evens
// the passes out, since a short last one would use the weights poorly.
func (r *Runner) nextPass(start, end int) int {
	fit := 1
	for start+fit < end && fit < r.plan.PassSamples && r.rows[start+fit+1]-r.rows[start] <= r.plan.PassRows {
		fit++
	}
	passes := (end - start + fit - 1) / fit
	return start + (end-start+passes-1)/passes
}

func (r *Runner) runLane(member *kernel.Thread) {
	t, l := &r.threads[member.ID], &r.lanes[member.Group]
	t.Thread, t.runner, t.gradient, t.Train = member, r, l.gradient, r.task.Kind == engine.Train
	if t.ID == 0 {
		t.trace, t.weight = r.trace, float64(r.rows[len(r.samples)])/float64(max(r.rows[l.end], 1))
	}
	if clear(t.begun); t.Train && l.start == l.end && t.Rank == 0 {
		clear(l.gradient) // no pass will overwrite it
	}
	for start := l.start; start < l.end; {
		if t.Rank == 0 {
			l.cancelled = r.ctx.Err() != nil
		}
		if t.Sync(); l.cancelled {
			break
		}
		end := r.nextPass(start, l.end)
		t.lastPass = end == l.end
		r.model.Pass(t, r.samples[start:end])
		if t.Rank == 0 {
			t.Totals.Samples += end - start
		}
		start = end
	}
	if t.Rank == 0 && r.active > 1 {
		r.help(t)
	}
}

// arrive notes that a lane has finished p's gradient. The last one to do so
// gathers it, unless a lane that has ended is waiting for work.
func (r *Runner) arrive(p *Param) {
	if int(p.arrivals.Add(1)) < r.active {
		return
	}
	select {
	case r.idle <- p:
	default:
		r.gather(p)
	}
}

// help gathers gradients for slower lanes until the last of them has ended.
func (r *Runner) help(t *Thread) {
	defer t.Lap(waitOp, optrace.NoLayer, optrace.Waiting)
	if r.busy.Add(-1) == 0 {
		for range r.active - 1 {
			r.idle <- nil
		}
		return
	}
	for p := <-r.idle; p != nil; p = <-r.idle {
		t.Lap(waitOp, optrace.NoLayer, optrace.Waiting)
		r.gather(p)
		t.Lap(gatherOp, optrace.NoLayer, optrace.Elementwise)
	}
}

// gather adds the lanes' gradients of p into the first, in a fixed order.
func (r *Runner) gather(p *Param) {
	sum := r.lanes[0].gradient[p.span.Start:p.span.End]
	for i := 1; i < r.active; i++ {
		kernel.Axpy(sum, 1, r.lanes[i].gradient[p.span.Start:])
	}
	if r.task.Finished != nil {
		r.report.Lock()
		defer r.report.Unlock()
		r.task.Finished(p.index)
	}
}
