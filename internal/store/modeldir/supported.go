package modeldir

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// An option is a key of config.json that changes what a model computes, with the
// values that swarm implements. A key that is absent or null is fine.
type option struct {
	key         string
	implemented []any
}

// options hold for every family. Keys not listed here, in a [family] or in
// [hfConfig] mean nothing to those families in transformers either.
var options = []option{
	{"auto_map", nil}, // the folder brings its own code
	{"quantization_config", nil},
	{"quantization", nil},
	{"attention_dropout", []any{0.0}},
	{"is_causal", []any{true}},
	{"use_bidirectional_attention", []any{false}},
	{"use_sliding_window", []any{false}}, // Without it, Qwen and SmolLM3 ignore the window that they state.
	{"partial_rotary_factor", []any{1.0}},
	{"rope_interleaved", []any{false}},
	{"use_mrope", []any{false}},
	{"dual_chunk_attention_config", nil},
	{"attn_logit_softcapping", nil},
	{"final_logit_softcapping", nil},
	{"num_local_experts", []any{0.0, 1.0}},
	{"num_experts", []any{0.0, 1.0}},
}

// familyOf returns a model's family, or refuses the first option that swarm does not implement.
func familyOf(config map[string]json.RawMessage) (family, error) {
	modelType := valueOf(config, "model_type")
	name, _ := modelType.(string)
	fam, ok := families[name]
	switch {
	case modelType == nil:
		return fam, errors.New(`it has no model_type; for a Llama, add "model_type": "llama", and train any other model with --model torch and --script`)
	case !ok:
		return fam, unsupported("model_type", modelType)
	}
	architectures := option{key: "architectures"}
	for _, name := range fam.architectures {
		architectures.implemented = append(architectures.implemented, []any{name})
	}
	for _, o := range append([]option{architectures, fam.activation}, options...) {
		value := valueOf(config, o.key)
		if value != nil && !slices.ContainsFunc(o.implemented, func(v any) bool { return reflect.DeepEqual(v, value) }) {
			return fam, unsupported(o.key, value)
		}
	}
	return fam, nil
}

// valueOf returns a key's value, or nil if it is absent or null.
func valueOf(config map[string]json.RawMessage, key string) (value any) {
	_ = json.Unmarshal(config[key], &value) // Only an absent key's text is not JSON.
	return value
}

// An UnsupportedError says that swarm's own engine cannot compute a model.
type UnsupportedError struct {
	cause string

	// Causal says that transformers should be able to train it as a causal language model.
	Causal bool
}

func (e *UnsupportedError) Error() string {
	return fmt.Sprintf("%s: swarm's own engine runs %s. Other models train through PyTorch, with --script", e.cause, familyNames)
}

func unsupported(option string, value any) error {
	text, _ := json.Marshal(value) // it came from JSON
	return &UnsupportedError{cause: fmt.Sprintf("%s %.120s is not implemented", option, text)}
}

// isCausal guesses from config.json whether a model predicts the next token, with weights that can be trained.
func isCausal(config map[string]json.RawMessage) bool {
	if valueOf(config, "quantization_config") != nil || valueOf(config, "quantization") != nil || valueOf(config, "is_encoder_decoder") == true {
		return false
	}
	names, _ := valueOf(config, "architectures").([]any)
	if len(names) == 0 {
		return true
	}
	name, _ := names[0].(string)
	return slices.ContainsFunc([]string{"ForCausalLM", "LMHeadModel", "ForConditionalGeneration"}, func(suffix string) bool {
		return strings.HasSuffix(name, suffix)
	})
}
