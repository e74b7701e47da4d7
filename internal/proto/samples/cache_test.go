package samples

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/wire"
)

// A countedSet has texts of many lengths, which differ from set to set. It counts those that are read.
type countedSet struct {
	dataset.Set
	letter byte
	reads  int
}

func (s *countedSet) text(number int64) []byte {
	return append(bytes.Repeat([]byte{s.letter}, 1+int(number%20)), byte(number))
}

func (s *countedSet) Append(dst []byte, number int64) ([]byte, error) {
	s.reads++
	return append(dst, s.text(number)...), nil
}

func newCache(t testing.TB, size int64) *Cache {
	cache, err := NewCache(size)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cache.Close() })
	return cache
}

// connect returns the coordinator's index for a new link to the cache.
func connect(t *testing.T, cache *Cache, cacheable handshake.Cacheable) *Index {
	var state handshake.Cache
	if err := errors.Join(json.Unmarshal(handshake.Encode(cache.Begin(cacheable)), &state), state.Validate()); err != nil {
		t.Fatal(err)
	}
	return NewIndex(cacheable, state)
}

func TestBothEndsAgreeThroughLostLinks(t *testing.T) {
	const numbers = 100
	for _, size := range []int64{1, 40, 1000, 5000, 1 << 20} {
		random, cache := rand.New(rand.NewPCG(uint64(size), 0)), newCache(t, size)
		sets := map[bool]*countedSet{false: {letter: 't'}, true: {letter: 'e'}}
		var index *Index
		var pile *Pile
		for lease := range 400 {
			if index == nil { // Each coordinator has its own view of what is worth keeping.
				index = connect(t, cache, handshake.Cacheable{Train: random.Int64N(2 * numbers), Eval: random.Int64N(2 * numbers)})
				pile = &Pile{Format: records.Format{Vocab: 256, Context: 32}}
			}
			heldOut, drawn := random.IntN(3) == 0, make([]int64, 30) // A lease may have a sample twice.
			for i := range drawn {
				drawn[i] = random.Int64N(numbers)
			}
			set := sets[heldOut]
			set.reads = 0
			add := func(m wire.Message) error { return pile.Add(m.(*wire.Samples)) }
			if err := Write(add, set, len(drawn), func(i int) int64 { return drawn[i] }, Options{Cached: index, HeldOut: heldOut}); err != nil {
				t.Fatal(err)
			}
			if size == 1<<20 && lease >= 390 && set.reads > 0 {
				t.Errorf("lease %d was sent %d records, with room for all", lease, set.reads)
			}
			if random.IntN(10) == 0 { // The link fails before the lease arrives.
				index = nil
				continue
			}
			got, err := pile.Take(len(drawn), cache.Source(heldOut))
			if err != nil {
				t.Fatalf("%d bytes, lease %d: %v", size, lease, err)
			}
			for i, s := range got {
				if !slices.EqualFunc(s.Tokens, set.text(drawn[i]), func(token int32, b byte) bool { return token == int32(b) }) {
					t.Fatalf("%d bytes, lease %d: sample %d is %v", size, lease, drawn[i], s.Tokens)
				}
			}
		}
		if taken := int64(cache.used) + int64(len(cache.places))*handshake.CacheEntryBytes; taken > size || size >= 1000 && taken < 900 {
			t.Errorf("a cache of %d bytes holds %d", size, taken)
		}
	}
}

func TestSampleThatWasNotKeptIsAnError(t *testing.T) {
	cache := newCache(t, 1000)
	cache.Begin(handshake.Cacheable{Train: 8, Eval: 8})
	for _, number := range []int64{3, 8} {
		if _, err := cache.Source(false)(number, []byte("ab")); err != nil {
			t.Fatal(err)
		}
	}
	_, pastLimit := cache.Source(false)(8, nil)
	_, otherSet := cache.Source(true)(3, nil)
	if !errors.Is(pastLimit, ErrNotCached) || !errors.Is(otherSet, ErrNotCached) {
		t.Errorf("got %v and %v", pastLimit, otherSet)
	}
}

func TestShiftingWindowsAreNotWorthKeeping(t *testing.T) {
	data, err := dataset.Open(t.Context(), dataset.Options{Text: []byte(strings.Repeat("0123456789", 1000)), Context: 99})
	if err != nil {
		t.Fatal(err)
	}
	if got := Cacheable(data.Train, data.Eval); got != (handshake.Cacheable{Eval: 10}) {
		t.Errorf("of a text: %+v", got)
	}
	if got := Cacheable(dataset.Numbers(5), nil); got != (handshake.Cacheable{}) {
		t.Errorf("of an engine's own data: %+v", got)
	}
}

// FuzzCache gives a worker whatever a coordinator may send.
func FuzzCache(f *testing.F) {
	f.Add(uint8(80), uint8(3), []byte("\x05\x03abc\x06\x02de\x05\x00"))
	f.Fuzz(func(t *testing.T, size, n uint8, data []byte) {
		cache, pile := newCache(t, int64(size)+1), &Pile{Format: records.Format{Vocab: 256, Context: 4}}
		cache.Begin(handshake.Cacheable{Train: 100})
		first := map[int64][]byte{}
		source := func(number int64, sent []byte) ([]byte, error) {
			had := cache.index.has(false, number)
			record, err := cache.Source(false)(number, sent)
			if !had && cache.index.has(false, number) {
				first[number] = bytes.Clone(sent)
			}
			if err == nil && len(sent) == 0 && (!had || !bytes.Equal(record, first[number])) {
				t.Errorf("sample %d came back as %q, not %q", number, record, first[number])
			}
			return record, err
		}
		if pile.Add(&wire.Samples{Data: data}) == nil {
			_, _ = pile.Take(int(n), source)
		}
		if cache.index.state.Room < 0 {
			t.Errorf("the room left is %d", cache.index.state.Room)
		}
	})
}

// FuzzIndex gives a coordinator whatever a worker may say of its cache.
func FuzzIndex(f *testing.F) {
	f.Add([]byte(`{"room": 100, "train": "Bw==", "eval": "AAE="}`), uint32(9), true)
	f.Add([]byte(`{"room": -1}`), uint32(0), false)
	f.Fuzz(func(t *testing.T, text []byte, number uint32, heldOut bool) {
		var state handshake.Cache
		if json.Unmarshal(text, &state) != nil || state.Validate() != nil {
			return
		}
		x := NewIndex(handshake.Cacheable{Train: handshake.MaxCachedTrain, Eval: handshake.MaxCachedEval}, state)
		had := x.has(heldOut, int64(number))
		if kept := x.admit(heldOut, int64(number), 10); x.has(heldOut, int64(number)) != (had || kept) || x.state.Validate() != nil {
			t.Errorf("sample %d was held: %t; is kept: %t; and the index is then: %v", number, had, kept, x.state.Validate())
		}
	})
}
