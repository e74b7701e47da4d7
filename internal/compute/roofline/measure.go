package roofline

import (
	"runtime/debug"
	"sync"
	"time"

	"github.com/swarm/swarm/internal/compute/kernel"
)

// Measure finds the peaks of so many of this machine's threads, in d to 3d. Its
// buffer is meant to outgrow the caches, and takes at most half of a budget
// that is not zero.
func Measure(threads int, budget int64, d time.Duration) Peaks {
	const least, usual, perThread, most = 1 << 20, 96 << 20, 8 << 20, 1 << 30
	bytes := min(max(usual, int64(threads)*perThread), most)
	if budget > 0 {
		bytes = max(min(bytes, budget/2), least)
	}
	defer debug.FreeOSMemory() // the buffer must not count against what runs next
	parts := resident(threads, int(bytes)/4/threads, 2*d)
	return Peaks{GFLOPS: kernel.PeakFLOPS(threads, d/3) / 1e9, GBPS: bandwidth(parts, d*2/3) / 1e9, Source: Measured}
}

// resident returns up to n values for each thread: as many as it could write
// within d. Until it is written, every page is the same page of zeros, and on
// some virtual machines the first write is very slow.
func resident(threads, n int, d time.Duration) [][]float32 {
	const stride = 1 << 18
	parts, start := make([][]float32, threads), time.Now()
	together(threads, func(i int) {
		all, end := kernel.Floats(n), 0
		for end == 0 || end < n && time.Since(start) < d {
			next := min(end+stride, n)
			clear(all[end:next])
			end = next
		}
		parts[i] = all[:end&^1]
	})
	return parts
}

// bandwidth returns the bytes a second of the fastest pass over the parts,
// since other programs can only slow one down.
func bandwidth(parts [][]float32, d time.Duration) float64 {
	var bytes, best float64
	for _, part := range parts {
		bytes += 4 * float64(len(part))
	}
	pass := func(work func(x, y []float32)) (seconds float64) {
		start := time.Now()
		together(len(parts), func(i int) { work(parts[i][:len(parts[i])/2], parts[i][len(parts[i])/2:]) })
		return max(time.Since(start), time.Microsecond).Seconds()
	}
	// Chips differ in whether reading alone or with writing moves more.
	for start := time.Now(); best == 0 || time.Since(start) < d; {
		reading := pass(func(x, y []float32) { kernel.Dot(x, y) })
		updating := pass(func(x, y []float32) { kernel.Axpy(y, 1, x) })
		best = max(best, bytes/reading, 1.5*bytes/updating)
	}
	return best
}

func together(threads int, work func(thread int)) {
	var wg sync.WaitGroup
	for i := range threads {
		wg.Go(func() { work(i) })
	}
	wg.Wait()
}
