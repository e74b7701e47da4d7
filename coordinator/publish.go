package coordinator

import (
	"cmp"
	"maps"
	"path/filepath"

	"github.com/swarm/swarm/engine"
	"github.com/swarm/swarm/internal/transport/gossip"
	"github.com/swarm/swarm/internal/watch/status"
)

// publish makes the run's present state the one that watchers see.
func (r *run) publish() {
	if last := r.status.Load(); last != nil && last.State.Final() {
		return // workers going home are not part of the run
	}
	g, h := r.progress, &r.history
	s := &status.Run{
		Model: r.job.Spec.Name, Out: r.dir.Root, Schedule: string(r.policy), Compress: r.Compress,
		Downlink: r.downlink.Kind.String(), GlobalBatch: cmp.Or(g.Batch, max(r.plan.GlobalBatch, 0)),
		Step: g.Step, Steps: g.Steps, Samples: g.Samples, Loss: g.Loss, LearningRate: g.Rate,
		SamplesPerSecond: h.speed, TrainSeconds: g.TrainSeconds, SecondsLeft: float64(max(g.Steps-g.Step, 0)) * h.pace,
		CheckpointStep: r.saver.saved, Traffic: r.totalTraffic(), Counts: maps.Clone(g.Counts),
		Curve: h.curve, Evaluations: h.evaluations, Rounds: h.recent, Events: h.events,
	}
	if r.Data != "" {
		s.Data = filepath.Base(r.Data)
	}
	s.State, s.Reason = r.state()

	onGPU := 0
	s.Workers = make([]status.Worker, len(r.roster.rows))
	for i, w := range r.roster.rows {
		if s.Workers[i] = r.describe(w); w.peer != nil && w.Tiers.GPUTensors > 0 {
			onGPU++
		}
	}
	if r.model != nil {
		s.Parameters = int64(len(r.model.Weights))
		s.Heat = r.model.Heat.Status(func(t engine.Tensor) int {
			const disk, ram, gpu = 0, 1, 2
			switch {
			case 2*onGPU > len(r.peers):
				return gpu
			case t.Role == engine.Frozen && !r.job.Spec.External():
				return disk
			}
			return ram
		})
	}
	r.status.Store(s)
	r.display.Show(s)
	r.gossip.SetLoad(gossip.Load{Step: s.Step, SamplesPerSecond: int(s.SamplesPerSecond)})
}

func (r *run) state() (status.State, string) {
	switch {
	case r.written && r.ending.err != nil:
		return status.Failed, label(status.LastLine(r.ending.err.Error()))
	case r.written:
		return r.ending.state, ""
	case r.paused:
		return status.Paused, ""
	case r.waiting.reason != "" || !r.started:
		return status.Waiting, r.waiting.reason
	case r.evalDue:
		return status.Evaluating, ""
	}
	return status.Training, ""
}

func (r *run) describe(w *row) status.Worker {
	s, p := w.Worker, w.peer
	s.UpBytesPerSecond, s.DownBytesPerSecond = w.up.rate, w.down.rate
	if p == nil {
		s.Share = 0
		return s
	}
	s.State, s.Reason = p.state()
	s.Codec = p.uplink.Kind.String()
	if p.legacy == nil {
		s.SamplesPerSecond, _ = r.sched.Speed(p.id)
	}
	if v := p.vitals.Load(); v != nil && finite(float64(v.Celsius)) && finite(float64(v.GPULoad)) {
		s.MemoryUsedBytes, s.Celsius, s.GPULoad, s.Throttled = v.ProcessBytes, float64(v.Celsius), float64(v.GPULoad), v.Throttled
	}
	return s
}

func (r *run) totalTraffic() status.Traffic {
	t := r.progress.Traffic
	t.Up += r.traffic.Read.Load()
	t.Down += r.traffic.Written.Load()
	return t
}
