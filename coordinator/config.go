package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/job/recipe"
	"github.com/swarm/swarm/internal/proto/handshake"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/train/optim"
	"github.com/swarm/swarm/internal/transport/discovery"
	"github.com/swarm/swarm/internal/transport/gossip"
	"github.com/swarm/swarm/internal/transport/link"
	"github.com/swarm/swarm/wire"
)

// Fleet, as the GlobalBatch, picks the smallest that uses every starting worker,
// and at least the model's default.
const Fleet = recipe.FleetBatch

const (
	auto              = "auto"
	defaultMaxWorkers = 1024
	defaultTimeout    = 30 * time.Second
	defaultTopKRatio  = 0.1
)

// ErrConfig is in the error for any setting that can never work.
var ErrConfig = errors.New("bad setting")

// Config describes a run. Each field is the flag of the same name, and its zero
// value is that flag's default unless its comment says otherwise.
type Config struct {
	// Model is a preset, a Hugging Face model's folder, or "torch" for a model
	// that workers define, with a script or with an engine of their own.
	Model                         string
	Layers, Width, Heads, Context int
	Tokenizer                     string
	LoRARank                      int
	LoRAAlpha                     float64
	LoRATargets                   []string

	Data, EvalData string
	Text           []byte // to train on, if there is no Data
	Label          string
	Task, Pack     string
	Columns        []string
	PictureSize    int
	Augment        string

	// At most one of these says how long to train.
	Steps    int64
	Epochs   float64
	Duration time.Duration

	GlobalBatch int
	LR          float64
	Seed        uint64
	Optimizer   string
	LocalSteps  int // 0 is auto.
	Precision   string
	Schedule    string

	EvalEvery, EvalSamples int64
	Patience               int
	CheckpointEvery        int64 // steps; checkpoints are taken by time as well
	MaxStaleness           int64 // steps, for version 1 workers

	Compress, Downlink string
	TopKRatio          float32
	QSGDBits           int
	ErrorFeedback      *float32 // nil: what suits the model and the codec

	Out       string
	Overwrite bool

	// StartAnew lets a run with no Out begin even though runs/ holds an unfinished one
	// of the same job, whose workers may be waiting for it.
	StartAnew bool

	Identity, WriteToken string
	Insecure             bool

	Listen string
	HTTP   string // "" serves no dashboard
	Gossip string
	Join   []string

	Discovery string
	Follow    string

	// PrivateLinks each lead to the PrivateLink of one worker's Config. They take no token and
	// have no TLS, so nobody else must be able to read or reach them, as with a pair of sockets
	// that a child process inherits. They are of no use after Run, and the caller closes them.
	PrivateLinks []net.Conn

	MinWorkers, MaxWorkers int

	// HeartbeatTimeout is the silence after which either end drops a link.
	// Rounds never wait for it, so raising it costs little.
	HeartbeatTimeout time.Duration

	// If not nil, Listening is called once workers can join, and Started once
	// MinWorkers have. The run waits for each to return.
	Listening func(Invitation)
	Started   func()

	// RetrySave is called if the last save fails, as on a full disk. The save is then
	// tried again until it works, a stop command comes, or the returned context ends.
	// If RetrySave is nil, that is the context given to Run.
	RetrySave func() context.Context

	Log      zerolog.Logger
	Output   io.Writer // if not nil, gets the closing report
	Terminal io.Writer // if not nil, gets a progress bar; otherwise progress is logged
}

// configErrorf returns an ErrConfig that has only the given text.
func configErrorf(format string, args ...any) error {
	return fmt.Errorf("%w%.0w", fmt.Errorf(format, args...), ErrConfig)
}

