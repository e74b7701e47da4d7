package compress

import (
	"math"
	"slices"

	"github.com/swarm/swarm/internal/compute/kernel"
)

// An fp16 piece is, for each bucket, the exponent byte of a power of two and
// the values divided by that power as IEEE halves. An exponent of 0 stands
// alone for a bucket of zeros.

// halfHeadroom puts a bucket's largest magnitude in [2^14, 2^15), from where
// rounding cannot reach infinity.
const halfHeadroom = 14

const (
	minHalfExponent = floorBits>>mantissaBits - halfHeadroom
	maxHalfExponent = ceilingBits>>mantissaBits - halfHeadroom
)

func (e *Encoder) appendHalf(dst []byte, values []float32) ([]byte, error) {
	dst = append(dst, formatHalf)
	for bucket := range slices.Chunk(values, bucketSize) {
		bucket, top, err := e.bound(bucket)
		if err != nil {
			return nil, err
		}
		if top == 0 {
			dst = append(dst, 0)
			continue
		}
		exponent := math.Float32bits(top)>>mantissaBits - halfHeadroom
		var halves []byte
		dst, halves = extend(append(dst, byte(exponent)), 2*len(bucket))
		kernel.ToHalves(halves, bucket, scaleValue(2*exponentBias-exponent, mantissaBits))
	}
	return dst, nil
}

func (d *Decoder) decodeHalf(dst []float32, src []byte, act action) error {
	for bucket := range slices.Chunk(dst, bucketSize) {
		if len(src) == 0 {
			return truncated()
		}
		exponent, size := uint32(src[0]), 2*len(bucket)
		src = src[1:]
		switch {
		case exponent == 0:
			deliverZeros(bucket, act)
			continue
		case exponent < minHalfExponent || exponent > maxHalfExponent:
			return malformed("exponent %d is out of range", exponent)
		case len(src) < size:
			return truncated()
		}
		staged := d.stage(bucket, act)
		if !kernel.FromHalves(staged, src[:size], scaleValue(exponent, mantissaBits)) {
			return ErrNotFinite
		}
		deliver(bucket, staged, act)
		src = src[size:]
	}
	return expectEnd(src)
}
