package coordinator

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/job"
	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/peer"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/run"
	"github.com/swarm/swarm/internal/server"
	"github.com/swarm/swarm/internal/store"
	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/internal/watch/console"
)

// settings is a Config that has been checked. Its methods give each part the settings
// that it uses, with the model's defaults filled in. No part reads a Config.
type settings struct {
	Config
	policy    schedule.Policy
	optimizer optim.Kind // It is "" if swarm is to choose.

	uplink, downlink *compress.Codec // Each is nil if it is to be chosen from the links.
}

func (s settings) jobOptions() job.Options {
	o := job.Options{
		Model: s.Model, Layers: s.Layers, Width: s.Width, Heads: s.Heads, Context: s.Context, Tokenizer: s.Tokenizer,
		LoRARank: s.LoRARank, LoRAAlpha: s.LoRAAlpha, LoRATargets: s.LoRATargets,
		Data: s.Data, EvalData: s.EvalData, Text: s.Text, Label: s.Label, Task: s.Task, Columns: s.Columns, Pack: s.Pack,
		PictureSize: s.PictureSize, Augment: s.Augment,
		Log: s.Log, Progress: console.Task(s.Terminal, s.Log, "reading the data"),
	}
	o.NamesSteps = s.Steps != 0
	o.TryLengths = s.Steps == 0 && s.Epochs == 0 && s.Duration == 0 && s.LR == 0 && s.GlobalBatch == 0 && s.optimizer == ""
	if !s.Overwrite {
		o.Resumes = s.Out
	}
	return o
}

func (s settings) serverConfig() server.Config {
	return server.Config{Listen: s.Listen, HTTP: s.HTTP, Gossip: s.Gossip, Discovery: s.Discovery, Insecure: s.Insecure, MaxWorkers: s.MaxWorkers, PrivateLinks: s.PrivateLinks, Log: s.Log}
}

func (s settings) recipe(j *job.Job) recipe.Request {
	d := j.Defaults
	r := recipe.Request{
		Spec: j.Spec, Seed: s.Seed, ByProfile: s.policy == schedule.Profile, Overlaps: s.policy == schedule.Balanced,
		Repeatable: s.policy != schedule.Balanced || s.uplink != nil, CoarseCodec: coarse(s.uplink) || coarse(s.downlink),
		Asked:    recipe.Choices{Goal: recipe.Goal{Steps: s.Steps, Epochs: s.Epochs, Duration: s.Duration}, LR: s.LR, GlobalBatch: s.GlobalBatch, Optimizer: s.optimizer, LocalSteps: s.LocalSteps},
		Defaults: recipe.Choices{Goal: recipe.Goal{Steps: d.Steps, Epochs: d.Epochs}, LR: d.LR, GlobalBatch: d.GlobalBatch},
	}
	if j.Train != nil {
		r.EpochSize = j.Train.Len()
	}
	return r
}

// coarse reports whether a codec that was named keeps under eight bits of each value.
func coarse(c *compress.Codec) bool {
	const values = compress.MaxPiece
	return c != nil && c.Estimate(values) < values
}

// mayRound reports whether workers may train with less than float32's precision. Exact
// gradients, and results that repeat on any machine, both rule that out.
func (s settings) mayRound() bool {
	exact := s.uplink != nil && s.uplink.Kind == compress.None
	return s.Precision == auto && !exact && s.policy != schedule.Even
}

func (s settings) runConfig(ctx context.Context, j *job.Job, folder *store.Store) run.Config {
	c := run.Config{
		Job: j, Store: folder, Recipe: s.recipe(j), Overwrite: s.Overwrite, MayRound: s.mayRound(),
		Policy: s.policy, MinWorkers: s.MinWorkers, Timeout: s.HeartbeatTimeout, Insecure: s.Insecure,
		Codecs:     run.Codecs{Name: s.Compress, Uplink: s.uplink, Downlink: s.downlink, Feedback: s.feedback(0)},
		Volunteers: peer.VolunteerTerms{Codec: *cmp.Or(s.uplink, &compress.Codec{Kind: compress.FP16}), MaxStaleness: s.MaxStaleness, MinWorkers: s.MinWorkers},
		EvalEvery:  s.EvalEvery, EvalSamples: cmp.Or(s.EvalSamples, j.Defaults.EvalSamples), CheckpointEvery: s.CheckpointEvery, Patience: s.Patience,
		Started: s.Started, RetrySave: s.RetrySave, Log: s.Log, Terminal: s.Terminal,
	}
	c.Volunteers.Codec.Ratio = cmp.Or(s.TopKRatio, defaultTopKRatio)
	if s.uplink != nil && s.uplink.Kind == compress.TopK {
		c.Codecs.Feedback = s.feedback(j.Defaults.ErrorFeedback)
	}
	if s.Data != "" {
		c.Data = filepath.Base(s.Data)
	}
	if c.RetrySave == nil {
		c.RetrySave = func() context.Context { return ctx }
	}
	return c
}
