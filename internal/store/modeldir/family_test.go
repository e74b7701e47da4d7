package modeldir

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/data/tokenizer"
)

func TestFamiliesInEverySpelling(t *testing.T) {
	gemma := func(sliding llama.LayerSet, theta, stretch float64) llama.Variant {
		return llama.Variant{
			HeadNorms: true, OutputNorms: true, NormOffset: true, ScaledEmbedding: true, GELU: true, ScoreDim: 256,
			SlidingLayers: sliding, SlidingWindow: 4096, SlidingTheta: theta, RopeStretch: stretch,
		}
	}
	for _, c := range []struct {
		extra string
		theta float64
		want  llama.Variant
	}{
		{`"model_type": "qwen3", "sliding_window": 16`, 1e4, llama.Variant{HeadNorms: true}},
		{`"model_type": "mistral"`, 1e4, llama.Variant{SlidingLayers: "11", SlidingWindow: 4096}},
		{`"model_type": "mistral", "sliding_window": null`, 1e4, llama.Variant{}},
		{`"model_type": "mistral", "sliding_window": 9, "layer_types": ["full_attention", "sliding_attention"]`, 1e4, llama.Variant{SlidingLayers: "01", SlidingWindow: 9}},
		{`"model_type": "smollm3", "num_hidden_layers": 9`, 2e6, llama.Variant{UnrotatedLayers: "00010001"}},
		{`"model_type": "smollm3", "no_rope_layers": [0, 1]`, 2e6, llama.Variant{UnrotatedLayers: "1"}},
		{`"rope_scaling": {"type": "linear", "factor": 2}`, 1e4, llama.Variant{RopeStretch: 2}},
		{`"model_type": "gemma3_text", "num_hidden_layers": 7, "hidden_act": "gelu"`, 1e6, gemma("1111101", 1e4, 0)},
		{`"model_type": "gemma3_text", "sliding_window_pattern": 2, "rope_theta": 7, "rope_local_base_freq": 5,
			"rope_scaling": {"rope_type": "linear", "factor": 8}`, 7, gemma("1", 5, 8)},
		{`"model_type": "gemma3_text", "layer_types": ["sliding_attention", "full_attention"], "rope_parameters": {
			"full_attention": {"rope_type": "linear", "factor": 8, "rope_theta": 7}, "sliding_attention": {"rope_theta": 5}}`, 7, gemma("1", 5, 8)},
	} {
		got := open(t, folderWith(t, map[string]string{configFile: tinyConfig("," + c.extra)})).Llama
		if got.Variant != c.want || got.RopeTheta != c.theta {
			t.Errorf("%s gives theta %v and %+v, want %v and %+v", c.extra, got.RopeTheta, got.Variant, c.theta, c.want)
		}
	}
	for extra, want := range map[string]string{
		`"model_type": "smollm3", "no_rope_layers": [1]`:                 "describes 1 of the 2 layers",
		`"model_type": "gemma3_text", "layer_types": ["full_attention"]`: "layer_types describes 1",
		`"model_type": "gemma3_text", "sliding_window": null`:            "no window",
		`"model_type": "mistral", "sliding_window": -1`:                  "sliding window is -1",
		`"model_type": "gemma3_text", "query_pre_attn_scalar": -4`:       "above 0",
	} {
		wantRefusal(t, folderWith(t, map[string]string{configFile: tinyConfig("," + extra)}), want)
	}
}

