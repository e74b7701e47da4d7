package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/data/schema"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/tool/local"
	"github.com/swarm/swarm/internal/train/optim"
)

var codecNames = []string{"auto", "none", "fp16", "topk", "qsgd", "lowbit", "grid", "coarse"}

// jobFlags are those that coordinator, local and plan share.
type jobFlags struct {
	coordinator.Config
	feedback float32
	demo     bool
}

func (j *jobFlags) add(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&j.Model, "model", "", strings.Join(job.Models(), ", ")+", or a Hugging Face model's folder (default: convnet for pictures, mlp for a table, else llama-small)")
	f.StringVar(&j.Data, "data", "", "a file or folder to train on")
	f.StringVar(&j.EvalData, "eval-data", "", "held-out data (default: the data's own test split, or a tenth of it)")
	f.StringVar(&j.Label, "label", "", "a table's label `column`, by name or number (default: found by itself)")
	f.Var(oneOf(withDefault(&j.Task, "auto"), "auto", "classify", "regress"), "task", "whether a table's label is a class or a quantity")
	f.StringSliceVar(&j.Columns, "columns", nil, "how to read a table's columns, as `NAME=KIND`; a kind is "+strings.Join(schema.Choices, ", "))
	f.IntVar(&j.PictureSize, "picture-size", 0, "scale pictures to as many pixels as a square of this `side` has (default: their own size, up to 64)")
	f.Var(oneOf(withDefault(&j.Augment, "auto"), "auto", "off", "mirror"), "augment", "auto shifts and zooms training pictures a little, and mirror also flips them")
	f.BoolVar(&j.demo, "demo", false, "train llama-tiny on the text inside this program")
	f.StringVar(&j.Out, "out", "", "the run's `folder`; given again, the run resumes (default: a new one under runs/)")
	f.BoolVar(&j.Overwrite, "overwrite", false, "start afresh in an --out that holds a model or another run")

	f.Int64Var(&j.Steps, "steps", 0, "optimizer steps (default: the model's)")
	f.Float64Var(&j.Epochs, "epochs", 0, "passes over the data, in place of --steps")
	f.DurationVar(&j.Duration, "duration", 0, "training time, such as 90m, in place of --steps")
	f.Var((*globalBatch)(&j.GlobalBatch), "global-batch", "samples per step, or fleet for enough to use every starting worker (default: chosen by swarm)")
	f.Float64Var(&j.LR, "lr", 0, "peak learning rate (default: chosen by swarm)")
	f.Uint64Var(&j.Seed, "seed", 0, "decides the first weights and each step's samples")
	f.Var(oneOf(withDefault(&j.Optimizer, "auto"), append([]string{"auto"}, optim.Names()...)...), "optimizer", "auto is muon for a Llama from scratch and the convnet, unless --lr is given, and otherwise adamw")
	f.Var((*localSteps)(&j.LocalSteps), "local-steps", "optimizer steps on each worker between rounds; 1 is synchronous")
	f.Var(oneOf(withDefault(&j.Precision, "auto"), "auto", "float32"), "precision", "auto lets a CPU train in 16-bit integers where that is faster, unless --compress is none or --schedule is even")
	f.Var(oneOf(withDefault(&j.Schedule, "balanced"), "balanced", "profile", "even"), "schedule", "shares by measured speed, by the profile table, or equal and repeatable")

	f.IntVar(&j.Context, "context", 0, "tokens per sample (default: the model's)")
	f.Var(oneOf(&j.Pack, "on", "off"), "pack", "whether rows of text share windows (default: on)")
	f.IntVar(&j.Layers, "layers", 0, "change a preset's number of layers")
	f.IntVar(&j.Width, "width", 0, "change a preset's width")
	f.IntVar(&j.Heads, "heads", 0, "change a preset's number of attention heads")
	f.StringVar(&j.Tokenizer, "tokenizer", "", "a tokenizer.json or its folder (default: the model's, or bytes)")
	f.IntVar(&j.LoRARank, "lora-rank", 0, "train adapters of this rank, and freeze the model")
	f.Float64Var(&j.LoRAAlpha, "lora-alpha", 0, "the adapters' scale times their rank (default: twice the rank)")
	f.StringSliceVar(&j.LoRATargets, "lora-targets", nil, "`projections` to adapt, such as q_proj,v_proj")

	f.Var(oneOf(withDefault(&j.Compress, "auto"), codecNames...), "compress", "the gradients' codec; auto picks by each link's measured speed")
	f.Var(oneOf(&j.Downlink, codecNames...), "downlink", "the deltas' codec (default: what suits --compress)")
	f.Float32Var(&j.TopKRatio, "topk-ratio", 0.1, "the share of values that topk keeps")
	f.IntVar(&j.QSGDBits, "qsgd-bits", 8, "bits per value under qsgd, 2 to 8")
	f.Float32Var(&j.feedback, "error-feedback", 0, "the share of the residual kept (default: 1 for topk on a classifier, else 0)")

	f.Int64Var(&j.EvalEvery, "eval-every", 0, "steps between evaluations (default: up to ten a run)")
	f.Int64Var(&j.EvalSamples, "eval-samples", 0, "the most held-out samples in an evaluation (default: the model's)")
	f.IntVar(&j.Patience, "patience", 0, "end after this many evaluations without a better one (default: train on)")
	f.Int64Var(&j.CheckpointEvery, "checkpoint-every", 0, "steps between checkpoints, beside those taken by time")
	f.Int64Var(&j.MaxStaleness, "max-staleness", 0, "how many steps old a version 1 worker's weights may be")
}

// config returns the run that the flags describe.
func (j *jobFlags) config(cmd *cobra.Command) (coordinator.Config, error) {
	err := refuseZero(cmd, "steps", "epochs", "duration", "lr", "context", "layers", "width", "heads", "picture-size", "lora-alpha",
		"topk-ratio", "qsgd-bits", "eval-samples", "min-workers", "max-workers", "workers", "threads", "batch-size", "max-memory")
	c := j.Config
	if cmd.Flags().Changed("error-feedback") {
		c.ErrorFeedback = &j.feedback
	}
	if j.demo {
		local.Demonstrate(&c)
	}
	c.Log, c.Output, c.Terminal = logger(cmd), cmd.OutOrStdout(), terminal(cmd)
	c.RetrySave = func() context.Context {
		// A signal may be what ended the run, so only another one gives up on its last save.
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		context.AfterFunc(ctx, stop)
		return ctx
	}
	return c, err
}

// globalBatch is a flag that is a count or "fleet".
type globalBatch int

func (*globalBatch) Type() string     { return "N|fleet" }
func (b *globalBatch) String() string { return strconv.Itoa(int(*b)) }

func (b *globalBatch) Set(s string) error {
	n, err := strconv.Atoi(s)
	switch {
	case strings.EqualFold(s, "fleet"):
		n = coordinator.Fleet
	case err != nil || n < 1:
		return errors.New("give a number of samples above 0, or fleet")
	}
	*b = globalBatch(n)
	return nil
}

// localSteps is a flag that is a count or "auto", which is 0.
type localSteps int

func (*localSteps) Type() string { return "auto|N" }

func (n *localSteps) String() string {
	if *n == 0 {
		return "auto"
	}
	return strconv.Itoa(int(*n))
}

func (n *localSteps) Set(s string) error {
	steps, err := strconv.Atoi(s)
	if !strings.EqualFold(s, "auto") && (err != nil || steps < 1) {
		return errors.New("give a number of steps above 0, or auto")
	}
	*n = localSteps(steps)
	return nil
}
