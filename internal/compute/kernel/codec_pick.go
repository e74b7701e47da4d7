package kernel

import (
	"math"
	"slices"
)

// These routines pick some of the values x, which begin at position base, and
// append an entry for each: twice its position, plus its sign bit. They do not
// branch on the values: they write past the last entry, and then move on by
// the number picked.

// setLanes lists, in eight bytes for each byte, the numbers of its set bits.
var setLanes = func() []byte {
	table := make([]byte, 256*8)
	for mask := range 256 {
		next := 8 * mask
		for lane := range byte(8) {
			table[next] = lane
			next += mask >> lane & 1
		}
	}
	return table
}()

// roomForPicks returns entries with the room that picking from x needs, and that room.
func roomForPicks(entries []uint32, x []float32) (grown, room []uint32) {
	entries = slices.Grow(entries, len(x)+len(laneNumbers))
	return entries, entries[len(entries):cap(entries)]
}

// AppendAtLeast picks the values whose magnitude has bits of at least
// threshold, which must lie in [1, 2^31).
func AppendAtLeast(entries []uint32, x []float32, base int, threshold uint32) []uint32 {
	entries, room := roomForPicks(entries, x)
	return entries[:len(entries)+pickAtLeast(room, x, laneNumbers, setLanes, 2*uint32(base), threshold-1)]
}

func pickAtLeastGo(entries []uint32, x []float32, _ []uint32, _ []byte, first, under uint32) (count int) {
	for i, v := range x {
		bits := math.Float32bits(v)
		entries[count] = first + 2*uint32(i) + bits>>31
		count += int((under - bits&magnitudeMask) >> 31)
	}
	return count
}

// combBits is the precision of AppendComb's probabilities.
const combBits = 22

// AppendComb lays the lengths |x|/spacing, none above 1, end to end, and picks
// the values that lie under a tooth of a comb whose teeth are 1 apart. If shift
// is random, each value's length is the probability that it is picked.
func AppendComb(entries []uint32, x []float32, base int, spacing float32, shift uint32) []uint32 {
	entries, room := roomForPicks(entries, x)
	count := pickComb(room, x, laneNumbers, setLanes, 2*uint32(base), (1<<combBits)/spacing, shift>>(32-combBits))
	return entries[:len(entries)+count]
}

func pickCombGo(entries []uint32, x []float32, _ []uint32, _ []byte, first uint32, scale float32, sum uint32) (count int) {
	for i, v := range x {
		bits := math.Float32bits(v)
		entries[count] = first + 2*uint32(i) + bits>>31
		sum = sum&(1<<combBits-1) + uint32(int32(math.Float32frombits(bits&magnitudeMask)*scale))
		count += int(sum >> combBits)
	}
	return count
}

// EntryGap returns twice the distance from one entry to a later one, plus 1 if
// their signs differ. From an entry to itself it returns 1.
func EntryGap(from, to uint32) uint32 { return max((to-from&^1)^from&1, 1) }

// EntryGaps sets gaps[i] to the [EntryGap] from entries[i] to entries[i+1], and
// returns the widest. If that does not fit in a byte, gaps holds nothing of use.
func EntryGaps(gaps []byte, entries []uint32) uint32 { return entryGaps(gaps, entries[:len(gaps)+1]) }

func entryGapsGo(gaps []byte, entries []uint32) (widest uint32) {
	for i := range gaps {
		gap := EntryGap(entries[i], entries[i+1])
		gaps[i], widest = byte(gap), max(widest, gap)
	}
	return widest
}

// FollowGap returns the entry whose [EntryGap] from the given one is gap, which is at least 2.
func FollowGap(from uint32, gap byte) uint32 { return (from ^ uint32(gap&1)) + uint32(gap&^1) }

// FollowGaps sets entries by [FollowGap], each from the one before. It reports
// whether all gaps lie in [2, limit]; if not, entries holds nothing of use.
func FollowGaps(entries []uint32, gaps []byte, from uint32, limit byte) bool {
	return followGaps(entries[:len(gaps)], gaps, from) <= uint32(limit-2)
}

// followGapsGo returns the largest of the gaps less 2, which wraps around.
func followGapsGo(entries []uint32, gaps []byte, from uint32) (widest uint32) {
	for i, gap := range gaps {
		from = FollowGap(from, gap)
		entries[i], widest = from, max(widest, uint32(gap)-2)
	}
	return widest
}
