package compress

import (
	"encoding/binary"
	"slices"

	"github.com/swarm/swarm/internal/compute/kernel"
)

// A QSGD piece is the width of a code in bits and then, for each bucket, a
// step as bfloat16 and the values as signed multiples of that step. A step of
// 0 stands alone for a bucket of zeros.

const (
	stepDropped = 16
	minStep     = (floorBits - maxBits<<mantissaBits) >> stepDropped
	maxStep     = (ceilingBits + 1<<(mantissaBits-1)) >> stepDropped
)

func (e *Encoder) appendQSGD(dst []byte, values []float32, bits int, round rounding) ([]byte, error) {
	dst = append(dst, formatQSGD, byte(bits))
	levels := float32(int(1)<<(bits-1) - 1)
	for bucket := range slices.Chunk(values, bucketSize) {
		bucket, top, err := e.bound(bucket)
		if err != nil {
			return nil, err
		}
		if top == 0 {
			dst = append(dst, 0, 0)
			continue
		}
		// The margin outweighs the rounding of this division and of those in
		// Quantize, so no code passes levels and none needs clamping.
		const margin = 1 + 0x1p-20
		step := scaleAbove(top/levels*margin, stepDropped)
		dither := kernel.NoDither
		if round == unbiased {
			dither = kernel.Dither(e.random.Uint64())
		}
		var packed []byte
		dst, packed = extend(binary.LittleEndian.AppendUint16(dst, uint16(step)), packedSize(len(bucket), bits))
		if bits == 8 {
			kernel.Quantize(packed, bucket, scaleValue(step, stepDropped), dither)
			continue
		}
		kernel.Quantize(e.codes[:len(bucket)], bucket, scaleValue(step, stepDropped), dither)
		clear(e.codes[len(bucket):])
		pack(packed, &e.codes, bits)
	}
	return dst, nil
}

func (d *Decoder) decodeQSGD(dst []float32, src []byte, act action) error {
	if len(src) == 0 {
		return truncated()
	}
	bits := int(src[0])
	if bits < minBits || bits > maxBits {
		return malformed("codes of %d bits", bits)
	}
	src = src[1:]
	for bucket := range slices.Chunk(dst, bucketSize) {
		if len(src) < 2 {
			return truncated()
		}
		step, size := uint32(binary.LittleEndian.Uint16(src)), packedSize(len(bucket), bits)
		src = src[2:]
		switch {
		case step == 0:
			deliverZeros(bucket, act)
			continue
		case step < minStep || step > maxStep:
			return malformed("step %v is out of range", scaleValue(step, stepDropped))
		case len(src) < size:
			return truncated()
		}
		codes := src[:size]
		src = src[size:]
		if act == verify {
			continue // every code times a step in range is finite
		}
		if bits < 8 {
			unpack(&d.codes, codes, bits)
			codes = d.codes[:len(bucket)]
		}
		staged := d.stage(bucket, act)
		kernel.Dequantize(staged, codes, scaleValue(step, stepDropped))
		deliver(bucket, staged, act)
	}
	return expectEnd(src)
}
