package link

import (
	"errors"
	"net"
	"slices"
	"testing"

	"github.com/swarm/swarm/wire"
)

func TestUrgentFramesPassBetweenAParcelsFrames(t *testing.T) {
	near, far := net.Pipe()
	box := NewOutbox(near)
	defer box.Close(net.ErrClosed)
	box.Queue(Parcel{Send: func(w *Sender) error {
		first := w.Write(&wire.Chunk{})
		box.Urgent(&wire.Notice{})
		return errors.Join(first, w.Write(&wire.Chunk{}))
	}})
	box.Queue(Frame(&wire.Offer{}))
	go box.Drain(1)

	want := []wire.Type{wire.TypeChunk, wire.TypeNotice, wire.TypeChunk, wire.TypeOffer, wire.TypeHeartbeatAck}
	got, in := make([]wire.Type, len(want)), wire.NewReader(far)
	for i := range got {
		got[i], _, _ = in.Next()
	}
	if !slices.Equal(got, want) {
		t.Errorf("the frames are %v, want %v", got, want)
	}
}

func TestPeerThatDoesNotReadIsDroppedAndItsParcelsFreed(t *testing.T) {
	near, _ := net.Pipe()
	box, freed := NewOutbox(near), 0
	for range maxQueued + 5 {
		box.Queue(Parcel{Send: func(*Sender) error { return nil }, Done: func() { freed++ }})
	}
	if cause := box.Close(net.ErrClosed); !errors.Is(cause, errBacklog) || freed != maxQueued+5 {
		t.Errorf("the link ended with %v, and %d parcels were freed", cause, freed)
	}
}
