package infer

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/testing/testenv"
	"github.com/swarm/swarm/internal/testing/tinymodels"
)

// A reference is a running testdata/reference.py.
type reference struct {
	cmd    *exec.Cmd
	in     *json.Encoder
	out    *json.Decoder
	stderr bytes.Buffer
}

type request map[string]any

func startReference(t *testing.T) *reference {
	if testing.Short() {
		t.Skip("starts Python")
	}
	r := &reference{cmd: exec.Command(testenv.Python(t), filepath.Join("testdata", "reference.py"))}
	r.cmd.Stderr = &r.stderr
	in, _ := r.cmd.StdinPipe()
	out, _ := r.cmd.StdoutPipe()
	if err := r.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		in.Close()
		_ = r.cmd.Wait()
	})
	r.in, r.out = json.NewEncoder(in), json.NewDecoder(out)
	return r
}

func (r *reference) call(t *testing.T, name string, q request, answer any) {
	t.Helper()
	q["call"] = name
	if r.in.Encode(q) != nil || r.out.Decode(&answer) != nil {
		t.Fatalf("%s: %v\n%s", name, r.cmd.Wait(), &r.stderr)
	}
}

func TestAgreesWithTransformers(t *testing.T) {
	r := startReference(t)
	source, err := os.ReadFile("sample.go")
	if err != nil {
		t.Fatal(err)
	}
	text := write(t, "text.txt", string(source)+"Naïve café, 日本語, 🐝 and 12345.\n")

	t.Run("preset", func(t *testing.T) { r.checkExport(t, job.Options{Model: "llama-tiny", Data: text}) })
	bases := tinymodels.Make(t, string(source), tinymodels.Native...)
	for _, family := range tinymodels.Native {
		t.Run(family, func(t *testing.T) {
			base := filepath.Join(bases, family)
			r.checkGreedy(t, GenerateOptions{Model: base, Prompt: "The model writes 42 tokens", Tokens: 40})
			if family != "smollm2" { // which has no template
				r.checkGreedy(t, GenerateOptions{Model: base, Prompt: "Who is there?", Tokens: 10, Chat: true})
			}
			r.checkExport(t, job.Options{Model: base, Data: text, Context: 100})
			r.checkExport(t, job.Options{Model: base, Data: text, Context: 100, LoRARank: 4, LoRAAlpha: 6})
			if family == "llama3.2" {
				r.checkExport(t, job.Options{Model: base, Data: text, LoRARank: 1, LoRATargets: []string{"v_proj"}})
				r.checkExport(t, job.Options{Model: "llama-tiny", Data: text, Tokenizer: base})
			}
		})
	}
}

func (r *reference) checkGreedy(t *testing.T, o GenerateOptions) {
	t.Helper()
	var want struct{ Prompt, Answer []int32 }
	r.call(t, "generate", request{"folder": o.Model, "prompt": o.Prompt, "tokens": o.Tokens, "chat": o.Chat}, &want)

	g := must(openGenerator(o))
	defer g.close()
	prompt := must(g.prompt(o.Prompt))
	g.ends = nil // random weights would meet one by chance
	if err := g.load(len(prompt)+o.Tokens, ""); err != nil {
		t.Fatal(err)
	}
	var got []int32
	_, err := g.continuation(t.Context(), prompt, func(id int32) error { got = append(got, id); return nil })
	if err != nil || !slices.Equal(prompt, want.Prompt) || !slices.Equal(got, want.Answer) || len(got) != o.Tokens {
		t.Errorf("%v gives %v, %v\ntransformers: %v gives %v", prompt, got, err, want.Prompt, want.Answer)
	}
}

// checkExport changes a job's weights, as training would, and checks that all
// who load the result find the loss that the training engine does.
func (r *reference) checkExport(t *testing.T, o job.Options) {
	t.Helper()
	o.EvalData = o.Data
	j := must(job.Open(t.Context(), o))
	defer j.Close()
	frozen, size := j.Frozen()
	e := must(j.Spec.NewEngine(modelspec.EngineOptions{Threads: 1, Batch: 8, Frozen: must(io.ReadAll(io.NewSectionReader(frozen, 0, size)))}))
	defer e.Close()
	if err := j.Initial(e.State().Weights, 1); err != nil {
		t.Fatal(err)
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range e.State().Weights {
		e.State().Weights[i] += 0.1 * float32(rng.NormFloat64())
	}
	total := must(evaluate(t.Context(), nil, e, &dataset.Data{Eval: j.Eval, Format: j.Spec.Format}, 8, EvalOptions{}))
	want := total.Loss / float64(total.Terms)

	out := t.TempDir()
	for _, name := range j.Folders() {
		if err := j.Export(name, filepath.Join(out, name), j.Spec.Layout(), engine.State{Weights: e.State().Weights}); err != nil {
			t.Fatal(err)
		}
	}
	losses := map[string]float64{"swarm eval": must(Eval(t.Context(), EvalOptions{Model: out, Data: o.Data})).Loss}
	for who, adapter := range map[string]bool{"transformers": false, "peft": true} {
		if !adapter || o.LoRARank > 0 {
			var loss float64
			r.call(t, "loss", request{"folder": out, "text": o.Data, "context": j.Spec.Llama.Context, "adapter": adapter}, &loss)
			losses[who] = loss
		}
	}
	for who, loss := range losses {
		if !(math.Abs(loss-want) < 1e-5*want) {
			t.Errorf("rank %d %s: %s finds loss %v, and training %v", o.LoRARank, strings.Join(o.LoRATargets, ","), who, loss, want)
		}
	}
	t.Logf("rank %d: training finds %.7f, and the others %v", o.LoRARank, want, losses)
}
