package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addCompletion teaches shells the words that flags take, and gives the commands
// that cobra adds examples, and an error for a word that they do not know.
func addCompletion(root *cobra.Command) {
	for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if c, ok := f.Value.(choice); ok {
				// This fails only where a command has its own completion, which stays.
				_ = cmd.RegisterFlagCompletionFunc(f.Name, cobra.FixedCompletions(c.words, cobra.ShellCompDirectiveNoFileComp))
			}
		})
	}

	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Example = "  swarm help coordinator"
	help.Args = func(_ *cobra.Command, topic []string) error {
		_, _, err := root.Find(topic)
		return err
	}

	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() } // or its Args go unchecked
	examples := map[string]string{
		"bash":       "  source <(swarm completion bash)",
		"fish":       "  swarm completion fish | source",
		"powershell": "  swarm completion powershell | Out-String | Invoke-Expression",
		"zsh":        "  source <(swarm completion zsh)",
	}
	completion.Example = examples["bash"] + "\n" + examples["zsh"]
	for _, shell := range completion.Commands() {
		shell.Example = examples[shell.Name()]
	}
}
