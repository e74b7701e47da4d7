package infer

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/store/rundir"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// train takes steps of Adam, without momentum, on up to 32 samples, and returns the run's folder.
func train(t *testing.T, o job.Options, steps int, lr float64) string {
	t.Helper()
	j := must(job.Open(t.Context(), o))
	defer j.Close()
	e := must(j.Spec.NewEngine(modelspec.EngineOptions{Threads: 1, Batch: 32}))
	defer e.Close()
	state := e.State()
	if err := j.Initial(state.Weights, 1); err != nil {
		t.Fatal(err)
	}
	squares := make([]float64, len(state.Weights))
	batch := make(engine.Batch, min(32, j.Train.Len()))
	for step := range steps {
		for i := range batch {
			record := must(j.Train.Append(nil, j.Train.Draw(1, int64(step*len(batch)+i))))
			if err := j.Spec.Format.Decode(&batch[i], record); err != nil {
				t.Fatal(err)
			}
		}
		must(e.Run(t.Context(), engine.Task{Batches: []engine.Batch{batch}, Version: uint64(step + 1)}))
		for i, g := range state.Gradient {
			squares[i] += (float64(g)*float64(g) - squares[i]) / float64(min(step+1, 10))
			state.Weights[i] -= float32(lr * float64(steps-step) / float64(steps) * float64(g) / (math.Sqrt(squares[i]) + 1e-8))
		}
	}
	out := t.TempDir()
	if err := j.Export(rundir.Model, filepath.Join(out, rundir.Model), j.Spec.Layout(), state); err != nil {
		t.Fatal(err)
	}
	return out
}

