package local

import (
	"cmp"
	_ "embed" // for the text
	"os"
	"path/filepath"

	"github.com/swarm/swarm/coordinator"
	"github.com/swarm/swarm/internal/store/rundir"
)

// demoText is a frozen snapshot of some of swarm's own source, so that a first run
// needs no data and no network.
//
//go:embed demo.txt
var demoText []byte

// DemoPrompt is what the first run's model is asked to go on from.
const DemoPrompt = "func (r *run) "

// A Player is one of the first run's workers: the profile that it plays, and how many times
// slower than this machine it pretends to be.
type Player struct {
	Name, Profile string
	Slowdown      float64
}

// Players are the first run's workers.
var Players = []Player{{"pi3", "rpi3", 4}, {"pi4", "rpi4-4g", 2}, {"laptop", "laptop-mid", 1}}

// FirstRun makes c the job of swarm local with no data, as far as c leaves that open.
func FirstRun(c *coordinator.Config) {
	const steps, batch, localSteps = 420, 28, 10
	c.Text = demoText
	if c.Model != "" {
		return
	}
	c.Model = "llama-tiny"
	if c.Epochs == 0 && c.Duration == 0 {
		c.Steps = cmp.Or(c.Steps, steps)
	}
	if c.LR != 0 || c.GlobalBatch != 0 || c.LocalSteps != 0 || c.Optimizer != "auto" || c.Compress != "auto" || c.Schedule != "balanced" {
		return
	}
	// This is the recipe for unequal machines on a real network. On loopback, swarm would see no reason for it.
	c.LocalSteps, c.Compress = localSteps, "grid"
	if _, err := os.Stat(filepath.Join(c.Out, rundir.Job)); c.Out == "" || err != nil || c.Overwrite { // A run resumes with its own.
		c.Optimizer, c.GlobalBatch = "muon", batch
	}
}

// Demonstrate makes c the job of --demo, as far as c leaves that open. It names its recipe, so
// that it is the same job on any fleet.
func Demonstrate(c *coordinator.Config) {
	const steps, batch, rate = 250, 48, 7e-3
	c.Text = demoText
	if c.Model != "" {
		return
	}
	c.Model, c.LR = "llama-tiny", cmp.Or(c.LR, rate)
	if c.Epochs == 0 && c.Duration == 0 {
		c.Steps = cmp.Or(c.Steps, steps)
	}
	if c.Schedule != "profile" {
		c.GlobalBatch = cmp.Or(c.GlobalBatch, batch)
	}
}
