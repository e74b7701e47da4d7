package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/internal/watch/dashboard"
	"github.com/swarm/swarm/internal/watch/status"
)

func approveCommand() *cobra.Command {
	var (
		remote remoteFlags
		remove []string
		all    bool
	)
	cmd := &cobra.Command{
		Use:   "approve [CODE...]",
		Short: "List the machines that ask to join, let them in, or remove one",
		Example: `  swarm approve --token-file runs/RUN/join-token                  list them
  swarm approve 1234-5678 --token-file runs/RUN/join-token        let in the one that shows this code
  swarm approve --remove raspberrypi-2 --token-file runs/RUN/join-token`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, codes []string) error {
			client, err := remote.controller("approve")
			if err != nil {
				return err
			}
			access, err := client.Access(cmd.Context())
			if err != nil {
				return explain(err)
			}
			if all && len(codes) > 0 {
				return usagef("give codes or --all, not both")
			} else if all {
				for _, r := range access.Asking {
					codes = append(codes, r.Code)
				}
			}
			if len(codes)+len(remove) > 0 {
				return changeAccess(cmd.Context(), cmd.OutOrStdout(), client, codes, remove)
			}
			return showAccess(cmd.OutOrStdout(), access)
		},
	}
	remote.add(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "let in every machine that asks now, comparing no code; for a network that you trust")
	cmd.Flags().StringArrayVar(&remove, "remove", nil, "take back the approval of the worker with this `name` or key")
	return cmd
}

// changeAccess goes on after a wrong code, so that one slip does not hold up a classroom.
func changeAccess(ctx context.Context, w io.Writer, client *dashboard.Client, codes, remove []string) error {
	var failures []error
	for _, code := range codes {
		if r, err := client.Approve(ctx, code); err != nil {
			failures = append(failures, err)
		} else {
			fmt.Fprintf(w, "Approved %s at %s.\n", status.Label(r.Name), status.Label(r.Address))
		}
	}
	for _, worker := range remove {
		if a, err := client.Remove(ctx, worker); err != nil {
			failures = append(failures, err)
		} else {
			fmt.Fprintf(w, "Removed %s.\n", status.Label(a.Name))
		}
	}
	return errors.Join(failures...)
}

func showAccess(out io.Writer, access status.Access) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(a, b, c string) {
		fmt.Fprintf(w, "%s\t%s\t%s\n", status.Label(a), status.Label(b), status.Label(c))
	}
	if len(access.Asking) == 0 {
		fmt.Fprintln(w, "No machine is asking to join.")
	} else {
		row("CODE", "ADDRESS", "NAME")
		for _, r := range access.Asking {
			row(r.FullCode(), r.Address, r.Name)
		}
		fmt.Fprintln(w, "\nCompare a code with the one that the machine shows, and add it to this command.")
	}
	if len(access.Approved) > 0 {
		fmt.Fprintln(w)
		row("APPROVED KEY", "CONNECTED", "NAME")
	}
	for _, a := range access.Approved {
		connected := "no"
		if a.Connected {
			connected = "yes"
		}
		row(a.Key, connected, a.Name)
	}
	return w.Flush()
}
