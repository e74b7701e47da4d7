package worker

import (
	"cmp"

	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/proto/samples"
)

const (
	defaultSampleCache = 256 << 20

	// PyTorch may fill whatever budget it is given, so the cache's share of that is set aside first.
	torchCacheShare = 16
)

// allotCache decides how many bytes of samples are kept, once the engine has its allotment.
// A native engine never gives up any of its batch for them.
func (b *blueprint) allotCache(cacheable handshake.Cacheable) {
	b.cacheBytes = 0
	if b.config.SampleCache < 0 || b.config.Data != "" || b.spec.External() {
		return
	}
	whole := (cacheable.Train + cacheable.Eval) * int64(b.spec.Format.MaxRecord()+handshake.CacheEntryBytes)
	b.cacheBytes = min(whole, cmp.Or(b.config.SampleCache, defaultSampleCache), handshake.MaxCacheBytes)
	switch {
	case b.memory.engine == 0: // Nothing caps the worker's memory.
	case b.device.torch:
		b.cacheBytes = min(b.cacheBytes, b.memory.engine/torchCacheShare)
		b.memory.engine -= b.cacheBytes
	default: // The other half allows for error in the engine's estimate.
		b.cacheBytes = min(b.cacheBytes, max(b.memory.spare/2, 0))
	}
}

// gpuBudget returns the bytes that PyTorch may use on the GPU; 0 is no cap. A GPU that shares
// the machine's memory shares it with the cache too.
func (b blueprint) gpuBudget() int64 {
	if d := b.device; d.gpu.Shared && d.gpuBudget > 0 {
		return max(d.gpuBudget-b.cacheBytes, 1)
	}
	return b.device.gpuBudget
}

// addCache gives a model its cache, if it has been allotted one. A worker can do without.
func (b blueprint) addCache(m *model) {
	if b.cacheBytes == 0 {
		return
	}
	cache, err := samples.NewCache(b.cacheBytes)
	if err != nil {
		b.config.Log.Warn().Msgf("going on without a cache of samples: %v", err)
		return
	}
	m.cache, m.owned = cache, append(m.owned, cache.Close)
}

// source returns where a lease's records come from, or nil if they are all sent.
func (m *model) source(heldOut bool) samples.Source {
	if own := m.ownSamples(heldOut); own != nil {
		return samples.From(own)
	}
	if m.cache != nil {
		return m.cache.Source(heldOut)
	}
	return nil
}
