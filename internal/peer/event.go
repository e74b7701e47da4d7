package peer

import (
	"time"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/metrics"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/train/learner"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/wire"
)

// An Event is news of a worker. A worker's first is Joined, and its last is Left.
type Event interface{ event() }

type (
	// Joined says that the server has admitted the worker, which waits for [Welcome].
	Joined struct{}

	// Left says that its link has ended.
	Left struct{ Cause error }

	// Ready says that its engine is warm.
	Ready struct {
		handshake.Ready
		NoRoomFor schedule.Task // those of its tasks for which it lacks the memory
	}

	// Supplied answers [AskForModel] with weights, buffers and frozen tensors. The
	// buffer reports any failure to hold them when it is read.
	Supplied struct{ State *spool.Buffer }

	// Fetched says that the last [Offer] is on its way, but for Offset bytes that
	// the worker had already.
	Fetched struct{ Offset int64 }

	// Acked says that its oldest snapshot or delta has been applied.
	Acked struct{ wire.Replica }

	// Answered is its result for a lease.
	Answered struct {
		wire.Result
		Metrics  metrics.Sums
		Upload   *learner.Upload // It is nil if the worker sent none.
		Fault    error           // what the upload's check found
		Transfer time.Duration   // since the upload's first frame
	}

	// WantsWeights is a volunteer's request for a snapshot of the present step.
	WantsWeights struct{}

	// Volunteered is a gradient of a volunteer's own samples.
	Volunteered struct {
		LastStep int64 // It is stale once the model has passed this step.
		Upload   *learner.Upload
		Fault    error   // It says why there is no Upload, unless the gradient is stale.
		Terms    int64   // in the upload's sum
		Loss     float64 // as the worker last reported it
		Bytes    int64   // on the wire
	}

	// GossipedDead says that other members have lost touch with it.
	GossipedDead struct{}

	// DataFailed says that the samples of a lease could not be read.
	DataFailed struct{ Err error }

	// Incident is something to count and to log. It may come from no worker.
	Incident struct{ Counter, Text string }

	// News is something to log that is no fault. It comes from no worker.
	News struct{ Text string }

	// Named is the server's record of which worker has which name, for the run's folder.
	Named struct{ JSON []byte }
)

func (News) event()         {}
func (Named) event()        {}
func (Joined) event()       {}
func (Left) event()         {}
func (Ready) event()        {}
func (Supplied) event()     {}
func (Fetched) event()      {}
func (Acked) event()        {}
func (Answered) event()     {}
func (WantsWeights) event() {}
func (Volunteered) event()  {}
func (GossipedDead) event() {}
func (DataFailed) event()   {}
func (Incident) event()     {}

// Discard frees the bytes of an event that will not be acted on.
func Discard(e Event) {
	switch e := e.(type) {
	case Supplied:
		e.State.Release()
	case Answered:
		e.Upload.Release()
	case Volunteered:
		e.Upload.Release()
	}
}
