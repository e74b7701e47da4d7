package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/tool/infer"
	"github.com/swarm/swarm/internal/tool/local"
	"github.com/swarm/swarm/profile"
	"github.com/swarm/swarm/worker"
)

const maxLocalWorkers = 1024

type localFlags struct {
	jobFlags
	machine  worker.Config
	workers  int
	profiles []string
	builtIn  bool // It trains on the text inside the program.
}

func localCommand() *cobra.Command {
	var l localFlags
	cmd := &cobra.Command{
		Use:   "local",
		Short: "Run a coordinator and workers on this machine",
		Example: `  swarm local                                  a small Llama on built-in text, in under a minute
  swarm local --model llama-small --data book.txt --workers 2
  swarm local --data fashion-mnist/ --profiles rpi3,server --schedule profile
  swarm local --script model.py`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return l.run(cmd) },
	}
	l.add(cmd)
	f := cmd.Flags()
	f.IntVar(&l.workers, "workers", 0, "how many workers to start (default: 1, or 3 with no data)")
	f.StringSliceVar(&l.profiles, "profiles", nil, "start a worker that plays each of these `profiles`")
	addMachineFlags(cmd, &l.machine)
	f.StringVar(&l.HTTP, "http", "127.0.0.1:0", "the dashboard's `address`; empty for none")
	return cmd
}

func (l *localFlags) run(cmd *cobra.Command) error {
	if l.machine.Script != "" {
		l.Model = cmp.Or(l.Model, "torch")
	} else if l.Model == "torch" {
		return usagef("--model torch needs a --script that defines it")
	}
	l.builtIn = l.demo || l.Data == "" && l.Model != "torch"
	if l.demo && !cmd.Flags().Changed("compress") {
		l.Compress = "lowbit" // on loopback, auto would see no reason to compress
	}
	run, err := l.config(cmd)
	if err != nil {
		return err
	}
	if l.builtIn && !l.demo {
		local.FirstRun(&run)
	}
	workers, err := l.workerFlags(cmd)
	if err != nil {
		return err
	}
	run.Gossip, run.Discovery = "off", "off" // Nothing on one machine needs finding.
	run.StartAnew = true                     // No workers outlive an earlier run.
	run.Listening = func(i coordinator.Invitation) { showRun(cmd.OutOrStdout(), i) }
	summary, err := local.Run(cmd.Context(), local.Config{Run: run, Workers: workers, Env: withoutSettings(os.Environ()), Stderr: cmd.ErrOrStderr()})
	if err != nil || !l.builtIn || summary.State != "finished" {
		return err
	}

	out, model := cmd.OutOrStdout(), filepath.Join(summary.Out, rundir.Model)
	fmt.Fprint(out, "It has read some of swarm's source, and writes:\n\n")
	err = infer.Generate(cmd.Context(), out, infer.GenerateOptions{Model: model, Prompt: local.DemoPrompt, Tokens: 300, Temperature: 0.8, TopP: 0.95, Terminal: true, Log: run.Log})
	fmt.Fprint(out, "\nTo train on a text of your own: swarm local --data FILE --duration 5m\n")
	return err
}

// workerFlags returns each worker's command line.
func (l *localFlags) workerFlags(cmd *cobra.Command) (workers [][]string, err error) {
	if l.workers != 0 && l.profiles != nil {
		return nil, usagef("--workers and --profiles both say how many workers to start; give one of them")
	}
	var players []local.Player
	if l.builtIn && l.workers == 0 && l.profiles == nil {
		players = local.Players
	}
	n := cmp.Or(l.workers, len(l.profiles), len(players), 1)
	if n < 1 || n > maxLocalWorkers {
		return nil, usagef("--workers is %d; it must be from 1 to %d", n, maxLocalWorkers)
	}
	if l.machine.Threads < 0 || l.machine.BatchSize < 0 {
		return nil, usagef("--threads and --batch-size must be above 0")
	}

	// The coordinator's log tells of the workers, so theirs has only what is wrong.
	shared := []string{"--log-level=error", "--log-format=" + cmd.Flag("log-format").Value.String(), "--threads=" + strconv.Itoa(max(1, runtime.GOMAXPROCS(0)/n))}
	for _, name := range machineFlags {
		if f := cmd.Flag(name); f.Changed {
			shared = append(shared, "--"+name+"="+f.Value.String())
		}
	}
	for i := range n {
		own := []string{fmt.Sprintf("--name=worker-%d", i+1)}
		if players != nil {
			own = []string{"--name=" + players[i].Name, "--profile=" + players[i].Profile, fmt.Sprint("--slowdown=", players[i].Slowdown)}
		} else if l.profiles != nil {
			p, err := profile.Parse(l.profiles[i])
			if err != nil {
				return nil, usagef("--profiles: %w", err)
			}
			own = append(own, "--profile="+p.String())
		}
		workers = append(workers, slices.Concat(shared, own))
	}
	return workers, nil
}

// withoutSettings drops the variables that would set a worker's flags: they were
// meant for this command.
func withoutSettings(env []string) []string {
	settings := append(flagNames(workerCommand()), "config", "log-level", "log-format")
	return slices.DeleteFunc(env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.ContainsFunc(settings, func(flag string) bool { return name == variable(flag) })
	})
}
