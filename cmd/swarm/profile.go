package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/compute/kernel"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/tool/stepprofile"
)

type profileFlags struct {
	stepprofile.Options
	model                        shapeFlags
	engine, codec, baseline, svg string
	asJSON                       bool
}

func profileCommand() *cobra.Command {
	var f profileFlags
	cmd := &cobra.Command{
		Use:   "profile",
		Short: "Time training or generation by operation, against this machine's peaks",
		Example: `  swarm profile --json > before.json
  swarm profile --baseline before.json --svg roofline.svg
  swarm profile --model ./SmolLM2-135M --generate --baseline ollama.txt
  swarm profile --model llama-medium --engine torch --device cuda --global-batch 64`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o, err := f.options()
			if err != nil {
				return err
			}
			o.Log = logger(cmd)
			report, err := stepprofile.Run(cmd.Context(), o)
			if err != nil {
				return err
			}
			if err := writeReport(cmd.OutOrStdout(), report, f.asJSON); err != nil || f.svg == "" {
				return err
			}
			if err := atomicfile.Write(f.svg, 0o644, report.WriteSVG); err != nil {
				return fmt.Errorf("writing --svg %s: %w", f.svg, err)
			}
			return nil
		},
	}
	f.model.add(cmd, "a preset or a model's folder (default: llama-small)")
	flags := cmd.Flags()
	flags.BoolVar(&f.asJSON, "json", false, "print JSON, which can be a later --baseline")
	flags.StringVar(&f.svg, "svg", "", "draw the roofline in this `file`")
	flags.StringVar(&f.baseline, "baseline", "", "grade against a `file` (an earlier --json, JSON with samples_per_second, or ollama's --verbose output) or a bare figure")
	flags.DurationVar(&f.Time, "time", 3*time.Second, "how long to keep timing, after a warm-up")
	flags.IntVar(&f.Threads, "threads", 0, "threads to compute on (default: what a worker would use)")
	flags.IntVar(&f.GlobalBatch, "global-batch", 0, "samples in a step (default: 2048 tokens' worth, or 512 rows)")
	flags.IntVar(&f.Batch, "batch-size", 0, "samples in a forward pass (default: the profile's)")
	flags.Var(oneOf(withDefault(&f.codec, "auto"), codecNames...), "compress", "the codec to time; auto is lowbit")
	flags.Var(oneOf(withDefault(&f.engine, "auto"), "auto", "native", "torch"), "engine", "what computes gradients; auto is native unless --device is a GPU")
	flags.Var(oneOf(withDefault(&f.Device, "auto"), "auto", "cpu", "cuda", "mps"), "device", "where PyTorch computes")
	flags.StringVar(&f.Python, "python", "", "the interpreter that has PyTorch")
	flags.BoolVar(&f.Generate, "generate", false, "time generation instead of training")
	flags.IntVar(&f.PromptTokens, "prompt-tokens", 32, "tokens in the prompt, under --generate")
	flags.IntVar(&f.Tokens, "tokens", 32, "tokens in the answer, under --generate")
	return cmd
}

func (f *profileFlags) options() (o stepprofile.Options, err error) {
	const maxTokens, maxSamples = 1 << 16, 1 << 20
	for _, n := range []struct {
		flag               string
		value, least, most int
	}{
		{"threads", f.Threads, 0, kernel.MaxThreads},
		{"global-batch", f.GlobalBatch, 0, maxSamples},
		{"batch-size", f.Batch, 0, maxSamples},
		{"prompt-tokens", f.PromptTokens, 1, maxTokens},
		{"tokens", f.Tokens, 1, maxTokens},
	} {
		if n.value < n.least || n.value > n.most {
			return o, usagef("--%s is %d; give 1 to %d, or leave it out", n.flag, n.value, n.most)
		}
	}
	o = f.Options
	gpu := f.Device == "cuda" || f.Device == "mps"
	o.Torch = f.engine == "torch" || gpu
	switch {
	case f.Time <= 0:
		return o, usagef("--time is %v; give a duration above 0, such as 3s", f.Time)
	case gpu && f.engine == "native":
		return o, usagef("the native engine runs on the CPU; give --engine torch for --device %s", f.Device)
	case f.Generate && (o.Torch || f.model.LoRARank > 0):
		return o, usagef("--generate runs the native engine on the CPU, without adapters; leave out --engine, --device and --lora-rank")
	}
	o.Codec.Kind = compress.LowBit
	if f.codec != "auto" {
		o.Codec.Kind, _ = compress.ParseKind(f.codec) // the flag admits only kinds
	}
	o.Spec, err = f.model.spec()
	if err != nil {
		return o, err
	}
	if o.Generate && o.Spec.Llama == nil {
		return o, usagef("%s is a classifier, and --generate is for language models; leave it out", o.Spec.Name)
	}
	o.Tokenizer = f.model.Tokenizer
	if !slices.Contains(job.Models(), strings.ToLower(f.model.Model)) {
		o.Folder = f.model.Model
	}
	if f.baseline != "" {
		o.Baseline, err = stepprofile.ReadBaseline(f.baseline)
	}
	return o, err
}
