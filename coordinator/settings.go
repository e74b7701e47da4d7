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
	optimizer optim.Kind

	// These are the codecs to choose from, the most exact first.
	uplinks, downlinks []compress.Codec
}

func (s settings) jobOptions() job.Options {
	return job.Options{
		Model: s.Model, Layers: s.Layers, Width: s.Width, Heads: s.Heads, Context: s.Context, Tokenizer: s.Tokenizer,
		LoRARank: s.LoRARank, LoRAAlpha: s.LoRAAlpha, LoRATargets: s.LoRATargets,
		Data: s.Data, EvalData: s.EvalData, Text: s.Text, Label: s.Label,
		Log: s.Log, Progress: console.Task(s.Terminal, s.Log, "reading the data"),
	}
}

func (s settings) serverConfig() server.Config {
	return server.Config{Listen: s.Listen, HTTP: s.HTTP, Gossip: s.Gossip, Insecure: s.Insecure, MaxWorkers: s.MaxWorkers, Log: s.Log}
}

func (s settings) recipe(j *job.Job) recipe.Request {
	d := j.Defaults
	return recipe.Request{
		Spec: j.Spec, Seed: s.Seed, Optimizer: s.optimizer, ByProfile: s.policy == schedule.Profile,
		Asked:    recipe.Choices{Goal: recipe.Goal{Steps: s.Steps, Epochs: s.Epochs, Duration: s.Duration}, LR: s.LR, GlobalBatch: s.GlobalBatch},
		Defaults: recipe.Choices{Goal: recipe.Goal{Steps: d.Steps, Epochs: d.Epochs}, LR: d.LR, GlobalBatch: d.GlobalBatch},
	}
}

func (s settings) runConfig(ctx context.Context, j *job.Job, folder *store.Store) run.Config {
	c := run.Config{
		Job: j, Store: folder, Recipe: s.recipe(j), Overwrite: s.Overwrite,
		Policy: s.policy, MinWorkers: s.MinWorkers, Timeout: s.HeartbeatTimeout, Insecure: s.Insecure,
		Codecs:     run.Codecs{Name: s.Compress, Uplinks: s.uplinks, Downlinks: s.downlinks, Feedback: s.feedback(0)},
		Volunteers: peer.VolunteerTerms{Codec: s.uplinks[len(s.uplinks)/2], MaxStaleness: s.MaxStaleness, MinWorkers: s.MinWorkers}, // Under auto, that is fp16.
		EvalEvery:  s.EvalEvery, EvalSamples: cmp.Or(s.EvalSamples, j.Defaults.EvalSamples), CheckpointEvery: s.CheckpointEvery,
		Started: s.Started, RetrySave: s.RetrySave, Log: s.Log, Terminal: s.Terminal,
	}
	c.Volunteers.Codec.Ratio = cmp.Or(s.TopKRatio, defaultTopKRatio)
	if s.uplinks[0].Kind == compress.TopK {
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
