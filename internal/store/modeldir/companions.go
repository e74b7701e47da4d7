package modeldir

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/store/atomicfile"
)

// maxCompanionBytes bounds the companions together. A published model's have a few megabytes.
const maxCompanionBytes = 64 << 20

// dataSuffixes end the names of a user's data, which must not travel with a model unnoticed.
var dataSuffixes = []string{".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".gz", ".zst"}

// weightSuffixes end the names of weights, in any format, and of their indexes.
var weightSuffixes = []string{".safetensors", ".index.json", ".bin", ".pt", ".pth", ".ckpt", ".gguf", ".h5", ".msgpack", ".onnx", ".onnx_data", ".ot", ".tflite"}

// Companions are the files that a model trained from a folder takes over unchanged, such as
// its licence. Weights would be stale, and the configuration and the tokenizer have writers of their own.
type Companions struct {
	Names []string
	Bytes int64

	LeftOut []string // folders, data, and files past the limit
}

// Companions lists the files that [Language.Write] copies from this folder.
func (f *Folder) Companions() (c Companions) {
	for _, name := range list(f.Dir) {
		endsIn := func(suffix string) bool { return strings.HasSuffix(name, suffix) }
		rewritten := tokenizer.Owns(name) || slices.Contains([]string{configFile, generationFile, adapterConfigFile, "Modelfile"}, name)
		if rewritten || slices.ContainsFunc(weightSuffixes, endsIn) || strings.HasPrefix(name, ".") {
			continue
		}
		info, err := os.Stat(filepath.Join(f.Dir, name))
		if err != nil || !info.Mode().IsRegular() || slices.ContainsFunc(dataSuffixes, endsIn) || c.Bytes+info.Size() > maxCompanionBytes {
			c.LeftOut = append(c.LeftOut, name)
			continue
		}
		c.Names, c.Bytes = append(c.Names, name), c.Bytes+info.Size()
	}
	return c
}

func (f *Folder) copyCompanions(dir string) error {
	for _, name := range f.Companions().Names {
		err := atomicfile.Write(filepath.Join(dir, name), 0o644, func(w io.Writer) error {
			file, err := os.Open(filepath.Join(f.Dir, name))
			if err != nil {
				return err
			}
			defer file.Close()
			_, err = io.Copy(w, file)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
