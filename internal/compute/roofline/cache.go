package roofline

import (
	"slices"
	"time"

	"github.com/swarm/swarm/internal/compute/kernel"
)

// A Cache is the bandwidth of all threads while each works on so many bytes.
type Cache struct {
	Bytes int64   `json:"bytes"`
	GBPS  float64 `json:"gb_per_sec"`
}

// Caches go from the smallest size to the largest, and never get faster.
type Caches []Cache

// GBPS returns a ceiling on bandwidth while each thread works on so many bytes:
// the figure for the nearest size below. It is zero if nothing was measured.
func (caches Caches) GBPS(bytes int64) (gbps float64) {
	for i, c := range caches {
		if i == 0 || c.Bytes <= bytes {
			gbps = c.GBPS
		}
	}
	return gbps
}

// MeasureCaches finds the bandwidth of so many threads at sizes that span a chip's
// caches, in about d. Its buffers take at most half of a budget that is not zero.
func MeasureCaches(threads int, budget int64, d time.Duration) Caches {
	const passBytes = 16 << 20 // enough that starting the threads takes no time beside it
	sizes := []int64{16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20}
	var caches Caches
	for _, size := range sizes {
		if budget > 0 && size*int64(threads) > budget/2 {
			break
		}
		parts := make([][]float32, threads)
		together(threads, func(i int) {
			parts[i] = kernel.Floats(int(size / 4))
			clear(parts[i])
		})
		caches = append(caches, Cache{size, bandwidth(parts, int(passBytes/size), d/time.Duration(len(sizes))) / 1e9})
	}
	var fastest float64
	for i := range slices.Backward(caches) {
		fastest = max(fastest, caches[i].GBPS)
		caches[i].GBPS = fastest
	}
	return caches
}
