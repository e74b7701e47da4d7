package follow

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/transport/locate"
	"github.com/swarm/swarm/internal/transport/pairing"
)

// Config is what a coordinator needs in either role.
type Config struct {
	Credentials *link.Credentials // of the identity
	Identity    string            // the path of its file
	Approvals   *pairing.Approvals
	Path        string          // of the file that remembers the other coordinator
	Named       string          // the other's address, if a flag has named it
	Addresses   func() []string // this coordinator's own
	Discover    netip.Addr      // see locate.Search
	Flags       string          // those that shape the run, but are not in its plan
	Log         zerolog.Logger
}

// A Pair is a coordinator's knowledge of its run's other coordinator. It lasts through
// changes of role, and is safe for concurrent use.
type Pair struct {
	Config
	process uint64

	mu      sync.Mutex
	partner partner
	ended   []string // It is replaced, and never changed.
}

// A partner is also the content of the file.
type partner struct {
	Run       string   `json:"run"`
	Addresses []string `json:"addresses"`
}

// NewPair returns a pair that knows what its file does.
func NewPair(c Config) *Pair {
	p := &Pair{Config: c, process: rand.Uint64()}
	p.ended = p.readEnded()
	if data, err := os.ReadFile(c.Path); err == nil {
		_ = json.Unmarshal(data, &p.partner) // Without it, the other coordinator finds this one.
	}
	return p
}

// paired reports whether another coordinator has held that run.
func (p *Pair) paired(run string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return run != "" && p.partner.Run == run
}

// addresses returns where the other coordinator of a run may be.
func (p *Pair) addresses(run string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.partner.Run != run {
		return distinct(p.Named)
	}
	return distinct(slices.Concat([]string{p.Named}, p.partner.Addresses)...)
}

// distinct returns the first few addresses that are neither empty nor repeated.
func distinct(addresses ...string) (kept []string) {
	for _, address := range addresses {
		if address != "" && len(kept) < handshake.MaxAddresses && !slices.Contains(kept, address) {
			kept = append(kept, address)
		}
	}
	return kept
}

func (p *Pair) remember(run string, addresses ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := partner{run, distinct(addresses...)}
	if now.Run == p.partner.Run && slices.Equal(now.Addresses, p.partner.Addresses) {
		return
	}
	p.partner = now
	if err := atomicfile.WriteBytes(p.Path, 0o644, rundir.JSON(now)); err != nil {
		p.Log.Warn().Msgf("cannot remember where the other coordinator is: %v", err)
	}
}

// complete adds to a run's standing what is the coordinator's.
func (p *Pair) complete(s handshake.Standing) handshake.Standing {
	s.Process, s.Addresses, s.Partner = p.process, distinct(p.Addresses()...), p.addresses(s.Run)
	p.mu.Lock()
	defer p.mu.Unlock()
	s.Ended = p.ended
	return s
}

// search asks wherever the other coordinator may be, and with discover on the network too.
// It leaves out this coordinator's own answers.
func (p *Pair) search(ctx context.Context, own handshake.Standing, discover bool) []locate.Answer {
	s := locate.Search{
		Credentials: p.Credentials, Addresses: own.Partner, Patience: locate.Patience, Own: own,
		Enough: func(other handshake.Standing) bool {
			return other.Process != p.process && (other.Run == own.Run || own.Run == "")
		},
	}
	// A coordinator on this machine's loopback cannot have moved.
	if discover && own.Run != "" && len(own.Partner) > 0 && !link.IsLoopback(own.Partner[0]) {
		s.Discover = p.Discover
	}
	answers, _ := s.Run(ctx) // Discovery is only one more place to look.
	return slices.DeleteFunc(answers, func(a locate.Answer) bool { return a.Process == p.process })
}
