// Package samples carries a lease's samples in wire.Samples frames, and keeps those that
// will come again.
package samples

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/wire"
)

const (
	// A frame is closed once it has frameBytes, so it has at most one record more.
	frameBytes    = wire.ChunkBytes
	recordHeading = 2 * binary.MaxVarintLen64

	worthPacking = 512 // bytes
)

var encoder = sync.OnceValue(func() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false),
		zstd.WithWindowSize(2*frameBytes), zstd.WithLowerEncoderMem(true), zstd.WithAllLitEntropyCompression(true))
	return e // the options are constants
})

var decoder = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderLowmem(true))
	return d
})

// Options fit samples to a worker.
type Options struct {
	NumbersOnly bool // it has the data
	Zstd        bool // bytes on its link cost more than packing

	// Cached, if not nil, is the samples that it holds. Write leaves out their records, and
	// adds those that it will keep. HeldOut says which of its two sets is being written.
	Cached  *Index
	HeldOut bool
}

type buffers struct{ record, frame, packed []byte }

var scratch = sync.Pool{New: func() any { return new(buffers) }}

// ErrUnreadable is in the error when the data set, not the link, has failed.
var ErrUnreadable = errors.New("the data can no longer be read")

// Write writes n samples of set, the i-th being number(i).
func Write(write func(wire.Message) error, set dataset.Set, n int, number func(i int) int64, o Options) (err error) {
	b := scratch.Get().(*buffers)
	defer scratch.Put(b)
	b.frame = b.frame[:0]
	for i := range n {
		number := number(i)
		b.record = b.record[:0]
		if !o.NumbersOnly && !o.Cached.has(o.HeldOut, number) {
			b.record, err = set.Append(b.record, number)
			if err != nil {
				return fmt.Errorf("%w at sample %d: %w", ErrUnreadable, number, err)
			}
			o.Cached.admit(o.HeldOut, number, len(b.record))
		}
		b.frame = binary.AppendUvarint(binary.AppendUvarint(b.frame, uint64(number)), uint64(len(b.record)))
		b.frame = append(b.frame, b.record...)
		if len(b.frame) < frameBytes && i < n-1 {
			continue
		}
		m := &wire.Samples{Data: b.frame}
		if o.Zstd && len(b.frame) >= worthPacking {
			b.packed = encoder().EncodeAll(b.frame, b.packed[:0])
			if len(b.packed) < len(b.frame) {
				m.Zstd, m.Data = true, b.packed
			}
		}
		if err := write(m); err != nil {
			return err
		}
		b.frame = b.frame[:0]
	}
	return nil
}

// MaxFrame bounds a Samples frame's payload, packed or not.
func MaxFrame(format records.Format) int { return 1 + frameBytes + recordHeading + format.MaxRecord() }

var errMalformed = errors.New("malformed samples")

// A Pile gathers the records of the next lease. It reuses its memory.
type Pile struct {
	Format  records.Format
	Compact bool // Samples are as [records.Format.DecodeCompact] gives them.

	data     []byte // frames' content, end to end
	unpacked []byte
	samples  []engine.Sample
	kept     []engine.Sample
}

// Add takes a frame.
func (p *Pile) Add(m *wire.Samples) (err error) {
	data := m.Data
	if m.Zstd {
		if p.unpacked == nil {
			p.unpacked = make([]byte, MaxFrame(p.Format))
		}
		data, err = decoder().DecodeAll(m.Data, p.unpacked[:0])
		if err != nil {
			return fmt.Errorf("%w: %w", errMalformed, err)
		}
	}
	if len(p.data)+len(data) > handshake.MaxLeaseBytes {
		return fmt.Errorf("a lease's samples pass the limit of %d bytes", handshake.MaxLeaseBytes)
	}
	p.data = append(p.data, data...)
	return nil
}

// A Source returns a sample's record, given what was sent for it, which may be nothing. The
// record lasts until the next call.
type Source func(number int64, sent []byte) ([]byte, error)

// From returns the source of a worker that has its own copy of a set.
func From(set dataset.Set) Source {
	var record []byte
	return func(number int64, _ []byte) (_ []byte, err error) {
		record, err = set.Append(record[:0], number)
		return record, err
	}
}

// Take empties the pile, which must hold n samples, and returns them. They last
// until the next call. If source is not nil, records come from there.
func (p *Pile) Take(n int, source Source) ([]engine.Sample, error) {
	data := p.data
	p.data = p.data[:0]
	if n > handshake.MaxLease || n > len(data)/2 {
		return nil, fmt.Errorf("%w: a lease has %d in %d bytes", errMalformed, n, len(data))
	}
	if n > len(p.samples) {
		p.samples = append(p.samples, make([]engine.Sample, n-len(p.samples))...)
	}
	decode := p.Format.Decode
	if p.Compact {
		decode = p.Format.DecodeCompact
	}
	for i := range n {
		number, a := binary.Uvarint(data)
		length, b := binary.Uvarint(data[max(a, 0):])
		if a <= 0 || b <= 0 || number > math.MaxInt64 || length > uint64(len(data)-a-b) {
			return nil, errMalformed
		}
		record := data[a+b:][:length]
		data = data[a+b+len(record):]
		if source != nil {
			var err error
			record, err = source(int64(number), record)
			if err != nil {
				return nil, err
			}
		}
		if err := decode(&p.samples[i], record); err != nil {
			return nil, err
		}
		p.samples[i].Number = int64(number)
	}
	if len(data) > 0 {
		return nil, fmt.Errorf("%w: there are more than the lease's %d", errMalformed, n)
	}
	return p.samples[:n], nil
}

// Keep makes the samples that were last taken outlast every Take until the next Keep.
func (p *Pile) Keep() { p.samples, p.kept = p.kept, p.samples }

// Split appends to batches that many micro-batches, nearly equal in size.
func Split(batches []engine.Batch, samples []engine.Sample, count int) []engine.Batch {
	for ; count > 0; count-- {
		size := (len(samples) + count - 1) / count
		batches, samples = append(batches, samples[:size]), samples[size:]
	}
	return batches
}
