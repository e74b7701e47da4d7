package run

import (
	"cmp"
	"fmt"
	"time"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/watch/status"
)

// A member is a worker's place in the run, for the life of one link.
type member struct {
	*peer.Worker
	id    schedule.WorkerID
	row   *row
	tasks schedule.Task // those that it takes, and has the memory for

	ready    *handshake.Ready // It is nil until the worker's engine is warm.
	enlisted bool             // Its model has been found to be the run's.
	current  bool             // A lease sent now would find the present weights.

	// Each of these says why the member gets no work, or is "".
	standby string // The scheduler has no use for it.
	excused string // It cannot take the present kind of round.
	refused string

	silentSince  time.Duration // It is 0 unless the member is silent.
	gossipDeadAt time.Duration // when gossip last gave it up
	disturbedAt  time.Duration // Transfers that began before this say nothing of its link.

	tunedFor     [2]compress.Codec // the uplink and downlink that the scheduler expects
	snapshotTook time.Duration

	// trip is the seconds from the end of its local steps until it has the round's delta, or 0.
	// computedAt is when they last ended, and onTrip says that their delta has yet to come.
	trip       float64
	computedAt time.Duration
	onTrip     bool

	// These keep the log from repeating itself.
	toldLease, toldStandby bool
}

func (m *member) silent() bool  { return m.silentSince != 0 }
func (m *member) aside() bool   { return m.row.asideUntil != 0 || m.refused != "" }
func (m *member) resting() bool { return m.standby != "" || m.excused != "" || m.aside() }

func (m *member) building() bool     { return m.ready == nil && !m.silent() && !m.aside() }
func (m *member) able() bool         { return m.enlisted && !m.silent() && !m.aside() }
func (m *member) holdsWeights() bool { return m.current && m.able() }

// state says what m is doing, and why.
func (m *member) state(now time.Duration) (status.WorkerState, string) {
	switch {
	case m.refused != "":
		return status.SetAside, m.refused
	case m.aside():
		return status.SetAside, fmt.Sprintf("its results were refused too often; it is tried again in %v", max(m.row.asideUntil-now, 0).Round(time.Second))
	case m.silent():
		return status.Silent, fmt.Sprintf("nothing has arrived for %v", m.Quiet().Round(time.Second))
	case m.resting():
		return status.Standby, cmp.Or(m.excused, m.standby)
	case m.current:
		return status.Working, ""
	case m.ready == nil:
		return status.Joining, "building its engine"
	}
	return status.Joining, "fetching the weights"
}
