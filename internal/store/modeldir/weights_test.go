package modeldir

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/compute/model/mlp"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/store/safetensors"
)

const (
	embedding = "model.embed_tokens.weight"
	head      = "lm_head.weight"
	finalNorm = "model.norm.weight"
)

// A checkpoint is a folder's content before it is saved. Its weights are exact in every type.
type checkpoint struct {
	config  string
	weights []float32
	tensors []safetensors.Source
}

func newCheckpoint(t *testing.T, extra string, dtype engine.DType) *checkpoint {
	c := &checkpoint{config: tinyConfig(`, "tie_word_embeddings": true` + extra)}
	layout := open(t, folderWith(t, map[string]string{configFile: c.config})).Layout()
	rng := rand.New(rand.NewPCG(1, 2))
	for range layout.Len(engine.Trained) {
		c.weights = append(c.weights, float32(rng.IntN(255)-127)/128)
	}
	for i, span := range layout.Spans() {
		c.set(layout[i].Name, dtype, layout[i].Shape, c.weights[span.Start:span.End])
	}
	return c
}

func (c *checkpoint) remove(name string) {
	c.tensors = slices.DeleteFunc(c.tensors, func(s safetensors.Source) bool { return s.Name == name })
}

func (c *checkpoint) set(name string, dtype engine.DType, shape []int, values []float32) {
	c.remove(name)
	data, _ := safetensors.Narrow(nil, values, dtype)
	c.tensors = append(c.tensors, safetensors.FromBytes(safetensors.Info{Name: name, DType: dtype, Shape: shape}, data))
}

// save writes the tensors in files of at most perFile.
func (c *checkpoint) save(t *testing.T, perFile int) string {
	dir := folderWith(t, map[string]string{configFile: c.config})
	index := map[string]string{}
	for shard := range slices.Chunk(c.tensors, perFile) {
		name := weightsFile
		if perFile < len(c.tensors) {
			name = fmt.Sprintf("model-%d.safetensors", len(index))
		}
		for _, s := range shard {
			index[s.Name] = name
		}
		if err := safetensors.Write(filepath.Join(dir, name), shard); err != nil {
			t.Fatal(err)
		}
	}
	if err := writeJSON(filepath.Join(dir, indexFile), map[string]any{"weight_map": index}); err != nil {
		t.Fatal(err)
	}
	return dir
}

func load(t *testing.T, f *Folder) []float32 {
	t.Helper()
	weights := make([]float32, f.Layout().Len(engine.Trained))
	if err := f.Load(weights); err != nil {
		t.Fatal(err)
	}
	return weights
}

func fingerprint(t *testing.T, dir string) string {
	t.Helper()
	sum, err := open(t, dir).Fingerprint()
	if err != nil {
		t.Fatal(err)
	}
	return sum
}

func TestEveryWayOfStoringGivesTheSameWeights(t *testing.T) {
	for _, dtype := range []engine.DType{engine.F32, engine.F16, engine.BF16} {
		c := newCheckpoint(t, "", dtype)
		dirs := map[string]string{"one file": c.save(t, 100), "shards": c.save(t, 3)}
		c.set("model.layers.0.self_attn.rotary_emb.inv_freq", engine.F32, []int{3}, []float32{1, 2, 3})
		c.set(head, dtype, []int{33, 12}, c.weights[:33*12])
		dirs["both names, and rotary tables"] = c.save(t, 100)
		c.remove(embedding)
		dirs["the head's name"] = c.save(t, 100)

		for way, dir := range dirs {
			if !slices.Equal(load(t, open(t, dir)), c.weights) || fingerprint(t, dir) != fingerprint(t, dirs["shards"]) {
				t.Errorf("%s, %s: other weights, or another fingerprint", dtype, way)
			}
		}
		c.set(finalNorm, dtype, []int{12}, make([]float32, 12))
		if fingerprint(t, c.save(t, 100)) == fingerprint(t, dirs["shards"]) {
			t.Errorf("%s: the fingerprint missed a change", dtype)
		}
	}
}

func TestWeightsThatDoNotFitAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*checkpoint){
		`"model.norm.weight" is missing`:         func(c *checkpoint) { c.remove(finalNorm) },
		`"model.embed_tokens.weight" is missing`: func(c *checkpoint) { c.remove(embedding) },
		`"lm_head.weight" is missing`:            func(c *checkpoint) { c.config = tinyConfig("") },
		"shape [3 4], but config.json":           func(c *checkpoint) { c.set(finalNorm, engine.F32, []int{3, 4}, make([]float32, 12)) },
		"tie_word_embeddings":                    func(c *checkpoint) { c.set(head, engine.F32, []int{33, 12}, make([]float32, 33*12)) },
		`q_norm.weight" has no place`: func(c *checkpoint) {
			c.set("model.layers.0.self_attn.q_norm.weight", engine.F32, []int{6}, make([]float32, 6))
		},
		"quantised": func(c *checkpoint) { c.tensors[0].DType = engine.I32 },
	} {
		c := newCheckpoint(t, "", engine.F32)
		spoil(c)
		wantRefusal(t, c.save(t, 100), want)
	}
}

func withLoRA(f *Folder, dtype engine.DType) llama.Config {
	c := *f.Llama
	c.LoRA, c.FrozenDType = &llama.LoRA{Rank: 3, Alpha: 6, Targets: []string{"k_proj", "down_proj"}}, dtype
	return c
}

func TestFrozenWeightsAreNarrowedOnlyWithoutLoss(t *testing.T) {
	for want, value := range map[engine.DType]float32{engine.BF16: 0x1p100, engine.F16: 1 + 0x1p-10, engine.F32: 0.1} {
		c := newCheckpoint(t, "", engine.BF16)
		norm := c.weights[len(c.weights)-12:]
		norm[11] = value
		c.set(finalNorm, engine.F32, []int{12}, norm)
		f := open(t, c.save(t, 5))
		if got, err := f.NarrowestDType(); got != want || err != nil {
			t.Fatalf("%v is held by %s, %v; want %s", value, got, err, want)
		}

		layout := withLoRA(f, want).Layout()
		packed, rest := make([]byte, layout.Len(engine.Frozen)), c.weights
		for i, span := range layout.Spans() {
			if n := layout[i].Len(); layout[i].Role == engine.Frozen {
				safetensors.Narrow(packed[span.Start:span.Start], rest[:n], want)
				rest = rest[n:]
			}
		}
		if err := iotest.TestReader(f.Frozen(layout), packed); err != nil {
			t.Errorf("%s: %.200v", want, err)
		}
	}
}

func TestMergedModel(t *testing.T) {
	// down_proj is wide enough to be merged in several pieces.
	f := open(t, newCheckpoint(t, `, "intermediate_size": 14000, "num_hidden_layers": 1, "eos_token_id": 2, "rope_theta": 5`, engine.BF16).save(t, 100))
	m := Language{Config: withLoRA(f, engine.BF16), From: f, EOS: []int32{7, 2}}
	m.Config.Context = 16
	for i := range m.Config.Layout().Len(engine.Trained) {
		m.Weights = append(m.Weights, float32(math.Sin(float64(i))))
	}
	dir := t.TempDir()
	if err := m.Write(dir); err != nil {
		t.Fatal(err)
	}

	want, adapters := load(t, f), m.adapters()
	for i, span := range f.Layout().Spans() {
		tensor := f.Layout()[i]
		module := tensor.Name[:len(tensor.Name)-len("weight")]
		a, b := adapters[module+"lora_A.weight"], adapters[module+"lora_B.weight"]
		for j := 0; a != nil && j < tensor.Len(); j++ {
			in := tensor.Shape[1]
			for r := range 3 {
				want[span.Start+j] += 2 * b[j/in*3+r] * a[r*in+j%in]
			}
		}
	}
	merged := open(t, dir)
	if !slices.EqualFunc(load(t, merged), want, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-5 }) {
		t.Error("the merged weights are not base + alpha/rank * B*A")
	}
	if merged.Llama.Context != 16 || merged.Window != 64 || merged.Llama.RopeTheta != 5 || !slices.Equal(merged.EOS, []int32{2, 7}) {
		t.Errorf("config %+v, window %d, ends %v", merged.Llama, merged.Window, merged.EOS)
	}
}

