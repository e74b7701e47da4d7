package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/internal/tool/infer"
	"github.com/swarm/swarm/internal/watch/console"
)

func evalCommand() *cobra.Command {
	var (
		o      infer.EvalOptions
		asJSON bool
		pack   string
	)
	cmd := &cobra.Command{
		Use:   "eval --model DIR --data PATH",
		Short: "Measure a model's loss, and its accuracy or error on a table or pictures, on some data",
		Example: `  swarm eval --model runs/RUN/model --data held-out.txt
  swarm eval --model SmolLM2-135M --data chats.jsonl --context 256 --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch err := checkModelFlags(o.Model, o.Threads); {
			case err != nil:
				return err
			case o.Data == "":
				return usagef("give --data the file or folder to evaluate on")
			case o.Context < 0:
				return usagef("--context is %d; give a number above 0, or leave it out", o.Context)
			}
			o.Log, o.Unpacked = logger(cmd), pack == "off"
			o.Reading, o.Progress = console.Task(terminal(cmd), o.Log, "reading the data"), console.Task(terminal(cmd), o.Log, "evaluating")
			result, err := infer.Eval(cmd.Context(), o)
			switch {
			case err != nil:
				return err
			case asJSON:
				return json.NewEncoder(cmd.OutOrStdout()).Encode(result)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), result)
			return err
		},
	}
	addModelFlags(cmd, &o.Model, &o.Threads)
	flags := cmd.Flags()
	flags.StringVar(&o.Data, "data", "", "the file or folder to evaluate on, all of it")
	flags.IntVar(&o.Context, "context", 0, "tokens in a window (default: as the model was trained, or up to 512)")
	flags.Var(oneOf(withDefault(&pack, "on"), "on", "off"), "pack", "whether rows of text share windows")
	flags.StringVar(&o.Tokenizer, "tokenizer", "", "a tokenizer.json `file` to use instead of the model's")
	flags.StringVar(&o.Label, "label", "", "a table's label `column` (default: as the model was trained)")
	flags.BoolVar(&o.ByClass, "by-class", false, "add each class's recall, and the confusion matrix, to the JSON")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// addModelFlags adds the flags of every command that uses a trained model.
func addModelFlags(cmd *cobra.Command, model *string, threads *int) {
	cmd.Flags().StringVar(model, "model", "", "a run's model `folder`, or one from Hugging Face")
	cmd.Flags().IntVar(threads, "threads", 0, "threads to compute with (default: one for each core)")
}

func checkModelFlags(model string, threads int) error {
	const maxThreads = 1024
	switch {
	case model == "":
		return usagef("give --model a model's folder, such as runs/RUN/model")
	case threads < 0 || threads > maxThreads:
		return usagef("--threads is %d; give a number from 1 to %d, or leave it out", threads, maxThreads)
	}
	return nil
}
