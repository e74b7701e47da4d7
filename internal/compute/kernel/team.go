package kernel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// MaxThreads is the size of the largest team.
const MaxThreads = 1024

// ThreadBytes is the memory that each of a team's threads holds.
const ThreadBytes = 4 * scratchLen

// A Team runs one function on several threads. It keeps no goroutine between
// runs, and allocates nothing in them.
type Team struct {
	threads  []Thread
	barriers []barrier
	starters []func() // one for each thread: `go` with arguments would allocate
	work     func(*Thread)
	running  sync.WaitGroup
}

// A Thread is one member of a group. The members run the same code, each on its
// Share of every loop, and Sync before they read what another has written.
type Thread struct {
	ID         int // within the team
	Group      int
	Rank, Size int // within the group

	barrier *barrier
	scratch []float32
}

// NewTeam returns a team of at least one thread and at most MaxThreads.
func NewTeam(threads int) *Team {
	threads = min(max(threads, 1), MaxThreads)
	team := &Team{threads: make([]Thread, threads), barriers: make([]barrier, threads)}
	for i := range team.threads {
		t := &team.threads[i]
		t.ID, t.scratch = i, Floats(scratchLen)
		team.barriers[i].wake.L = new(sync.Mutex)
		team.starters = append(team.starters, func() {
			defer team.running.Done()
			team.work(t)
		})
	}
	return team
}

// Size returns the number of threads.
func (team *Team) Size() int { return len(team.threads) }

// Run divides the team into equal groups, leaving out any remainder, and
// returns when work has on every thread. Thread 0 is the caller's goroutine.
func (team *Team) Run(groups int, work func(*Thread)) {
	size := len(team.threads) / groups
	threads := team.threads[:groups*size]
	team.work = work
	team.running.Add(len(threads) - 1)
	for i := range threads {
		t := &threads[i]
		t.Group, t.Rank, t.Size, t.barrier = i/size, i%size, size, &team.barriers[i/size]
		if i > 0 {
			go team.starters[i]()
		}
	}
	work(&threads[0])
	team.running.Wait()
}

// RunAlone runs work on the caller's goroutine, as a group of one.
func (team *Team) RunAlone(work func(*Thread)) {
	t := &team.threads[0]
	t.Group, t.Rank, t.Size = 0, 0, 1
	work(t)
}

// Share returns the thread's part of n items.
func (t *Thread) Share(n int) (start, end int) { return share(n, t.Rank, t.Size) }

func share(n, part, parts int) (start, end int) {
	size, extra := n/parts, n%parts
	return part*size + min(part, extra), (part+1)*size + min(part+1, extra)
}

// Sync waits until the whole group has called it.
func (t *Thread) Sync() {
	if t.Size > 1 {
		t.barrier.wait(int32(t.Size))
	}
}

type barrier struct {
	arrived atomic.Int32
	round   atomic.Uint32
	wake    sync.Cond
	_       [64]byte // keeps groups off each other's cache lines
}

// A waiting thread polls for about as long as going to sleep and waking would
// take, and lets other goroutines run after every so many polls.
const (
	pollTime      = 100 * time.Microsecond
	pollsPerYield = 1024
)

func (b *barrier) wait(size int32) {
	round := b.round.Load()
	if b.arrived.Add(1) == size {
		b.arrived.Store(0)
		b.wake.L.Lock()
		b.round.Add(1)
		b.wake.L.Unlock()
		b.wake.Broadcast()
		return
	}
	for start := time.Now(); time.Since(start) < pollTime; {
		for range pollsPerYield {
			if b.round.Load() != round {
				return
			}
		}
		runtime.Gosched()
	}
	b.wake.L.Lock()
	for b.round.Load() == round {
		b.wake.Wait()
	}
	b.wake.L.Unlock()
}
