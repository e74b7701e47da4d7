package run

import (
	"math"
	"slices"

	"github.com/swarm/swarm/internal/round/schedule"
)

// A headStart is the first local steps of the next round, which workers take while this
// round's changes cross the link. Their samples are the first of that round. Those that no
// lease comes to continue are dealt out with the rest, so each still counts once.
type headStart struct {
	rates  []float32 // one for each step
	blocks map[*member]*block
	size   int // of all blocks together
}

// A block is one worker's samples in a head start.
type block struct {
	offset, size int // in the next round's draw

	// The worker holds the steps only if its latest lease carried the block, and committed.
	lease     int64
	committed bool
}

// give returns the block that goes with a lease, or nil. A worker's first lease of the
// round sets its size, which is a batch for each step. All blocks together fit in room.
func (h *headStart) give(m *member, l *schedule.Lease, batch float64, room int) *block {
	b := h.blocks[m]
	if size := int(math.Round(float64(len(h.rates)) * batch)); b == nil && size > 0 && h.size+size <= room && !l.Trial() {
		b = &block{offset: h.size, size: size}
		h.size += size
		h.blocks[m] = b
	}
	if b != nil {
		b.lease, b.committed = l.ID, false
	}
	return b
}

func (h *headStart) commit(m *member, l *schedule.Lease) {
	if b := h.blocks[m]; b != nil && b.lease == l.ID {
		b.committed = true
	}
}

// held returns the samples of each block that its worker holds.
func (h *headStart) held() map[schedule.WorkerID]int {
	held := make(map[schedule.WorkerID]int, len(h.blocks))
	for m, b := range h.blocks {
		if b.committed {
			held[m.id] = b.size
		}
	}
	return held
}

// deal returns the offset, in a draw of that size, of the sample at each place in the
// scheduler's ranges. Each of the leases begins with its worker's block.
func (h *headStart) deal(size int, leases []*schedule.Lease, members map[schedule.WorkerID]*member) []int32 {
	offsets, dealt := slices.Repeat([]int32{-1}, size), make([]bool, size)
	for _, l := range leases {
		b := h.blocks[members[l.Worker]]
		for i := range b.size {
			offsets[l.Start+i], dealt[b.offset+i] = int32(b.offset+i), true
		}
	}
	next := 0
	for place := range offsets {
		if offsets[place] < 0 {
			next += slices.Index(dealt[next:], false)
			offsets[place] = int32(next)
			next++
		}
	}
	return offsets
}
