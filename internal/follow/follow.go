// Package follow lets a run outlive its coordinator's machine. A second coordinator of the
// same identity, the follower, keeps a copy of the run that the leader trains, and takes
// over when it can no longer reach the leader.
//
// Two machines cannot tell a death from a cut cable, so both may train for a while. Each
// has whole checkpoints of its own, in which every sample counts once. When they meet
// again, [handshake.Standing.Outranks] says which goes on, and the other becomes its follower.
//
//	pair.go      where the other coordinator is
//	ended.go     which runs a follower need not take over
//	leader.go    the leader's watch for a rival, and its follower's link
//	feed.go      what the leader sends on that link
//	follower.go  when a follower copies, and when it takes over
//	receive.go   how a follower reads its link
//	mirror.go    what a follower holds
//
// A link opens with an exchange of standings. The rest is the messages below:
//
//	F  beat, has_frozen
//	L  parts, and then their bytes as CHUNK frames       F  kept       (again and again)
//	L  end, at any moment, and then a last copy
package follow

import (
	"errors"
	"io"
	"time"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/store"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// ErrSuperseded is the cause of a leader's end when another coordinator outranks it.
var ErrSuperseded = errors.New("another coordinator has taken the run over")

// These name the parts of a copy that are not files of the run's folder.
const (
	checkpointPart = "checkpoint"
	approvalsPart  = "approvals"
)

const chunkSize = 64 << 10

// partLimits has the parts that a copy may have, and the most bytes of each.
var partLimits = map[string]int64{
	checkpointPart: 2 << 40, rundir.BestWeights: 512 << 30, rundir.Frozen: 256 << 30, rundir.Metrics: 64 << 30,
	rundir.Job: 128 << 20, rundir.Usage: 64 << 20, rundir.Samples: 64 << 20, rundir.Names: 16 << 20, rundir.Peers: 1 << 20, rundir.Events: 1 << 20, approvalsPart: 16 << 20,
}

// A Want says what a leader should put in a copy.
type Want struct {
	Weights    bool
	UnlessStep int64 // The follower has this step's weights, or it is -1.
}

// A Copy is a run at one moment, on its way to a follower.
type Copy struct {
	// Small are files that belong to no one step, by name. A nil one is left out.
	Small map[string][]byte

	// The rest is set only if Checkpoint is not nil.
	Checkpoint     *spool.Buffer
	Step, LastGood int64
	Saved          int64             // the step of the leader's newest checkpoint on disk
	Files          map[string][]byte // see store.Checkpoint
	Frozen         *io.SectionReader // It is nil unless the run's folder holds frozen tensors.
	store.Records
}

// Release frees what c holds.
func (c *Copy) Release() {
	if c.Checkpoint != nil {
		c.Checkpoint.Release()
	}
	c.Close()
}

// An Ending is how a leader has ended the run.
type Ending struct {
	State status.State `json:"state"`
	Step  int64        `json:"step"`
	Error string       `json:"error,omitempty"`

	// If the run has diverged, it must be resumed from no later than LastGood.
	Diverged bool  `json:"diverged,omitempty"`
	LastGood int64 `json:"last_good,omitempty"`
}

// A message is any of a link's. Each sets only its own fields.
type message struct {
	Beat      time.Duration `json:"beat_ns,omitempty"`    // how often the follower wants a sign of life
	HasFrozen bool          `json:"has_frozen,omitempty"` // It holds the run's frozen tensors.

	Parts       []part `json:"parts,omitempty"`
	Step        int64  `json:"step,omitempty"`
	LastGood    int64  `json:"last_good,omitempty"`
	Saved       int64  `json:"saved,omitempty"`
	MetricsFrom int64  `json:"metrics_from,omitempty"` // the offset of that part in its file

	Flags string `json:"flags,omitempty"` // see Config

	Kept    bool    `json:"kept,omitempty"`
	End     *Ending `json:"end,omitempty"`
	Refusal string  `json:"refusal,omitempty"`
}

type part struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

func (m message) frame() wire.Message { return handshake.Document(wire.TypeCopy, m) }

func decode(in *wire.Reader) (m message, err error) {
	err = handshake.Decode(in, wire.TypeCopy, handshake.MaxHello, &m)
	return m, err
}
