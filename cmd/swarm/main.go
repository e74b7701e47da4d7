// Swarm trains one neural network on whatever machines you have.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/worker"
)

// Exit statuses.
const (
	exitFailure = 1
	exitUsage   = 2
)

const gcPercent = 20

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean end; the second is left to kill.
	context.AfterFunc(ctx, stop)
	// The heap is mostly a model's few long-lived arrays, which cost nothing to
	// mark. Go's default would let garbage grow as large as they are.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	collectWithinUlimits()
	os.Exit(execute(ctx, rootCommand()))
}

// execute runs the command line and returns the exit status.
func execute(ctx context.Context, root *cobra.Command) int {
	// Whatever fails before a command's own code starts is wrong usage.
	started := false
	for _, cmd := range root.Commands() {
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				started = true
				return run(cmd, args)
			}
		}
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	wrongUsage := !started || errors.As(err, new(usageError)) || errors.Is(err, coordinator.ErrConfig) || errors.Is(err, worker.ErrConfig)
	switch {
	case jsonLogs(cmd):
		log := logger(cmd)
		log.Error().Msg(err.Error())
	case wrongUsage:
		fmt.Fprintf(cmd.ErrOrStderr(), "swarm: %v\nRun '%s --help' for usage.\n", err, cmd.CommandPath())
	default:
		fmt.Fprintf(cmd.ErrOrStderr(), "swarm: %v\n", err)
	}
	if wrongUsage {
		return exitUsage
	}
	return exitFailure
}

// usageError marks an error as the command line's fault.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
