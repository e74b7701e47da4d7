package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/internal/watch/console"
	"github.com/swarm/swarm/internal/watch/dashboard"
	"github.com/swarm/swarm/internal/watch/status"
)

func statusCommand() *cobra.Command {
	var (
		remote               remoteFlags
		asJSON, lines, watch bool
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a run's progress, its workers and what limits it",
		Example: `  swarm status                                  the run on this machine
  swarm status --watch --http pi1 --token-file join-token
  swarm status --json | jq .limit`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asJSON && lines {
				return usagef("choose one of --json and --lines")
			}
			client, _, err := remote.client()
			if err != nil {
				return err
			}
			ctx, out := cmd.Context(), cmd.OutOrStdout()
			show := statusPrinter(out, asJSON, lines, watch)
			switch {
			case watch:
				return explain(follow(cmd, client, show))
			case lines:
				text, err := client.Lines(ctx)
				if err != nil {
					return explain(err)
				}
				return printLines(out, text)
			}
			run, err := client.Status(ctx)
			if err != nil {
				return explain(err)
			}
			return show(run)
		},
	}
	remote.add(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print what /api/status gives")
	cmd.Flags().BoolVar(&lines, "lines", false, "print telemetry lines: HWINFO, TIERS, EMAP and HITS")
	cmd.Flags().BoolVar(&watch, "watch", false, "print again as the run changes, until it ends")
	return cmd
}

func statusPrinter(out io.Writer, asJSON, lines, watch bool) func(*status.Run) error {
	var telemetry status.Telemetry
	return func(run *status.Run) (err error) {
		switch {
		case asJSON:
			var encoded []byte
			encoded, err = dashboard.Encode(run)
			if err == nil {
				_, err = fmt.Fprintf(out, "%s\n", encoded)
			}
		case lines:
			err = printLines(out, telemetry.Lines(run))
		case watch && isTerminal(out):
			err = console.Redraw(out.(*os.File), console.Table(run))
		case watch:
			_, err = fmt.Fprintln(out, console.Table(run))
		default:
			_, err = fmt.Fprint(out, console.Table(run))
		}
		return err
	}
}

func printLines(out io.Writer, text string) error {
	for line := range strings.Lines(text) {
		if _, err := fmt.Fprintln(out, status.Printable(strings.TrimSuffix(line, "\n"))); err != nil {
			return err
		}
	}
	return nil
}

// follow watches a run to its end. Once it has seen the run, it waits out a
// coordinator's restart as workers do.
func follow(cmd *cobra.Command, client *dashboard.Client, show func(*status.Run) error) error {
	ctx, log := cmd.Context(), logger(cmd)
	for first := true; ; first = false {
		seen := false
		err := client.Watch(ctx, func(run *status.Run) error {
			seen = true
			return show(run)
		})
		switch {
		case ctx.Err() != nil:
			return nil
		case !errors.Is(err, dashboard.ErrUnreachable), first && !seen:
			return err
		case seen:
			log.Warn().Msg("lost the coordinator; waiting for it to return")
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}