func generate(t *testing.T, o GenerateOptions) string {
	t.Helper()
	var out strings.Builder
	if err := Generate(t.Context(), &out, o); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestALearntTextIsContinuedPastTheContext(t *testing.T) {
	const cycle = "abcdé日"
	data := write(t, "cycle.txt", strings.Repeat(cycle, 30))
	model := train(t, job.Options{Model: "llama-tiny", Width: 16, Heads: 2, Layers: 1, Context: 8, Data: data}, 50, 0.03)

	for _, prompt := range []string{cycle, strings.Repeat(cycle, 3)} {
		want := prompt + strings.Repeat(cycle, 5) + "\n"
		if got := generate(t, GenerateOptions{Model: model, Prompt: prompt, Tokens: 5 * len(cycle)}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	hot := func(seed uint64) string {
		return generate(t, GenerateOptions{Model: model, Tokens: 30, Temperature: 5, TopP: 1, Seed: seed})
	}
	if first := hot(1); first != hot(1) || first == hot(2) {
		t.Errorf("seed 1 gives %q and %q, and seed 2 %q", first, hot(1), hot(2))
	}

	got := must(Eval(t.Context(), EvalOptions{Model: model, Data: data}))
	if windows := int64(30*len(cycle)-1) / 8; got.Loss > 0.2 || got.Samples != windows || got.Tokens != 8*windows || got.Accuracy != nil {
		t.Errorf("evaluation: %+v", got)
	}

	// Any end token that the folder lists ends the text, and is not printed.
	ends := filepath.Join(model, "model", "generation_config.json")
	if err := os.WriteFile(ends, []byte(`{"eos_token_id": [0, 100]}`), 0o644); err != nil {
		t.Fatal(err)
	}
	if got := generate(t, GenerateOptions{Model: model, Prompt: "a", Tokens: 1 << 30}); got != "abc\n" {
		t.Errorf("with d as an end token: %q", got)
	}
}

func TestAChatEndsWithItsTurn(t *testing.T) {
	if testing.Short() {
		t.Skip("trains for too long under emulation")
	}
	const line = `{"messages": [{"role": "user", "content": "?"}, {"role": "assistant", "content": "Yes"}]}` + "\n"
	data := write(t, "chats.jsonl", line+line)
	model := train(t, job.Options{Model: "llama-tiny", Width: 16, Heads: 2, Layers: 1, Context: 80, Data: data}, 120, 0.03)
	if got := generate(t, GenerateOptions{Model: model, Prompt: "?", Chat: true, Tokens: 100}); got != "Yes\n" {
		t.Errorf("the answer is %q", got)
	}
	if template, _ := os.ReadFile(filepath.Join(model, "model", "chat_template.jinja")); !strings.Contains(string(template), "<|im_start|>") {
		t.Errorf("the model was saved with the template %q", template)
	}
}

func TestSamplerFollowsTheDistribution(t *testing.T) {
	var logits []float32
	for _, p := range []float64{0.1, 0.4, 0.2, 0.3} {
		logits = append(logits, float32(math.Log(p))+50)
	}
	for _, c := range []struct {
		temperature, topP float64
		want              [4]float64
	}{
		{0, 1, [4]float64{0, 1, 0, 0}},
		{1e-300, 1, [4]float64{0, 1, 0, 0}},
		{1, 0, [4]float64{0, 1, 0, 0}},
		{1, 1, [4]float64{0.1, 0.4, 0.2, 0.3}},
		{0.5, 1, [4]float64{1. / 30, 16. / 30, 4. / 30, 9. / 30}},
		{1, 0.5, [4]float64{0, 4. / 7, 0, 3. / 7}},
		{1, 0.75, [4]float64{0, 4. / 9, 2. / 9, 3. / 9}},
	} {
		s := sampler{temperature: c.temperature, topP: c.topP, rng: rand.New(rand.NewPCG(1, 2))}
		var got [4]float64
		for range 10000 {
			id, _ := s.pick(logits)
			got[id] += 1e-4
		}
		if !slices.EqualFunc(got[:], c.want[:], func(a, b float64) bool { return math.Abs(a-b) < 0.015 && (a == 0) == (b == 0) }) {
			t.Errorf("temperature %v, top-p %v: %.3f, want %.3f", c.temperature, c.topP, got, c.want)
		}
		for _, bad := range []float64{math.NaN(), math.Inf(1)} {
			if _, finite := s.pick([]float32{0, float32(bad)}); finite {
				t.Errorf("temperature %v: picked from %v", c.temperature, bad)
			}
		}
	}
}

// A recorder is a decoder that keeps what it is fed.
type recorder struct {
	tokens []int32
	fed    int
}

func (r *recorder) Rewind(tokens int) { r.tokens = r.tokens[:tokens] }

func (r *recorder) Feed(tokens []int32) ([]float32, error) {
	r.tokens, r.fed = append(r.tokens, tokens...), r.fed+len(tokens)
	return nil, nil
}

func TestWindowKeepsTheStartAndTheLatest(t *testing.T) {
	for _, size := range []int{1, 2, 3, 64, 600} {
		r := new(recorder)
		w := window{decoder: r, size: size, pinned: 1}
		var text []int32
		for step := range 1000 {
			from := len(text)
			for len(text) < 700+step {
				text = append(text, int32(len(text)))
			}
			must(w.feed(t.Context(), text[from:]))
			latest := r.tokens[min(1, size-1):]
			if len(r.tokens) > size || size > 1 && r.tokens[0] != 0 || len(latest) < max(1, (size-1)/2) || !slices.Equal(latest, text[len(text)-len(latest):]) {
				t.Fatalf("size %d, step %d: the decoder holds %v", size, step, r.tokens)
			}
		}
		if r.fed > size+2500 {
			t.Errorf("size %d: 1000 tokens took %d forward passes", size, r.fed)
		}
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := w.feed(cancelled, []int32{1}); !errors.Is(err, context.Canceled) {
			t.Errorf("after cancellation: %v", err)
		}
	}
}

func TestPrinter(t *testing.T) {
	for _, c := range []struct {
		printer printer
		pieces  []string
		want    string
	}{
		{printer{stop: "<end>"}, []string{"a<", "<e", "nd", ">b"}, "a<\n"},
		{printer{stop: "<end>"}, []string{"a<en", "try<e"}, "a<entry<e\n"},
		{printer{}, []string{"a\x1b", "\n"}, "a\x1b\n"},
		{printer{terminal: true}, []string{"a\x1b[2J\u009b\t"}, "a[2J\t\n"},
	} {
		var out strings.Builder
		c.printer.w = &out
		for _, piece := range c.pieces {
			if c.printer.print(piece) != nil {
				break
			}
		}
		if err := c.printer.finish(); err != nil || out.String() != c.want {
			t.Errorf("%q gives %q, %v; want %q", c.pieces, out.String(), err, c.want)
		}
	}
}
