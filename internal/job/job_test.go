package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/store/modeldir"
	"github.com/swarm/swarm/internal/store/rundir"
)

var text = []byte(strings.Repeat("Many small machines make one large one. ", 50))

func write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func open(t *testing.T, o Options) *Job {
	t.Helper()
	o.Text = text
	j, err := Open(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { j.Close() })
	return j
}

func initial(t *testing.T, j *Job, seed uint64) []float32 {
	t.Helper()
	weights := make([]float32, j.Spec.Layout().Len(engine.Trained))
	if err := j.Initial(weights, seed); err != nil {
		t.Fatal(err)
	}
	return weights
}

// export saves a job's first weights, and returns the run's folder.
func export(t *testing.T, j *Job, seed uint64) string {
	t.Helper()
	out := t.TempDir()
	for _, name := range j.Folders() {
		if err := j.Export(name, filepath.Join(out, name), j.Spec.Layout(), engine.State{Weights: initial(t, j, seed)}); err != nil {
			t.Fatal(err)
		}
	}
	return out
}

var tiny = Options{Model: "llama-tiny", Width: 16, Layers: 1, Context: 8}

func TestPresets(t *testing.T) {
	for _, c := range []struct {
		options    Options
		parameters int
		lr         float64
	}{
		{Options{Model: "llama-tiny"}, 117_056, 2e-3},
		{Options{}, 836_736, 2e-3},
		{Options{Model: "LLAMA-Medium"}, 10_720_128, 1e-3},
		{Options{Model: "llama-tiny", Layers: 4, Width: 128}, 836_736, 2e-3},
		{Options{Model: "mlp"}, 235_146, 2e-3},
		{Options{Model: "mlp", Layers: 1, Width: 10}, 7960, 2e-3},
		{Options{Model: "torch"}, 0, 1e-3},
	} {
		s, err := Shape(c.options)
		if n := s.Layout().Len(engine.Trained); err != nil || n != c.parameters || math.Abs(defaults(s).LR-c.lr) > 1e-12 {
			t.Errorf("%s: %d parameters, %+v, %v", s.Name, n, defaults(s), err)
		}
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	base := export(t, open(t, tiny), 1)
	shape := filepath.Dir(write(t, "config.json", `{"model_type": "llama", "num_hidden_layers": 1, "vocab_size": 256}`))
	for want, o := range map[string]Options{
		"llama-small, llama-medium":   {Model: "HuggingFaceTB/SmolLM2-135M"},
		"--layers is -1":              {Layers: -1},
		"number of layers":            {Layers: 1 << 30},
		"mlp may have up to":          {Model: "mlp", Layers: 1 << 30},
		"width is":                    {Width: 1 << 30},
		"context is":                  {Context: 1 << 30},
		"multiple of twice --heads":   {Heads: 3},
		"--heads does not apply":      {Model: "mlp", Heads: 2},
		"--data does not apply":       {Model: "torch", Data: "x"},
		"--label does not apply":      {Model: "llama-tiny", Label: "x"},
		"--width does not apply":      {Model: base, Width: 32},
		"nothing for mlp":             {Model: "mlp"},
		"llama-tiny has none":         {Model: "llama-tiny", LoRARank: 4},
		"adapts trained weights":      {Model: shape, LoRARank: 4},
		"need --lora-rank":            {Model: base, LoRAAlpha: 4},
		"alpha is NaN":                {Model: base, LoRARank: 4, LoRAAlpha: math.NaN()},
		`unknown LoRA target "query"`: {Model: base, LoRARank: 4, LoRATargets: []string{"query"}},
	} {
		o.Text = text
		_, err := Open(t.Context(), o)
		if !errors.As(err, new(*OptionError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want an OptionError with %q", err, want)
		}
	}
}

func TestARunsModelTrainsFurther(t *testing.T) {
	first := open(t, tiny)
	next := open(t, Options{Model: export(t, first, 1)})
	if !slices.Equal(initial(t, next, 2), initial(t, first, 1)) || *next.Spec.Llama != *first.Spec.Llama {
		t.Errorf("%+v came back as %+v, or with other weights", first.Spec.Llama, next.Spec.Llama)
	}
	if _, size := next.Frozen(); size != 0 || next.Defaults.Epochs == 0 {
		t.Errorf("%d frozen bytes, defaults %+v", size, next.Defaults)
	}
}

func TestExportNeverReplacesTheBase(t *testing.T) {
	base := export(t, open(t, tiny), 1)
	j := open(t, Options{Model: base})
	if err := j.CheckOut(base); !errors.As(err, new(*OptionError)) {
		t.Errorf("exporting over the base: %v", err)
	}
}

func TestAModelStaysWholeWhileItIsReplaced(t *testing.T) {
	j := open(t, tiny)
	out, versions := export(t, j, 0), [][]float32{initial(t, j, 0), initial(t, j, 1)}
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not replace a file that is open")
	}
	done := make(chan error, 1)
	go func() {
		var err error
		for i := 1; i < 10 && err == nil; i++ {
			err = j.Export(rundir.Model, filepath.Join(out, rundir.Model), nil, engine.State{Weights: versions[i%2]})
		}
		done <- err
	}()
	for len(done) == 0 {
		reader := open(t, Options{Model: out})
		if got := initial(t, reader, 2); !slices.Equal(got, versions[0]) && !slices.Equal(got, versions[1]) {
			t.Error("read a mixture of two exports")
		}
		reader.Close()
	}
	if err := <-done; err != nil {
		t.Fatal(err)
	}
}

func TestAShapeStartsAtItsOwnDeviation(t *testing.T) {
	j := open(t, Options{Model: filepath.Dir(write(t, "config.json", `{"model_type": "qwen2", "vocab_size": 256, "hidden_size": 32,
		"intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 16, "initializer_range": 0.1}`))})
	weights := initial(t, j, 1)
	var squares float64
	for _, w := range weights[:256*32] {
		squares += float64(w * w)
	}
	norm := weights[j.Spec.Layout().Spans()[len(j.Spec.Layout())-2].Start]
	if std := math.Sqrt(squares / (256 * 32)); math.Abs(std-0.1) > 0.005 || norm != 1 || j.Spec.Base != "" || j.Spec.Llama.Context != 16 {
		t.Errorf("deviation %v, norm %v, spec %+v", std, norm, j.Spec)
	}
}

func TestLoRAFreezesTheBase(t *testing.T) {
	first := open(t, tiny)
	j := open(t, Options{Model: export(t, first, 1), LoRARank: 2, LoRATargets: []string{"V", " q_proj", "q"}})
	if got := fmt.Sprint(*j.Spec.Llama.LoRA); got != "{2 4 [q_proj v_proj]}" {
		t.Errorf("LoRA is %s", got)
	}
	r, size := j.Frozen()
	frozen, err := io.ReadAll(io.NewSectionReader(r, 0, size))
	if err != nil || !slices.Equal(frozen, raw.Bytes(initial(t, first, 1))) { // these shapes leave no padding
		t.Errorf("the frozen tensors are not the base's: %v", err)
	}
	// B starts at zero, so the merged model is still the base.
	out := export(t, j, 3)
	if merged := open(t, Options{Model: out}); merged.Spec.Base != j.Spec.Base {
		t.Error("merging fresh adapters changed the model")
	}
	if _, err := modeldir.Open(filepath.Join(out, rundir.Adapter)); err == nil || !strings.Contains(err.Error(), "LoRA adapter") {
		t.Errorf("opening the adapter: %v", err)
	}
}

func TestDiffNamesTheCause(t *testing.T) {
	base, other := export(t, open(t, tiny), 1), export(t, open(t, tiny), 2)
	spec := open(t, Options{Model: base, LoRARank: 2}).Spec
	encoded, _ := json.Marshal(spec)
	var decoded modelspec.Spec
	if err := json.Unmarshal(encoded, &decoded); err != nil || decoded.Validate() != nil || strings.Contains(string(encoded), "/") {
		t.Fatalf("%s: %v, %v", encoded, err, decoded.Validate())
	}
	for want, o := range map[string]Options{
		"":                         {Model: export(t, open(t, tiny), 1), LoRARank: 2, LoRATargets: []string{"all"}},
		"base weights":             {Model: other, LoRARank: 2},
		"--lora-rank: 2 against 0": {Model: base},
		"--lora-targets":           {Model: base, LoRARank: 2, LoRATargets: []string{"q"}},
		"--context: 8 against 4":   {Model: base, LoRARank: 2, Context: 4},
		"the data":                 {Model: base, LoRARank: 2, Data: write(t, "other.txt", string(text)+"!")},
		"width: 16 against 64":     {Model: "llama-tiny", Layers: 1},
		"against torch":            {Model: "torch"},
	} {
		if got := decoded.Diff(open(t, o).Spec); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("the difference is %q; want %q", got, want)
		}
	}
}

