package compress

import (
	"math"

	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/raw"
)

// bucketSize is how many values share a scale.
const bucketSize = 512

// Magnitudes are compared as the bits of a float32, which sort as the numbers
// do and put infinity and NaN on top.
const (
	signBit      = 1 << 31
	mantissaBits = 23
	exponentBias = 127
	infinityBits = 0xff << mantissaBits

	// Between these, every code times its scale is a normal float32, and
	// scales are short enough for that product to be exact. So adding it to a
	// weight rounds once, with or without a fused multiply-add.
	floorBits   = (exponentBias - 88) << mantissaBits
	ceilingBits = (exponentBias + 120) << mantissaBits
)

func magnitude(x float32) uint32 { return math.Float32bits(x) &^ signBit }

func finite(x float32) bool { return magnitude(x) < infinityBits }

func allFinite(x []float32) bool { return kernel.MaxMagnitude(raw.Bytes(x)) < infinityBits }

func clamp(x float32) float32 {
	ceiling := math.Float32frombits(ceilingBits)
	return max(-ceiling, min(x, ceiling))
}

// bound returns a bucket with no value past the ceiling, and its largest
// magnitude, which is 0 if the whole bucket lies under the floor.
func (e *Encoder) bound(bucket []float32) (bounded []float32, top float32, err error) {
	bits := kernel.MaxMagnitude(raw.Bytes(bucket))
	switch {
	case bits >= infinityBits:
		return nil, 0, ErrNotFinite
	case bits < floorBits:
		return bucket, 0, nil
	case bits > ceilingBits:
		for i, x := range bucket {
			e.clamped[i] = clamp(x)
		}
		return e.clamped[:len(bucket)], math.Float32frombits(ceilingBits), nil
	}
	return bucket, math.Float32frombits(bits), nil
}

// A scale travels as its float32 bits without the lowest few.

func scaleAbove(x float32, dropped uint) uint32 {
	return (math.Float32bits(x) + 1<<dropped - 1) >> dropped
}

func scaleNear(x float32, dropped uint) uint32 {
	return (math.Float32bits(x) + 1<<(dropped-1)) >> dropped
}

func scaleValue(code uint32, dropped uint) float32 { return math.Float32frombits(code << dropped) }
