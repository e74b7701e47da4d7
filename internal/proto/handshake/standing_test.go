package handshake

import (
	"bytes"
	"testing"

	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

func TestWhoOutranksWhom(t *testing.T) {
	descending := []Standing{
		{Epoch: 1000, Step: 5, Copy: true},
		{Epoch: 2, Step: 5},
		{Epoch: 1, Step: 99, Copy: true},
		{Epoch: 1, Step: 98, Leading: true},
		{Epoch: 1, Step: 98},
		{Epoch: 1, Step: 98, Copy: true, Leading: true},
		{Epoch: 1, Step: 98, Copy: true, Process: 9},
		{Epoch: 1, Step: 98, Copy: true, Process: 8},
		{Epoch: 1, Step: 0, Leading: true},
	}
	for i, a := range descending {
		for j, b := range descending {
			if a.Outranks(b) != (i < j) {
				t.Errorf("%+v outranks %+v: %t", a, b, a.Outranks(b))
			}
		}
	}
}

func FuzzStanding(f *testing.F) {
	f.Add(Encode(Standing{Run: "run", Partner: []string{"10.0.0.2:7100"}}))
	f.Add(Encode(Standing{Partner: []string{"\x1b[2J:1"}}))
	f.Add(Encode(Standing{Addresses: make([]string, MaxAddresses+1)}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var stream bytes.Buffer
		_ = wire.NewWriter(&stream).Send(&wire.Document{Of: wire.TypeStanding, JSON: data})
		in := wire.NewReader(&stream)
		_, _, _ = in.Next()
		s, err := DecodeStanding(in)
		for _, addresses := range [][]string{s.Addresses, s.Partner} {
			for i, address := range addresses {
				if err == nil && (i >= MaxAddresses || status.Printable(address) != address) {
					t.Errorf("address %d is accepted as %q", i, address)
				}
			}
		}
	})
}
