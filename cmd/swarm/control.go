package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/internal/watch/dashboard"
	"github.com/swarm/swarm/internal/watch/status"
)

// remoteFlags say which coordinator a command talks to.
type remoteFlags struct {
	address string
	token   tokenFlags
}

func (r *remoteFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&r.address, "http", "127.0.0.1:7101", "the coordinator's HTTP `address`, or the dashboard's link")
	r.token.add(cmd)
}

func (r *remoteFlags) client() (client *dashboard.Client, hasToken bool, err error) {
	token, err := r.token.read()
	if err != nil {
		return nil, false, err
	}
	client, err = dashboard.NewClient(r.address, token)
	if err != nil {
		return nil, false, usagef("--http: %w", err)
	}
	return client, token != "", nil
}

// controller returns a client that has the token, which the named command needs.
func (r *remoteFlags) controller(command string) (*dashboard.Client, error) {
	client, hasToken, err := r.client()
	if err == nil && !hasToken {
		err = usagef("%s needs --token or --token-file; the token is in the file join-token of the run's folder", command)
	}
	return client, err
}

// explain adds the remedy to a client's error.
func explain(err error) error {
	switch {
	case errors.Is(err, dashboard.ErrUnreachable):
		return fmt.Errorf("%w; give --http the dashboard's address, as the coordinator printed it", err)
	case errors.Is(err, dashboard.ErrRefused):
		return fmt.Errorf("%w (--token or --token-file)", err)
	}
	return err
}

func pauseCommand() *cobra.Command {
	return controlCommand(status.Pause, "Free the workers until the run is resumed; they stay connected",
		func(run *status.Run) string { return fmt.Sprintf("Paused at step %d.", run.Step) })
}

func resumeCommand() *cobra.Command {
	return controlCommand(status.Resume, "Carry on with a paused run",
		func(run *status.Run) string { return fmt.Sprintf("Resumed at step %d.", run.Step) })
}

func checkpointCommand() *cobra.Command {
	return controlCommand(status.Checkpoint, "Save a checkpoint now",
		func(run *status.Run) string { return fmt.Sprintf("Saved step %d in %s.", run.CheckpointStep, run.Out) })
}

func stopCommand() *cobra.Command {
	return controlCommand(status.Stop, "End a run early, saving its model and a checkpoint",
		func(run *status.Run) string {
			return fmt.Sprintf("Stopping at step %d; the model goes to %s.", run.Step, run.Out)
		})
}

func controlCommand(command status.Command, short string, outcome func(*status.Run) string) *cobra.Command {
	var remote remoteFlags
	cmd := &cobra.Command{
		Use:   string(command),
		Short: short,
		Example: fmt.Sprintf(`  swarm %s --token-file runs/RUN/join-token
  swarm %[1]s --http pi1:7101 --token TOKEN`, command),
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := remote.controller(string(command))
			if err != nil {
				return err
			}
			run, err := client.Control(cmd.Context(), command)
			if err != nil {
				return explain(err)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), status.Printable(outcome(run)))
			return err
		},
	}
	remote.add(cmd)
	return cmd
}
