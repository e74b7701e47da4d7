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
	return Peaks{GFLOPS: arithmetic(threads, d/3) / 1e9, GBPS: bandwidth(parts, 1, d*2/3) / 1e9, Source: Measured}
}

// arithmetic returns the best FLOP/s of long trials, which suit many threads, and
// of short ones, which fit between the turns of other programs on a busy machine.
func arithmetic(threads int, d time.Duration) float64 {
	const short = 4 * time.Millisecond
	start := time.Now()
	best := kernel.PeakFLOPS(threads, d/2)
	for time.Since(start) < d {
		best = max(best, kernel.PeakFLOPS(threads, min(short, d/2)))
	}
	return best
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
// since other programs can only slow one down. A pass makes so many laps.
func bandwidth(parts [][]float32, laps int, d time.Duration) float64 {
	var bytes, best float64
	for _, part := range parts {
		bytes += 4 * float64(len(part))
	}
	pass := func(work func(x, y []float32)) (seconds float64) {
		start := time.Now()
		together(len(parts), func(i int) {
			half := len(parts[i]) / 2
			for range laps {
				work(parts[i][:half], parts[i][half:])
			}
		})
		return max(time.Since(start), time.Microsecond).Seconds()
	}
	for start := time.Now(); best == 0 || time.Since(start) < d; {
		for _, p := range patterns {
			best = max(best, p.traffic*bytes*float64(laps)/pass(p.work))
		}
	}
	return best
}

// patterns are ways to pass over two halves of a buffer. Chips differ in which
// moves the most.
var patterns = []struct {
	traffic float64 // bytes read and written, for each of the buffer's
	work    func(x, y []float32)
}{
	{1, func(x, y []float32) { kernel.Dot(x, y) }},
	{1.5, func(x, y []float32) { kernel.Axpy(y, 1, x) }},
	{2, func(x, y []float32) { kernel.ReLU(x); kernel.ReLU(y) }},
}

func together(threads int, work func(thread int)) {
	var wg sync.WaitGroup
	for i := range threads {
		wg.Go(func() { work(i) })
	}
	wg.Wait()
}
