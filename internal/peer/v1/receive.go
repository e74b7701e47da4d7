package v1

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/train/learner"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/wire"
)

// frame reads one frame and acts on it.
func (l *Link) frame(t wire.Type) error {
	switch t {
	case wire.TypeHeartbeat:
		var m wire.Heartbeat
		if err := l.In.Decode(&m, handshake.MaxControl); err != nil {
			return err
		}
		l.noteReport(m.Loss, m.SamplesPerSecond, 0)
		l.Out.Queue(link.Frame(wire.Empty(wire.TypeHeartbeatAck)))
		return nil
	case wire.TypeStatus:
		var m wire.Status
		if err := l.In.Decode(&m, handshake.MaxControl); err != nil {
			return err
		}
		l.noteReport(m.Loss, m.SamplesPerSecond, megabytes(m.MemoryMB))
		return nil
	case wire.TypeWeightsReq:
		l.fetchWeights()
		return nil
	case wire.TypeGradients:
		return l.gradient()
	}
	return l.CommonFrame(t)
}

// noteReport keeps what the worker says of itself. memory is 0 if it did not say.
func (l *Link) noteReport(loss, speed float32, memory int64) {
	if status.Finite(float64(loss)) {
		l.loss = float64(loss)
	}
	v := *cmp.Or(l.Vitals(), new(peer.Vitals))
	v.SamplesPerSecond, v.ProcessBytes = float64(max(speed, 0)), cmp.Or(memory, v.ProcessBytes)
	l.SetVitals(v)
}

// fetchWeights does for the worker what a version 2 worker does with a snapshot. It
// waits until the weights are written, so a worker can hold only one snapshot.
func (l *Link) fetchWeights() {
	written := make(chan peer.Acked, 1)
	l.mu.Lock()
	if l.closed {
		close(written)
	} else {
		l.awaited = written
	}
	l.mu.Unlock()
	l.Post(peer.WantsWeights{})
	select {
	case ack, ok := <-written:
		if ok {
			l.Post(peer.Fetched{})
			l.Post(ack)
		}
	case <-l.Host.Done:
	}
}

// gradient takes a gradient, which is one frame as large as the model.
func (l *Link) gradient() error {
	l.mu.Lock()
	model, step, e := l.model, l.progress.Step, peer.Volunteered{LastStep: l.lastStep(), Loss: l.loss}
	l.mu.Unlock()
	if model == nil {
		return peer.Breach("it sent a gradient before it had the model")
	}

	// Top-k takes the most room: 8 bytes a value, and 4 a tensor.
	limit := min(2*replica.Size(model.Layout)+4*int64(len(model.Layout))+handshake.MaxControl, wire.MaxPayload)
	var m wire.Gradients
	data, err := l.In.DecodeGradients(&m, int(limit))
	if err != nil {
		return err
	}
	encoded := l.Host.Uploads.New()
	defer encoded.Release()
	e.Bytes, e.Terms = data.N, int64(l.Worker.Quota())*int64(max(l.Host.Job.Spec.Format.Context, 1))
	switch _, err := io.CopyN(encoded, data, data.N); {
	case errors.Is(err, spool.ErrFull):
		e.Fault = err
	case err != nil:
		return fmt.Errorf("in a gradient: %w", err)
	case step <= e.LastStep:
		e.Upload, e.Fault = l.recode(model, m, encoded, float32(e.Terms))
	}
	// The step that this gradient may complete is begun before it is acknowledged.
	l.Host.PostAndWait(l.Worker, e)
	l.Out.Queue(link.Frame(wire.Empty(wire.TypeGradientsAck)))
	return nil
}

// A recoder is scratch space as large as the model, so all workers share one.
type recoder struct {
	sync.Mutex
	bytes   []byte
	values  []float32
	encoder compress.Encoder
}

// recode turns a version 1 mean gradient into an upload of the sum.
func (l *Link) recode(model *replica.Map, m wire.Gradients, encoded *spool.Buffer, terms float32) (*learner.Upload, error) {
	if int64(m.Tensors) != int64(len(model.Layout)) || m.Compression > uint32(compress.QSGD) {
		return nil, fmt.Errorf("it has %d tensors under compression %d, and the model has %d", m.Tensors, m.Compression, len(model.Layout))
	}
	sizes, values := make([]int, len(model.Layout)), 0
	for i, t := range model.Layout {
		sizes[i], values = t.Len(), values+t.Len()
	}
	s := &l.group.recoder
	s.Lock()
	defer s.Unlock()
	s.bytes = slices.Grow(s.bytes[:0], int(encoded.Len()))[:encoded.Len()]
	s.values = slices.Grow(s.values[:0], values)[:values]
	if _, err := encoded.ReadAt(s.bytes, 0); err != nil {
		return nil, err
	}
	if err := compress.DecodeV1Gradient(s.values, sizes, compress.Kind(m.Compression), l.Worker.Codec.Ratio, s.bytes); err != nil {
		return nil, err
	}
	for i := range s.values {
		s.values[i] *= terms
	}

	upload := learner.NewUpload(model, l.Host.Uploads)
	var err error
	for i, piece := range model.Pieces {
		s.bytes, err = s.encoder.Append(s.bytes[:0], compress.Codec{}, piece.Of(s.values), 0)
		if err != nil {
			break
		}
		upload.AddPiece(i, s.bytes)
	}
	if err := cmp.Or(err, upload.Check()); err != nil {
		upload.Release()
		return nil, err
	}
	return upload, nil
}
