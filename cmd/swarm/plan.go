package main

import (
	"errors"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/internal/tool/plan"
)

type planFlags struct {
	jobFlags
	profiles []string
	remote   remoteFlags
	link     string
	asJSON   bool
}

func planCommand() *cobra.Command {
	var p planFlags
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Say before a run whether it fits, how long it takes, and which machines help",
		Example: `  swarm plan --data book.txt                                      on this machine, measured
  swarm plan --data book.txt --duration 1h --profiles 8xrpi4,laptop --link 20mbit
  swarm plan --model llama-medium --profiles 2xthis,rpi4:link=1mbit
  swarm plan --model llama-medium --http pi1 --token-file join-token    on a live run's workers`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o, err := p.options(cmd)
			if err != nil {
				return err
			}
			if os.Getenv("GOGC") == "" { // Unlike a run, a simulation makes much garbage on a small heap.
				defer debug.SetGCPercent(debug.SetGCPercent(200))
			}
			report, err := plan.Make(cmd.Context(), o)
			if errors.As(err, new(plan.OptionError)) {
				return usageError{err}
			} else if err != nil {
				return err
			}
			return writeReport(cmd.OutOrStdout(), report, p.asJSON)
		},
	}
	p.add(cmd)
	f := cmd.Flags()
	f.StringSliceVar(&p.profiles, "profiles", nil, "the `workers`, each as [COUNTx]PROFILE[:KEY=VALUE]...; the profile this is this machine, "+
		"and the keys are cores, speed, gflops, memory and link (default: this machine)")
	f.StringVar(&p.remote.address, "http", "", "take the workers of the coordinator at this HTTP `address`, or dashboard's link")
	p.remote.token.add(cmd)
	f.StringVar(&p.link, "link", "", "the `rate` of the link that all workers share, each way, such as 20mbit (default: 1gbit, or as a live run has measured)")
	f.IntVar(&p.MinWorkers, "min-workers", 0, "workers to wait for before the first step (default: all)")
	f.BoolVar(&p.asJSON, "json", false, "print JSON")
	_ = f.SetAnnotation("profiles", alternativeTo, []string{"http"})
	_ = f.SetAnnotation("http", alternativeTo, []string{"profiles"})
	return cmd
}

// options returns what the flags ask about. It reaches the coordinator that they name, if any.
func (p *planFlags) options(cmd *cobra.Command) (o plan.Options, err error) {
	o.Job, err = p.config(cmd)
	if err != nil {
		return o, err
	}
	if p.link != "" {
		o.Link, err = plan.ParseLink(p.link)
		if err != nil {
			return o, usagef("--link: %w", err)
		}
	}
	for _, text := range p.profiles {
		group, err := plan.ParseGroup(text)
		if err != nil {
			return o, usagef("--profiles: %w", err)
		}
		o.Groups = append(o.Groups, group)
	}
	if p.remote.address == "" {
		return o, nil
	}
	if len(o.Groups) > 0 {
		return o, usagef("--profiles and --http both say what the fleet is; give one of them")
	}
	client, _, err := p.remote.client()
	if err != nil {
		return o, err
	}
	o.Live, err = client.Status(cmd.Context())
	return o, explain(err)
}