func (c Config) check() (settings, error) {
	c.Listen = cmp.Or(c.Listen, ":7100")
	c.Compress, c.Precision = cmp.Or(c.Compress, auto), cmp.Or(c.Precision, auto)
	c.MinWorkers, c.MaxWorkers = cmp.Or(c.MinWorkers, 1), cmp.Or(c.MaxWorkers, max(defaultMaxWorkers, c.MinWorkers))
	c.HeartbeatTimeout = cmp.Or(c.HeartbeatTimeout, defaultTimeout)
	s := settings{
		Config: c,
		policy: cmp.Or(schedule.Policy(c.Schedule), schedule.Balanced),
	}
	if c.Optimizer != auto {
		s.optimizer = optim.Kind(c.Optimizer)
	}

	lengths := 0
	for _, given := range []bool{c.Steps != 0, c.Epochs != 0, c.Duration != 0} {
		if given {
			lengths++
		}
	}
	_, _, listenErr := net.SplitHostPort(c.Listen)
	_, _, httpErr := net.SplitHostPort(cmp.Or(c.HTTP, ":0"))
	for _, rule := range []struct {
		ok    bool
		flag  string
		value any
		want  string
	}{
		{c.Steps >= 0 && c.Steps <= recipe.MaxSteps, "steps", c.Steps, fmt.Sprintf("from 1 to %d", int64(recipe.MaxSteps))},
		{c.Epochs >= 0 && c.Epochs <= 1e9, "epochs", c.Epochs, "above 0"},
		{c.Duration >= 0, "duration", c.Duration, "above 0, as in 90m"},
		{c.GlobalBatch >= Fleet && c.GlobalBatch <= schedule.MaxRound, "global-batch", c.GlobalBatch, fmt.Sprintf("from 1 to %d, or fleet", schedule.MaxRound)},
		{c.GlobalBatch == 0 || s.policy != schedule.Profile, "global-batch", c.GlobalBatch, "left out under --schedule profile, where it is the sum of the workers' batch x accumulation"},
		{c.LR >= 0 && c.LR <= math.MaxFloat32, "lr", c.LR, "above 0, as in 2e-3"},
		{s.optimizer == "" || slices.Contains(optim.Names(), c.Optimizer), "optimizer", c.Optimizer, "auto, " + strings.Join(optim.Names(), ", ")},
		{c.LocalSteps >= 0 && c.LocalSteps <= wire.MaxLocalSteps, "local-steps", c.LocalSteps, fmt.Sprintf("auto, or from 1 to %d", wire.MaxLocalSteps)},
		{c.LocalSteps <= 1 || s.policy != schedule.Profile, "local-steps", c.LocalSteps, "left out under --schedule profile, whose rounds are one step"},
		{c.Precision == auto || c.Precision == "float32", "precision", c.Precision, "auto or float32"},
		{s.policy == schedule.Balanced || s.policy == schedule.Profile || s.policy == schedule.Even, "schedule", c.Schedule, "balanced, profile or even"},
		{c.EvalEvery >= 0, "eval-every", c.EvalEvery, "a number of steps"},
		{c.EvalSamples >= 0 && c.EvalSamples <= schedule.MaxRound, "eval-samples", c.EvalSamples, fmt.Sprintf("from 1 to %d", schedule.MaxRound)},
		{c.Patience >= 0, "patience", c.Patience, "a number of evaluations"},
		{c.CheckpointEvery >= 0, "checkpoint-every", c.CheckpointEvery, "a number of steps"},
		{c.MaxStaleness >= 0, "max-staleness", c.MaxStaleness, "0 or more"},
		{c.TopKRatio >= 0 && c.TopKRatio <= 1, "topk-ratio", c.TopKRatio, "above 0 and at most 1"},
		{c.QSGDBits == 0 || c.QSGDBits >= 2 && c.QSGDBits <= 8, "qsgd-bits", c.QSGDBits, "from 2 to 8"},
		{c.feedback(0) >= 0 && c.feedback(0) <= 1, "error-feedback", c.feedback(0), "from 0 to 1"},
		{c.MinWorkers > 0 && c.MinWorkers <= c.MaxWorkers, "min-workers", c.MinWorkers, "from 1 to --max-workers"},
		{c.HeartbeatTimeout >= handshake.BeatsPerTimeout*10*time.Millisecond, "heartbeat-timeout", c.HeartbeatTimeout, "at least 150ms"},
		{listenErr == nil, "listen", c.Listen, "HOST:PORT or :PORT"},
		{httpErr == nil, "http", c.HTTP, "HOST:PORT or :PORT"},
	} {
		if !rule.ok {
			return s, configErrorf("--%s is %v; it must be %s", rule.flag, rule.value, rule.want)
		}
	}
	if lengths > 1 {
		return s, configErrorf("--steps, --epochs and --duration say the same thing; give one of them")
	}
	if _, err := gossip.Bind(c.Gossip, netip.IPv4Unspecified()); err != nil && c.Gossip != gossip.Off {
		return s, configErrorf("%w", err)
	}

	err := discovery.Check(c.Discovery)
	if err == nil && c.Follow != "" {
		s.Follow, err = link.Address(c.Follow)
	}
	if err != nil {
		return s, configErrorf("%w", err)
	}

	s.uplink, err = s.codec("compress", c.Compress)
	switch {
	case err != nil:
	case c.Downlink != "":
		s.downlink, err = s.codec("downlink", c.Downlink)
	case s.uplink != nil:
		s.downlink = new(s.uplink.Downlink())
	}
	return s, err
}

// codec returns the one that a flag names, or nil to have it chosen from the links.
func (s settings) codec(flag, name string) (*compress.Codec, error) {
	switch {
	case name == auto && s.policy == schedule.Even: // A choice by timing would not repeat.
		return &compress.Codec{Kind: compress.None}, nil
	case name == auto:
		return nil, nil
	}
	kind, err := compress.ParseKind(name)
	if err != nil {
		return nil, configErrorf("--%s: %w", flag, err)
	}
	return &compress.Codec{Kind: kind, Ratio: s.TopKRatio, Bits: s.QSGDBits}, nil
}

func (c Config) feedback(fallback float32) float32 {
	if c.ErrorFeedback != nil {
		return *c.ErrorFeedback
	}
	return fallback
}
