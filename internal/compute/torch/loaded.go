package torch

import (
	"runtime"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/swarm/swarm/engine"
)

// loaded identifies the parameters that the child last copied to its device.
//
// Frozen tensors can be most of a GPU's memory, and a new version all but never
// changes them. Hashing them on every core is far cheaper than sending them again.
type loaded struct {
	watchFrozen bool
	version     uint64   // zero: nothing is loaded
	frozen      []uint64 // hashes of its parts
}

// at returns what will be loaded after a task of this version.
func (l loaded) at(version uint64, state engine.State) loaded {
	if l.watchFrozen && (version != l.version || version == 0) {
		l.frozen = hashParts(state.Frozen)
	}
	l.version = version
	return l
}

func (l loaded) changedSince(old loaded) []engine.Role {
	switch {
	case old.version == 0 || !slices.Equal(l.frozen, old.frozen):
		return []engine.Role{engine.Trained, engine.Frozen}
	case l.version != old.version:
		return []engine.Role{engine.Trained}
	}
	return nil
}

func hashParts(data []byte) []uint64 {
	size := max(len(data)/runtime.GOMAXPROCS(0)+1, 1<<20)
	parts := slices.Collect(slices.Chunk(data, size))
	hashes := make([]uint64, len(parts))
	var wg sync.WaitGroup
	for i, part := range parts {
		wg.Go(func() { hashes[i] = xxh3.Hash(part) })
	}
	wg.Wait()
	return hashes
}
