package modeldir

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/store/safetensors"
)

// Every writer here replaces one file at a time, all at once, and writes the
// config last. So a folder is no model until it is whole. A later export of the
// same job changes only the weights, which are one file, so it stays whole.

// A Language is a trained language model.
type Language struct {
	Config  llama.Config
	Weights []float32 // Config's trained tensors
	From    *Folder   // where its shape, and any first weights, came from; nil for a preset

	// BOS and EOS are the tokens that the tokenizer puts around a text, if any.
	BOS, EOS []int32
}

// Write writes the weights and configuration that transformers loads. Any
// adapters are merged in. The tokenizer should be in dir already.
func (m Language) Write(dir string) error {
	config, generation, err := m.configs()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if m.Config.LoRA != nil {
		err = safetensors.Write(filepath.Join(dir, weightsFile), m.merged())
	} else {
		err = writeState(dir, m.Config.Layout(), engine.State{Weights: m.Weights}, false)
	}
	if err != nil {
		return err
	}
	if m.From != nil && m.From.HasWeights() {
		if err := m.From.copyCompanions(dir); err != nil {
			return err
		}
	}
	if err := writeJSON(filepath.Join(dir, generationFile), generation); err != nil {
		return err
	}
	return writeJSON(filepath.Join(dir, configFile), config)
}

// configs returns config.json and generation_config.json: those of the folder
// that the model came from, with what training changed.
func (m Language) configs() (config, generation map[string]any, err error) {
	from := m.From
	if from == nil {
		from = new(Folder)
		from.config, err = presetConfig(m.Config)
		if err != nil {
			return nil, nil, err
		}
	}
	config, generation = loosen(from.config), loosen(from.generation)
	s := stamp{Version: formatVersion, Context: m.Config.Context, Window: m.Config.Context}
	eos := m.EOS
	if from.HasWeights() {
		s.Window, eos = max(s.Window, from.Window), union(from.EOS, eos)
	} else {
		// Fresh weights know only this tokenizer's special tokens.
		clear(generation)
		maps.Copy(config, map[string]any{"bos_token_id": oneOrList(m.BOS), "eos_token_id": oneOrList(eos), "pad_token_id": nil})
	}
	maps.Copy(config, map[string]any{
		"swarm": s, "max_position_embeddings": max(from.positions, m.Config.Context),
		"dtype": "float32", "torch_dtype": "float32",
	})
	addOlderRope(config, m.Config)
	delete(config, "_name_or_path")
	delete(generation, "_from_model_config")
	if _, ok := generation["bos_token_id"]; !ok {
		generation["bos_token_id"] = config["bos_token_id"]
	}
	generation["eos_token_id"] = oneOrList(eos)
	return config, generation, nil
}

// addOlderRope repeats the rotary settings under the keys of transformers 4. A program that
// knows only those would otherwise take a default in silence.
func addOlderRope(config map[string]any, c llama.Config) {
	config["rope_theta"] = c.RopeTheta
	if c.Variant.SlidingTheta != 0 {
		config["rope_local_base_freq"] = c.Variant.SlidingTheta
	}
	if text, ok := config["rope_scaling"].(json.RawMessage); ok && string(text) != "null" {
		return
	}
	if s := c.RopeScaling; s != nil {
		config["rope_scaling"] = hfRope{
			Type: "llama3", Factor: s.Factor, LowFreqFactor: s.LowFreqFactor, HighFreqFactor: s.HighFreqFactor, OriginalContext: s.OriginalContext,
		}
	} else if c.Variant.RopeStretch != 0 {
		config["rope_scaling"] = map[string]any{"rope_type": "linear", "factor": c.Variant.RopeStretch}
	}
}

func loosen(object map[string]json.RawMessage) map[string]any {
	loose := make(map[string]any, len(object))
	for key, value := range object {
		loose[key] = value
	}
	return loose
}

func oneOrList(ids []int32) any {
	switch len(ids) {
	case 0:
		return nil
	case 1:
		return ids[0]
	}
	return ids
}

// WriteStateDict writes the tensors of a model that a script defines. A tied
// tensor is stored under each of its names, as load_state_dict expects.
func WriteStateDict(dir string, layout engine.Layout, state engine.State) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := writeState(dir, layout, state, true); err != nil {
		return err
	}
	return writeJSON(filepath.Join(dir, configFile), map[string]any{"model_type": scriptType, "swarm": stamp{Version: formatVersion}})
}

func writeState(dir string, layout engine.Layout, state engine.State, withTies bool) error {
	if len(state.Weights) != layout.Len(engine.Trained) {
		return errors.New("the weights do not fit the model")
	}
	memory := map[engine.Role][]byte{engine.Trained: raw.Bytes(state.Weights), engine.Buffer: state.Buffers, engine.Frozen: state.Frozen}
	var sources []safetensors.Source
	for i, span := range layout.Spans() {
		t := layout[i]
		if t.Role == engine.Trained {
			span = engine.Span{Start: 4 * span.Start, End: 4 * span.End}
		}
		if span.End > len(memory[t.Role]) {
			return fmt.Errorf("there is no data for tensor %s", t)
		}
		names := []string{t.Name}
		if withTies {
			names = append(names, t.Ties...)
		}
		for _, name := range names {
			info := safetensors.Info{Name: name, DType: t.DType, Shape: t.Shape}
			sources = append(sources, safetensors.FromBytes(info, memory[t.Role][span.Start:span.End]))
		}
	}
	return safetensors.Write(filepath.Join(dir, weightsFile), sources)
}
