package simulate

import (
	"math"

	"github.com/swarm/swarm/internal/round/schedule"
)

// A headStart is the first local steps of the next round, which machines take while this
// round's changes cross the link.
type headStart struct {
	steps  int
	blocks map[schedule.WorkerID]*block
	size   int // of all blocks together
}

// A block is one machine's samples in a head start. The machine holds their steps only if
// its latest lease carried the block, and committed.
type block struct {
	size      int
	lease     int64
	committed bool
}

// give returns the samples of the block that goes with a lease, which may be none. A machine's
// first lease of the round sets that size. All blocks together fit in room.
func (h *headStart) give(l *schedule.Lease, batch float64, room int) int {
	b := h.blocks[l.Worker]
	if size := int(math.Round(float64(h.steps) * batch)); b == nil && size > 0 && h.size+size <= room && !l.Trial() {
		b = &block{size: size}
		h.size += size
		h.blocks[l.Worker] = b
	}
	if b == nil {
		return 0
	}
	b.lease, b.committed = l.ID, false
	return b.size
}

func (h *headStart) commit(l *schedule.Lease) {
	if b := h.blocks[l.Worker]; b != nil && b.lease == l.ID {
		b.committed = true
	}
}

// held returns the samples of each block that its machine holds.
func (h *headStart) held() map[schedule.WorkerID]int {
	held := make(map[schedule.WorkerID]int, len(h.blocks))
	for id, b := range h.blocks {
		if b.committed {
			held[id] = b.size
		}
	}
	return held
}

// A lead is a head start as its machine sees it. Its times are seconds in the engine.
type lead struct {
	step, whole float64
	began       float64 // on the clock; it moves later by any time that codecs take from the engine
	running     bool
	done        float64 // It is set when the steps stop.
}

// beginHeadStart sets going the steps that came with a lease, if there are any.
func (m *machine) beginHeadStart(a *assignment) {
	if a.nextSamples > 0 {
		whole := float64(a.nextSamples)*m.Sample + float64(a.nextSteps)*m.stepSeconds()
		m.lead = lead{step: whole / float64(a.nextSteps), whole: whole, began: m.run.now, running: true}
	}
}

// stop ends the steps at now, and returns the seconds for which the one in hand goes on.
func (l *lead) stop(now float64) (wait float64) {
	if !l.running {
		return 0
	}
	ran := min(max(now-l.began, 0), l.whole)
	l.running, l.done = false, min(math.Ceil(ran/l.step)*l.step, l.whole)
	return max(l.done-ran, 0)
}