func TestAWorkersDataMustBeTheJobs(t *testing.T) {
	spec := open(t, tiny).Spec
	data, err := OpenCopy(t.Context(), spec, write(t, "same.txt", string(text)), "", "")
	if err != nil {
		t.Fatal(err)
	}
	data.Close()
	if _, err := OpenCopy(t.Context(), spec, write(t, "other.txt", string(text[1:])), "", ""); err == nil || !strings.Contains(err.Error(), "other.txt") {
		t.Errorf("other data: %v", err)
	}
	spec.Tokenizer = "another"
	if _, err := OpenCopy(t.Context(), spec, "same.txt", "", ""); err == nil || !strings.Contains(err.Error(), "--tokenizer") {
		t.Errorf("another tokenizer: %v", err)
	}
}

func FuzzSpec(f *testing.F) {
	for _, model := range Models() {
		spec, _ := Shape(Options{Model: model})
		encoded, _ := json.Marshal(spec)
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var s modelspec.Spec
		if json.Unmarshal(encoded, &s) != nil || s.Validate() != nil || s.External() {
			return
		}
		if err := s.Layout().Validate(); err != nil || s.WorkerMemory(modelspec.EngineOptions{Batch: 1}) <= 0 || s.Diff(s) != "" {
			t.Errorf("accepted %s: %v, memory %d", encoded, err, s.WorkerMemory(modelspec.EngineOptions{Batch: 1}))
		}
	})
}
