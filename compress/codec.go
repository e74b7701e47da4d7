// Package compress codes gradients on their way up to the coordinator and
// weight deltas on their way down to the workers.
//
// What gets coded is a piece: at most [MaxPiece] consecutive values of one
// tensor. An encoded piece names its own format in its first byte, and its
// receiver knows how many values it holds. docs/codecs.md gives every layout.
//
// The lossy codecs work on magnitudes from 2^-88 to 2^120. A bucket of smaller
// values is sent as zeros, and larger values may saturate.
package compress

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// MaxPiece is the most values that one piece holds.
const MaxPiece = 1 << 16

var (
	// ErrNotFinite reports a NaN or an infinity, given to an encoder or found by a decoder.
	ErrNotFinite = errors.New("a value is NaN or infinite")
	// ErrMalformed reports bytes that are not an encoding of the expected number of values.
	ErrMalformed = errors.New("malformed compressed data")
)

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// Kind is a family of codecs. Its numbers are those on the wire.
type Kind uint8

const (
	None   Kind = iota // float32, exactly
	FP16               // half precision, scaled by bucket
	TopK               // the largest magnitudes only
	QSGD               // 2 to 8 bits a value, rounded without bias
	LowBit             // under a bit a value, entropy coded
	Grid               // about two bits a value, rounded to nearest and entropy coded
	Coarse             // the same on a grid of twice the step, for little over a bit a value
)

var kindNames = []string{"none", "fp16", "topk", "qsgd", "lowbit", "grid", "coarse"}

func (k Kind) String() string {
	if int(k) < len(kindNames) {
		return kindNames[k]
	}
	return fmt.Sprintf("codec %d", uint8(k))
}

// ParseKind is the inverse of [Kind.String].
func ParseKind(name string) (Kind, error) {
	i := slices.Index(kindNames, name)
	if i < 0 {
		return 0, unknownKind(name)
	}
	return Kind(i), nil
}

func unknownKind(name string) error {
	return fmt.Errorf("unknown codec %q: choose one of %s", name, strings.Join(kindNames, ", "))
}

// Codec is a Kind with its settings.
type Codec struct {
	Kind  Kind
	Ratio float32 // the share of values that TopK keeps; 0 means 0.1
	Bits  int     // the bits that QSGD spends on a value; 0 means 8
}

const (
	defaultRatio     = 0.1
	minBits, maxBits = 2, 8
)

// Validate reports a Kind or setting that is out of range.
func (c Codec) Validate() error {
	switch {
	case c.Kind > Coarse:
		return unknownKind(c.Kind.String())
	case !(c.Ratio >= 0 && c.Ratio <= 1):
		return fmt.Errorf("top-k ratio %v is out of range: give a share above 0 and at most 1", c.Ratio)
	case c.bits() < minBits || c.bits() > maxBits:
		return fmt.Errorf("QSGD cannot use %d bits: give %d to %d", c.Bits, minBits, maxBits)
	}
	return nil
}

func (c Codec) bits() int {
	if c.Bits == 0 {
		return maxBits
	}
	return c.Bits
}

// keep returns how many of n values TopK keeps. Version 1 fixes the float32 arithmetic.
func (c Codec) keep(n int) int {
	ratio := c.Ratio
	if ratio == 0 {
		ratio = defaultRatio
	}
	return int(min(max(int64(float32(n)*ratio), 1), int64(n)))
}

// Downlink returns the codec for weight deltas that suits the uplink c.
// Top-k starves most weights of updates, and so does a coarse grid that is
// scaled by its largest value; LowBit is smaller than both and does not.
func (c Codec) Downlink() Codec {
	if c.Kind == TopK || c.Kind == QSGD && c.bits() < 4 {
		return Codec{Kind: LowBit}
	}
	return c
}

// Estimate returns the bytes that n values are expected to take, in as many
// pieces as they need. It is exact for None, and for FP16 and QSGD when no
// bucket is all zero. The entropy-coded kinds depend on the values.
func (c Codec) Estimate(n int) int64 {
	size := int64(n/MaxPiece) * int64(c.estimatePiece(MaxPiece))
	if rest := n % MaxPiece; rest > 0 {
		size += int64(c.estimatePiece(rest))
	}
	return size
}

func (c Codec) estimatePiece(n int) int {
	const (
		tableBytes = 24   // a Huffman table and the counts around it
		lowBitRate = 0.78 // bits a value, between the uplink's and the downlink's
		gridRate   = 2.3
		coarseRate = 1.35
	)
	buckets := ceilDiv(n, bucketSize)
	switch c.Kind {
	case FP16:
		return 1 + buckets + 2*n
	case QSGD:
		return 2 + 2*buckets + packedSize(n, c.bits())
	case TopK:
		// Each value kept has a sign, a magnitude and a geometrically distributed gap.
		k := c.keep(n)
		gaps := (k+int(float64(n)*binaryEntropy(float64(k)/float64(n))))/8 + tableBytes
		return 2 + 2*k + min(gaps, k+n/maxGap)
	case LowBit:
		return 5 + min(n/5, int(float64(n)*lowBitRate/8)+tableBytes)
	case Grid:
		return 5 + min(n*3/8, int(float64(n)*gridRate/8)+tableBytes)
	case Coarse:
		return 5 + min(n/4, int(float64(n)*coarseRate/8)+tableBytes)
	}
	return 1 + 4*n
}

func binaryEntropy(p float64) float64 {
	if p == 1 {
		return 0
	}
	return -p*math.Log2(p) - (1-p)*math.Log2(1-p)
}

// MaxEncoded bounds the length of an encoded piece of n values, under any codec.
func MaxEncoded(n int) int { return 16 + 4*n }

func ceilDiv(a, b int) int { return (a + b - 1) / b }
