package main

import "github.com/spf13/cobra"

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "swarm",
		Short: "Train one neural network on whatever machines you have",
		Example: `  swarm local                                   see the whole thing on this machine
  swarm coordinator --data book.txt             start a run; it prints the command for workers
  swarm generate --model runs/RUN/model --prompt "Once"
  swarm local --model Qwen/Qwen3-0.6B --data chats.jsonl --lora-rank 8    fine-tune; then swarm chat, and swarm export`,
		Version:       thisBuild().String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	addLogFlags(root)
	root.AddCommand(
		localCommand(),
		coordinatorCommand(),
		workerCommand(),
		planCommand(),
		membersCommand(),
		evalCommand(),
		generateCommand(),
		chatCommand(),
		exportCommand(),
		predictCommand(),
		statusCommand(),
		approveCommand(),
		reportCommand(),
		pauseCommand(),
		resumeCommand(),
		checkpointCommand(),
		stopCommand(),
		doctorCommand(),
		profileCommand(),
		tokenizeCommand(),
		scriptCommand(),
		versionCommand(),
	)
	addConfig(root)
	addCompletion(root)
	root.SetVersionTemplate("swarm {{.Version}}\n")
	return root
}
