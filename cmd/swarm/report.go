package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/internal/tool/report"
)

func reportCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:     "report RUN...",
		Short:   "Compare runs on one page, which opens without a server",
		Example: `  swarm report runs/one-pi runs/four-pis --out compare.html`,
		Args:    cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, folders []string) error {
			if len(folders) == 0 || len(folders) > report.MaxRuns {
				return usagef("give the folders of 1 to %d runs", report.MaxRuns)
			}
			if err := report.Write(out, folders); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s.\n", out)
			return err
		},
	}
	cmd.Flags().StringVar(&out, "out", "comparison.html", "the `file` to write")
	return cmd
}
