package coordinator

import (
	"crypto/sha256"
	"io"
	"sync/atomic"
	"time"

	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/wire"
)

// A content is bytes that workers fetch by their hash, from any offset: the
// frozen tensors, or a snapshot of the replica.
type content struct {
	wire.Offer
	checksum    uint64 // of a snapshot's replica
	wantedUntil time.Duration

	data   io.ReaderAt
	shared atomic.Int32 // references beyond the first
	free   func()
}

func (c *content) name() error {
	hash := sha256.New()
	_, err := io.CopyN(hash, io.NewSectionReader(c.data, 0, c.Size), c.Size)
	hash.Sum(c.ID[:0])
	return err
}

func (c *content) retain() *content {
	c.shared.Add(1)
	return c
}

func (c *content) release() {
	if c != nil && c.shared.Add(-1) < 0 {
		c.free()
	}
}

// parcel sends c from offset on, and gives up a reference when done.
func (c *content) parcel(offset int64) parcel {
	return parcel{done: c.release, send: func(w *sender) error {
		for ; offset < c.Size; offset += wire.ChunkBytes {
			err := withScratch(int(min(wire.ChunkBytes, c.Size-offset)), func(chunk []byte) error {
				if n, err := c.data.ReadAt(chunk, offset); n < len(chunk) {
					return err
				}
				return w.write(&wire.Chunk{Data: chunk})
			})
			if err != nil {
				return err
			}
		}
		return nil
	}}
}

// needSnapshot returns a snapshot from which deltas lead to the present step. If
// there is none yet it returns nil, and has one copied while the round goes on;
// every worker is then fed again.
func (r *run) needSnapshot() *content {
	if r.snapshot != nil || r.copying {
		return r.snapshot
	}
	r.copying = true
	m, buffer := r.model, r.deltaPool.New()
	c := &content{Offer: wire.Offer{Step: m.Step, Size: m.ReplicaBytes()}, checksum: m.Checksum, data: buffer, free: buffer.Release}
	r.readers.Add(1)
	go func() {
		_, _ = buffer.Write(raw.Bytes(m.Weights))
		_, _ = buffer.Write(m.Buffers)
		r.readers.Done()
		err := c.name()
		if !r.post(func() { r.snapshotTaken(c, err) }) {
			c.release()
		}
	}()
	return nil
}

func (r *run) snapshotTaken(c *content, err error) {
	r.copying, r.snapshot = false, c
	if err != nil {
		r.fail(err)
		return
	}
	for _, p := range r.peers {
		r.feed(p)
	}
	r.expireSnapshot()
}

// expireSnapshot drops the snapshot once catching up from it costs too much. An
// exact delta costs the same from any step, so then one snapshot serves for as long
// as it is wanted: slow joiners share a copy, and can resume it.
func (r *run) expireSnapshot() {
	const redialTime = 10 * time.Second
	s := r.snapshot
	if s == nil || s.Step == r.model.Step {
		return
	}
	if s.shared.Load() > 0 {
		s.wantedUntil = r.now() + redialTime
	}
	deltas := r.deltas.since(s.Step)
	if deltas == nil || totalSize(deltas) > s.Size/2 && (!deltas[0].exact || r.now() >= s.wantedUntil) {
		r.dropSnapshot()
	}
}

func (r *run) dropSnapshot() {
	r.snapshot.release()
	r.snapshot = nil
}
