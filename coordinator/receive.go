package coordinator

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/internal/train/learner"
	"github.com/swarm/swarm/wire"
)

// errLeft is a worker's clean goodbye.
var errLeft = errors.New("it left")

// A receiver reads a version 2 worker's frames. It checks gradients as they
// arrive, so the owner only has to add them.
type receiver struct {
	*run
	*peer
	in *wire.Reader

	piece  wire.Piece
	upload *learner.Upload // for the next Result
	begun  time.Duration   // when its first frame arrived
}

func (c *receiver) receive() error {
	defer func() {
		if c.upload != nil {
			c.upload.Release()
		}
		if s := c.supply.Swap(nil); s != nil {
			s.Release()
		}
	}()
	for {
		t, _, err := c.in.Next()
		if err == nil {
			err = c.frame(t)
		}
		if err != nil {
			return err
		}
	}
}

func (c *receiver) frame(t wire.Type) error {
	switch t {
	case wire.TypePiece:
		return c.gradient(&c.piece, func() { c.upload.AddPiece(c.piece.Index, c.piece.Data) })
	case wire.TypeBuffer:
		var m wire.Buffer
		return c.gradient(&m, func() { c.upload.AddBuffer(m.Offset, m.Data) })
	case wire.TypeResult:
		return c.result()
	case wire.TypeReplica:
		var m wire.Replica
		at := c.now()
		return c.forward(c.in, c.peer, &m, func() error { return c.acked(c.peer, m, at) })
	case wire.TypeFetch:
		var m wire.Fetch
		return c.forward(c.in, c.peer, &m, func() error { return c.fetched(c.peer, m) })
	case wire.TypeVitals:
		m := new(wire.Vitals)
		err := c.in.Decode(m, handshake.MaxControl)
		c.vitals.Store(m)
		return err
	case wire.TypeReady:
		return c.readyFrame()
	case wire.TypeChunk:
		return c.chunk()
	}
	return c.commonFrame(c.in, c.peer, t)
}

// commonFrame handles the frames that both versions treat alike.
func (r *run) commonFrame(in *wire.Reader, p *peer, t wire.Type) error {
	switch t {
	case wire.TypeDeregister:
		return errLeft
	case wire.TypeError:
		m := new(wire.Error)
		if err := in.Decode(m, handshake.MaxControl); err != nil {
			return err
		}
		return m
	}
	r.post(func() { r.refused(countUnknownFrame, "skipped unknown %v from %s", t, p.row.Name) })
	return nil
}

// forward decodes a small frame into m, and has the owner act on it.
func (r *run) forward(in *wire.Reader, p *peer, m wire.Message, act func() error) error {
	err := in.Decode(m, handshake.MaxControl)
	if err == nil {
		r.tell(p, act)
	}
	return err
}

// tell has the owner act on something from p, unless p is gone by then. An error
// is p's breach of the protocol, and ends the link.
func (r *run) tell(p *peer, act func() error) {
	r.post(func() {
		if p.gone {
			return
		}
		if err := act(); err != nil {
			r.progress.Counts[countBreach]++
			r.leave(p, err)
		}
	})
}

func (c *receiver) gradient(m wire.Message, add func()) error {
	s := c.shape.Load()
	if s == nil {
		return errors.New("it sent a gradient before there was a model")
	}
	if c.upload == nil {
		c.upload, c.begun = learner.NewUpload(s.Map, c.uploadPool), c.now()
	}
	err := c.in.Decode(m, replica.MaxPieceFrame)
	if err == nil {
		add()
	}
	return err
}

func (c *receiver) result() error {
	res := &result{peer: c.peer, arrived: c.now()}
	if err := c.in.Decode(&res.Result, handshake.MaxControl); err != nil {
		return err
	}
	res.failure, res.Failure = string(res.Failure), nil
	if res.upload, c.upload = c.upload, nil; res.upload != nil {
		res.transfer, res.fault = res.arrived-c.begun, res.upload.Check()
	}
	if !c.post(func() { c.report(res) }) {
		res.release()
	}
	return nil
}

func (c *receiver) readyFrame() error {
	var m wire.Ready
	ready := new(handshake.Ready)
	if err := c.in.Decode(&m, handshake.MaxJSON); err != nil {
		return err
	}
	if err := errors.Join(json.Unmarshal(m.JSON, ready), ready.Engine.Layout.Validate()); err != nil {
		return fmt.Errorf("its description of its engine: %w", err)
	}
	c.tell(c.peer, func() error { return c.readied(c.peer, ready) })
	return nil
}

func (c *receiver) chunk() error {
	var m wire.Chunk
	if err := c.in.Decode(&m, replica.MaxPieceFrame); err != nil {
		return err
	}
	s := c.supply.Load()
	if s == nil || s.Len()+int64(len(m.Data)) > s.size {
		return errors.New("it sent more than was fetched")
	}
	if _, _ = s.Write(m.Data); s.Len() == s.size {
		c.supply.Store(nil)
		if p := c.peer; !c.post(func() { c.adopt(p, s) }) {
			s.Release()
		}
	}
	return nil
}
