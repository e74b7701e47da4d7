package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/internal/tool/infer"
)

func chatCommand() *cobra.Command {
	o := infer.ChatOptions{GenerateOptions: infer.GenerateOptions{Chat: true}}
	cmd := &cobra.Command{
		Use:   "chat --model DIR",
		Short: "Talk with a language model",
		Long: `Talk with a language model, through its own chat template. Each line of standard input is a message,
and so are several lines between """. /clear forgets the chat, and /bye or the end of the input ends it.`,
		Example: `  swarm chat --model runs/RUN/best
  swarm chat --model Qwen/Qwen3-0.6B --system "Answer in one line."
  swarm chat --model runs/RUN/best --temperature 0 < questions.txt`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := prepareSampling(cmd, &o.GenerateOptions); err != nil {
				return err
			}
			const maxContext = 1 << 17
			if o.Context < 0 || o.Context > maxContext {
				return usagef("--context is %d; give a number from 1 to %d, or leave it out", o.Context, maxContext)
			}
			if typing(cmd) {
				o.Cues = cmd.ErrOrStderr()
			}
			return unlessInterrupted(cmd, infer.Chat(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout(), o))
		},
	}
	addSamplingFlags(cmd, &o.GenerateOptions)
	flags := cmd.Flags()
	flags.StringVar(&o.System, "system", "", "a system message's `text`")
	flags.IntVar(&o.Tokens, "tokens", 2048, "the most tokens in an answer")
	flags.IntVar(&o.Context, "context", 0, fmt.Sprintf("the most tokens of the chat that the model sees (default: as it was trained, up to %d)", infer.DefaultChatContext))
	return cmd
}
