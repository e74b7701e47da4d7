package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/internal/compute/torch"
	"github.com/swarm/swarm/internal/transport/discovery"
	"github.com/swarm/swarm/internal/watch/status"
	"github.com/swarm/swarm/profile"
	"github.com/swarm/swarm/worker"
)

func workerCommand() *cobra.Command {
	var (
		c        worker.Config
		token    tokenFlags
		lifeline bool
		linkFD   int
	)
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Lend this machine to a run",
		Example: `  swarm worker                     find a coordinator, and ask to join
  swarm worker --token TOKEN       find the coordinator that printed the token
  swarm worker --coordinator 192.168.1.20 --token TOKEN
  swarm worker --coordinator lab-1 --token-file /etc/swarm/join-token --stay
  swarm worker --coordinator lab-1 --token TOKEN --script model.py`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseZero(cmd, "threads", "batch-size", "max-memory"); err != nil {
				return err
			}
			c.Token, c.TokenFile, c.Log = token.token, token.file, logger(cmd)
			if linkFD > 0 {
				conn, err := inheritedLink(linkFD)
				if err != nil {
					return err
				}
				defer conn.Close()
				c.PrivateLink = conn
			}
			if lifeline {
				return runLocalWorker(cmd.Context(), c, cmd.InOrStdin())
			}
			return worker.Run(cmd.Context(), c)
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&c.Coordinator, "coordinator", "", "its `HOST[:PORT]` (default: found on the network)")
	token.add(cmd)
	f.StringVar(&c.CoordinatorKey, "coordinator-key", "", "without a token, ask only the coordinator that printed this `key`")
	f.Var(oneOf(withDefault(&c.Discovery, discovery.On), discovery.On, discovery.Off), "discovery", "look for the coordinator by DNS-SD when it has no address, or has moved")
	f.StringVar(&c.StateDir, "state-dir", "", "the `folder` for this machine's key and approvals (default: swarm in the user's configuration folder)")
	f.BoolVar(&c.Insecure, "insecure", false, "join with no token and no TLS")
	f.StringVar(&c.Name, "name", "", "this worker's name (default: the host's)")
	f.StringVar(&c.Profile, "profile", "", "play another profile: "+strings.Join(profileNames(), ", "))
	f.StringVar(&c.Data, "data", "", "this machine's copy of the job's data, so that only sample numbers are sent")
	f.StringVar(&c.EvalData, "eval-data", "", "its copy of the job's --eval-data")
	f.StringVar(&c.Tokenizer, "tokenizer", "", "its copy of the job's tokenizer, for --data")
	addMachineFlags(cmd, &c)
	f.BoolVar(&c.Stay, "stay", false, "when a run ends, wait for the next")
	f.DurationVar(&c.GiveUpAfter, "give-up-after", 0, "fail after this long without a coordinator (default: wait for ever)")
	f.StringVar(&c.Gossip, "gossip", "", "where to gossip: :PORT, IP:PORT or off (default: a free port)")
	f.BoolVar(&lifeline, "lifeline", false, "leave when standard input closes")
	_ = f.MarkHidden("lifeline") // it is how swarm local holds its workers
	f.IntVar(&linkFD, "link-fd", 0, "the descriptor of a private link to the coordinator")
	_ = f.MarkHidden("link-fd") // swarm local gives its workers one
	return cmd
}

// inheritedLink takes over a descriptor, so that no child of this process inherits it in turn.
func inheritedLink(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), "link")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, fmt.Errorf("cannot use --link-fd %d: %w", fd, err)
	}
	return conn, nil
}

// machineFlags are the worker's flags that swarm local passes on.
var machineFlags = []string{"threads", "batch-size", "max-memory", "sample-cache", "quantize-base", "engine", "device", "script", "python", "cache-dir"}

func addMachineFlags(cmd *cobra.Command, c *worker.Config) {
	f := cmd.Flags()
	f.IntVar(&c.Threads, "threads", 0, "a worker's training threads (default: what is safe on this machine; swarm local shares out all its cores)")
	f.IntVar(&c.BatchSize, "batch-size", 0, "samples in one forward pass (default: the profile's)")
	f.Var((*byteSize)(&c.MaxMemory), "max-memory", "a worker's memory budget, on a GPU too, such as 512MiB (default: 70% of what is free)")
	f.Var((*cacheSize)(&c.SampleCache), "sample-cache", "the most of that budget in which to keep samples for later epochs; 0 keeps none (default: 256MiB)")
	f.Var(oneOf(withDefault(&c.QuantizeBase, "auto"), "auto", "on", "off"), "quantize-base", "hold frozen weights in 8 bits; auto does if they do not fit otherwise")
	f.Var(oneOf(withDefault(&c.Engine, "auto"), "auto", "native", "torch"), "engine", "auto takes torch where there are a GPU and PyTorch")
	f.Var(oneOf(withDefault(&c.Device, "auto"), "auto", "cpu", "cuda", "mps"), "device", "auto takes every GPU that has room")
	f.StringVar(&c.Script, "script", "", "a Python `file` with build_model, build_dataset and loss")
	f.StringVar(&c.Python, "python", "", "the interpreter that has PyTorch (default: python3)")
	f.StringVar(&c.CacheDir, "cache-dir", "", "the `folder` for frozen weights, which otherwise stay in memory (default: swarm in the user's cache)")
}

// runLocalWorker runs one of swarm local's workers, until lifeline closes. It
// shares a terminal with the others and with the coordinator.
func runLocalWorker(ctx context.Context, c worker.Config, lifeline io.Reader) error {
	// Ctrl-C reaches the whole group, and the coordinator decides what follows.
	signal.Ignore(os.Interrupt)
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, lifeline)
	}()
	c.Log = c.Log.With().Str("worker", c.Name).Logger()
	err := worker.Run(ctx, c)
	if script, ok := errors.AsType[*torch.ScriptError](err); ok { // the coordinator prints the traceback
		return fmt.Errorf("the script failed on %s: %s", c.Name, status.LastLine(script.Traceback))
	}
	return err
}

func profileNames() (names []string) {
	for p := range profile.Unknown + 1 {
		names = append(names, p.String())
	}
	return names
}
