package compress

import (
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/raw"
)

// A Decoder holds scratch space, and allocates nothing once that has grown.
// Its zero value is ready. It is not safe for concurrent use.
type Decoder struct {
	entropy entropyDecoder
	bucket  [bucketSize]float32
	codes   [bucketSize]byte
	entries []uint32
	scales  []float32
}

// action is what a decoder does with the values it reads.
type action int

const (
	overwrite  action = iota // check them and store them
	accumulate               // add them
	verify                   // only check them; for dense formats
)

// Decode overwrites dst with the len(dst) values of the piece src. After
// [ErrMalformed] or [ErrNotFinite], dst holds nothing of use.
func (d *Decoder) Decode(dst []float32, src []byte) error {
	return d.decode(dst, src, overwrite)
}

// Add adds to sum the values of a piece that Decode has accepted. It is safe
// on any bytes, but may add a part of a bad piece, or a value that is not finite.
func (d *Decoder) Add(sum []float32, src []byte) error {
	return d.decode(sum, src, accumulate)
}

// ApplyDelta moves replica by a piece from [Encoder.AppendDelta], to the same
// bits on every architecture. On an error it leaves replica as it was.
func (d *Decoder) ApplyDelta(replica []float32, src []byte) error {
	if len(src) == 0 || isSparse(src[0]) {
		return d.decode(replica, src, accumulate) // a sparse piece is checked whole before any of it is used
	}
	if err := d.decode(replica, src, verify); err != nil {
		return err
	}
	return d.applyChecked(replica, src)
}

// applyChecked is ApplyDelta for a piece that is known to be good.
func (d *Decoder) applyChecked(replica []float32, src []byte) error {
	if src[0] == formatExact {
		copy(raw.Bytes(replica), src[1:])
		return nil
	}
	return d.decode(replica, src, accumulate)
}

func isSparse(format byte) bool {
	return format == formatTopK || format == formatTernary || format == formatGrid
}

func (d *Decoder) decode(dst []float32, src []byte, act action) error {
	if len(dst) > MaxPiece {
		return malformed("a piece holds at most %d values, not %d", MaxPiece, len(dst))
	}
	if len(src) == 0 || len(src) > MaxEncoded(len(dst)) {
		return malformed("%d bytes cannot be a piece of %d values", len(src), len(dst))
	}
	switch format, body := src[0], src[1:]; format {
	case formatExact:
		return decodeExact(dst, body, act)
	case formatHalf:
		return d.decodeHalf(dst, body, act)
	case formatQSGD:
		return d.decodeQSGD(dst, body, act)
	case formatTopK:
		return d.decodeTopK(dst, body, act)
	case formatTernary:
		return d.decodeLowBit(dst, body, ternary, act)
	case formatGrid:
		return d.decodeLowBit(dst, body, grid, act)
	}
	return malformed("unknown format %d; the sender may be a newer swarm", src[0])
}

// stage returns where a dense bucket is expanded to before deliver sees it.
func (d *Decoder) stage(bucket []float32, act action) []float32 {
	if act == overwrite {
		return bucket
	}
	return d.bucket[:len(bucket)]
}

func deliver(bucket, staged []float32, act action) {
	if act == accumulate {
		kernel.AddFloats(bucket, raw.Bytes(staged))
	}
}

func deliverZeros(bucket []float32, act action) {
	if act == overwrite {
		kernel.Zero(bucket)
	}
}

func truncated() error { return malformed("it ends early") }

func expectEnd(rest []byte) error {
	if len(rest) > 0 {
		return malformed("%d bytes follow the last value", len(rest))
	}
	return nil
}
