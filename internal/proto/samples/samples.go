// Package samples carries a lease's samples in wire.Samples frames.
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
	Zstd        bool // its link is slower than packing
}

type buffers struct{ record, frame, packed []byte }

var scratch = sync.Pool{New: func() any { return new(buffers) }}

// ErrUnreadable is in the error when the data set, not the link, has failed.
var ErrUnreadable = errors.New("the data can no longer be read")

// Write writes n samples of set, the i-th being number(i).
func Write(write func(wire.Message) error, set dataset.Set, n int, number func(i int) int64, o Options) (err error) {
	b := scratch.Get().(*buffers)
	defer scratch.Put(b)
	b.frame, b.record = b.frame[:0], b.record[:0]
	for i := range n {
		number := number(i)
		if !o.NumbersOnly {
			b.record, err = set.Append(b.record[:0], number)
			if err != nil {
				return fmt.Errorf("%w at sample %d: %w", ErrUnreadable, number, err)
			}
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
	Format records.Format

	data     []byte // frames' content, end to end
	unpacked []byte
	record   []byte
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

// Take empties the pile, which must hold n samples, and returns them. They last
// until the next call. If own is not nil, records come from there.
func (p *Pile) Take(n int, own dataset.Set) ([]engine.Sample, error) {
	data := p.data
	p.data = p.data[:0]
	if n > handshake.MaxLease || n > len(data)/2 {
		return nil, fmt.Errorf("%w: a lease has %d in %d bytes", errMalformed, n, len(data))
	}
	if n > len(p.samples) {
		p.samples = append(p.samples, make([]engine.Sample, n-len(p.samples))...)
	}
	for i := range n {
		number, a := binary.Uvarint(data)
		length, b := binary.Uvarint(data[max(a, 0):])
		if a <= 0 || b <= 0 || number > math.MaxInt64 || length > uint64(len(data)-a-b) {
			return nil, errMalformed
		}
		record := data[a+b:][:length]
		data = data[a+b+len(record):]
		if own != nil {
			var err error
			p.record, err = own.Append(p.record[:0], int64(number))
			if err != nil {
				return nil, err
			}
			record = p.record
		}
		if err := p.Format.Decode(&p.samples[i], record); err != nil {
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
