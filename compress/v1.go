package compress

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/raw"
)

// Version 1 codes a whole tensor of n values, and names the codec elsewhere.
//
//	none   n float32
//	fp16   n halves, not scaled
//	top-k  k uint32, then k of (index uint32, value float32), largest magnitude first
//	QSGD   the largest magnitude m as float32, then n int8 multiples of m/127

const v1Levels = 127

// AppendV1 appends one tensor in the version 1 encoding of c, which has no
// LowBit and always gives QSGD 8 bits. It refuses values that are not finite,
// but its fp16, having no scale, turns magnitudes from 65520 up into infinity.
func AppendV1(dst []byte, c Codec, values []float32) ([]byte, error) {
	if err := c.Validate(); err != nil {
		return dst, err
	}
	top := kernel.MaxMagnitude(raw.Bytes(values))
	if top >= infinityBits {
		return dst, ErrNotFinite
	}
	switch c.Kind {
	case None:
		return append(dst, raw.Bytes(values)...), nil
	case FP16:
		dst, halves := extend(dst, 2*len(values))
		kernel.ToHalves(halves, values, 1)
		return dst, nil
	case TopK:
		return appendV1TopK(dst, values, c.keep(len(values))), nil
	case QSGD:
		return appendV1QSGD(dst, values, math.Float32frombits(top)), nil
	}
	return dst, fmt.Errorf("protocol version 1 has no %v: choose none, fp16, topk or qsgd", c.Kind)
}

func appendV1TopK(dst []byte, values []float32, k int) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, uint32(k))
	if k == 0 {
		return dst
	}
	entries, keys := make([]uint32, len(values)), make([]uint32, len(values))
	for i, x := range values {
		entries[i], keys[i] = 2*uint32(i), magnitude(x)
	}
	keepLargest(entries, keys, k, cutoff(keys, k, 0, infinityBits))
	entries = entries[:k]
	slices.SortFunc(entries, func(a, b uint32) int {
		return cmp.Or(cmp.Compare(magnitude(values[b/2]), magnitude(values[a/2])), cmp.Compare(a, b))
	})
	for _, entry := range entries {
		dst = appendFloat(binary.LittleEndian.AppendUint32(dst, entry/2), values[entry/2])
	}
	return dst
}

func appendV1QSGD(dst []byte, values []float32, top float32) []byte {
	dst, codes := extend(appendFloat(dst, top), len(values))
	scale := v1Levels / top // infinite if top is zero or tiny
	for i, x := range values {
		codes[i] = 0
		if x != 0 {
			codes[i] = byte(int8(max(-v1Levels, min(math.Round(float64(x*scale)), v1Levels))))
		}
	}
	return dst
}

// DecodeV1 overwrites dst with the version 1 tensor at the start of src, and
// returns the bytes after it. It passes on values that are not finite.
func DecodeV1(dst []float32, kind Kind, src []byte) (rest []byte, err error) {
	n := int64(len(dst))
	var size int64
	switch kind {
	case None:
		size = 4 * n
	case FP16:
		size = 2 * n
	case QSGD:
		size = 4 + n
	case TopK:
		if len(src) < 4 {
			return nil, truncated()
		}
		k := int64(binary.LittleEndian.Uint32(src))
		if k > n {
			return nil, malformed("top-k keeps %d of %d values", k, n)
		}
		size = 4 + 8*k
	default:
		return nil, malformed("protocol version 1 has no %v", kind)
	}
	if int64(len(src)) < size {
		return nil, truncated()
	}
	src, rest = src[:size], src[size:]
	switch kind {
	case None:
		copy(raw.Bytes(dst), src)
	case FP16:
		kernel.FromHalves(dst, src, 1)
	case QSGD:
		kernel.Dequantize(dst, src[4:], readFloat(src)/v1Levels)
	default:
		err = scatterV1(dst, (len(src)-4)/8, src[4:], 4, 8)
	}
	return rest, err
}

// scatterV1 overwrites dst with k entries. Their indices lie stride bytes
// apart in src, and each value lies distance bytes after its index.
func scatterV1(dst []float32, k int, src []byte, distance, stride int) error {
	clear(dst)
	for i := range k {
		entry := src[i*stride:]
		at := binary.LittleEndian.Uint32(entry)
		if int64(at) >= int64(len(dst)) {
			return malformed("index %d among %d values", at, len(dst))
		}
		dst[at] = readFloat(entry[distance:])
	}
	return nil
}

// DecodeV1Gradient overwrites dst with all the tensors of a GRADIENTS payload,
// which have the given sizes, and refuses values that are not finite.
//
// It also reads the two layouts that Foundry's worker sends against its own
// protocol: plain float32 under QSGD, and under top-k the share ratio of the
// whole gradient, as all the indices and then all the values. Either can be as
// long as a proper payload, so the proper reading is tried first.
func DecodeV1Gradient(dst []float32, sizes []int, kind Kind, ratio float32, src []byte) error {
	err := decodeV1Tensors(dst, sizes, kind, src)
	if err != nil {
		k := Codec{Ratio: ratio}.keep(len(dst))
		switch {
		case kind == QSGD && len(src) == len(raw.Bytes(dst)):
			_, err = DecodeV1(dst, None, src)
		case kind == TopK && int64(len(src)) == 8*int64(k):
			err = scatterV1(dst, k, src, 4*k, 4)
		}
	}
	if err == nil && !allFinite(dst) {
		return ErrNotFinite
	}
	return err
}

func decodeV1Tensors(dst []float32, sizes []int, kind Kind, src []byte) (err error) {
	for i, n := range sizes {
		if n < 0 || n > len(dst) {
			return malformed("tensor %d has %d values, where %d remain", i, n, len(dst))
		}
		src, err = DecodeV1(dst[:n], kind, src)
		if err != nil {
			return fmt.Errorf("tensor %d: %w", i, err)
		}
		dst = dst[n:]
	}
	if len(dst) > 0 {
		return malformed("the tensors leave %d values uncovered", len(dst))
	}
	return expectEnd(src)
}

func appendFloat(dst []byte, x float32) []byte {
	return binary.LittleEndian.AppendUint32(dst, math.Float32bits(x))
}

func readFloat(src []byte) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(src)) }
