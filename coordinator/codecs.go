package coordinator

import (
	"cmp"

	"github.com/swarm/swarm/compress"
	"github.com/swarm/swarm/internal/round/autocodec"
	"github.com/swarm/swarm/internal/round/schedule"
)

// chooseCodecs picks, from the measured links, an uplink for each worker and one
// downlink for all.
func (r *run) chooseCodecs() {
	if len(r.uplinks) == 1 && len(r.downlinks) == 1 {
		return
	}
	links := make(map[schedule.WorkerID]*autocodec.Link, len(r.peers))
	for id, p := range r.peers {
		if p.enlisted {
			links[id] = p.measuredLink()
		}
	}
	r.downlink = r.codecRule().Choose(r.sched, max(r.plan.GlobalBatch, r.progress.Batch, 1), links, r.downlink)
	for id, l := range links {
		p := r.peers[id]
		p.uplink = l.Uplink
		r.tune(p, false)
	}
}

// tune tells the scheduler what to expect of p's link, if its codecs have changed
// or its link is newly measured.
func (r *run) tune(p *peer, measured bool) {
	if codecs := [2]compress.Codec{p.uplink, r.downlink}; p.enlisted && (measured || codecs != p.tunedFor) {
		p.tunedFor = codecs
		r.sched.SetOverhead(p.id, r.codecRule().Overhead(p.measuredLink(), r.downlink))
	}
}

func (r *run) codecRule() autocodec.Rule {
	return autocodec.Rule{Uplinks: r.uplinks, Downlinks: r.downlinks, Values: len(r.model.Weights)}
}

// measuredLink assumes that p's link is symmetric until an upload has been timed.
func (p *peer) measuredLink() *autocodec.Link {
	return &autocodec.Link{Up: cmp.Or(p.row.up, p.row.down).time, Down: p.row.down.time, RoundTrip: p.roundTrip, Uplink: p.uplink}
}
