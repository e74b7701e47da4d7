package replication

import (
	"cmp"
	"slices"
	"time"
)

// maxDeltas bounds the log when deltas are tiny.
const maxDeltas = 512

// A delta brings a replica to its step.
type delta struct {
	Replica
	from  int64 // the step that it starts from
	exact bool  // It brings any earlier replica there, and not just the last.

	// These and the checksum are known once the delta has been written.
	size    int64
	endedAt time.Duration
}

// A log is the latest deltas, each starting where the last ended. Only the first can be exact,
// since an exact one stands for all before it.
type log []*delta

// since returns the deltas that bring an older replica up to date, or nil if the log
// no longer can.
func (l log) since(step int64) log {
	if len(l) == 0 || step == NoReplica || step < l[0].from && !l[0].exact {
		return nil
	}
	first, _ := slices.BinarySearchFunc(l, step+1, func(d *delta, step int64) int { return cmp.Compare(d.Step, step) })
	return l[first:]
}

func (l log) has(r Replica) bool {
	return slices.ContainsFunc(l, func(d *delta) bool { return d.Replica == r })
}

func (l log) size() (bytes int64) {
	for _, d := range l {
		bytes += d.size
	}
	return bytes
}

// head is the model's step, or the next while its delta is being written.
func (s *State) head() int64 {
	if n := len(s.log); n > 0 {
		return s.log[n-1].Step
	}
	return s.model.Step
}

// BeginDelta says that the delta that leads to step is being written. Workers can be
// supplied with it at once.
func (s *State) BeginDelta(step int64, exact bool) {
	if exact {
		s.dropOldest(len(s.log))
	}
	s.log = append(s.log, &delta{Replica: Replica{Step: step}, from: s.model.Step, exact: exact})
}

// EndDelta completes the step. The log keeps a snapshot's worth of deltas, beside an
// exact one at its start.
func (s *State) EndDelta(now time.Duration, size int64, checksum uint64) {
	d := s.log[len(s.log)-1]
	d.size, d.Checksum, d.endedAt = size, checksum, now
	s.model = d.Replica
	for len(s.log) > 1 {
		counted := s.log
		if counted[0].exact {
			counted = counted[1:]
		}
		if len(s.log) <= maxDeltas && counted.size() <= s.size {
			break
		}
		s.dropOldest(1)
	}
	s.expireSnapshot(now)
}

// DropLog frees every delta and the snapshot, as when the last delta could not be kept.
func (s *State) DropLog() {
	s.dropOldest(len(s.log))
	s.dropSnapshot()
}

func (s *State) dropOldest(n int) {
	for _, d := range s.log[:n] {
		s.emit(FreeDelta, 0, d.Step)
	}
	s.log = slices.Delete(s.log, 0, n)
}
