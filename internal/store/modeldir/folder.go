// Package modeldir reads and writes model folders: Hugging Face checkpoints of
// Llama and its relatives, peft adapters, and swarm's classifiers.
package modeldir

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/compute/model/convnet"
	"github.com/swarm/swarm/internal/compute/model/llama"
	"github.com/swarm/swarm/internal/compute/model/mlp"
	"github.com/swarm/swarm/internal/job/modelspec"
	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/safetensors"
)

// Names in a folder.
const (
	configFile         = "config.json"
	generationFile     = "generation_config.json"
	weightsFile        = "model.safetensors"
	indexFile          = "model.safetensors.index.json"
	adapterConfigFile  = "adapter_config.json"
	adapterWeightsFile = "adapter_model.safetensors"
)

// The model types of swarm's own, beside those of the [families].
const (
	classifierType = "swarm-mlp"
	convnetType    = "swarm-convnet"
	scriptType     = "swarm-script"
)

const (
	formatVersion = 1
	maxJSON       = 64 << 20 // room for a classifier with a million named columns
)

// stamp is the "swarm" key of a config.json that swarm wrote.
type stamp struct {
	Version int `json:"version"`
	Context int `json:"context,omitempty"` // the context of training
	Window  int `json:"window,omitempty"`  // see [Folder.Window]
}

// A Folder is an open model folder. One of Llama, MLP and Convnet is set.
type Folder struct {
	Dir string

	// Llama's Context is that of the run that wrote the folder, or else the
	// default for fine-tuning.
	Llama   *llama.Config
	Window  int     // the longest context that the weights have been trained on
	InitStd float64 // the deviation of fresh weights
	EOS     []int32 // tokens that end a text

	MLP     *mlp.Config
	Convnet *convnet.Config
	Table   modelspec.Table

	positions          int                        // the longest context that config.json allows
	config, generation map[string]json.RawMessage // as read, to be carried into an export
	weights            *safetensors.Set           // nil in a folder that only gives a shape
	tensors            map[string]*safetensors.Tensor
}

// Open reads the model in the folder that [Inside] finds, and checks its weights'
// names and shapes against its config.json.
func Open(dir string) (*Folder, error) {
	f := &Folder{Dir: Inside(dir)}
	if err := checkLinks(f.Dir); err != nil {
		return nil, err
	}
	if !exists(f.Dir, configFile) {
		return nil, notAModel(dir)
	}
	err := f.readConfig()
	if err == nil {
		err = f.openWeights()
	}
	if refusal, ok := errors.AsType[*UnsupportedError](err); ok {
		refusal.Causal = isCausal(f.config)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// OpenTrained opens a folder that must have weights.
func OpenTrained(dir string) (*Folder, error) {
	f, err := Open(dir)
	if err == nil && !f.HasWeights() {
		err = fmt.Errorf("%s has a config.json but no model.safetensors; download the weights, or train it first with 'swarm local --model %[1]s'", f.Dir)
		return nil, errors.Join(cmp.Or(f.CheckDownload(), err), f.Close())
	}
	return f, err
}

// Inside returns the folder of the model that path names: a run's model/, the download
// of a published model in Hugging Face's cache, or else path itself.
func Inside(path string) string {
	if !exists(path) {
		return cmp.Or(cached(path), path)
	}
	if !exists(path, configFile) && exists(path, "model", configFile) {
		return filepath.Join(path, "model")
	}
	return path
}

// notAModel says why dir has no config.json.
func notAModel(dir string) error {
	stat, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) && IsPublishedName(dir):
		return NotDownloaded(dir)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no model folder %s; give a run's model/ folder, or one downloaded from Hugging Face", dir)
	case err != nil:
		return err
	case !stat.IsDir():
		return fmt.Errorf("%s is a file; give the folder that holds %s and %s", dir, configFile, weightsFile)
	case exists(dir, adapterConfigFile):
		return fmt.Errorf("%s holds only a LoRA adapter; give the merged model, which a run leaves beside it in model/", dir)
	}
	return fmt.Errorf("%s has no %s; give a run's model/ folder, or one downloaded from Hugging Face", dir, configFile)
}

func (f *Folder) readConfig() error {
	var head struct {
		ModelType string `json:"model_type"`
		Swarm     stamp  `json:"swarm"`
	}
	path := filepath.Join(f.Dir, configFile)
	text, err := readJSON(path, &head, &f.config)
	if err != nil {
		return err
	}
	switch {
	case head.Swarm.Version > formatVersion:
		err = fmt.Errorf("its format is version %d, and this swarm reads up to %d; upgrade swarm", head.Swarm.Version, formatVersion)
	case head.ModelType == scriptType:
		err = errors.New("this model is defined by a PyTorch script; load its model.safetensors into the script's build_model()")
	case head.ModelType == convnetType:
		err = f.readConvnet(text)
	case head.ModelType == classifierType:
		err = f.readClassifier(text)
	default:
		err = f.readLlama(head.Swarm)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return f.readGeneration()
}

// Layout lists the tensors that the folder stores, all as trained.
func (f *Folder) Layout() engine.Layout {
	switch {
	case f.MLP != nil:
		return f.MLP.Layout()
	case f.Convnet != nil:
		return f.Convnet.Layout()
	}
	return f.Llama.Layout()
}

// Close ends the life of the folder's tensors.
func (f *Folder) Close() error {
	if f.weights == nil {
		return nil
	}
	return f.weights.Close()
}

func exists(elem ...string) bool {
	_, err := os.Stat(filepath.Join(elem...))
	return err == nil
}

// readJSON decodes the file into each target, and returns its text.
func readJSON(path string, targets ...any) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxJSON+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxJSON {
		return nil, fmt.Errorf("%s is over the limit of %d bytes", path, maxJSON)
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	for _, target := range targets {
		if err := json.Unmarshal(text, target); err != nil {
			return nil, fmt.Errorf("%s is damaged (%w); correct it or download it again", path, err)
		}
	}
	return text, nil
}

func writeJSON(path string, value any) error {
	return atomicfile.Write(path, 0o644, func(w io.Writer) error {
		enc := json.NewEncoder(w)
		enc.SetIndent("", "  ")
		return enc.Encode(value)
	})
}
