package samples

import (
	"errors"
	"fmt"

	"github.com/edsrzf/mmap-go"

	"github.com/swarm/swarm/internal/proto/handshake"
)

// ErrNotCached is in the error when a lease leaves out the record of a sample that is not held.
var ErrNotCached = errors.New("a lease names a sample that this worker has not kept")

// A Cache holds the records that a worker has been sent, so that a number serves for
// them afterwards. It outlasts links, and belongs to one job's data.
type Cache struct {
	index  Index
	places map[cacheKey]place

	// The records lie end to end in memory[:used]. It is outside Go's heap, so only the
	// pages in use count, and the collector allows no garbage on its account.
	memory mmap.MMap
	used   uint32
}

// A cacheKey is twice a sample's number, plus one if it is held out.
type cacheKey uint32

func keyOf(heldOut bool, number int64) cacheKey {
	if heldOut {
		return cacheKey(2*number + 1)
	}
	return cacheKey(2 * number)
}

type place struct{ offset, length uint32 }

// NewCache returns an empty cache of that many bytes, from 1 to [handshake.MaxCacheBytes].
func NewCache(size int64) (*Cache, error) {
	memory, err := mmap.MapRegion(nil, int(size), mmap.COPY, mmap.ANON, 0)
	if err != nil {
		return nil, err
	}
	return &Cache{index: Index{state: handshake.Cache{Room: size}}, places: make(map[cacheKey]place), memory: memory}, nil
}

// Begin starts a link on which those samples are to be kept, and returns what to tell its
// coordinator. That lasts until the cache is next used.
func (c *Cache) Begin(cacheable handshake.Cacheable) *handshake.Cache {
	c.index.cacheable = cacheable
	return &c.index.state
}

// Source returns the source for a lease of training or of held-out samples. It keeps the
// records that were sent, as far as the index admits them, and supplies those that were not.
func (c *Cache) Source(heldOut bool) Source {
	return func(number int64, sent []byte) ([]byte, error) {
		if len(sent) == 0 {
			if !c.index.has(heldOut, number) {
				return nil, fmt.Errorf("%w: number %d", ErrNotCached, number)
			}
			p := c.places[keyOf(heldOut, number)]
			return c.memory[p.offset:][:p.length], nil
		}
		if c.index.admit(heldOut, number, len(sent)) {
			c.places[keyOf(heldOut, number)] = place{c.used, uint32(len(sent))}
			c.used += uint32(copy(c.memory[c.used:], sent))
		}
		return sent, nil
	}
}

// Close frees the cache's memory.
func (c *Cache) Close() error { return c.memory.Unmap() }
