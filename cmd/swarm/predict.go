package main

import (
	"github.com/spf13/cobra"

	"github.com/swarm/swarm/internal/tool/infer"
	"github.com/swarm/swarm/internal/watch/console"
)

func predictCommand() *cobra.Command {
	var o infer.PredictOptions
	cmd := &cobra.Command{
		Use:   "predict --model DIR --data PATH [PICTURE...]",
		Short: "Predict the label of each row of a table, or of each picture, and print CSV",
		Example: `  swarm predict --model runs/RUN/model --data new.csv > predictions.csv
  swarm predict --model runs/RUN/model --data photos/
  swarm predict --model runs/RUN/model a.jpg b.png`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if err := checkModelFlags(o.Model, o.Threads); err != nil {
				return err
			}
			if o.Data == "" && len(paths) > 0 {
				o.Data, paths = paths[0], paths[1:]
			}
			if o.Data == "" {
				return usagef("give --data the CSV or IDX file to classify, or a picture or a folder of them")
			}
			o.More = paths
			o.Log = logger(cmd)
			o.Reading = console.Task(terminal(cmd), o.Log, "reading the data")
			return infer.Predict(cmd.Context(), cmd.OutOrStdout(), o)
		},
	}
	addModelFlags(cmd, &o.Model, &o.Threads)
	flags := cmd.Flags()
	flags.StringVar(&o.Data, "data", "", "the file or folder to classify, with or without labels")
	flags.StringVar(&o.Label, "label", "", "a `column` of classes to leave out (default: as the model was trained)")
	flags.BoolVar(&o.Probabilities, "probabilities", false, "add a column with each class's probability")
	return cmd
}
