package coordinator

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/train/learner"
	"github.com/swarm/swarm/internal/transport/spool"
	"github.com/swarm/swarm/wire"
)

// receiveGradients spools a version 1 gradient, which is one frame as large as
// the model, and hands it to the owner.
func (r *run) receiveGradients(p *peer, in *wire.Reader) error {
	// Top-k takes the most room: 8 bytes a value, and 4 a tensor.
	model := r.shape.Load()
	limit := min(8*int64(model.Spans[len(model.Spans)-1].End)+4*int64(len(model.Layout))+handshake.MaxControl, wire.MaxPayload)
	var m wire.Gradients
	data, err := in.DecodeGradients(&m, int(limit))
	if err != nil {
		return err
	}
	encoded := r.uploadPool.New()
	defer encoded.Release()
	if _, err := io.CopyN(encoded, data, data.N); err != nil {
		return fmt.Errorf("in a gradient: %w", err)
	}
	// The step that this gradient may complete is taken before it is acknowledged.
	r.call(func() { r.takeGradients(p, m, encoded) })
	p.out.frame(wire.Empty(wire.TypeGradientsAck))
	return nil
}

func (r *run) takeGradients(p *peer, m wire.Gradients, encoded *spool.Buffer) {
	l := p.legacy
	switch {
	case p.gone || r.over || p.aside != "":
		return
	case r.tooStale(l.fetched):
		r.progress.Counts[countStale]++
		return
	}
	terms := int64(p.quota) * int64(max(r.job.Spec.Format.Context, 1))
	upload, err := r.recode(m, encoded, float32(terms))
	if err != nil {
		count := countMalformed
		if errors.Is(err, compress.ErrNotFinite) {
			count = countNotFinite
		}
		r.refuse(p, count, fmt.Errorf("its gradient cannot be used: %w", err))
		r.sched.Blame(p.id)
		return
	}
	r.progress.Traffic.Coded += encoded.Len()
	r.progress.Traffic.Plain += 4 * int64(len(r.model.Weights))
	if l.held != nil {
		l.held.release()
	}
	l.held = &result{peer: p, upload: upload, Result: wire.Result{Ticket: wire.Ticket{Step: l.fetched}, Terms: terms, Loss: l.loss}}
	l.held.coded = encoded.Len()
	r.contribute(p)
}

func (r *run) tooStale(step int64) bool {
	return step == noReplica || r.model.Step-step > r.MaxStaleness
}

// recode turns a version 1 mean gradient into an upload of the sum.
func (r *run) recode(m wire.Gradients, encoded *spool.Buffer, terms float32) (*learner.Upload, error) {
	model := r.model
	if int64(m.Tensors) != int64(len(model.Layout)) || m.Compression > uint32(compress.QSGD) {
		return nil, fmt.Errorf("it has %d tensors under compression %d, and the model has %d", m.Tensors, m.Compression, len(model.Layout))
	}
	sizes := make([]int, len(model.Layout))
	for i, t := range model.Layout {
		sizes[i] = t.Len()
	}
	s := &r.recoding
	s.bytes = slices.Grow(s.bytes[:0], int(encoded.Len()))[:encoded.Len()]
	s.values = slices.Grow(s.values[:0], len(model.Weights))[:len(model.Weights)]
	if _, err := encoded.ReadAt(s.bytes, 0); err != nil {
		return nil, err
	}
	if err := compress.DecodeV1Gradient(s.values, sizes, compress.Kind(m.Compression), r.legacyCodec().Ratio, s.bytes); err != nil {
		return nil, err
	}
	for i := range s.values {
		s.values[i] *= terms
	}

	upload := learner.NewUpload(model.Map, r.uploadPool)
	var err error
	for i, piece := range model.Pieces {
		if s.bytes, err = s.encoder.Append(s.bytes[:0], compress.Codec{}, piece.Of(s.values), 0); err != nil {
			break
		}
		upload.AddPiece(i, s.bytes)
	}
	if err = cmp.Or(err, upload.Check()); err != nil {
		upload.Release()
		return nil, err
	}
	return upload, nil
}

// recoding is recode's scratch space, which all version 1 workers share.
type recoding struct {
	bytes   []byte
	values  []float32
	encoder compress.Encoder
}

// contribute offers p's held gradient to the open training round.
func (r *run) contribute(p *peer) {
	if p.legacy == nil || p.legacy.held == nil || r.round == nil || r.round.evaluate {
		return
	}
	res := p.legacy.held
	if p.legacy.held = nil; r.tooStale(res.Step) {
		r.progress.Counts[countStale]++
		res.release()
		return
	}
	l := r.sched.Contribute(r.now(), p.id, p.quota, res.upload.Norm()/float64(res.Terms))
	r.results[l.ID] = res
}
