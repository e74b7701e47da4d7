package coordinator

import (
	"errors"
	"fmt"
	"math"

	"github.com/swarm/swarm/internal/store/rundir"
)

// A loss this many times the first one, for this many steps, is not coming back.
const (
	blownUp      = 10
	blownUpSteps = 25
)

// health watches for a loss that has blown up without overflowing.
type health struct {
	First    *float64 `json:"first_loss"`
	LastGood int64    `json:"last_good_step"` // whose weights were seen to give a sane loss
	bad      int      // steps in a row
}

// observe takes the loss of the weights at step. Only a measured one is judged:
// version 1 workers merely mention theirs.
func (h *health) observe(step int64, loss float64, measured bool) error {
	if h.First == nil && measured {
		h.First = &loss
	}
	if !measured || loss <= blownUp*max(math.Abs(*h.First), 1) {
		h.LastGood, h.bad = step, 0
	} else if h.bad++; h.bad >= blownUpSteps {
		return h.complaint(loss)
	}
	return nil
}

func (h *health) complaint(loss float64) error {
	return fmt.Errorf("its loss has risen from %.3g to %.3g", *h.First, loss)
}

// roundFailed ends a run whose round no worker can do.
func (r *run) roundFailed(fault error) {
	if errors.Is(fault, errNotFinite) {
		r.diverged(errors.New("its loss or gradient is not finite on every worker"))
	} else {
		r.fail(fmt.Errorf("step %d failed on every worker; %s", r.model.Step+1, printable(fault)))
	}
}

// diverged ends the run, and keeps only checkpoints from before things went wrong.
func (r *run) diverged(how error) {
	r.readers.Wait()
	r.saver.running, r.plan.Diverged = nil, true
	kept, err := r.store.Forget(r.health.LastGood)
	from := "the start"
	if kept > 0 {
		from = fmt.Sprintf("the last good checkpoint, at step %d", kept)
	}
	r.saver.saved = kept
	r.fail(errors.Join(
		fmt.Errorf("the model has diverged at step %d: %w; run again with a lower --lr and --out %s to go on from %s", r.progress.Step+1, how, r.dir.Root, from),
		err, r.dir.WriteJSON(rundir.Job, r.plan)))
}
