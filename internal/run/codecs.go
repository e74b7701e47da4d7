package run

import (
	"slices"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/round/autocodec"
	"github.com/swarm/swarm/internal/round/schedule"
)

// Codecs are those that a run may use.
type Codecs struct {
	Name               string           // as asked for, so perhaps "auto"
	Uplinks, Downlinks []compress.Codec // the most exact first
	Feedback           float32          // the share of its residual that a worker keeps
}

func (c Codecs) usesFeedback() bool {
	return c.Feedback > 0 && slices.ContainsFunc(c.Uplinks, func(u compress.Codec) bool { return u.Kind != compress.None })
}

// A codecChoice is the codecs in use: an uplink for each worker, and one downlink for all.
type codecChoice struct {
	Codecs
	downlink compress.Codec
	links    map[schedule.WorkerID]*autocodec.Link // of the members that take leases
	values   int                                   // in a gradient
}

func (c *codecChoice) rule() autocodec.Rule {
	return autocodec.Rule{Uplinks: c.Uplinks, Downlinks: c.Downlinks, Values: c.values}
}

// chooseCodecs picks codecs from the measured links, for rounds of that many samples.
func (f *fleet) chooseCodecs(batch int) {
	c := &f.codecs
	if len(c.Uplinks) == 1 && len(c.Downlinks) == 1 {
		return
	}
	c.downlink = c.rule().Choose(f.sched, max(batch, 1), c.links, c.downlink)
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
	f.sched.SetOverhead(m.id, c.rule().Overhead(&m.row.link, c.downlink))
}
