package worker

import (
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/wire"
)

// A pieceCoder appends the code of the values that begin at an offset in the gradient.
type pieceCoder func(e *compress.Encoder, dst []byte, c compress.Codec, offset int, values []float32, seed uint64) ([]byte, error)

func codePlainly(e *compress.Encoder, dst []byte, c compress.Codec, _ int, values []float32, seed uint64) ([]byte, error) {
	return e.Append(dst, c, values, seed)
}

// A residual is what lossy codecs have left out of a member's committed gradients.
//
// It goes out once a step, with the first lease, and what each lease of the step leaves
// out adds up to the next one. Nothing is ever sent twice: where the fate of leases
// leaves that in doubt, the residual is dropped.
//
// Only settle may be called while a lease is using the coder from begin.
type residual struct {
	log      zerolog.Logger
	weights  int
	fits     bool // The memory budget has room for it.
	warned   bool // The log has said that it does not fit.
	keep     float32
	feedback *compress.Feedback // nil until a lease asks for it

	step int64 // of the latest lease
	sent bool  // It has gone out in this step, with a lease that was not dropped.

	// carried says that it went out with a lease that is still staged.
	carried bool

	mu     sync.Mutex
	staged map[int64]fate // the leases whose pieces are staged in feedback
}

// A fate is what the coordinator has done with a lease.
type fate uint8

const (
	unsettled fate = iota
	committed
	dropped
)

// reset starts afresh, for a model with so many weights.
func (r *residual) reset(weights int, fits bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.weights, r.fits = weights, fits
	r.feedback, r.staged = nil, nil
}

// forget drops what has been gathered, which means nothing to another run.
func (r *residual) forget() { r.reset(r.weights, r.fits) }

// begin returns the coder for a training lease's gradient.
func (r *residual) begin(lease wire.Lease, codec compress.Codec) pieceCoder {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case lease.Feedback == 0 || r.feedback == nil && codec.Kind == compress.None:
		return codePlainly
	case !r.fits:
		if !r.warned {
			r.log.Warn().Msgf("going on without error feedback: the memory budget has no room for its %s", humanize.IBytes(modelspec.ResidualBytes*uint64(r.weights)))
		}
		r.warned = true
		return codePlainly
	case r.feedback == nil || r.keep != lease.Feedback:
		r.feedback, r.keep = compress.NewFeedback(r.weights, lease.Feedback), lease.Feedback
		r.staged = map[int64]fate{}
		r.sent, r.carried = false, false
	}

	if lease.Step != r.step {
		r.unstage()
		r.step, r.sent = lease.Step, false
	} else if r.count(unsettled) == 0 {
		r.unstage()
	}
	r.staged[lease.Lease] = unsettled
	if r.sent {
		return r.feedback.AppendAlone
	}
	r.sent, r.carried = true, true
	return r.feedback.Append
}

// settle notes a lease's fate, which takes effect before the next lease.
func (r *residual) settle(lease int64, f fate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known, ok := r.staged[lease]; ok && known == unsettled {
		r.staged[lease] = f
	}
}

// linkEnded gives up on the leases that are unsettled, since no word of them will come.
func (r *residual) linkEnded() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unstage()
}

// unstage applies the fates of the staged leases. Their pieces are staged as one
// sum, so they can only be committed together.
func (r *residual) unstage() {
	switch all := len(r.staged); {
	case all == 0:
	case r.count(committed) == all:
		r.feedback.Commit()
	case !r.carried:
		r.feedback.Discard()
	case r.count(dropped) == all:
		r.feedback.Discard()
		r.sent = false
	default:
		r.feedback.Reset()
	}
	clear(r.staged)
	r.carried = false
}

func (r *residual) count(f fate) (n int) {
	for _, known := range r.staged {
		if known == f {
			n++
		}
	}
	return n
}