func TestOnlyCausalModelsAreSentToTheScript(t *testing.T) {
	for extra, want := range map[string]bool{
		`"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]`: true,
		`"model_type": "lfm2"`:                                       true,
		`"rope_scaling": {"rope_type": "yarn"}`:                      true,
		`"model_type": "bert", "architectures": ["BertForMaskedLM"]`: false,
		`"model_type": "t5", "architectures": ["T5ForConditionalGeneration"], "is_encoder_decoder": true`: false,
		`"quantization_config": {"quant_method": "gptq"}`:                                                 false,
	} {
		_, err := Open(folderWith(t, map[string]string{configFile: tinyConfig("," + extra)}))
		if refusal, ok := errors.AsType[*UnsupportedError](err); !ok || refusal.Causal != want {
			t.Errorf("%s gives %v; want Causal %v", extra, err, want)
		}
	}
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAPublishedNameIsFoundInTheCache(t *testing.T) {
	home := t.TempDir()
	writeFiles(t, filepath.Join(home, "huggingface", "hub"), map[string]string{
		"models--Maker--Small-0.6B/refs/main":                 "bbb\n",
		"models--Maker--Small-0.6B/snapshots/aaa/config.json": tinyConfig(`, "vocab_size": 1`),
		"models--Maker--Small-0.6B/snapshots/bbb/config.json": tinyConfig(`, "vocab_size": 2`),
		"models--old/snapshots/ccc/config.json":               tinyConfig(`, "vocab_size": 3`),
	})
	variables := [][2]string{{"XDG_CACHE_HOME", home}, {"HF_HOME", filepath.Join(home, "huggingface")}, {"HF_HUB_CACHE", filepath.Join(home, "huggingface", "hub")}}
	for _, name := range []string{"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"} {
		t.Setenv(name, "")
	}
	for _, v := range variables { // Each overrides those before it.
		t.Setenv(v[0], v[1])
		if main, only := open(t, "Maker/Small-0.6B").Llama.Vocab, open(t, "old").Llama.Vocab; main != 2 || only != 3 {
			t.Errorf("with %s, revisions %d and %d were opened", v[0], main, only)
		}
		t.Setenv(v[0], t.TempDir())
		wantRefusal(t, "Maker/Small-0.6B", "\n    hf download Maker/Small-0.6B")
	}
}

func TestATrainedFolderKeepsWhatTheBaseHad(t *testing.T) {
	base, out := t.TempDir(), t.TempDir()
	kept := map[string]string{"tokenizer.model": "\x00pieces", "merges.txt": "a b", "LICENSE": "Free", "additional_chat_templates/rag.jinja": "R"}
	c := *open(t, folderWith(t, map[string]string{configFile: tinyConfig("")})).Llama
	m := Language{Config: c, Weights: make([]float32, c.Layout().Len(engine.Trained))}
	if err := errors.Join(tokenizer.Bytes().Save(base), m.Write(base)); err != nil {
		t.Fatal(err)
	}
	writeFiles(t, base, kept)
	writeFiles(t, base, map[string]string{
		configFile: tinyConfig(`, "rope_parameters": {"rope_theta": 500000.0, ` + llama32Rope + `}`), "pytorch_model.bin": "stale", ".gitattributes": "",
		"chats.jsonl": "private", "onnx/model.onnx": "stale",
		"tokenizer_config.json": `{"model_max_length": 1000000000000000019884624838656,
			"chat_template": [{"name": "default", "template": "D"}, {"name": "tool_use", "template": "T"}, {"name": "../x", "template": "X"}]}`,
	})
	m.From = open(t, base)
	m.Config = *m.From.Llama
	tok, err := tokenizer.Load(base)
	if err == nil {
		err = errors.Join(tok.Save(out), m.Write(out))
	}
	if err != nil {
		t.Fatal(err)
	}

	kept["chat_template.jinja"], kept["additional_chat_templates/tool_use.jinja"] = "D", "T"
	for name, want := range kept {
		if got, err := os.ReadFile(filepath.Join(out, name)); string(got) != want {
			t.Errorf("%s holds %q (%v), want %q", name, got, err, want)
		}
	}
	for _, name := range []string{"pytorch_model.bin", ".gitattributes", "x.jinja", "chats.jsonl", "onnx"} {
		if exists(out, name) {
			t.Errorf("the folder holds %s", name)
		}
	}
	if left := m.From.Companions().LeftOut; !slices.Equal(left, []string{"chats.jsonl", "onnx"}) {
		t.Errorf("%q are said to be left out", left)
	}
	var saved struct {
		Theta     float64                           `json:"rope_theta"`
		Scaling   hfRope                            `json:"rope_scaling"`
		Length    json.Number                       `json:"model_max_length"`
		Templates []struct{ Name, Template string } `json:"chat_template"`
	}
	for _, name := range []string{configFile, "tokenizer_config.json"} {
		if _, err := readJSON(filepath.Join(out, name), &saved); err != nil {
			t.Fatal(err)
		}
	}
	if saved.Theta != 5e5 || saved.Scaling.Factor != 32 || saved.Length != "1000000000000000019884624838656" || len(saved.Templates) != 3 || saved.Templates[0].Template != "D" {
		t.Errorf("the configurations hold %+v", saved)
	}
}
