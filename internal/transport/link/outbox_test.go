package link

import (
	"errors"
	"io"
	"net"
	"runtime"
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

func TestLastFrameOfAPeerThatHungUpIsRead(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems may drop what has arrived when a connection is reset")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	far, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(wire.NewWriter(far).Send(wire.Empty(wire.TypeDeregister)), far.Close()); err != nil {
		t.Fatal(err)
	}
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}

	near := newConn(accepted, new(Traffic))
	box, freed := NewOutbox(near), false
	box.Queue(Parcel{Send: func(w *Sender) (err error) {
		for err == nil {
			err = w.WriteFrames(make([]byte, 1024))
		}
		return err
	}})
	box.Queue(Parcel{Send: func(*Sender) error { return nil }, Done: func() { freed = true }})
	box.Drain(0)

	if !freed {
		t.Error("a parcel that can never be sent is still held")
	}
	if got, _, err := wire.NewReader(near).Next(); err != nil || got != wire.TypeDeregister {
		t.Errorf("read %v with error %v, want the peer's goodbye", got, err)
	}
	if cause := box.Close(io.EOF); !errors.Is(cause, io.EOF) {
		t.Errorf("the link ended with %q, want the reader's cause", cause)
	}
}
