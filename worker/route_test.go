package worker

import (
	"io"
	"slices"
	"testing"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/transport/locate"
)

func TestWorkerPrefersItsOwnRunAndItsHighestEpoch(t *testing.T) {
	descending := []locate.Answer{
		{Address: "took over", Standing: handshake.Standing{Run: "ours", Leading: true, Epoch: 1000}},
		{Address: "was cut off", Standing: handshake.Standing{Run: "ours", Leading: true, Epoch: 1, Step: 99}},
		{Address: "follows", Standing: handshake.Standing{Run: "ours", Epoch: 1, Copy: true}},
		{Address: "began anew", Standing: handshake.Standing{Run: "another", Leading: true, Epoch: 5000}},
		{Address: "follows another", Standing: handshake.Standing{Run: "another"}},
	}
	for i, want := range descending {
		answers := append(slices.Clone(descending[i:]), locate.Answer{Address: "gone", Err: io.EOF})
		for range 2 {
			if got, _ := choose(answers, "ours"); got.Address != want.Address {
				t.Errorf("it picks the one that %s over the one that %s", got.Address, want.Address)
			}
			slices.Reverse(answers)
		}
	}
}

func TestWhenAWorkerSearchesTheNetwork(t *testing.T) {
	for _, c := range []struct {
		config               Config
		atFirst, onceDialled bool
	}{
		{Config{}, true, true},
		{Config{Coordinator: "192.168.1.20:7100"}, false, true},
		{Config{Coordinator: "192.168.1.20:7100", Discovery: "off"}, false, false},
		{Config{Coordinator: "127.0.0.1:7100"}, false, false},
		{Config{Coordinator: "localhost:7100"}, false, false},
	} {
		r := newRoute(c.config, "")
		for _, want := range []bool{c.atFirst, c.onceDialled} {
			if s, _ := r.search(new(link.Credentials), nil); s.Discover.IsValid() != want {
				t.Errorf("with %q and discovery %q, having dialled %t, it searches: %t", c.config.Coordinator, c.config.Discovery, r.dialled, !want)
			}
			r.dialled = true
		}
	}
}
