package modeldir

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
)

func folderWith(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func open(t *testing.T, dir string) *Folder {
	t.Helper()
	f, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}

func wantRefusal(t *testing.T, dir string, words ...string) {
	t.Helper()
	_, err := Open(dir)
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v; want an error with %q", err, word)
		}
	}
}

const llama32 = `"model_type": "llama", "architectures": ["LlamaForCausalLM"], "head_dim": 64, "hidden_size": 2048,
	"intermediate_size": 8192, "max_position_embeddings": 131072, "num_attention_heads": 32, "num_hidden_layers": 16,
	"num_key_value_heads": 8, "rms_norm_eps": 1e-05, "tie_word_embeddings": true, "vocab_size": 128256,
	"eos_token_id": [128001, 128008, 128009], `

const llama32Rope = `"factor": 32.0, "high_freq_factor": 4.0, "low_freq_factor": 1.0, "original_max_position_embeddings": 8192, "rope_type": "llama3"`

// The parameter counts are those that the models are published with.
var published = []struct {
	name, config string
	parameters   int64
	theta        float64
	eos          []int32
}{
	{"SmolLM2-135M", `{"model_type": "llama", "architectures": ["LlamaForCausalLM"], "attention_bias": false, "attention_dropout": 0.0,
		"eos_token_id": 0, "hidden_act": "silu", "hidden_size": 576, "initializer_range": 0.041666666666666664, "intermediate_size": 1536,
		"is_llama_config": true, "max_position_embeddings": 8192, "num_attention_heads": 9, "num_hidden_layers": 30, "num_key_value_heads": 3,
		"pretraining_tp": 1, "rms_norm_eps": 1e-05, "rope_interleaved": false, "rope_scaling": null, "rope_theta": 100000,
		"tie_word_embeddings": true, "torch_dtype": "bfloat16", "transformers.js_config": {"kv_cache_dtype": {"fp16": "float16"}}, "vocab_size": 49152}`,
		134_515_008, 1e5, []int32{0}},
	{"TinyLlama-1.1B", `{"model_type": "llama", "eos_token_id": 2, "hidden_size": 2048, "intermediate_size": 5632, "max_position_embeddings": 2048,
		"num_attention_heads": 32, "num_hidden_layers": 22, "num_key_value_heads": 4, "rms_norm_eps": 1e-05, "rope_scaling": null,
		"tie_word_embeddings": false, "vocab_size": 32000}`,
		1_100_048_384, 1e4, []int32{2}},
	{"Llama-3.2-1B", `{` + llama32 + `"torch_dtype": "bfloat16", "rope_theta": 500000.0, "rope_scaling": {` + llama32Rope + `}}`,
		1_235_814_400, 5e5, []int32{128001, 128008, 128009}},
	{"Llama-3.2-1B by transformers 5", `{` + llama32 + `"dtype": "bfloat16", "rope_parameters": {"rope_theta": 500000.0, ` + llama32Rope + `}}`,
		1_235_814_400, 5e5, []int32{128001, 128008, 128009}},
	{"Qwen2.5-0.5B", `{"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"], "eos_token_id": 151643, "hidden_size": 896,
		"intermediate_size": 4864, "max_position_embeddings": 32768, "max_window_layers": 24, "num_attention_heads": 14, "num_hidden_layers": 24,
		"num_key_value_heads": 2, "rms_norm_eps": 1e-06, "rope_theta": 1000000.0, "sliding_window": 4096, "tie_word_embeddings": true,
		"use_mrope": false, "use_sliding_window": false, "vocab_size": 151936}`,
		494_032_768, 1e6, []int32{151643}},
	{"Qwen3-0.6B", `{"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"], "attention_bias": false, "eos_token_id": 151645, "head_dim": 128,
		"hidden_size": 1024, "intermediate_size": 3072, "max_position_embeddings": 40960, "max_window_layers": 28, "num_attention_heads": 16,
		"num_hidden_layers": 28, "num_key_value_heads": 8, "rms_norm_eps": 1e-06, "rope_scaling": null, "rope_theta": 1000000,
		"sliding_window": null, "tie_word_embeddings": true, "use_sliding_window": false, "vocab_size": 151936}`,
		596_049_920, 1e6, []int32{151645}},
	{"SmolLM3-3B-Base", `{"model_type": "smollm3", "architectures": ["SmolLM3ForCausalLM"], "eos_token_id": 128001, "hidden_size": 2048,
		"intermediate_size": 11008, "max_position_embeddings": 65536, "no_rope_layer_interval": 4, "num_attention_heads": 16,
		"num_hidden_layers": 36, "num_key_value_heads": 4, "pretraining_tp": 2, "rms_norm_eps": 1e-06, "rope_scaling": null,
		"rope_theta": 5000000.0, "sliding_window": null, "use_sliding_window": false, "vocab_size": 128256}`,
		3_075_098_624, 5e6, []int32{128001}},
	{"gemma-3-270m", `{"model_type": "gemma3_text", "architectures": ["Gemma3ForCausalLM"], "_sliding_window_pattern": 6, "attn_logit_softcapping": null,
		"eos_token_id": 1, "final_logit_softcapping": null, "head_dim": 256, "hidden_activation": "gelu_pytorch_tanh", "hidden_size": 640,
		"intermediate_size": 2048, "max_position_embeddings": 32768, "num_attention_heads": 4, "num_hidden_layers": 18, "num_key_value_heads": 1,
		"query_pre_attn_scalar": 256, "rope_local_base_freq": 10000.0, "rope_scaling": null, "rope_theta": 1000000.0, "sliding_window": 512,
		"use_bidirectional_attention": false, "vocab_size": 262144}`,
		268_098_176, 1e6, []int32{1}},
	{"Mistral-7B-v0.3", `{"model_type": "mistral", "architectures": ["MistralForCausalLM"], "eos_token_id": 2, "hidden_size": 4096,
		"intermediate_size": 14336, "max_position_embeddings": 32768, "num_attention_heads": 32, "num_hidden_layers": 32, "num_key_value_heads": 8,
		"rms_norm_eps": 1e-05, "rope_theta": 1000000.0, "sliding_window": null, "tie_word_embeddings": false, "vocab_size": 32768}`,
		7_248_023_552, 1e6, []int32{2}},
}

