package job

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/internal/data/dataset"
	"github.com/swarm/swarm/internal/data/schema"
)

// Options are the job flags. A zero value takes the model's default.
type Options struct {
	// Model is a preset, a folder, or "torch" for a model that workers define.
	// Without it, pictures get convnet, tables get mlp and text gets llama-small.
	Model string

	Data, EvalData string
	Text           []byte // for a language model to train on if there is no Data
	Tokenizer      string
	Label          string
	Task           string   // "classify" or "regress"; "" or "auto" goes by the labels
	Columns        []string // each NAME=KIND
	Pack           string   // "on" or "off": whether documents share windows

	PictureSize int    // Pictures are scaled to as many pixels as a square of this side has.
	Augment     string // It is "off" or "mirror"; "" or "auto" shifts and zooms pictures.

	// Resumes is the folder of a run that may be carried on. Its data is then read as it was.
	Resumes string

	// TryLengths lets trial runs on a small table decide Defaults.Steps, which takes some seconds.
	// It is for a command that leaves the whole recipe to swarm.
	TryLengths bool

	// NamesSteps keeps a table at the mlp's own batch, so that --steps means the same on any table.
	NamesSteps bool

	// DataOptional lets a job with no data open, though it cannot train. Its model is then
	// as [Shape] gives it.
	DataOptional bool

	Layers, Width, Heads, Context int

	LoRARank    int
	LoRAAlpha   float64
	LoRATargets []string

	Progress func(done, total int64) // told how many bytes of the data have been read
	Log      zerolog.Logger
}

const (
	packOn  = "on"
	packOff = "off"
)

// task returns "" if the labels are to decide it.
func (o Options) task() string {
	if o.Task == "auto" {
		return ""
	}
	return o.Task
}

// An OptionError is the fault of a flag's value, and not of a file's content.
type OptionError struct{ message string }

func (e *OptionError) Error() string { return e.message }

func optionErrorf(format string, args ...any) error {
	return &OptionError{fmt.Sprintf(format, args...)}
}

// The flags that suit more than one kind of model.
var (
	dataFlags  = []string{"data", "eval-data"}
	textFlags  = []string{"tokenizer", "context", "pack"}
	loraFlags  = []string{"lora-rank", "lora-alpha", "lora-targets"}
	tableFlags = []string{"label", "task", "columns"}
)

// allow refuses any flag that was given and is in none of the groups, since it
// would be ignored, and any count below zero.
func (o Options) allow(model string, groups ...[]string) error {
	for _, flag := range []struct {
		name  string
		value int // for a flag that is no count, nonzero if given
	}{
		{"data", len(o.Data)}, {"eval-data", len(o.EvalData)}, {"tokenizer", len(o.Tokenizer)}, {"label", len(o.Label)},
		{"layers", o.Layers}, {"width", o.Width}, {"heads", o.Heads}, {"context", o.Context},
		{"lora-rank", o.LoRARank}, {"lora-targets", len(o.LoRATargets)}, {"pack", len(o.Pack)},
		{"task", len(o.task())}, {"columns", len(o.Columns)}, {"picture-size", o.PictureSize}, {"augment", len(o.augment())},
	} {
		switch {
		case flag.value < 0:
			return optionErrorf("--%s is %d; give a number above 0, or leave it out", flag.name, flag.value)
		case flag.value > 0 && !slices.Contains(slices.Concat(groups...), flag.name):
			return optionErrorf("--%s does not apply to %s; leave it out", flag.name, model)
		}
	}
	if !slices.Contains([]string{"", packOn, packOff}, o.Pack) {
		return optionErrorf("--pack is %q; it must be on or off", o.Pack)
	}
	if !slices.Contains([]string{"", dataset.Classify, dataset.Regress}, o.task()) {
		return optionErrorf("--task is %q; it must be auto, classify or regress", o.Task)
	}
	if !slices.Contains([]string{"", augmentOff, augmentMirror}, o.augment()) {
		return optionErrorf("--augment is %q; it must be auto, off or mirror", o.Augment)
	}
	for _, flag := range o.Columns {
		if _, _, err := schema.CutChoice(flag); err != nil {
			return &OptionError{err.Error()}
		}
	}
	if o.LoRARank == 0 && (o.LoRAAlpha != 0 || len(o.LoRATargets) > 0) {
		return optionErrorf("--lora-alpha and --lora-targets need --lora-rank; 8 is a good start")
	}
	return nil
}

func unknownModel(name string) error {
	return optionErrorf("--model %q is neither a folder nor one of %s; a published model must be downloaded first, and given by its path",
		name, strings.Join(Models(), ", "))
}