func TestStateDictKeepsTypesAndTies(t *testing.T) {
	layout := engine.Layout{
		{Name: "count", DType: engine.I64, Role: engine.Buffer},
		{Name: "in.weight", Shape: []int{2}, DType: engine.F32, Role: engine.Trained, Ties: []string{"out.weight"}},
		{Name: "mask", Shape: []int{3}, DType: engine.Bool, Role: engine.Buffer},
		{Name: "base", Shape: []int{1}, DType: engine.F16, Role: engine.Frozen},
	}
	state := engine.State{Weights: []float32{1, 2}, Buffers: append(raw.Bytes([]int64{7, 0, 0, 0, 0, 0, 0, 0}), 1, 0, 1)}
	dir := t.TempDir()
	if err := WriteStateDict(dir, layout, state); err == nil {
		t.Error("wrote a frozen tensor with no data")
	}
	state.Frozen = []byte{0, 0x3c}
	if err := WriteStateDict(dir, layout, state); err != nil {
		t.Fatal(err)
	}
	set, err := safetensors.Open(filepath.Join(dir, weightsFile))
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	weights := raw.Bytes(state.Weights)
	for name, want := range map[string][]byte{"count": state.Buffers[:8], "in.weight": weights, "out.weight": weights, "mask": {1, 0, 1}, "base": state.Frozen} {
		if got, _ := io.ReadAll(set.Tensor(name)); !bytes.Equal(got, want) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
}

// Folders that version 1 wrote must always load.
func TestClassifierVersion1(t *testing.T) {
	config := mlp.Config{Inputs: 2, Hidden: []int{1}, Classes: 2, Mean: []float32{5, 0.1}, Std: []float32{2, 3}}
	table := modelspec.Table{Label: "kind", Columns: []string{"length", "width"}, Classes: []string{"nut", "bolt"}}
	weights := []float32{1, 2, 3, 4, 5, 6, 7}
	fresh := filepath.Join(t.TempDir(), "model")
	if err := WriteClassifier(fresh, config, table, weights); err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{filepath.Dir(fresh), filepath.Join("testdata", "classifier-v1")} {
		f := open(t, dir)
		if !reflect.DeepEqual(*f.MLP, config) || !reflect.DeepEqual(f.Table, table) || !slices.Equal(load(t, f), weights) {
			t.Errorf("%s holds %+v, %+v, %v", dir, f.MLP, f.Table, load(t, f))
		}
	}
}

func TestFreshWeightsForgetTheShapesTokens(t *testing.T) {
	f := open(t, folderWith(t, map[string]string{
		configFile:     tinyConfig(`, "bos_token_id": 1, "eos_token_id": 2, "torch_dtype": "bfloat16"`),
		generationFile: `{"eos_token_id": [2, 3]}`,
	}))
	m := Language{Config: *f.Llama, From: f, Weights: make([]float32, f.Layout().Len(engine.Trained))}
	m.Config.Context = 16
	dir := t.TempDir()
	if err := m.Write(dir); err != nil {
		t.Fatal(err)
	}
	var config map[string]any
	text, _ := os.ReadFile(filepath.Join(dir, configFile))
	if err := json.Unmarshal(text, &config); err != nil || config["bos_token_id"] != nil || config["torch_dtype"] != "float32" {
		t.Errorf("%s, %v", text, err)
	}
	if got := open(t, dir); len(got.EOS) != 0 || got.Window != 16 || got.positions != 64 {
		t.Errorf("ends %v, window %d, positions %d", got.EOS, got.Window, got.positions)
	}
}
