package peer

import (
	"crypto/sha256"
	"io"
	"sync/atomic"

	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/wire"
)

// An Order is something that a run tells a worker. A link skips those that its
// protocol has no words for.
type Order interface{ order() }

type (
	// Welcome answers [Joined].
	Welcome struct {
		Step    int64
		Workers int   // connected, this one included
		Samples int64 // credited to this worker's name so far
		Over    bool  // The run has ended, and [Dismiss] follows.
	}

	// Enlist accepts a worker that is [Ready], and gives the link the model to check
	// its gradients against.
	Enlist struct{ Model *replica.Map }

	// AskForModel asks for a new model's first values, which take Size bytes.
	AskForModel struct{ Size int64 }

	// Offer has the worker fetch content. No other follows until it is [Fetched].
	Offer struct{ *Content }

	// Delta is the encoded frames that bring a replica to the next step.
	Delta struct{ Frames *spool.Stream }

	// Lease asks for work. The i-th sample that goes with it is number Number(i) of Data.
	// One with no Rates is a plain lease.
	Lease struct {
		wire.LocalLease
		Count  int // of the samples to send
		Data   dataset.Set
		Number func(i int) int64
		Pack   bool // Bytes on the link cost enough that compressing the samples pays.
	}

	// Settle says whether a lease's result counted. If it did not, the work may stop.
	Settle struct{ wire.Settle }

	// Progress tells where the run stands, after each step and each change of state.
	Progress struct {
		Step             int64
		Rate             float64 // of the next step
		Training, Paused bool
	}

	// Saving says that a checkpoint is being taken.
	Saving struct{}

	// Notice is a line for the worker's log.
	Notice struct{ Text string }

	// Refuse tells the worker why it cannot stay. It hangs up by itself.
	Refuse struct{ Why error }

	// Dismiss says that the run is over, and why if it has failed.
	Dismiss struct{ Failure error }
)

func (Welcome) order()     {}
func (Enlist) order()      {}
func (AskForModel) order() {}
func (Offer) order()       {}
func (Delta) order()       {}
func (Lease) order()       {}
func (Settle) order()      {}
func (Progress) order()    {}
func (Saving) order()      {}
func (Notice) order()      {}
func (Refuse) order()      {}
func (Dismiss) order()     {}

// A Content is bytes that workers fetch by their hash, from any offset: the frozen
// tensors, or a snapshot of the replica.
type Content struct {
	wire.Offer
	io.ReaderAt
	Checksum uint64 // of a snapshot's replica

	shared atomic.Int32 // references beyond the first
	free   func()
}

// NewContent reads data to name it, and returns it with one reference. free is
// called when the last is released, or at once if data cannot be read.
func NewContent(offer wire.Offer, data io.ReaderAt, free func()) (*Content, error) {
	hash := sha256.New()
	if _, err := io.CopyN(hash, io.NewSectionReader(data, 0, offer.Size), offer.Size); err != nil {
		free()
		return nil, err
	}
	hash.Sum(offer.ID[:0])
	return &Content{Offer: offer, ReaderAt: data, free: free}, nil
}

// Retain adds a reference, and returns c.
func (c *Content) Retain() *Content {
	c.shared.Add(1)
	return c
}

// Release drops a reference. It does nothing to a nil Content.
func (c *Content) Release() {
	if c != nil && c.shared.Add(-1) < 0 {
		c.free()
	}
}
