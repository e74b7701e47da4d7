package main

import (
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/store/rundir"
	"github.com/swarm/swarm/internal/transport/discovery"
)

func coordinatorCommand() *cobra.Command {
	var j jobFlags
	cmd := &cobra.Command{
		Use:   "coordinator",
		Short: "Start a run, and print the command that joins a machine to it",
		Example: `  swarm coordinator --model llama-small --data book.txt
  swarm coordinator --data fashion-mnist/ --min-workers 3 --out runs/fashion
  swarm coordinator --model SmolLM2-135M/ --data chats.jsonl --lora-rank 8
  swarm coordinator --data book.txt --identity identity --follow 192.168.1.20:7100`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := j.config(cmd)
			if err != nil {
				return err
			}
			c.Listening = func(i coordinator.Invitation) { invite(cmd.OutOrStdout(), i, c) }
			_, err = coordinator.Run(cmd.Context(), c)
			return err
		},
	}
	j.add(cmd)
	f := cmd.Flags()
	f.StringVar(&j.Listen, "listen", ":7100", "the `address` that workers dial")
	f.StringVar(&j.HTTP, "http", "127.0.0.1:7101", "the dashboard's `address`; empty for none")
	f.IntVar(&j.MinWorkers, "min-workers", 1, "workers to wait for before the first step")
	f.IntVar(&j.MaxWorkers, "max-workers", 1024, "workers past this are refused")
	f.BoolVar(&j.Insecure, "insecure", false, "take workers with no token and no TLS, version 1 workers among them")
	f.StringVar(&j.Identity, "identity", "", "a `file` that keeps one join token across runs; made if missing")
	f.StringVar(&j.WriteToken, "write-token", "", "a `file` that gets a copy of the join token, for workers that should not see the run's folder")
	f.StringVar(&j.Follow, "follow", "", "keep up with the coordinator at this `HOST[:PORT]`, and take over if it is lost; needs its job flags and --identity")
	f.Var(oneOf(withDefault(&j.Discovery, discovery.On), discovery.On, discovery.Off), "discovery", "announce this coordinator by DNS-SD, on the networks that --listen covers")
	f.StringVar(&j.Gossip, "gossip", "", "where to gossip: :PORT, IP:PORT or off (default: a free port)")
	f.StringSliceVar(&j.Join, "join", nil, "a worker's gossip `address`, so that a fleet finds this coordinator at a new one")
	f.DurationVar(&j.HeartbeatTimeout, "heartbeat-timeout", 30*time.Second, "silence after which a link is dropped; rounds never wait for it")
	return cmd
}

func invite(w io.Writer, i coordinator.Invitation, c coordinator.Config) {
	access := "--token " + i.Token
	if c.Insecure {
		access = "--insecure"
	}
	if c.Model == "torch" {
		access += " --script YOUR_SCRIPT.py"
	}
	fmt.Fprintf(w, "Run this on each machine that should train:\n\n  swarm worker --coordinator %s %s\n\n", i.Addresses[0], access)
	if len(i.Addresses) > 1 {
		fmt.Fprintf(w, "This machine is also at %s.\n", strings.Join(i.Addresses[1:], ", "))
	}
	if i.Discoverable && len(i.Links) > 0 && !c.Insecure && c.Follow == "" {
		fmt.Fprintf(w, "On this network the address can be left out. Plain \"swarm worker\" works too: it asks to join, and you let it in with\n\n  swarm approve CODE%s --token-file %s\n\n",
			httpFlag(i), filepath.Join(i.Out, rundir.JoinToken))
		if c.Identity == "" {
			fmt.Fprintln(w, "Approvals last for this run only, unless the coordinator is given --identity FILE.")
		}
		fmt.Fprintf(w, "This coordinator's key, for a worker's --coordinator-key, is %s.\n", i.Key)
	}
	showRun(w, i)
}

// httpFlag returns what a command on this machine needs to reach the dashboard, if that is not the default.
func httpFlag(i coordinator.Invitation) string {
	link, err := url.Parse(i.Links[0])
	if err != nil || link.Host == "127.0.0.1:7101" || link.Host == "localhost:7101" {
		return ""
	}
	return " --http " + link.Host
}

func showRun(w io.Writer, i coordinator.Invitation) {
	fmt.Fprintf(w, "The run's folder is %s.\n", i.Out)
	if len(i.Links) > 0 {
		fmt.Fprintf(w, "Dashboard: %s\n", strings.Join(i.Links, " or "))
	}
}
