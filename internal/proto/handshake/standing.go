package handshake

import (
	"cmp"
	"fmt"
	"net"

	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// MaxAddresses is how many addresses of one coordinator are passed on.
const MaxAddresses = 8

// MaxEnded is how many ended runs a coordinator names.
const MaxEnded = 16

// maxAddress is the longest name in DNS, and a port.
const maxAddress = 253 + len(":65535")

// A Standing is a coordinator's claim to a run. Workers ask for it to choose among
// coordinators, and two coordinators compare theirs to settle which one trains.
type Standing struct {
	Run  string `json:"run,omitempty"` // It is empty if the coordinator holds none.
	Step int64  `json:"step,omitempty"`

	// Epoch is that of the coordinator that trained the step. Copy says that this was another one.
	Epoch int64 `json:"epoch,omitempty"`
	Copy  bool  `json:"copy,omitempty"`

	// Leading says that it takes workers. Otherwise it follows another, or is about to.
	Leading bool `json:"leading,omitempty"`

	// Process is random, and the same for as long as the coordinator runs.
	Process uint64 `json:"process,string,omitempty"`

	// Addresses are the coordinator's own, and Partner those of the run's other coordinator.
	Addresses []string `json:"addresses,omitempty"`
	Partner   []string `json:"partner,omitempty"`

	// Ended are runs that had a follower, and that this coordinator has ended.
	Ended []string `json:"ended,omitempty"`
}

// Outranks reports whether s, and not other, should train the run that both hold.
//
// An epoch counts only from its first step. So a follower that took over by mistake, and
// that no worker joined, gives way again to a leader that has trained on. A leader that has
// lost steps in a restart gives way to a copy that has them.
func (s Standing) Outranks(other Standing) bool {
	return cmp.Or(
		cmp.Compare(s.Epoch, other.Epoch), cmp.Compare(s.Step, other.Step), compareBool(!s.Copy, !other.Copy),
		compareBool(s.Leading, other.Leading), cmp.Compare(s.Process, other.Process),
	) > 0
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// Frame returns s as it is sent.
func (s Standing) Frame() wire.Message { return Document(wire.TypeStanding, s) }

// DecodeStanding reads the current frame.
func DecodeStanding(in *wire.Reader) (s Standing, err error) {
	if err := Decode(in, wire.TypeStanding, MaxHello, &s); err != nil {
		return s, err
	}
	for _, addresses := range [][]string{s.Addresses, s.Partner} {
		if len(addresses) > MaxAddresses {
			return s, fmt.Errorf("a coordinator names %d addresses, and the limit is %d", len(addresses), MaxAddresses)
		}
		for _, address := range addresses {
			if _, _, err := net.SplitHostPort(address); err != nil || len(address) > maxAddress || status.Printable(address) != address {
				return s, fmt.Errorf("a coordinator names %.60q as an address", address)
			}
		}
	}
	return s, nil
}