func TestPublishedConfigs(t *testing.T) {
	for _, c := range published {
		t.Run(c.name, func(t *testing.T) {
			if c.parameters*2 > int64(^uint(0)>>1) {
				t.Skip("too large for a 32-bit machine")
			}
			f := open(t, folderWith(t, map[string]string{configFile: "\uFEFF" + c.config}))
			if n := f.Layout().Len(engine.Trained); int64(n) != c.parameters || f.Llama.RopeTheta != c.theta || !slices.Equal(f.EOS, c.eos) {
				t.Errorf("%d parameters, theta %v, ends %v", n, f.Llama.RopeTheta, f.EOS)
			}
			if f.HasWeights() || f.Llama.Context != 512 {
				t.Errorf("weights %v, context %d", f.HasWeights(), f.Llama.Context)
			}
			var scaling *llama.RopeScaling
			if strings.HasPrefix(c.name, "Llama-3.2") {
				scaling = &llama.RopeScaling{Factor: 32, LowFreqFactor: 1, HighFreqFactor: 4, OriginalContext: 8192}
			}
			if !reflect.DeepEqual(f.Llama.RopeScaling, scaling) {
				t.Errorf("rotary scaling %+v, want %+v", f.Llama.RopeScaling, scaling)
			}
		})
	}
}

// tinyConfig returns a small model's config.json. Later keys override earlier ones.
func tinyConfig(extra string) string {
	return `{"model_type": "llama", "vocab_size": 33, "hidden_size": 12, "intermediate_size": 10, "num_hidden_layers": 2,
		"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 64` + extra + `}`
}

