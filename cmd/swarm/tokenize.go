package main

import (
	"bufio"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/internal/data/tokenizer"
	"github.com/swarm/swarm/internal/store/modeldir"
)

func tokenizeCommand() *cobra.Command {
	var model string
	cmd := &cobra.Command{
		Use:     "tokenize",
		Short:   "Print the token ids of standard input",
		Long:    "Print the token ids of standard input, separated by spaces, with no special tokens added.",
		Example: `  swarm tokenize --model SmolLM2-135M < book.txt | wc -w`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if model == "" {
				return usagef("--model is needed: a model's folder, or a tokenizer.json")
			}
			tok, err := tokenizer.Load(modeldir.Inside(model))
			if err != nil {
				return err
			}
			out := bufio.NewWriter(cmd.OutOrStdout())
			separator := ""
			err = tok.EncodeReader(cmd.InOrStdin(), func(ids []int32) error {
				for _, id := range ids {
					if _, err := out.Write(strconv.AppendInt(append(out.AvailableBuffer(), separator...), int64(id), 10)); err != nil {
						return err
					}
					separator = " "
				}
				return cmd.Context().Err()
			})
			if err != nil {
				return fmt.Errorf("tokenizing standard input: %w", err)
			}
			return errors.Join(out.WriteByte('\n'), out.Flush())
		},
	}
	cmd.Flags().StringVar(&model, "model", "", "a model's `folder`, or a tokenizer.json")
	return cmd
}
