package modeldir

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/store/safetensors"
)

const maxShards = 1024

// HasWeights reports whether the folder holds more than a shape.
func (f *Folder) HasWeights() bool { return f.weights != nil }

func (f *Folder) openWeights() error {
	paths, err := weightFiles(f.Dir)
	if err != nil || len(paths) == 0 {
		return err
	}
	f.weights, err = safetensors.Open(paths...)
	if err != nil {
		return err
	}
	f.tensors = make(map[string]*safetensors.Tensor)
	for _, want := range f.Layout() {
		if err := f.bind(want); err != nil {
			return fmt.Errorf("%s: %w", f.Dir, err)
		}
	}
	for _, t := range f.weights.Tensors() {
		// Older checkpoints store the rotary tables, which follow from config.json.
		if f.tensors[t.Name] == nil && !strings.Contains(t.Name, ".rotary_emb.") {
			return &UnsupportedError{cause: fmt.Sprintf("%s: tensor %.200q has no place in the model that %s describes", f.Dir, t.Name, configFile)}
		}
	}
	return nil
}

// weightFiles returns the safetensors files in dir, and none only if it has no
// weights of any kind.
func weightFiles(dir string) ([]string, error) {
	if exists(dir, weightsFile) {
		return []string{filepath.Join(dir, weightsFile)}, nil
	}
	if exists(dir, indexFile) {
		return shardFiles(dir)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		// An index of shards tells their format as well as they do.
		path := filepath.Join(dir, strings.TrimSuffix(entry.Name(), ".index.json"))
		switch filepath.Ext(path) {
		case ".safetensors":
			return nil, fmt.Errorf("%s cannot be read: weights must be a whole %s, or shards listed in %s; download the folder again", path, weightsFile, indexFile)
		case ".bin", ".pt", ".pth", ".gguf", ".h5", ".msgpack", ".onnx":
			if strings.Contains(entry.Name(), "model") || filepath.Ext(path) != ".bin" {
				return nil, fmt.Errorf("%s is not in the safetensors format; download %s, or load the model in transformers and call save_pretrained", path, weightsFile)
			}
		}
	}
	return nil, nil
}

func shardFiles(dir string) ([]string, error) {
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	indexPath := filepath.Join(dir, indexFile)
	if _, err := readJSON(indexPath, &index); err != nil {
		return nil, err
	}
	names := slices.Compact(slices.Sorted(maps.Values(index.Files)))
	if len(names) == 0 || len(names) > maxShards {
		return nil, fmt.Errorf("%s lists %d shards; there must be from 1 to %d", indexPath, len(names), maxShards)
	}
	paths := make([]string, len(names))
	for i, name := range names {
		if !filepath.IsLocal(name) || !exists(dir, name) {
			return nil, fmt.Errorf("%s lists the shard %.200q, which is not in that folder; download it", indexPath, name)
		}
		paths[i] = filepath.Join(dir, name)
	}
	return paths, nil
}

// bind finds a tensor under any of its names.
func (f *Folder) bind(want engine.Tensor) error {
	names := append([]string{want.Name}, want.Ties...)
	var found *safetensors.Tensor
	for _, name := range names {
		t := f.weights.Tensor(name)
		switch {
		case t == nil:
			continue
		case !safetensors.IsFloat(t.DType):
			return fmt.Errorf("tensor %q holds %.20q, and quantised weights are not implemented; download the model's unquantised weights, or train it with a --script that can load these", name, t.DType)
		case !slices.Equal(t.Shape, want.Shape):
			return fmt.Errorf("tensor %q has shape %v, but %s calls for %v; take both from the same model", name, t.Shape, configFile, want.Shape)
		case found == nil:
			found = t
		default:
			a, errA := digest(found)
			b, errB := digest(t)
			if err := errors.Join(errA, errB); err != nil {
				return err
			}
			if a != b {
				return fmt.Errorf("%s ties %q to %q, but their weights differ; set tie_word_embeddings to false", configFile, name, found.Name)
			}
		}
	}
	if found == nil {
		return fmt.Errorf("tensor %q is missing from the weights; download them again, and check that %s belongs to them", want.Name, configFile)
	}
	for _, name := range names {
		f.tensors[name] = found
	}
	return nil
}

// Fingerprint identifies the weights, however they are sharded and whichever
// name a tied tensor has. It reads them all.
func (f *Folder) Fingerprint() (string, error) {
	h := xxh3.New()
	for _, t := range f.Layout() {
		sum, err := digest(f.tensors[t.Name])
		if err != nil {
			return "", err
		}
		fmt.Fprintln(h, f.tensors[t.Name].DType, sum)
	}
	return fmt.Sprintf("%x", h.Sum128().Bytes()), nil
}

func digest(t *safetensors.Tensor) (xxh3.Uint128, error) {
	h := xxh3.New()
	_, err := io.Copy(h, io.NewSectionReader(t, 0, t.Size()))
	return h.Sum128(), err
}

// Load fills weights, which are laid out as the folder's Layout says.
func (f *Folder) Load(weights []float32) error {
	layout := f.Layout()
	for i, span := range layout.Spans() {
		if err := f.tensors[layout[i].Name].Floats(weights[span.Start:span.End], 0); err != nil {
			return err
		}
	}
	return nil
}

// Floats fills dst with the values of one of the Layout's tensors, from number first on.
func (f *Folder) Floats(name string, dst []float32, first int64) error {
	return f.tensors[name].Floats(dst, first)
}
