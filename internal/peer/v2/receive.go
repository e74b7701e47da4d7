package v2

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/metrics"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/proto/samples"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/train/learner"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/wire"
)

// incoming holds transfers that have arrived in part. It belongs to the reading
// goroutine, which checks gradients piece by piece so that the run only has to add them.
type incoming struct {
	piece       wire.Piece
	upload      *learner.Upload // for the next result
	uploadBegan time.Duration

	model      *spool.Buffer // a new model's first values
	modelBytes int64
}

func (in *incoming) release() {
	in.upload.Release()
	if in.model != nil {
		in.model.Release()
	}
}

// frame reads one frame and acts on it.
func (l *Link) frame(t wire.Type) error {
	switch t {
	case wire.TypePiece, wire.TypeBuffer:
		return l.gradient(t)
	case wire.TypeResult:
		return l.result()
	case wire.TypeReplica:
		return l.ack()
	case wire.TypeFetch:
		return l.fetch()
	case wire.TypeVitals:
		return l.vitals()
	case wire.TypeReady:
		return l.ready()
	case wire.TypeChunk:
		return l.modelChunk()
	case wire.TypeHeartbeatAck: // A pulse has done its work by arriving.
		return nil
	}
	return l.CommonFrame(t)
}

func (l *Link) gradient(t wire.Type) error {
	in, model := &l.incoming, l.model.Load()
	if model == nil {
		return peer.Breach("it sent a gradient before it had the model")
	}
	if in.upload == nil {
		in.upload, in.uploadBegan = learner.NewUpload(model, l.Host.Uploads), l.Host.Now()
	}
	if t == wire.TypePiece {
		if err := l.In.Decode(&in.piece, replica.MaxPieceFrame); err != nil {
			return err
		}
		in.upload.AddPiece(in.piece.Index, in.piece.Data)
		return nil
	}
	var m wire.Buffer
	if err := l.In.Decode(&m, replica.MaxPieceFrame); err != nil {
		return err
	}
	in.upload.AddBuffer(m.Offset, m.Data)
	return nil
}

func (l *Link) result() error {
	var e peer.Answered
	if err := l.In.Decode(&e.Result, handshake.MaxControl); err != nil {
		return err
	}
	if e.Outcome == wire.Done {
		var err error
		if e.Metrics, err = metrics.Decode(e.Failure); err != nil {
			return peer.Breach(err.Error())
		}
	}
	e.Failure = bytes.Clone(e.Failure) // The reader's buffer is used again.
	if in := &l.incoming; in.upload != nil {
		e.Upload, e.Transfer, e.Fault = in.upload, l.Host.Now()-in.uploadBegan, in.upload.Check()
		in.upload = nil
	}
	l.Post(e)
	return nil
}

func (l *Link) ack() error {
	var e peer.Acked
	if err := l.In.Decode(&e.Replica, handshake.MaxControl); err != nil {
		return err
	}
	l.Post(e)
	return nil
}

func (l *Link) fetch() error {
	var m wire.Fetch
	if err := l.In.Decode(&m, handshake.MaxControl); err != nil {
		return err
	}
	c := l.offered.Swap(nil)
	if c == nil || m.ID != c.ID || m.Offset > c.Size {
		c.Release()
		return peer.Breach("it fetched what was not offered")
	}
	l.Out.Queue(contentParcel(c, m.Offset))
	l.Post(peer.Fetched{Offset: m.Offset})
	return nil
}

func (l *Link) vitals() error {
	var v peer.Vitals
	if err := l.In.Decode(&v.Vitals, handshake.MaxControl); err != nil {
		return err
	}
	l.SetVitals(v)
	return nil
}

func (l *Link) ready() error {
	var m wire.Ready
	if err := l.In.Decode(&m, handshake.MaxJSON); err != nil {
		return err
	}
	var e peer.Ready
	if err := errors.Join(json.Unmarshal(m.JSON, &e.Ready), e.Engine.Layout.Validate(), e.Script.Validate(), e.Cache.Validate()); err != nil {
		return fmt.Errorf("its description of its engine: %w", err)
	}
	if e.Batch < 1 || e.Batch > handshake.MaxBatch || e.Engine.MinBatch > e.Batch || !(e.Speed > 1e-6 && e.Speed < 1e12) {
		return peer.Breach(fmt.Sprintf("it claims batch %d at %g samples/s", e.Batch, e.Speed))
	}
	for _, capability := range e.Declines {
		e.NoRoomFor |= tasks[capability] &^ schedule.Train
	}
	if e.Cache != nil {
		l.cached.Store(samples.NewIndex(l.Host.Job.Cacheable, *e.Cache))
		e.Cache = nil // The run would hold a second copy.
	}
	l.Post(e)
	return nil
}

// modelChunk takes the next part of a new model from the worker that was asked for it.
func (l *Link) modelChunk() error {
	var m wire.Chunk
	if err := l.In.Decode(&m, replica.MaxPieceFrame); err != nil {
		return err
	}
	in, wanted := &l.incoming, l.wanted.Load()
	in.modelBytes += int64(len(m.Data))
	if wanted == 0 || in.modelBytes > wanted {
		return peer.Breach("it sent more than was fetched")
	}
	if in.model == nil {
		in.model = l.Host.Uploads.New()
	}
	_, _ = in.model.Write(m.Data) // The run hears of a failure when it reads the buffer.
	if in.modelBytes == wanted {
		l.wanted.Store(0)
		l.Post(peer.Supplied{State: in.model})
		in.model, in.modelBytes = nil, 0
	}
	return nil
}
