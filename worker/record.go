package worker

import (
	"fmt"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/wire"
)

// A record is what a member knows of its run. It lasts from link to link.
type record struct {
	run   string // empty under a coordinator of the first release, which names no run
	epoch int64  // the highest that this member has served
	name  string // the one that the run knows this member by
	over  bool   // The run had ended before the latest link.

	// samples counts the training samples that the run has credited to name. If the
	// run is unnamed, it counts only those that this process has seen committed.
	samples int64

	unsettled map[int64]int // the samples of each training lease that this link has begun and not settled
}

// update takes in a new link's welcome. It reports whether that is for another run
// than the last link's, or from an older coordinator of the same run.
func (r *record) update(w handshake.Welcome) (another, older bool) {
	another = w.Run != r.run
	if another {
		*r = record{run: w.Run, epoch: w.Epoch}
	}
	older = w.Epoch < r.epoch
	r.epoch = max(r.epoch, w.Epoch)
	r.name, r.over = w.Name, w.Over
	r.unsettled = map[int64]int{}
	if r.run != "" {
		r.samples = w.Samples
	}
	return another, older
}

// leased notes a lease that the member has begun.
func (r *record) leased(lease wire.Lease) {
	if !lease.Evaluate {
		r.unsettled[lease.Lease] = lease.Samples
	}
}

// settled counts the samples of a lease if it was committed.
func (r *record) settled(s wire.Settle) {
	if s.Committed {
		r.samples += int64(r.unsettled[s.Lease])
	}
	delete(r.unsettled, s.Lease)
}

// farewell says what the member did, once the run is over.
func (r *record) farewell() string {
	switch {
	case r.run == "":
		return fmt.Sprintf("the run is over; %s has done %d samples since this process joined", r.name, r.samples)
	case r.over:
		return fmt.Sprintf("the run had already finished; %s did %d samples of it", r.name, r.samples)
	}
	return fmt.Sprintf("the run is over; %s did %d samples of it", r.name, r.samples)
}
