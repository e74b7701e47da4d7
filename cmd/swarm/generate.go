package main

import (
	"math/rand/v2"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/swarm/swarm/internal/tool/infer"
)

func generateCommand() *cobra.Command {
	var o infer.GenerateOptions
	cmd := &cobra.Command{
		Use:   "generate --model DIR --prompt TEXT",
		Short: "Continue a text, or answer a message, with a language model",
		Example: `  swarm generate --model runs/RUN/model --prompt "Once upon a time"
  swarm generate --model runs/RUN/model --chat --prompt "What is a lease?" --temperature 0
  swarm generate --model runs/RUN/model < opening.txt`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := prepareSampling(cmd, &o); err != nil {
				return err
			}
			if !cmd.Flags().Changed("prompt") && !typing(cmd) {
				o.Prompt, err = infer.ReadPrompt(cmd.Context(), cmd.InOrStdin())
			}
			if err == nil {
				err = infer.Generate(cmd.Context(), cmd.OutOrStdout(), o)
			}
			return unlessInterrupted(cmd, err)
		},
	}
	addSamplingFlags(cmd, &o)
	flags := cmd.Flags()
	flags.StringVar(&o.Prompt, "prompt", "", "the `text` to continue, or with --chat the user's message (default: standard input, unless that is a terminal)")
	flags.BoolVar(&o.Chat, "chat", false, "put the prompt through the model's chat template, and print only the answer")
	flags.StringVar(&o.System, "system", "", "with --chat, a system message's `text`")
	flags.IntVar(&o.Tokens, "tokens", 256, "the most tokens to write")
	return cmd
}

// addSamplingFlags adds the flags of every command that makes a model write.
func addSamplingFlags(cmd *cobra.Command, o *infer.GenerateOptions) {
	addModelFlags(cmd, &o.Model, &o.Threads)
	flags := cmd.Flags()
	flags.Float64Var(&o.Temperature, "temperature", 0.8, "how freely tokens are chosen; 0 always takes the likeliest")
	flags.Float64Var(&o.TopP, "top-p", 0.95, "choose among the likeliest tokens that together have this probability")
	flags.Uint64Var(&o.Seed, "seed", 0, "the same seed gives the same text (default: a new one each time)")
	flags.StringVar(&o.Tokenizer, "tokenizer", "", "a tokenizer.json `file` to use instead of the model's")
}

// prepareSampling checks those flags, and fills in the options that have none.
func prepareSampling(cmd *cobra.Command, o *infer.GenerateOptions) error {
	if err := checkModelFlags(o.Model, o.Threads); err != nil {
		return err
	}
	if err := o.Validate(); err != nil {
		return usageError{err}
	}
	if !cmd.Flags().Changed("seed") {
		o.Seed = rand.Uint64()
	}
	o.Log, o.Terminal = logger(cmd), isTerminal(cmd.OutOrStdout())
	o.Log.Debug().Uint64("seed", o.Seed).Msg("generating")
	return nil
}

// typing reports whether standard input is a terminal.
func typing(cmd *cobra.Command) bool {
	f, ok := cmd.InOrStdin().(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// unlessInterrupted drops the error of Ctrl-C, which is how a reader says "enough".
func unlessInterrupted(cmd *cobra.Command, err error) error {
	if cmd.Context().Err() != nil {
		return nil
	}
	return err
}
