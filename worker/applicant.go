package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/transport/discovery"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/transport/locate"
	"github.com/swarm/swarm/internal/transport/pairing"
)

const (
	// An applicant looks for coordinators this often, and asks at most maxAsked at once.
	lookEvery = 2 * time.Second
	maxAsked  = 8

	// A coordinator counts as present for this long after it last answered a search, so
	// that a lost packet does not leave a rival looking like the only one.
	presentFor = 10 * time.Second
)

// An applicant finds a coordinator for a worker that has no token.
//
// Anyone can announce a coordinator, and approve whoever asks it. So an approval is enough alone
// only if nobody else could be the owner's coordinator. Otherwise the worker's code gets hidden
// digits, which show that whoever approves can see the worker's output.
type applicant struct {
	config  Config
	keyring *pairing.Keyring
	asker   pairing.Asker

	present   map[string]*sighting // by the fingerprint that each claims; "" is the named address
	contested bool                 // More than one is present.

	requests sync.WaitGroup
	endings  chan ending
	trouble  error // why the worker is still waiting, or nil if that is only for approval
}

// A sighting is where one coordinator seems to be.
type sighting struct {
	addresses []string
	seen      time.Time
	tries     int
	withdraw  context.CancelFunc // It is nil unless a request is under way.
}

// An ending is how a request has ended.
type ending struct {
	of          *sighting
	coordinator pairing.Coordinator
	err         error
}

func newApplicant(c Config, keyring *pairing.Keyring) *applicant {
	return &applicant{
		config: c, keyring: keyring, asker: pairing.Asker{Key: keyring.Key(), Name: c.Name},
		present: make(map[string]*sighting), endings: make(chan ending),
	}
}

// await returns a coordinator that has approved the worker, now or earlier, and answers.
func (a *applicant) await(ctx context.Context) (pairing.Coordinator, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer a.requests.Wait()
	defer cancel()
	var said time.Time
	for began := time.Now(); ; {
		a.look(ctx)
		if known, ok := a.findKnown(ctx); ok {
			return known, nil
		}
		a.askAll(ctx)
		if approved, ok := a.collect(ctx); ok {
			a.config.Log.Info().Msgf("approved by the coordinator at %s; this worker will not have to ask it again", approved.Address)
			return approved, nil
		}
		switch limit := a.config.GiveUpAfter; {
		case ctx.Err() != nil:
			return pairing.Coordinator{}, ctx.Err()
		case limit > 0 && time.Since(began) >= limit:
			return pairing.Coordinator{}, fmt.Errorf("gave up after %v: %w", limit, cmp.Or(a.trouble, errors.New("nobody has approved this worker")))
		case a.trouble != nil && time.Since(said) >= sayWaitingEvery:
			said = time.Now()
			a.config.Log.Warn().Msgf("waiting: %v", a.trouble)
		}
	}
}

// look brings present up to date.
func (a *applicant) look(ctx context.Context) {
	found, now := map[string][]string{"": {a.config.Coordinator}}, time.Now()
	a.trouble = nil
	if a.config.Coordinator == "" {
		found = a.browse(ctx)
	}
	for fingerprint, addresses := range found {
		if a.present[fingerprint] == nil && len(a.present) < maxAsked {
			a.present[fingerprint] = new(sighting)
		}
		if s := a.present[fingerprint]; s != nil {
			s.addresses, s.seen = addresses, now
		}
	}
	for fingerprint, s := range a.present {
		if s.withdraw == nil && now.Sub(s.seen) > presentFor {
			delete(a.present, fingerprint)
		}
	}

	// A request that was made on other terms is withdrawn, and then made again.
	if contested := len(a.present) > 1; contested != a.contested {
		a.contested = contested
		for _, s := range a.present {
			if s.withdraw != nil {
				s.withdraw()
			}
		}
	}
}

// browse returns the addresses that are announced, by fingerprint.
func (a *applicant) browse(ctx context.Context) map[string][]string {
	all, err := discovery.Browse(ctx, netip.IPv4Unspecified(), a.config.CoordinatorKey)
	found := make(map[string][]string)
	for _, f := range all {
		if link.IsFingerprint(f.Fingerprint) {
			found[f.Fingerprint] = append(found[f.Fingerprint], f.Address.String())
		}
	}
	if err != nil {
		a.trouble = fmt.Errorf("%w; give the coordinator's address as --coordinator", err)
	} else if len(found) == 0 && len(a.present) == 0 {
		a.trouble = fmt.Errorf("no coordinator answers on this network; %s", noAnswerAdvice)
	}
	return found
}

