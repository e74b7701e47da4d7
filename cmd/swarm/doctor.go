package main

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/internal/tool/doctor"
)

func doctorCommand() *cobra.Command {
	var (
		o                doctor.Options
		model            shapeFlags
		token            tokenFlags
		asJSON, insecure bool
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what this machine is, how swarm would use it, and what it is good for",
		Example: `  swarm doctor
  swarm doctor --model ./SmolLM2-360M --lora-rank 8          does this fit, and how fast?
  swarm doctor --coordinator pi1 --token-file join-token     test the link and the token`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if info, err := os.Stat(o.Root); o.Root != "" && (err != nil || !info.IsDir()) {
				return usagef("--root %q is not a folder; give one that holds a machine's proc and sys", o.Root)
			}
			if !(o.Speed > 0) || math.IsInf(o.Speed, 0) {
				return usagef("--speed is %v; give tokens a second, above 0", o.Speed)
			}
			if o.GPUWait < 0 || o.GPUWait > 5*time.Second {
				return usagef("--gpu-wait is %v; give up to 5s, or leave it out", o.GPUWait)
			}
			if model.given() {
				spec, err := model.spec()
				if err != nil {
					return err
				}
				o.Model = &spec
			}
			if o.Coordinator != "" && !insecure {
				o.Token, err = token.read()
				if err != nil {
					return err
				}
			}
			report := doctor.Examine(cmd.Context(), o)
			if err := writeReport(cmd.OutOrStdout(), report, asJSON); err != nil {
				return err
			}
			if report.Link != nil && !report.Link.OK {
				return errors.New(report.Link.Problem)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	flags.StringVar(&o.Root, "root", "", "examine the Linux machine whose proc and sys are under this `folder`")
	flags.Float64Var(&o.Speed, "speed", 10, "the generation speed wanted, in tokens a second")
	flags.DurationVar(&o.GPUWait, "gpu-wait", 0, "how long to wait for NVIDIA's driver, up to 5s (default: 400ms, or 5s if its device is there)")
	flags.StringVar(&o.Coordinator, "coordinator", "", "test the link to the coordinator at `HOST[:PORT]`")
	flags.BoolVar(&insecure, "insecure", false, "test a coordinator that runs with --insecure")
	token.add(cmd)
	model.add(cmd, "say whether this model fits, and how fast it runs: a preset or a folder")
	return cmd
}

// writeReport prints a report as text or as JSON.
func writeReport(w io.Writer, report interface{ WriteText(io.Writer) error }, asJSON bool) error {
	if !asJSON {
		return report.WriteText(w)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}
