package dataset

import "math/bits"

// A resumed run must see the samples it would have seen, so the order that
// these functions give is part of the checkpoint format.

// permute returns where a shuffle of 0..n-1, chosen by key, puts i. It is a
// Feistel network over the next power of four, applied until it lands below n.
func permute(i, n int64, key uint64) int64 {
	const rounds = 6
	half := max(2, (bits.Len64(uint64(n-1))+1)/2)
	mask := uint64(1)<<half - 1
	for x := uint64(i); ; {
		left, right := x>>half, x&mask
		for round := range uint64(rounds) {
			left, right = right, left^mix(key+round<<32+right)&mask
		}
		x = left<<half | right
		if x < uint64(n) {
			return int64(x)
		}
	}
}

func epochKey(seed uint64, epoch int64) uint64 { return mix(mix(seed) + uint64(epoch)) }

// mix is one step of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
