package run

import (
	"cmp"
	"fmt"
	"math"
)

const (
	// A loss of blownUp times the first, for blownUpSteps in a row, is not coming back.
	blownUp      = 10
	blownUpSteps = 25

	// A loss of spike times the first can leave a model dead, with its loss back near
	// the first.
	spike = 3

	// meanSteps is about how many steps the running mean of the loss covers.
	meanSteps = 10
)

// health judges a run by its training loss. It is kept in checkpoints.
//
// A model need not overflow to be of no use: one whose units have died has a steady
// loss, as high as a guess's. So a step is good only if the model has kept most of what
// it had learnt. Missing a good step costs little, since a later one vouches for it.
type health struct {
	First    *float64 `json:"first_loss"`
	LastGood int64    `json:"last_good_step"`

	Observed int64   `json:"observed_step,omitempty"` // the last whose loss was seen
	Measured int64   `json:"measured_steps,omitempty"`
	Mean     float64 `json:"mean_loss,omitempty"`
	Best     float64 `json:"best_mean_loss,omitempty"` // It is set once meanSteps have been measured.
	Spiked   bool    `json:"spiked,omitempty"`         // The model has learnt nothing since a spike.

	BlownUpFor int `json:"blown_up_for,omitempty"` // rounds in a row

	broken bool // The run has diverged, or an update has failed part of the way through.
}

// usable reports whether the present weights are worth saving as the run's model.
func (h *health) usable() bool { return h.BlownUpFor == 0 && !h.broken }

// observe takes the loss of the weights at step, and returns an error once it has blown
// up for good. A loss that a volunteer only reported is not judged.
func (h *health) observe(step int64, loss float64, measured bool) error {
	h.Observed = step
	if !measured {
		h.LastGood, h.BlownUpFor = step, 0
		return nil
	}
	if h.First == nil {
		h.First = &loss
	}
	first, scale := *h.First, max(math.Abs(*h.First), 1)
	h.Measured++
	h.Mean += (min(loss, blownUp*scale) - h.Mean) / float64(min(h.Measured, meanSteps))
	if h.Measured <= meanSteps || h.Mean < h.Best {
		h.Best = h.Mean
	}
	h.Spiked = loss > spike*scale || h.Spiked && h.Mean > first-0.1*math.Abs(first)
	if !h.Spiked && max(loss, h.Mean) <= h.ceiling() {
		h.LastGood = step
	}

	if loss <= blownUp*scale {
		h.BlownUpFor = 0
		return nil
	}
	h.BlownUpFor++
	if h.BlownUpFor < blownUpSteps {
		return nil
	}
	return h.complaint(loss)
}

// ceiling returns the highest loss of a good step: half of the way from the best back
// to the first, or a tenth above the best if that is more.
func (h *health) ceiling() float64 {
	return h.Best + max((*h.First-h.Best)/2, 0.1*math.Abs(h.Best))
}

func (h *health) complaint(loss float64) error {
	return fmt.Errorf("its loss has risen from %.3g to %.3g", *h.First, loss)
}

// resume readies the health of a checkpoint at step. A checkpoint is taken before its
// own loss is known, so it is good if the last step that was seen was.
func (h *health) resume(step int64) {
	if h.LastGood >= cmp.Or(h.Observed, step-1) {
		h.LastGood = step
	}
}

// doubt returns what the training loss says against the model at step, or "". A model
// that began with random weights should also have learnt something.
func (h *health) doubt(step int64, fromScratch bool) string {
	const enough = 3 * meanSteps // steps, to be sure of more than noise
	switch {
	case h.Measured < enough:
		return ""
	case step-h.LastGood > enough && h.Mean > h.ceiling()+0.1*math.Abs(h.Best):
		return fmt.Sprintf("its training loss ends at %.3g after having been %.3g, so it has lost what it had learnt; try a lower --lr", h.Mean, h.Best)
	case fromScratch && h.Mean > *h.First-0.02*math.Abs(*h.First):
		return fmt.Sprintf("its training loss began at %.3g and ends at %.3g, so it has learnt nothing; check the data, and try another --lr", *h.First, h.Mean)
	}
	return ""
}

// guessing returns a doubt if an accuracy on that many samples is no more than guessing
// among the classes could give, or else "".
func guessing(accuracy float64, samples int64, classes int) string {
	if classes < 2 {
		return ""
	}
	chance := 1 / float64(classes)
	luck := min(2*math.Sqrt(chance*(1-chance)/float64(samples)), 0.1)
	if accuracy > 1.1*chance+luck {
		return ""
	}
	return fmt.Sprintf("its accuracy of %.1f%% is no better than guessing among %d classes; check the labels, and try another --lr", 100*accuracy, classes)
}
