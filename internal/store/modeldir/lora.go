package modeldir

import (
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/compute/raw"
	"github.com/swarm/swarm/internal/store/safetensors"
)

// peftPrefix is how peft's wrappers lead to the model inside them.
const peftPrefix = "base_model.model."

// WriteAdapter writes the LoRA adapters alone, as peft loads them.
func (m Language) WriteAdapter(dir string) error {
	base, err := filepath.Abs(m.From.Dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	adapters := m.adapters()
	var sources []safetensors.Source
	for _, t := range m.Config.Layout() {
		if t.Role == engine.Trained {
			info := safetensors.Info{Name: peftPrefix + t.Name, DType: t.DType, Shape: t.Shape}
			sources = append(sources, safetensors.FromBytes(info, raw.Bytes(adapters[t.Name])))
		}
	}
	if err := safetensors.Write(filepath.Join(dir, adapterWeightsFile), sources); err != nil {
		return err
	}
	return writeJSON(filepath.Join(dir, adapterConfigFile), map[string]any{
		"peft_type":               "LORA",
		"task_type":               "CAUSAL_LM",
		"base_model_name_or_path": base,
		"r":                       m.Config.LoRA.Rank,
		"lora_alpha":              m.Config.LoRA.Alpha,
		"target_modules":          m.Config.LoRA.Targets,
		"lora_dropout":            0,
		"bias":                    "none",
		"inference_mode":          true,
	})
}

// adapters returns the trained tensors by name.
func (m Language) adapters() map[string][]float32 {
	layout := m.Config.Layout()
	adapters := make(map[string][]float32)
	for i, span := range layout.Spans() {
		if layout[i].Role == engine.Trained {
			adapters[layout[i].Name] = m.Weights[span.Start:span.End]
		}
	}
	return adapters
}

// merged returns the base's tensors with the adapters added in. They are F32:
// 16 bits would round much of a small update away.
func (m Language) merged() []safetensors.Source {
	adapters := m.adapters()
	scale := float32(m.Config.LoRA.Alpha / float64(m.Config.LoRA.Rank))
	var sources []safetensors.Source
	for _, t := range m.From.Layout() {
		module := strings.TrimSuffix(t.Name, ".weight")
		a, b := adapters[module+".lora_A.weight"], adapters[module+".lora_B.weight"]
		sources = append(sources, safetensors.Source{
			Info: safetensors.Info{Name: t.Name, DType: engine.F32, Shape: t.Shape},
			Fill: func(w io.Writer) error { return merge(w, m.From.tensors[t.Name], a, b, scale) },
		})
	}
	return sources
}

// merge writes base + scale*b*a, a few rows at a time. base is (out, in), a is
// (rank, in) and b is (out, rank); both are nil where there is no adapter.
func merge(w io.Writer, base *safetensors.Tensor, a, b []float32, scale float32) error {
	in := base.Shape[len(base.Shape)-1]
	out, rank, step := int(base.Len())/in, len(a)/in, max(pieceLen/in, 1)
	buf := make([]float32, min(step, out)*in)
	for first := 0; first < out; first += step {
		rows := buf[:min(step, out-first)*in]
		if err := base.Floats(rows, int64(first*in)); err != nil {
			return err
		}
		for i := range len(rows) / in {
			for r := range rank {
				kernel.Axpy(rows[i*in:][:in], scale*b[(first+i)*rank+r], a[r*in:][:in])
			}
		}
		if _, err := w.Write(raw.Bytes(rows)); err != nil {
			return err
		}
	}
	return nil
}
