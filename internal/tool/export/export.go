// Package export writes a language model as a GGUF file for llama.cpp, with a
// Modelfile for Ollama beside it.
package export

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/store/gguf"
	"github.com/swarm/swarm/internal/store/modeldir"
)

var types = map[string]gguf.Type{"f32": gguf.F32, "f16": gguf.F16, "q8_0": gguf.Q8}

// Types returns the names that Options.Type may hold.
func Types() []string { return []string{"f32", "f16", "q8_0"} }

// Options say what to export, and where to.
type Options struct {
	Model     string
	Tokenizer string // instead of the model's own
	Out       string // a file whose name ends in .gguf
	Type      string // of the matrices

	Progress func(done, total int64) // counts bytes, and may be nil
	Log      zerolog.Logger
}

// Validate checks the options that need no model.
func (o Options) Validate() error {
	_, known := types[o.Type]
	switch name := filepath.Base(o.Out); {
	case !known:
		return fmt.Errorf("--type is %q; choose from %s", o.Type, strings.Join(Types(), ", "))
	case o.Out == "":
		return errors.New("give --out the file to write, such as model.gguf")
	case !strings.EqualFold(filepath.Ext(o.Out), ".gguf"):
		return fmt.Errorf("--out is %q; give a file whose name ends in .gguf", o.Out)
	case !quotable(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("a Modelfile cannot name the file %q; give --out a name with no quotation mark or control character", name)
	}
	return nil
}

// A Result says what was written.
type Result struct {
	Modelfile string
	Bytes     int64  // of the GGUF file
	Name      string // a name that Ollama accepts for the model
}

// Run writes the two files. Each is replaced whole or not at all.
func Run(ctx context.Context, o Options) (Result, error) {
	if err := o.Validate(); err != nil {
		return Result{}, err
	}
	f, err := modeldir.OpenTrained(o.Model)
	if err != nil {
		return Result{}, err
	}
	defer f.Close()
	if f.Llama == nil {
		return Result{}, fmt.Errorf("%s is a classifier, and GGUF is for language models; use 'swarm predict'", f.Dir)
	}
	r := Result{Modelfile: filepath.Join(filepath.Dir(o.Out), modelfileName), Name: ollamaName(o.Out)}
	file, modelfile, err := convert(f, r.Name, o)
	if err != nil {
		return r, err
	}
	if err := os.MkdirAll(filepath.Dir(o.Out), 0o755); err != nil {
		return r, err
	}
	total := file.DataBytes()
	err = atomicfile.Write(o.Out, 0o644, func(w io.Writer) error {
		return file.Write(w, func(done int64) error {
			if o.Progress != nil {
				o.Progress(done, total)
			}
			return ctx.Err()
		})
	})
	if err != nil {
		return r, fmt.Errorf("writing %s: %w", o.Out, err)
	}
	info, err := os.Stat(o.Out)
	if err != nil {
		return r, err
	}
	r.Bytes = info.Size()
	return r, writeModelfile(r.Modelfile, modelfile, o.Log)
}

// convert returns the GGUF file, whose tensors are read from f as it is written, and the Modelfile's text.
func convert(f *modeldir.Folder, name string, o Options) (*gguf.File, string, error) {
	a, err := architectureOf(*f.Llama)
	if err != nil {
		return nil, "", fmt.Errorf("%s cannot be exported: %w", f.Dir, err)
	}
	tok, err := f.Tokenizer(o.Tokenizer, o.Log)
	if err != nil {
		return nil, "", err
	}
	v, err := newVocabulary(tok, f.Llama.Vocab, o.Log)
	if err != nil {
		return nil, "", fmt.Errorf("%s cannot be exported: %w", f.Dir, err)
	}
	d := learnDialogue(v, f.EOS, o.Log)
	file := new(gguf.File)
	a.describe(file, f.Window, o.Log)
	gguf.Set(file, "general.name", name)
	gguf.Set(file, "general.file_type", types[o.Type].FileType())
	gguf.Set(file, "general.quantization_version", uint32(2))
	v.describe(file, d.ends)
	file.Tensors = a.tensors(f, types[o.Type], o.Log)
	return file, d.modelfile(filepath.Base(o.Out)), nil
}
