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

// maxCompanionBytes is the size above which a file is taken for weights, whatever its name.
const maxCompanionBytes = 64 << 20

// weightSuffixes end the names of weights, in any format, and of their indexes.
var weightSuffixes = []string{".safetensors", ".index.json", ".bin", ".pt", ".pth", ".ckpt", ".gguf", ".h5", ".msgpack", ".onnx", ".onnx_data", ".ot", ".tflite"}

// companions returns the names of the files that a model trained from this folder
// takes over unchanged, such as its licence, and their total size. Weights would be
// stale, and the configuration and the tokenizer have writers of their own.
func (f *Folder) companions() (names []string, size int64) {
	for _, name := range list(f.Dir) {
		stale := slices.ContainsFunc(weightSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
		rewritten := tokenizer.Owns(name) || slices.Contains([]string{configFile, generationFile, adapterConfigFile, "Modelfile"}, name)
		if stale || rewritten || strings.HasPrefix(name, ".") {
			continue
		}
		if info, err := os.Stat(filepath.Join(f.Dir, name)); err == nil && info.Mode().IsRegular() && info.Size() <= maxCompanionBytes {
			names, size = append(names, name), size+info.Size()
		}
	}
	return names, size
}

// CompanionBytes returns the size of the files that [Language.Write] copies from this folder.
func (f *Folder) CompanionBytes() int64 {
	_, size := f.companions()
	return size
}

func (f *Folder) copyCompanions(dir string) error {
	names, _ := f.companions()
	for _, name := range names {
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
