package replication

import "time"

// redialTime is how long a snapshot waits for a worker whose link failed in the
// middle of it, so that the transfer can resume.
const redialTime = 10 * time.Second

// A snapshot is a copy of the replica, from which the log leads to the present step.
type snapshot struct {
	Replica
	wantedUntil time.Duration
}

// WantsSnapshot reports whether a worker is waiting for a new snapshot.
func (s *State) WantsSnapshot() bool { return s.wanted }

// SetSnapshot replaces the snapshot. The caller should then supply every worker.
func (s *State) SetSnapshot(r Replica) {
	s.snapshot, s.wanted = &snapshot{Replica: r}, false
}

// offerSnapshot offers the snapshot if it is of that step or later, and if a worker
// that follows the deltas could catch up from it. Otherwise a new one is wanted.
func (s *State) offerSnapshot(now time.Duration, id WorkerID, step int64) {
	f, snap := s.followers[id], s.snapshot
	if snap == nil || snap.Step < step || !f.onDemand && snap.Step != s.head() && s.log.since(snap.Step) == nil {
		s.wanted = true
		return
	}
	f.offered, f.askedAt = &Transfer{Replica: snap.Replica, Bytes: s.size, Snapshot: true, Offered: now}, NoReplica
	s.emit(OfferSnapshot, id, snap.Step)
}

// expireSnapshot drops the snapshot once catching up from it costs too much. An exact
// delta costs the same from any step, so then one snapshot serves for as long as it
// is wanted: slow joiners share a copy, and can resume it.
func (s *State) expireSnapshot(now time.Duration) {
	snap := s.snapshot
	if snap == nil {
		return
	}
	for _, f := range s.followers {
		if f.offered != nil || len(f.unacked) > 0 && f.unacked[0].Snapshot {
			snap.wantedUntil = now + redialTime
		}
	}
	deltas := s.log.since(snap.Step)
	if deltas == nil || deltas.size() > s.size/2 && (!deltas[0].exact || now >= snap.wantedUntil) {
		s.dropSnapshot()
	}
}

func (s *State) dropSnapshot() {
	if s.snapshot != nil {
		s.snapshot = nil
		s.emit(FreeSnapshot, 0, 0)
	}
}
