package worker

import (
	"bytes"
	"slices"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/wire"
)

func newTestReplica() *localReplica {
	layout := engine.Layout{
		{Name: "w", Shape: []int{2}, DType: engine.F32, Role: engine.Trained},
		{Name: "mean", Shape: []int{1}, DType: engine.F32, Role: engine.Buffer},
	}
	return newLocalReplica(layout, engine.State{Weights: make([]float32, 2), Buffers: make([]byte, layout.Len(engine.Buffer))})
}

func TestSnapshotResumesUnlessAnythingCameBetween(t *testing.T) {
	r := newTestReplica()
	offer := wire.Offer{ID: [32]byte{1}, Size: replica.Size(r.Layout)}
	content := make([]byte, offer.Size)
	copy(content, raw.Bytes([]float32{1, 2, 3}))
	fill := func(wantHave, end int64) {
		t.Helper()
		w, have, err := r.openSnapshot(offer)
		if err != nil || have != wantHave || r.step != noStep {
			t.Fatalf("at step %d it has %d bytes, want %d: %v", r.step, have, wantHave, err)
		}
		_, _ = w.Write(content[have:end])
	}
	fill(0, 5)
	offer.ID[0]++
	fill(0, 5)
	_ = r.applyBuffer(wire.Buffer{})
	fill(0, 5)
	fill(5, offer.Size)
	r.endSnapshot(7)
	if r.step != 7 || !slices.Equal(r.state.Weights, []float32{1, 2}) || !bytes.Equal(r.state.Buffers, content[8:]) {
		t.Errorf("at step %d the state is %v", r.step, r.state)
	}
	offer.Size++
	if _, _, err := r.openSnapshot(offer); err == nil || r.step != 7 {
		t.Errorf("a snapshot of another size gives %v, and leaves step %d", err, r.step)
	}
}

func TestDeltaMustGiveItsChecksum(t *testing.T) {
	r := newTestReplica()
	want := make([]byte, len(r.buffers))
	want[1] = 9
	end := wire.DeltaEnd{Step: 1, Checksum: replica.Checksum(r.state.Weights, want)}
	if r.endDelta(end) || r.step != noStep {
		t.Error("a delta that lacks a part is accepted")
	}
	if err := r.applyBuffer(wire.Buffer{Offset: 1, Data: []byte{9}}); err != nil || !r.endDelta(end) || r.step != 1 {
		t.Errorf("a whole delta leaves step %d: %v", r.step, err)
	}
	if r.applyPiece(wire.Piece{Index: 1}) == nil || r.applyBuffer(wire.Buffer{Offset: len(want), Data: []byte{1}}) == nil {
		t.Error("a delta that is out of range is accepted")
	}
}

func TestTasksChangesToBuffersAreFoundAndUndone(t *testing.T) {
	r := newTestReplica()
	version := r.version
	r.state.Buffers[0] = 1
	changed := r.changedBuffers(r.state.Buffers)
	r.bringBack()
	if !slices.Equal(changed, []int{1}) || r.state.Buffers[0] != 0 || r.version == version {
		t.Errorf("tensors %v changed, the buffer holds %d, and the version went from %d to %d", changed, r.state.Buffers[0], version, r.version)
	}
}