func TestUnimplementedOptionsAreRefusedByName(t *testing.T) {
	for extra, name := range map[string]string{
		`"model_type": "gpt2", "hidden_size": "wide"`:                      "gpt2",
		`"model_type": "qwen3_moe"`:                                        "qwen3_moe",
		`"model_type": "gemma3_text", "hidden_activation": "silu"`:         "hidden_activation",
		`"model_type": "gemma3_text", "use_bidirectional_attention": true`: "use_bidirectional_attention",
		`"model_type": "qwen3", "architectures": ["LlamaForCausalLM"]`:     "architectures",
		`"model_type": null`:                                               "model_type",
		`"architectures": ["LlamaForSequenceClassification"]`:              "LlamaForSequenceClassification",
		`"hidden_act": "gelu"`:                                             "hidden_act",
		`"attention_dropout": 0.1`:                                         "attention_dropout",
		`"rope_scaling": {"type": "dynamic", "factor": 2}`:                 "dynamic",
		`"rope_parameters": {"rope_type": "yarn"}`:                         "yarn",
		`"rope_parameters": {"partial_rotary_factor": 0.5}`:                "partial_rotary_factor",
		`"partial_rotary_factor": 0.5`:                                     "partial_rotary_factor",
		`"rope_interleaved": true`:                                         "rope_interleaved",
		`"sliding_window": 16`:                                             "sliding_window",
		`"model_type": "qwen2", "use_sliding_window": true`:                "use_sliding_window",
		`"layer_types": ["full_attention", "chunked"]`:                     "chunked",
		`"quantization_config": {"quant_method": "gptq"}`:                  "quantization_config",
		`"auto_map": {"AutoModelForCausalLM": "custom.Model"}`:             "auto_map",
	} {
		wantRefusal(t, folderWith(t, map[string]string{configFile: tinyConfig("," + extra)}), name, "--script")
	}
}

func TestUnusableFoldersSayWhy(t *testing.T) {
	config := tinyConfig("")
	for want, files := range map[string]map[string]string{
		"has no config.json":    {},
		"only a LoRA adapter":   {adapterConfigFile: "{}"},
		"damaged":               {configFile: config[:20]},
		"upgrade swarm":         {configFile: tinyConfig(`, "swarm": {"version": 2}`)},
		"number of heads is 0":  {configFile: tinyConfig(`, "num_attention_heads": 0`)},
		"number of layers":      {configFile: tinyConfig(`, "num_hidden_layers": 1000000000`)},
		"save_pretrained":       {configFile: config, "pytorch_model.bin": ""},
		"shards listed in":      {configFile: config, "model-00001-of-00002.safetensors": ""},
		"not in that folder":    {configFile: config, indexFile: `{"weight_map": {"x": "model-00001-of-00002.safetensors"}}`},
		`"../a", which is not`:  {configFile: config, indexFile: `{"weight_map": {"x": "../a"}}`},
		"git lfs pull":          {configFile: config, weightsFile: "version https://git-lfs.github.com/spec/v1"},
		"build_model":           {configFile: `{"model_type": "swarm-script"}`},
		"names 1 columns and 0": {configFile: `{"model_type": "swarm-mlp", "inputs": 2, "classes": 2, "columns": ["a"]}`},
	} {
		wantRefusal(t, folderWith(t, files), want)
	}
	wantRefusal(t, filepath.Join(t.TempDir(), "absent"), "no model folder")
}

func FuzzConfig(f *testing.F) {
	for _, c := range published {
		f.Add([]byte(c.config))
	}
	f.Add([]byte(tinyConfig(`, "model_type": "gemma3_text", "layer_types": ["sliding_attention", "full_attention"], "rope_parameters": {"sliding_attention": {}}`)))
	f.Add([]byte(`{"inputs": 2, "hidden": [3], "classes": 2, "std": [1], "class_names": ["a", "b"]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var language, classifier Folder
		if json.Unmarshal(text, &language.config) != nil {
			return
		}
		for folder, err := range map[*Folder]error{&language: language.readLlama(stamp{}), &classifier: classifier.readClassifier(text)} {
			if err == nil && folder.Layout().Validate() != nil {
				t.Errorf("accepted a model with a bad layout: %v", folder.Layout().Validate())
			}
		}
	})
}
