package run

import (
	"fmt"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/round/autocodec"
	"github.com/swarm/swarm/internal/round/schedule"
)

// Codecs are those that a run was told to use. One that is nil is chosen from the links.
type Codecs struct {
	Name             string // of the uplink as it was asked for, so perhaps "auto"
	Uplink, Downlink *compress.Codec
	Feedback         float32 // the share of its residual that a worker keeps
}

func (c Codecs) usesFeedback() bool {
	return c.Feedback > 0 && (c.Uplink == nil || c.Uplink.Kind != compress.None)
}

// savesBytes reports whether a codec was asked for that gives up more time than fp16 does for
// fewer bytes. Samples are then packed too, however fast the link.
func (c Codecs) savesBytes() bool {
	return c.Uplink != nil && c.Uplink.Kind != compress.None && c.Uplink.Kind != compress.FP16
}

// A codecChoice is the codecs in use: an uplink for each worker, and one downlink for all.
type codecChoice struct {
	Codecs
	rule     autocodec.Rule // for the present kind of round
	downlink compress.Codec
	links    map[schedule.WorkerID]*autocodec.Link // of the members that take leases

	job   autocodec.Job
	local bool // The latest training round was of local steps.
}

// define readies the choice for a model of that many trained values.
func (c *codecChoice) define(values int, muon bool) {
	c.job = autocodec.Job{Uplink: c.Uplink, Downlink: c.Downlink, Values: values, Muon: muon}
	c.rule = c.job.Rule(schedule.Train)
	c.downlink = c.rule.Downlinks[0]
}

func (c *codecChoice) describe() string {
	if c.Uplink == nil || c.Downlink == nil {
		return fmt.Sprintf("%s, with %v down for now", c.Name, c.downlink.Kind)
	}
	return c.Name
}

// chooseCodecs picks codecs from the measured links, for a round of that many samples.
func (f *fleet) chooseCodecs(task schedule.Task, samples int) {
	c := &f.codecs
	c.local = task == schedule.StepLocally
	if c.Uplink != nil && c.Downlink != nil {
		return
	}
	c.rule = c.job.Rule(task)
	c.downlink = c.rule.Choose(f.sched, max(samples, 1), c.links, c.downlink)
	for id, l := range c.links {
		if m := f.members[id]; m.tunedFor != [2]compress.Codec{l.Uplink, c.downlink} {
			f.tune(m)
		}
	}
}

// tune tells the scheduler what to expect of m's link, with the codecs in use.
func (f *fleet) tune(m *member) {
	c := &f.codecs
	m.tunedFor = [2]compress.Codec{m.row.link.Uplink, c.downlink}
	f.sched.SetOverhead(m.id, c.rule.Overhead(&m.row.link, c.downlink))
}
