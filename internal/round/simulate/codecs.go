package simulate

import (
	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/round/autocodec"
	"github.com/swarm/swarm/internal/round/schedule"
	"github.com/swarm/swarm/internal/train/optim"
)

var exact = compress.Codec{Kind: compress.None}

// codingCost is the time to encode or decode a value, in multiples of Costs.Value.
var codingCost = map[compress.Kind]float64{
	compress.None: 1, compress.FP16: 1, compress.QSGD: 1.5, compress.LowBit: 4.4, compress.TopK: 5, compress.Grid: 6, compress.Coarse: 5,
}

// coding returns the seconds that a machine takes to encode or decode the whole model.
func (r *run) coding(costs Costs, c compress.Codec) float64 {
	return costs.Value * codingCost[c.Kind] * float64(r.Values)
}

// A codecChoice is the codecs in use: an uplink for each machine, and one downlink for all.
type codecChoice struct {
	job      autocodec.Job
	rule     autocodec.Rule // for the present kind of round
	downlink compress.Codec
	links    map[schedule.WorkerID]*autocodec.Link // of the enlisted machines
}

func (r *run) defineCodecs() {
	job := autocodec.Job{Uplink: r.Uplink, Downlink: r.Downlink, Values: r.Values, Muon: r.Plan.Optimizer == optim.Muon}
	rule := job.Rule(schedule.Train)
	r.codecs = codecChoice{job: job, rule: rule, downlink: rule.Downlinks[0], links: make(map[schedule.WorkerID]*autocodec.Link)}
}

// chooseCodecs picks codecs from the measured links, for a round of that many samples.
func (r *run) chooseCodecs(task schedule.Task, samples int) {
	c := &r.codecs
	c.rule = c.job.Rule(task)
	if r.Uplink != nil && r.Downlink != nil {
		return
	}
	c.downlink = c.rule.Choose(r.sched, max(samples, 1), c.links, c.downlink)
	for _, m := range r.machines {
		if m.enlisted && m.tunedFor != [2]compress.Codec{m.link.Uplink, c.downlink} {
			r.tune(m)
		}
	}
}

// tune tells the scheduler what to expect of m's link, with the codecs in use.
func (r *run) tune(m *machine) {
	c := &r.codecs
	m.tunedFor = [2]compress.Codec{m.link.Uplink, c.downlink}
	r.sched.SetOverhead(m.id, c.rule.Overhead(&m.link, c.downlink))
}