// findKnown returns the latest of the coordinators that have approved the worker, and still accept it.
func (a *applicant) findKnown(ctx context.Context) (pairing.Coordinator, bool) {
	known := slices.Clone(a.keyring.Coordinators)
	var searches sync.WaitGroup
	for i, k := range known {
		addresses := []string{cmp.Or(a.config.Coordinator, k.Address)}
		if s := a.present[k.Key.Fingerprint()]; s != nil {
			addresses = append(addresses, s.addresses...)
		}
		known[i].Address = ""
		if !a.wants(k.Key) {
			continue
		}
		searches.Go(func() {
			search := locate.Search{
				Credentials: &link.Credentials{Key: a.asker.Key, Coordinator: k.Key}, Addresses: addresses, Patience: locate.Patience,
				Enough: func(handshake.Standing) bool { return true },
			}
			if named := a.config.Coordinator; named != "" && !link.IsLoopback(named) && a.config.Discovery != discovery.Off {
				search.Discover = netip.IPv4Unspecified() // It may have moved, or been taken over.
			}
			answers, _ := search.Run(ctx)
			if best, found := choose(answers, ""); found {
				known[i].Address = best.Address
			}
		})
	}
	searches.Wait()
	if i := slices.IndexFunc(known, func(k pairing.Coordinator) bool { return k.Address != "" }); i >= 0 {
		return known[i], true
	}
	return pairing.Coordinator{}, false
}

// wants reports whether --coordinator-key allows the coordinator with that key.
func (a *applicant) wants(key link.Pin) bool {
	return a.config.CoordinatorKey == "" || a.config.CoordinatorKey == key.Fingerprint()
}

// askAll makes a request to each coordinator that is present and has none.
func (a *applicant) askAll(ctx context.Context) {
	for fingerprint, s := range a.present {
		if s.withdraw != nil {
			continue
		}
		address := s.addresses[s.tries%len(s.addresses)]
		terms := a.terms(address, fingerprint)
		asking, withdraw := context.WithCancel(ctx)
		s.tries, s.withdraw = s.tries+1, withdraw
		a.requests.Go(func() {
			defer withdraw()
			key, err := a.asker.Ask(asking, address, terms)
			select {
			case a.endings <- ending{s, pairing.Coordinator{Key: key, Address: address}, cmp.Or(asking.Err(), err)}:
			case <-ctx.Done():
			}
		})
	}
}

// terms returns those of a request to an address that claims a fingerprint, or none.
func (a *applicant) terms(address, fingerprint string) pairing.Terms {
	contested, hide := a.contested, false
	return pairing.Terms{
		Judge: func(key link.Pin) (bool, error) {
			if !a.wants(key) || fingerprint != "" && fingerprint != key.Fingerprint() {
				return false, errors.New("it does not have the key that was expected")
			}
			trusted := a.config.CoordinatorKey != "" || a.keyring.Knows(key)
			hide = !trusted && (contested || len(a.keyring.Coordinators) > 0)
			return hide, nil
		},
		Show: func(code string) {
			how := "the coordinator shows the same"
			if hide {
				how = "this worker sees or remembers another coordinator, so the last six digits are shown only here"
			}
			a.config.Log.Warn().Msgf("asking the coordinator at %s to join, with the code %s; %s. To let this worker in, run there: swarm approve %[2]s", address, code, how)
		},
	}
}

// collect takes the ends of requests for a while, and returns an approval at once.
func (a *applicant) collect(ctx context.Context) (pairing.Coordinator, bool) {
	for next := time.After(lookEvery); ; {
		select {
		case o := <-a.endings:
			o.of.withdraw = nil
			if o.err == nil {
				return o.coordinator, true
			}
			if !errors.Is(o.err, context.Canceled) {
				a.trouble = o.err
			}
		case <-next:
			return pairing.Coordinator{}, false
		case <-ctx.Done():
			return pairing.Coordinator{}, false
		}
	}
}
