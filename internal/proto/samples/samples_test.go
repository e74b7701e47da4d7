package samples

import (
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/data/records"
	"github.com/swarm/swarm/wire"
)

func TestEveryWayGivesTheSameSamples(t *testing.T) {
	text := strings.Repeat("the quick brown fox. ", 1000)
	data, err := dataset.Open(t.Context(), dataset.Options{Text: []byte(text), Context: 99})
	if err != nil {
		t.Fatal(err)
	}
	const n = 2000 // several frames
	var sizes []int
	for _, o := range []Options{{}, {Zstd: true}, {NumbersOnly: true}} {
		pile, size := &Pile{Format: data.Format}, 0
		err := Write(func(m wire.Message) error {
			frame := m.(*wire.Samples)
			if size += len(frame.Data); len(frame.Data) >= MaxFrame(data.Format) {
				t.Errorf("a frame has %d bytes", len(frame.Data))
			}
			return pile.Add(frame)
		}, data.Train, n, func(i int) int64 { return int64(3 * i) }, o)
		own := map[bool]Source{true: From(data.Train)}[o.NumbersOnly]
		got, takeErr := pile.Take(n, own)
		if err != nil || takeErr != nil {
			t.Fatal(err, takeErr)
		}
		for i, s := range got {
			if s.Number != int64(3*i) || !slices.Equal(s.Tokens, []int32(text[3*i:][:100])) {
				t.Fatalf("%+v: sample %d is %+v", o, i, s)
			}
		}
		sizes = append(sizes, size)
	}
	if max(sizes[1], sizes[2]) > sizes[0]/4 {
		t.Errorf("plain, packed and by number they take %v bytes", sizes)
	}
}

func TestSplitIsNearlyEqual(t *testing.T) {
	var sizes []int
	for _, batch := range Split(nil, make([]engine.Sample, 11), 4) {
		sizes = append(sizes, len(batch))
	}
	if !slices.Equal(sizes, []int{3, 3, 3, 2}) {
		t.Error(sizes)
	}
}

func FuzzPile(f *testing.F) {
	f.Add(false, uint8(2), []byte("\x05\x03abc\x06\x02de"))
	f.Add(true, uint8(1), encoder().EncodeAll([]byte("\x05\x03abc"), nil))
	f.Fuzz(func(t *testing.T, packed bool, n uint8, data []byte) {
		pile := &Pile{Format: records.Format{Vocab: 200, Context: 4}}
		if pile.Add(&wire.Samples{Zstd: packed, Data: data}) != nil {
			return
		}
		got, _ := pile.Take(int(n), nil)
		for _, s := range got {
			if s.Number < 0 || len(s.Tokens) > 5 || slices.Max(s.Tokens) >= 200 {
				t.Errorf("accepted %+v", s)
			}
		}
	})
}

func FuzzCompactRows(f *testing.F) {
	f.Add([]byte("\x05\x04\x01\x00\xffb"))
	f.Add([]byte("\x05\x04\x03\x00ab"))
	f.Fuzz(func(t *testing.T, data []byte) {
		take := func(compact bool) ([]engine.Sample, error) {
			pile := &Pile{Format: records.Format{Inputs: 2, Classes: 3}, Compact: compact}
			_ = pile.Add(&wire.Samples{Data: data})
			return pile.Take(1, nil)
		}
		got, err := take(true)
		want, wantErr := take(false)
		same := func(a, b engine.Sample) bool {
			return a.Label == b.Label && slices.EqualFunc(a.Bytes, b.Features, func(x byte, y float32) bool { return float32(x) == y })
		}
		if (err == nil) != (wantErr == nil) || !slices.EqualFunc(got, want, same) {
			t.Errorf("got %+v and %v, want %+v and %v", got, err, want, wantErr)
		}
	})
}
