package modeldir

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// options lists keys of config.json that change what a model computes, each
// with the values that swarm implements. A key that is absent or null is fine.
// Keys not listed here or in hfConfig mean nothing to transformers' Llama and
// Qwen2 either.
var options = []struct {
	key         string
	implemented []any
}{
	{"model_type", []any{"llama", "qwen2"}},
	{"architectures", []any{[]any{"LlamaForCausalLM"}, []any{"LLaMAForCausalLM"}, []any{"Qwen2ForCausalLM"}}},
	{"auto_map", nil}, // the folder brings its own code
	{"quantization_config", nil},
	{"quantization", nil},
	{"hidden_act", []any{"silu", "swish"}},
	{"attention_dropout", []any{0.0}},
	{"is_causal", []any{true}},
	{"use_sliding_window", []any{false}},
	{"partial_rotary_factor", []any{1.0}},
	{"rope_interleaved", []any{false}},
	{"use_mrope", []any{false}},
	{"dual_chunk_attention_config", nil},
	{"attn_logit_softcapping", nil},
	{"final_logit_softcapping", nil},
	{"num_local_experts", []any{0.0, 1.0}},
	{"num_experts", []any{0.0, 1.0}},
}

// checkSupported refuses the first option that swarm does not implement.
func checkSupported(config map[string]json.RawMessage) error {
	for _, option := range options {
		var value any
		if text, ok := config[option.key]; ok {
			if err := json.Unmarshal(text, &value); err != nil {
				return fmt.Errorf("%s: %w", option.key, err)
			}
		}
		switch {
		case value == nil && option.key == "model_type":
			return errors.New(`it has no model_type; for a Llama, add "model_type": "llama", and train any other model with --model torch and --script`)
		case value == nil, slices.ContainsFunc(option.implemented, func(v any) bool { return reflect.DeepEqual(v, value) }):
		default:
			return unsupported(option.key, value)
		}
	}
	return nil
}

const scriptRemedy = "swarm's own engine runs Llama and Qwen2 models only. Train this one through PyTorch, with --model torch and --script on the workers"

func unsupported(option string, value any) error {
	text, _ := json.Marshal(value) // it came from JSON
	return fmt.Errorf("%s %.120s is not implemented: %s", option, text, scriptRemedy)
}
