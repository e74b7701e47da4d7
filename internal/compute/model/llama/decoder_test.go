package llama

import (
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/model/nn"
	"github.com/swarm/swarm/internal/compute/raw"
)

func feed(t testing.TB, d *Decoder, tokens ...int32) []float32 {
	t.Helper()
	logits, err := d.Feed(tokens)
	if err != nil {
		t.Fatal(err)
	}
	return logits
}

func TestDecoderFindsTheEnginesLoss(t *testing.T) {
	onEachKernel(t, func(t *testing.T) {
		for name, c := range variants() {
			f := newFixture(c)
			tokens := f.batch[0].Tokens
			want, err := f.engine(t, Options{}).Run(t.Context(), engine.Task{Kind: engine.Evaluate, Batches: []engine.Batch{f.batch[:1]}})
			if err != nil {
				t.Fatal(err)
			}
			d, loss := f.decoder(t, DecoderOptions{Threads: 2}), 0.0
			for i, next := range tokens[1:] {
				loss += kernel.CrossEntropy(feed(t, d, tokens[i]), int(next))
			}
			expectLoss(t, name, loss, want.Loss, 1e-5)
		}
	})
}

func TestDecoderWithAdaptersAgreesWithTheMergedModel(t *testing.T) {
	for name, c := range map[string]Config{"all": awkward.withLoRA(engine.BF16, Projections()...), "one": awkward.withLoRA(engine.BF16, "v_proj")} {
		f := newFixture(c)
		layout := c.Layout()
		frozen, _ := nn.Packed(layout, f.frozen)
		d, err := NewDecoder(c, func(tensor string) ([]byte, engine.DType) {
			if i := slices.IndexFunc(layout, func(t engine.Tensor) bool { return t.Name == tensor }); layout[i].Role == engine.Trained {
				span := layout.Spans()[i]
				return raw.Bytes(f.weights[span.Start:span.End]), engine.F32
			}
			return frozen(tensor)
		}, DecoderOptions{Threads: 2})
		if err != nil {
			t.Fatal(err)
		}
		tokens := f.batch[0].Tokens[1:]
		expectClose(t, name, feed(t, d, tokens...), feed(t, f.decoder(t, DecoderOptions{}), tokens...), 1e-5)
	}
}

func TestDecoderDoesNotDependOnHowItIsFed(t *testing.T) {
	long := variants()["tied"]
	long.Context = passRows + 40
	f := newFixture(long)
	tokens := f.batch[0].Tokens
	d := f.decoder(t, DecoderOptions{MaxTokens: len(tokens)})
	want := slices.Clone(feed(t, d, tokens...))
	for _, size := range []int{1, 7, 100} {
		d.Reset()
		var got []float32
		for chunk := range slices.Chunk(tokens, size) {
			got = feed(t, d, chunk...)
		}
		expectClose(t, "logits", got, want, 1e-5)
	}
}

func TestDecoderRefusesBadInput(t *testing.T) {
	f := newFixture(awkward)
	d := f.decoder(t, DecoderOptions{MaxTokens: 2})
	for _, tokens := range [][]int32{nil, {37}, {1, 2, 3}} {
		if _, err := d.Feed(tokens); err == nil {
			t.Errorf("%v was accepted", tokens)
		}
	}
	feed(t, d, 1, 2) // none of those took room

	for want, spoil := range map[string]func([]byte) ([]byte, engine.DType){
		"lack":  func([]byte) ([]byte, engine.DType) { return nil, "" },
		"shape": func(data []byte) ([]byte, engine.DType) { return data[4:], engine.F32 },
		"I8":    func(data []byte) ([]byte, engine.DType) { return data, engine.I8 },
	} {
		_, err := NewDecoder(f.Config, func(name string) ([]byte, engine.DType) {
			data, dtype := f.merged(name)
			if name == headName {
				return spoil(data)
			}
			return data, dtype
		}, DecoderOptions{})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), headName) {
			t.Errorf("got %v, want an error with %q and the tensor's name", err, want)
		}
	}
}
