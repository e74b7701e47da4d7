package handshake

import "fmt"

// Limits on a worker's cache of samples. The first two bound what a coordinator remembers
// of one worker's, which is a bit for each sample: 144 KiB in all.
const (
	MaxCachedTrain = 1 << 20 // Only samples with lower numbers are kept.
	MaxCachedEval  = 1 << 17
	MaxCacheBytes  = 2_000_000_000
)

// CacheEntryBytes is what a kept record is charged beyond its length, for finding it again.
const CacheEntryBytes = 32

// Cacheable says which samples are worth keeping: those of each set whose numbers are lower.
type Cacheable struct {
	Train int64 `json:"train,omitempty"`
	Eval  int64 `json:"eval,omitempty"`
}

// Validate checks a Cacheable that came from a coordinator.
func (c Cacheable) Validate() error {
	if c.Train < 0 || c.Train > MaxCachedTrain || c.Eval < 0 || c.Eval > MaxCachedEval {
		return fmt.Errorf("%d training and %d held-out samples are to be kept, and the limits are %d and %d", c.Train, c.Eval, MaxCachedTrain, MaxCachedEval)
	}
	return nil
}

// A Cache is what a worker with [CanCacheSamples] holds when a link begins.
type Cache struct {
	Room int64 `json:"room"` // bytes that are still free

	// Bit n%8 of byte n/8 is set if sample n of that set is held.
	Train []byte `json:"train,omitempty"`
	Eval  []byte `json:"eval,omitempty"`
}

// Validate checks a Cache that came from a worker. A nil one is valid.
func (c *Cache) Validate() error {
	switch {
	case c == nil:
		return nil
	case c.Room < 0 || c.Room > MaxCacheBytes:
		return fmt.Errorf("its cache has room for %d bytes; that must be from 0 to %d", c.Room, MaxCacheBytes)
	case len(c.Train) > MaxCachedTrain/8 || len(c.Eval) > MaxCachedEval/8:
		return fmt.Errorf("its cache lists samples past the limits of %d for training and %d held out", MaxCachedTrain, MaxCachedEval)
	}
	return nil
}
