package server

import (
	"net/netip"

	"github.com/swarm/swarm/internal/store/rundir"
)

// Names is names.json: who has had each name in the run, the longest unused first.
type Names struct {
	Workers []Seat `json:"workers"`
}

func (n Names) encode() []byte { return rundir.JSON(n) }

// A Seat is a name in the run, and what is known of the worker that last had it.
type Seat struct {
	Name    string     `json:"name"`
	Given   string     `json:"given"` // the name that it registered with
	Session string     `json:"session,omitempty"`
	Machine string     `json:"machine,omitempty"`
	IP      netip.Addr `json:"ip,omitzero"`
}

// A likeness is how sure it is that a worker is the one that had a seat.
type likeness int

const (
	unlike           likeness = iota
	sameName                  // One of the two does not say which machine it is.
	sameIP                    // Its state folder may have been lost, or written anew.
	sameMachine               // It has restarted, at another address.
	sameMachineAndIP          // Machines copied from one that had already run differ only in this.
	sameProcess
)

func (s Seat) likeness(other Seat) likeness {
	machine := s.Machine != "" && s.Machine == other.Machine
	switch {
	case s.Session != "" && s.Session == other.Session:
		return sameProcess
	case s.Given != other.Given:
		return unlike
	case machine && s.IP == other.IP:
		return sameMachineAndIP
	case machine:
		return sameMachine
	case s.IP == other.IP:
		return sameIP
	case s.Machine == "" || other.Machine == "":
		return sameName
	}
	return unlike
}
