package local

import (
	"cmp"
	_ "embed" // for the text

	"github.com/swarm/swarm/coordinator"
)

// demoText is a frozen snapshot of some of swarm's own source, so that a first run
// needs no data and no network.
//
//go:embed demo.txt
var demoText []byte

// DemoPrompt is what the first run's model is asked to go on from.
const DemoPrompt = "func (r *run) "

// Demonstrate makes c the first run's job, as far as c leaves that open.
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
