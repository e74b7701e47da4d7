package worker

import (
	"context"
	"errors"
	"sync"

	"github.com/swarm/swarm/internal/proto/replica"
	"github.com/swarm/swarm/wire"
)

var errLink = errors.New("the link has failed")

// An upload encodes and sends each trained tensor as soon as its values are final.
// It reads them where they lie and waits for the link, so it buffers nothing.
type upload struct {
	assignment
	values  func(replica.Piece) []float32
	buffers []byte // as the work has left them, once it has finished

	queued  []bool // by tensor
	tensors chan int
	stop    context.CancelFunc
	sending sync.WaitGroup
	err     error // It is set once sending is done.
}

// startUpload returns an upload that must be ended, by finish or abandon.
func startUpload(ctx context.Context, a assignment, values func(replica.Piece) []float32, buffers []byte) *upload {
	n := len(a.model.replica.Layout)
	ctx, stop := context.WithCancel(ctx)
	u := &upload{assignment: a, values: values, buffers: buffers, queued: make([]bool, n), tensors: make(chan int, n), stop: stop}
	u.sending.Go(func() { u.err = u.sendTensors(ctx) })
	return u
}

// queue says that a tensor's values are final. It never blocks.
func (u *upload) queue(tensor int) {
	if !u.queued[tensor] {
		u.queued[tensor] = true
		u.tensors <- tensor
	}
}

// abandon stops after the piece in hand.
func (u *upload) abandon() {
	u.stop()
	close(u.tensors)
	u.sending.Wait()
}

// finish sends the remaining tensors, except the untouched ones, and then the buffers that have changed.
func (u *upload) finish(untouched []int) error {
	defer u.stop()
	for _, tensor := range untouched {
		u.queued[tensor] = true
	}
	for tensor := range u.queued {
		u.queue(tensor)
	}
	close(u.tensors)
	u.sending.Wait()
	if u.err != nil {
		return u.err
	}
	r := u.model.replica
	for _, tensor := range r.changedBuffers(u.buffers) {
		if r.WriteBuffer(u.write, tensor, u.buffers) != nil {
			return errLink
		}
	}
	return nil
}

func (u *upload) sendTensors(ctx context.Context) error {
	m, code := u.model, u.residual.begin(u.lease, u.codec)
	var frame wire.Piece
	for tensor := range u.tensors {
		for i, end := m.replica.PiecesOf(tensor); i < end; i++ {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			piece, seed := m.replica.Pieces[i], u.lease.Seed+uint64(i)*0xBF58476D1CE4E5B9
			encoded, err := code(&m.encoder, m.encoded[:0], u.codec, piece.Start, u.values(piece), seed)
			if err != nil {
				return err
			}
			m.encoded = encoded
			frame = wire.Piece{Index: i, Data: encoded}
			if u.write(&frame) != nil {
				return errLink
			}
		}
	}
	return nil
}
