package compress

import (
	"cmp"
	"encoding/binary"
	"math"

	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/raw"
)

// A lowbit piece is a block of entries and a block of scales, one for each
// bucket. A scale is written as a varint: its difference from the one before.

type lowBitFormat struct {
	id      byte
	bucket  int  // values that share a scale
	dropped uint // the low bits that a scale lacks
	maxCode int
}

var (
	ternary = lowBitFormat{id: formatTernary, bucket: 512, dropped: 19, maxCode: 1}
	grid    = lowBitFormat{id: formatGrid, bucket: 256, dropped: 21, maxCode: 7}
)

func (e *Encoder) appendLowBit(dst []byte, values []float32, f lowBitFormat, choose chooser) ([]byte, error) {
	e.entries, e.scales = append(e.entries[:0], origin), e.scales[:0]
	for base := 0; base < len(values); base += f.bucket {
		bucket, top, err := e.bound(values[base:min(base+f.bucket, len(values))])
		if err != nil {
			return nil, err
		}
		e.chooseBucket(bucket, base, top, choose)
	}
	return e.appendChosen(dst, len(values), f), nil
}

// appendLowBitDelta is appendLowBit for AppendDelta. It moves each bucket of
// replica while that is in the cache, with the loop that the receiver will use.
func (e *Encoder) appendLowBitDelta(dst []byte, master, replica []float32, choose chooser) []byte {
	e.entries, e.scales = append(e.entries[:0], origin), e.scales[:0]
	for base := 0; base < len(master); base += grid.bucket {
		end, first := min(base+grid.bucket, len(master)), len(e.entries)
		x, w := master[base:end], replica[base:end]
		delta := resize(&e.piece, len(x))
		bits := kernel.Subtract(delta, x, w)
		if bits > ceilingBits {
			delta = e.finiteDelta(LowBit, x, w)
			bits = kernel.MaxMagnitude(raw.Bytes(delta))
		}
		top := math.Float32frombits(bits)
		if bits < floorBits {
			top = 0
		}
		scale := e.chooseBucket(delta, base, top, choose)
		addEntries(w, base, e.entries[first:], scaleValue(scale, grid.dropped))
	}
	return e.appendChosen(dst, len(master), grid)
}

// chooseBucket records one bucket's entries and scale, which is 0 for zeros.
func (e *Encoder) chooseBucket(bucket []float32, base int, top float32, choose chooser) (scale uint32) {
	if top > 0 {
		scale = choose(e, bucket, base, top)
	}
	e.scales = append(e.scales, scale)
	return scale
}

func (e *Encoder) appendChosen(dst []byte, n int, f lowBitFormat) []byte {
	dst = e.appendEntries(append(dst, f.id), n)
	diffs, last := e.symbols[:0], int64(0)
	for _, scale := range e.scales {
		scale := cmp.Or(int64(scale), last) // any scale suits a bucket of zeros
		diffs, last = binary.AppendVarint(diffs, scale-last), scale
	}
	e.symbols = diffs
	return e.entropy.appendBlock(dst, diffs)
}

func (d *Decoder) decodeLowBit(dst []float32, src []byte, f lowBitFormat, act action) error {
	entries, src, err := d.readEntries(src, len(dst), f.maxCode)
	if err != nil {
		return err
	}
	scales := resize(&d.scales, ceilDiv(len(dst), f.bucket))
	if err := d.readScales(scales, src, f.dropped); err != nil {
		return err
	}
	for i, scale := range scales {
		base := i * f.bucket
		bucket := dst[base:min(base+f.bucket, len(dst))]
		deliverZeros(bucket, act)
		entries = addEntries(bucket, base, entries, scale)
	}
	return nil
}

// readScales fills scales from the block that is all of src.
func (d *Decoder) readScales(scales []float32, src []byte, dropped uint) error {
	const (
		// The encoder's scales lie between a sixteenth of the floor and three times the ceiling.
		minScale     = floorBits - 4<<mantissaBits
		maxScale     = ceilingBits + 2<<mantissaBits
		maxDiffBytes = 2
	)
	diffs, src, err := d.entropy.readBlock(src, maxDiffBytes*len(scales))
	if err != nil {
		return err
	}
	var scale int64
	for i := range scales {
		diff, size := binary.Varint(diffs)
		if size <= 0 || size > maxDiffBytes {
			return malformed("bucket %d has no scale", i)
		}
		scale, diffs = scale+diff, diffs[size:]
		if scale != 0 && (scale < minScale>>dropped || scale > maxScale>>dropped) {
			return malformed("the scale of bucket %d is out of range", i)
		}
		scales[i] = scaleValue(uint32(scale), dropped)
	}
	return cmp.Or(expectEnd(diffs), expectEnd(src))
}

// addEntries adds to a bucket that begins at base the code of each of its
// entries, times scale. It returns the entries that lie past the bucket.
func addEntries(bucket []float32, base int, entries []uint32, scale float32) (rest []uint32) {
	units, first := [2]float32{scale, -scale}, 2*uint32(base)
	for {
		entries = addFours(bucket, first, entries, &units)
		if len(entries) == 0 || int(entries[0]/2) >= base+len(bucket) {
			return entries
		}
		entry, code := entries[0], 1
		for code < len(entries) && entries[code] == entry {
			code++
		}
		bucket[(entry-first)/2] += float32(code) * units[entry&1] // the product is exact: a scale is short
		entries = entries[code:]
	}
}

// addFours is the hot loop of addEntries. It takes entries four at a time, all
// loads before any store, while they lie in the bucket and have the code 1.
func addFours(bucket []float32, first uint32, entries []uint32, units *[2]float32) (rest []uint32) {
	for ; len(entries) > 4; entries = entries[4:] {
		a, b, c, d := entries[0], entries[1], entries[2], entries[3]
		if int((d-first)/2) >= len(bucket) || a == b || b == c || c == d || d == entries[4] {
			break
		}
		p, q, r, s := &bucket[(a-first)/2], &bucket[(b-first)/2], &bucket[(c-first)/2], &bucket[(d-first)/2]
		*p, *q, *r, *s = *p+units[a&1], *q+units[b&1], *r+units[c&1], *s+units[d&1]
	}
	return entries
}
