package samples

import (
	"bytes"

	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/proto/handshake"
)

// Cacheable returns which samples of a job are worth keeping. A nil set has none.
func Cacheable(train, eval dataset.Set) handshake.Cacheable {
	return handshake.Cacheable{
		Train: min(dataset.Recurring(train), handshake.MaxCachedTrain),
		Eval:  min(dataset.Recurring(eval), handshake.MaxCachedEval),
	}
}

// An Index knows which samples a worker holds. Both ends of a link have one. They start
// equal, and see every lease's samples in the same order, whatever becomes of the lease,
// so they stay equal without a word.
//
// The first samples that come are kept, and none is ever dropped. Under a shuffle each is as
// likely to come again as any other, so dropping one for another would gain nothing.
type Index struct {
	cacheable handshake.Cacheable
	state     handshake.Cache
}

// NewIndex returns the index of a worker that has reported that cache. Both arguments are valid.
func NewIndex(cacheable handshake.Cacheable, state handshake.Cache) *Index {
	state.Train, state.Eval = bytes.Clone(state.Train), bytes.Clone(state.Eval)
	return &Index{cacheable: cacheable, state: state}
}

// set returns a set's bitmap, and the number below which its samples are kept.
func (x *Index) set(heldOut bool) (held *[]byte, limit int64) {
	if heldOut {
		return &x.state.Eval, x.cacheable.Eval
	}
	return &x.state.Train, x.cacheable.Train
}

// has reports whether a sample is held. A nil Index has none.
func (x *Index) has(heldOut bool, number int64) bool {
	if x == nil {
		return false
	}
	held, _ := x.set(heldOut)
	return number/8 < int64(len(*held)) && (*held)[number/8]>>(number%8)&1 != 0
}

// admit takes note of a record of that many bytes which has crossed the link, and reports
// whether it is kept from now on. A nil Index keeps none.
func (x *Index) admit(heldOut bool, number int64, length int) bool {
	if x == nil {
		return false
	}
	held, limit := x.set(heldOut)
	cost := int64(length) + handshake.CacheEntryBytes
	if length == 0 || number >= limit || cost > x.state.Room || x.has(heldOut, number) {
		return false
	}
	if number/8 >= int64(len(*held)) {
		whole := make([]byte, (limit+7)/8)
		copy(whole, *held)
		*held = whole
	}
	(*held)[number/8] |= 1 << (number % 8)
	x.state.Room -= cost
	return true
}
