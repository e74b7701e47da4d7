package compress

import (
	"slices"

	"github.com/swarm/swarm/internal/compute/kernel"
)

// selectLargest sets e.entries to the k largest magnitudes that reach the floor,
// and e.keys to those magnitudes.
//
// It deals the values out to about 4k groups. What k of the groups' maxima
// reach, at least k values do, and seldom many more. The number of groups is
// an odd multiple of 16, so that a matrix's large column spreads over many.
func (e *Encoder) selectLargest(values []float32, k int) error {
	groups := kernel.Stride(max(4*k, bucketSize))
	maxima := resize(&e.keys, min(groups, len(values)))
	clear(maxima)
	var top uint32
	for row := range slices.Chunk(values, groups) {
		top = max(top, kernel.RaiseMaxima(maxima, row))
	}
	if top >= infinityBits {
		return ErrNotFinite
	}
	threshold := cutoff(maxima, k, floorBits, top)
	e.entries = kernel.AppendAtLeast(append(e.entries[:0], origin), values, 0, threshold)
	entries := e.entries[1:]
	keys := resize(&e.keys, len(entries))
	for i, entry := range entries {
		keys[i] = magnitude(values[entry/2])
	}
	if len(keys) > k {
		keepLargest(entries, keys, k, cutoff(keys, k, threshold, top))
		e.entries, e.keys = e.entries[:1+k], keys[:k]
	}
	return nil
}

// keepLargest moves to the front of entries and keys, in order, the k with the
// largest keys, the earlier of equal ones first. threshold is their cutoff.
func keepLargest(entries, keys []uint32, k int, threshold uint32) {
	ties, kept := k-kernel.CountAbove(keys, threshold), 0
	for i, key := range keys {
		entries[kept], keys[kept] = entries[i], key
		if key == threshold && ties > 0 {
			ties--
			key++
		}
		kept += int((threshold - key) >> 31) // 1 if key is the larger
	}
}

// cutoff searches [low, high] for a threshold that at least k keys reach and at
// most k exceed. No key is above high. If fewer than k reach low, it returns low.
func cutoff(keys []uint32, k int, low, high uint32) uint32 {
	// It is seldom far under high, so steps start at an octave and double until they bisect.
	for step := uint32(1 << (mantissaBits - 1)); low < high; {
		step = min(2*step, (high-low+1)/2)
		middle := high - step
		switch above := kernel.CountAbove(keys, middle); {
		case above == k:
			return middle + 1
		case above > k:
			low = middle + 1
		default:
			high = middle
		}
	}
	return low
}
