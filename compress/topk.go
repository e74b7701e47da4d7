package compress

import (
	"encoding/binary"
	"math"
)

// A top-k piece is a block of entries and then each entry's
// magnitude in 16 bits: a float32 without its sign and its lowest 15 bits.

const magnitudeDropped = 15

// appendTopK sends the k largest magnitudes, the earlier of equal ones first.
// It sends fewer if fewer lie above the floor.
func (e *Encoder) appendTopK(dst []byte, values []float32, k int) ([]byte, error) {
	if err := e.selectLargest(values, k); err != nil {
		return nil, err
	}
	dst, sizes := extend(e.appendEntries(append(dst, formatTopK), len(values)), 2*len(e.keys))
	for i, key := range e.keys {
		binary.LittleEndian.PutUint16(sizes[2*i:], uint16(scaleNear(math.Float32frombits(min(key, ceilingBits)), magnitudeDropped)))
	}
	return dst, nil
}

func (d *Decoder) decodeTopK(dst []float32, src []byte, act action) error {
	entries, sizes, err := d.readEntries(src, len(dst), 1)
	if err != nil {
		return err
	}
	if len(sizes) != 2*len(entries) {
		return malformed("%d bytes for %d magnitudes", len(sizes), len(entries))
	}
	size := func(i int) uint32 { return uint32(binary.LittleEndian.Uint16(sizes[2*i:])) << magnitudeDropped }
	for i := range entries {
		if size(i) >= infinityBits {
			return ErrNotFinite
		}
	}
	deliverZeros(dst, act)
	for i, entry := range entries {
		dst[entry/2] += math.Float32frombits(size(i) | entry<<31)
	}
	return nil
}
