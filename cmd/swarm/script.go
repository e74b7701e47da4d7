package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/internal/job/finetune"
	"github.com/swarm/swarm/internal/watch/shell"
)

func scriptCommand() *cobra.Command {
	var (
		s   finetune.Settings
		out string
	)
	cmd := &cobra.Command{
		Use:   "script --model DIR --data FILE --out FILE.py",
		Short: "Write a PyTorch script that fine-tunes any causal model from Hugging Face",
		Long: `Write a PyTorch script that fine-tunes any causal model from Hugging Face. It is for the models that
swarm's own engine does not run, such as Phi, GPT-2, LFM2 and OLMo. Give it to swarm local or swarm worker as --script.`,
		Example: `  swarm script --model microsoft/phi-2 --data chats.jsonl --lora-rank 8 --out phi.py
  swarm local --script phi.py --epochs 3 --global-batch 16 --lr 3e-4`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case s.Model == "" || s.Data == "" || out == "":
				return usagef("give --model the model to fine-tune, --data the file to train on, and --out the script to write")
			case s.Context < 0 || s.LoRARank < 0 || !(s.LoRAAlpha >= 0):
				return usagef("--context, --lora-rank and --lora-alpha must be above 0")
			case s.LoRARank == 0 && (s.LoRAAlpha != 0 || len(s.LoRATargets) > 0):
				return usagef("--lora-alpha and --lora-targets need --lora-rank; 8 is a good start")
			}
			for _, path := range []string{s.Data, s.EvalData} {
				if _, err := os.Stat(path); err != nil && path != "" {
					return err
				}
			}
			if err := s.Write(out); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. After training with it, this makes a folder that transformers loads:\n\n    %s\n\n",
				out, shell.Command("python", out, "runs/RUN/model", "tuned"))
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&s.Model, "model", "", "a model's `folder`, or its name on Hugging Face")
	flags.StringVar(&s.Data, "data", "", "the `file` to train on: chats, completions or text")
	flags.StringVar(&s.EvalData, "eval-data", "", "a `file` to evaluate on (default: a tenth of the data)")
	flags.IntVar(&s.Context, "context", 0, "the most tokens in a sample (default: 512)")
	flags.IntVar(&s.LoRARank, "lora-rank", 0, "train adapters of this rank with peft, and freeze the model")
	flags.Float64Var(&s.LoRAAlpha, "lora-alpha", 0, "the adapters' scale times their rank (default: twice the rank)")
	flags.StringSliceVar(&s.LoRATargets, "lora-targets", nil, "the `modules` to adapt (default: every linear layer)")
	flags.StringVar(&out, "out", "", "the Python `file` to write")
	return cmd
}
