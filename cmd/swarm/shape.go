package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/job/modelspec"
)

// shapeFlags give a model without data.
type shapeFlags struct{ job.Options }

func (s *shapeFlags) add(cmd *cobra.Command, modelUsage string) {
	flags := cmd.Flags()
	flags.StringVar(&s.Model, "model", "", modelUsage)
	flags.IntVar(&s.Layers, "layers", 0, "change a preset's number of layers")
	flags.IntVar(&s.Width, "width", 0, "change a preset's width")
	flags.IntVar(&s.Heads, "heads", 0, "change a preset's number of attention heads")
	flags.IntVar(&s.Context, "context", 0, "tokens in a training sample (default: the model's)")
	flags.IntVar(&s.LoRARank, "lora-rank", 0, "freeze the model and train adapters of this rank")
	flags.StringVar(&s.Tokenizer, "tokenizer", "", "a tokenizer.json `file`, which sets a preset's vocabulary")
}

func (s *shapeFlags) given() bool {
	return s.Model != "" || s.Tokenizer != "" || s.Layers|s.Width|s.Heads|s.Context|s.LoRARank != 0
}

func (s *shapeFlags) spec() (modelspec.Spec, error) {
	spec, err := job.Shape(s.Options)
	if _, ok := errors.AsType[*job.OptionError](err); ok {
		return spec, usageError{err}
	}
	if err == nil && spec.External() {
		return spec, usagef("only a worker's script knows the shape of --model torch; give a preset or a model's folder")
	}
	return spec, err
}
