package main

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/swarm/swarm/internal/tool/export"
	"github.com/swarm/swarm/internal/watch/console"
	"github.com/swarm/swarm/internal/watch/shell"
)

func exportCommand() *cobra.Command {
	var o export.Options
	cmd := &cobra.Command{
		Use:   "export --model DIR --out FILE.gguf",
		Short: "Write a language model as GGUF for llama.cpp, with a Modelfile for Ollama",
		Example: `  swarm export --model runs/RUN/best --out support.gguf
  swarm export --model runs/RUN/best --out small/support.gguf --type q8_0`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkModelFlags(o.Model, 0); err != nil {
				return err
			}
			if err := o.Validate(); err != nil {
				return usageError{err}
			}
			o.Log = logger(cmd)
			o.Progress = console.Task(terminal(cmd), o.Log, "writing the weights")
			r, err := export.Run(cmd.Context(), o)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s (%s, %s) and %s. To use them:\n\n    %s\n    %s\n",
				o.Out, o.Type, humanize.Bytes(uint64(r.Bytes)), r.Modelfile,
				shell.Command("ollama", "create", r.Name, "-f", r.Modelfile), shell.Command("ollama", "run", r.Name))
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Model, "model", "", "a run's model `folder`, or one from Hugging Face")
	flags.StringVar(&o.Out, "out", "", "the GGUF `file` to write; the Modelfile goes beside it")
	flags.Var(oneOf(withDefault(&o.Type, "f16"), export.Types()...), "type", "how the matrices are stored: in 32, 16 or 8.5 bits a weight")
	flags.StringVar(&o.Tokenizer, "tokenizer", "", "a tokenizer.json `file` to use instead of the model's")
	return cmd
}
